"""Scenes that move, and a simulated detector that flickers on them.

The camera pans, vehicles drive, airplanes fly and clouds drift, each at a steady speed. What the
detector makes of a clip's first frame lasts through the clip, false alarms and misses included, as
a real detector repeats its errors while the picture hardly changes. Around that, each frame's
scores and boxes waver, and now and then a row is missing.
"""

from dataclasses import replace

import numpy as np

from lightning_ctx.core.detections import Annotations, Array, Boxes, Detections, Images
from lightning_ctx.core.geometry import from_corners, overlaps, to_corners
from lightning_ctx.core.logits import logit, sigmoid
from lightning_ctx.synthetic.detector import SimulatedDetector
from lightning_ctx.synthetic.scenes import NAMES, SIZE, make_scenes

CLIP_FRAMES, FEWEST_CLIPS = 20, 10  # clips are shorter where they would be too few to split
# Spreads of the speeds, in pixels a frame.
PAN = (0.4, 0.1)  # across and down
SPEEDS = {"cloud": 0.2, "airplane": 1.2, "car": 0.6, "truck": 0.6}  # across
LEAST_VISIBLE = 0.5  # of a box that is leaving the image
FOLLOWING_IOU = 0.3  # from which a row moves with an object, and not with the background
SCORE_WAVER, BOX_WAVER = 0.8, 0.03  # spreads of a logit, and of a side in box sizes
MEMORY = 0.6  # the correlation of that noise between consecutive frames
MISSING_SHARE = 0.05


def make_video(
    frames: int, seed: int, detector: SimulatedDetector
) -> tuple[Annotations, Detections]:
    """So many frames in all, in clips that each begin with one of `make_scenes`."""
    length = min(CLIP_FRAMES, max(frames // FEWEST_CLIPS, 1))
    clip, frame = np.divmod(np.arange(frames), length)
    images = replace(Images.numbered(np.full((frames, 2), SIZE)), groups=clip, frames=frame)
    scenes = make_scenes(int(clip[-1]) + 1, seed)
    pans, velocities = _velocities(scenes, np.random.default_rng([seed, 1]))
    objects = _visible(_moving(scenes, velocities, images, length))

    rows = replace(detector.detect(scenes), class_scores=None)
    followed, _ = overlaps(rows, scenes, FOLLOWING_IOU, same_class=False).best(len(rows))
    row_velocities = np.where(followed[:, None] >= 0, velocities[followed], pans[rows.image])
    rows = _moving(rows, row_velocities, images, length)
    rows = _visible(_flickering(rows, length, np.random.default_rng([detector.seed, 2])))
    return replace(objects, area=objects.boxes[:, 2:].prod(axis=1)), rows


def _velocities(scenes: Annotations, random: np.random.Generator) -> tuple[Array, Array]:
    """(I, 2) of each clip's background, and (N, 2) of each object."""
    pans = random.normal(0, PAN, (len(scenes.images), 2))
    spreads = [SPEEDS.get(name, 0.0) for name in NAMES]
    speeds = random.normal(0, spreads, (len(scenes.images), len(NAMES)))
    speeds[:, NAMES.index("person")] = speeds[:, NAMES.index("car")]  # each stays left of a car
    velocities = pans[scenes.image]
    velocities[:, 0] += speeds[scenes.image, scenes.label]
    return pans, velocities


def _moving[Rows: Boxes](first: Rows, velocities: Array, images: Images, length: int) -> Rows:
    """Each row of a clip's first frame, `length` times in a run."""
    row, frame = np.divmod(np.arange(len(first) * length), length)
    rows = first.take(row)
    rows.boxes[:, :2] += frame[:, None] * velocities[row]
    return replace(rows, images=images, image=rows.image * length + frame)


def _flickering(rows: Detections, length: int, random: np.random.Generator) -> Detections:
    noise = random.normal(size=(len(rows) // length, length, 5))  # the score's, then each side's
    for frame in range(1, length):
        noise[:, frame] = MEMORY * noise[:, frame - 1] + np.sqrt(1 - MEMORY**2) * noise[:, frame]
    of_scores, of_sides = noise[..., 0].ravel(), noise[..., 1:].reshape(-1, 4)
    corners = to_corners(rows.boxes) + BOX_WAVER * of_sides * np.tile(rows.boxes[:, 2:], 2)
    scores = sigmoid(logit(rows.scores) + SCORE_WAVER * of_scores)
    rows = replace(rows, boxes=from_corners(corners), scores=scores)
    return rows.take(random.random(len(rows)) >= MISSING_SHARE)


def _visible[Rows: Boxes](rows: Rows) -> Rows:
    """By image, and cut to it. The last clip may end early."""
    inside = from_corners(to_corners(rows.boxes).clip(0, SIZE)).round(2)
    shown = inside[:, 2:].prod(axis=1) >= LEAST_VISIBLE * rows.boxes[:, 2:].prod(axis=1)
    rows = replace(rows, boxes=inside).take(shown & (rows.image < len(rows.images)))
    return rows.take(np.argsort(rows.image, kind="stable"))
