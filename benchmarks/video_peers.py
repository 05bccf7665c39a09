"""What one might run on a video's detections instead: smoothing along tracks, and ByteTrack.

The smoother has a tracker of its own, so that no change to ours moves it.
"""

import os
import subprocess
import sys
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.fusion_video import REFERENCE, ap, by_image, remembered_peer
from lightning_ctx.core.geometry import iou, to_corners

LEAST_IOU, LONGEST_GAP = 0.3, 3
AVERAGING = (0.0, 0.25, 0.5, 0.75, 1.0)  # how far a score moves to its track's mean
SIGMAS = (0.0, 0.5, 1.0, 2.0, 3.0)  # frames, of the Gaussian over a track's boxes
FILLED_SHARES = (0.5, 1.0)  # of its neighbours' score, for a row in a gap

# An interpreter that has the `trackers` package, which need not be this one.
TRACKERS_PYTHON = os.environ.get("LIGHTNING_CTX_TRACKERS_PYTHON", sys.executable)
BYTETRACK = Path(__file__).with_name("video_bytetrack.py")
BYTETRACK_THRESHOLDS = ((0.7, 0.6), (0.35, 0.25), (0.0, 0.0))  # to start a track; of a sure row
BYTETRACK_TUNING_FRAMES = 100  # of each video


def smoothing(name, read_split):
    """`read_split(split)` gives annotations and detections, with videos in order of frames."""

    def measure(_):
        annotations, rows = read_split("fit")
        tracks = filled_tracks(rows)
        settings = max(
            product(AVERAGING, SIGMAS, FILLED_SHARES),
            key=lambda each: ap(annotations, smoothed(*tracks, *each)),
        )
        annotations, rows = read_split("test")
        before = ap(annotations, rows, REFERENCE)
        after = ap(annotations, smoothed(*filled_tracks(rows), *settings), REFERENCE)
        return {"detector": before, "gain": after - before, "settings": settings}

    return remembered_peer(__file__, version("pycocotools"), f"smoothing/{name}", measure)


def track_ids(rows):
    """Greedy links, by IoU with a track's last box or its prediction, times both scores."""
    ids, velocity = np.arange(len(rows)), np.zeros_like(rows.boxes)
    video, frame = rows.images.groups[rows.image], rows.images.frames[rows.image]
    latest = np.empty(0, np.int64)  # the last row of each open track
    for new in filter(len, by_image(rows)):
        elapsed = frame[new[0]] - frame[latest]
        is_open = (video[latest] == video[new[0]]) & (elapsed <= LONGEST_GAP + 1)
        latest, elapsed = latest[is_open], elapsed[is_open]
        guesses = rows.boxes[latest], rows.boxes[latest] + velocity[latest] * elapsed[:, None]
        overlap = np.maximum(*(iou(rows.boxes[new, None], boxes[None]) for boxes in guesses))
        allowed = (overlap > LEAST_IOU) & (rows.label[new, None] == rows.label[latest])
        merit = (overlap * np.sqrt(rows.scores[new, None] * rows.scores[latest]))[allowed]
        linked_rows, linked_tracks = [], []
        for row, track in np.argwhere(allowed)[np.argsort(-merit, kind="stable")].tolist():
            if row not in linked_rows and track not in linked_tracks:
                linked_rows.append(row)
                linked_tracks.append(track)
        now, before = new[linked_rows], latest[linked_tracks]
        ids[now] = ids[before]
        velocity[now] = (rows.boxes[now] - rows.boxes[before]) / elapsed[linked_tracks, None]
        latest = np.append(np.delete(latest, linked_tracks), new)
    return ids


def filled_tracks(rows):
    """Each track's rows in a run, with its gaps interpolated; their tracks; which are filled in."""
    ids = track_ids(rows)
    order = np.lexsort((rows.image, ids))
    rows, ids = rows.take(order), ids[order]
    steps = np.append(np.where(np.diff(ids) == 0, np.diff(rows.image), 1), 1)
    before = np.repeat(np.arange(len(rows)), steps)
    since = np.arange(len(before)) - np.repeat(np.cumsum(steps) - steps, steps)
    start, end, share = rows.take(before), rows.take(before + (since > 0)), since / steps[before]
    boxes = start.boxes + share[:, None] * (end.boxes - start.boxes)
    scores = start.scores + share * (end.scores - start.scores)
    filled = replace(start, image=start.image + since, boxes=boxes, scores=scores)
    return filled, np.unique(ids, return_inverse=True)[1][before], since > 0


def smoothed(rows, ids, filled, averaging, sigma, filled_share):
    means = np.bincount(ids, rows.scores * ~filled) / np.bincount(ids, ~filled)
    scores = (rows.scores + averaging * (means[ids] - rows.scores)) * filled_share**filled
    sums, weights = rows.boxes.copy(), np.ones(len(rows))
    for step in range(1, int(3 * sigma) + 1):
        # Only rows with a partner on both sides, or a track's ends would lag behind its motion.
        both = (np.roll(ids, step) == ids) & (np.roll(ids, -step) == ids)
        weight = both * np.exp(-0.5 * (step / sigma) ** 2)
        sums += weight[:, None] * (np.roll(rows.boxes, step, 0) + np.roll(rows.boxes, -step, 0))
        weights += 2 * weight
    return replace(rows, scores=scores, boxes=sums / weights[:, None])


@cache
def trackers_version():
    """None where the package is missing."""
    code = "from importlib.metadata import version; print(version('trackers'))"
    found = subprocess.run([TRACKERS_PYTHON, "-c", code], capture_output=True, text=True)
    return None if found.returncode else found.stdout


def bytetrack(name, read_split):
    """The gain of the rows that get a track, at the thresholds that do best on `fit`."""

    def measure(folder):
        annotations, rows = read_split("fit")
        early = np.flatnonzero(rows.images.frames < BYTETRACK_TUNING_FRAMES)
        annotations, rows = annotations.on_images(early), rows.on_images(early)
        kept = _tracked(rows, BYTETRACK_THRESHOLDS, folder)
        best = BYTETRACK_THRESHOLDS[np.argmax([ap(annotations, each) for each in kept])]
        annotations, rows = read_split("test")
        (kept,) = _tracked(rows, [best], folder)
        return {"gain": ap(annotations, kept) - ap(annotations, rows), "settings": best}

    versions = trackers_version() + BYTETRACK.read_text()
    return remembered_peer(__file__, versions, f"bytetrack/{name}", measure)


def _tracked(rows, thresholds, folder):
    given, kept, images = folder / "given.npz", folder / "kept.npy", rows.images
    columns = {"video": images.groups[rows.image], "frame": images.frames[rows.image]}
    columns |= {"label": rows.label, "corners": to_corners(rows.boxes), "scores": rows.scores}
    np.savez(given, thresholds=thresholds, **columns)
    subprocess.run([TRACKERS_PYTHON, BYTETRACK, given, kept], check=True)
    return [rows.take(mask) for mask in np.load(kept)]
