"""Tell frames that nobody labelled from frames without objects, and frames from stills."""

from dataclasses import replace

import numpy as np

from lightning_ctx.core.detections import Annotations, Array, Detections, Images
from lightning_ctx.formats import evidence

FEWEST_FRAMES = 10  # that show anything
SOME, MOST = 1 / 3, 2 / 3  # of the sure boxes on objects that a labelled frame has
FOLLOWING, AHEAD_OF_CHANCE = 0.5, 0.1  # mean IoU of a box with one in the next frame


def _next_frames(images: Images) -> tuple[Array, Array]:
    """Each pair of consecutive frames: the earlier ones, and the later."""
    assert images.frames is not None
    order = np.lexsort((images.frames, images.groups))
    follows = (np.diff(images.groups[order]) == 0) & (np.diff(images.frames[order]) == 1)
    return order[:-1][follows], order[1:][follows]


def bare_frames_are_unlabelled(annotations: Annotations, rows: Detections, bare: Array) -> bool:
    """Whether the detector is sure of more on the `bare` (I,) frames than its false alarms explain.

    Less suffices where most frames are bare, and beside labelled frames that stand alone.
    """
    if np.count_nonzero(bare) < FEWEST_FRAMES:
        return False
    filled = annotations.counts() > 0
    target, _ = evidence.nearest_objects(rows, annotations)
    surest = np.zeros(len(annotations))
    np.maximum.at(surest, target[target >= 0], rows.scores[target >= 0])
    if not surest.any():
        return False
    sure = rows.scores >= np.median(surest[surest > 0])
    counts = np.bincount(rows.image[sure], minlength=len(bare))
    on_objects = np.count_nonzero(sure & (target >= 0)) / np.count_nonzero(filled)
    false_alarms = counts[filled].mean() - on_objects

    def shows_objects(frames: Array, share: float) -> bool:
        enough = np.count_nonzero(counts[frames]) >= FEWEST_FRAMES
        return bool(enough and counts[frames].mean() > false_alarms + share * on_objects)

    earlier, later = _next_frames(annotations.images)
    beside = np.zeros(len(bare), bool)
    beside[later[filled[earlier]]] = beside[earlier[filled[later]]] = True
    if np.mean(beside[filled]) < 0.5 and shows_objects(bare & beside, SOME):
        return True
    return shows_objects(bare, SOME if np.count_nonzero(bare) > np.count_nonzero(filled) else MOST)


def follow_one_another(rows: Detections) -> bool:
    """Sure boxes overlap a box of the next frame, and more than one of any image."""
    earlier, later = _next_frames(rows.images)
    if len(earlier) < max(FEWEST_FRAMES, len(rows.images) / 2):
        return False
    objects = rows.as_objects()
    sample = rows.take(np.isin(rows.image, earlier))
    sample = sample.take(evidence.surest(sample.scores)[: len(earlier)])

    def overlap_with(others: Array) -> float:
        moved = np.zeros(len(rows.images), np.int64)
        moved[earlier] = others
        found = evidence.nearest_objects(replace(sample, image=moved[sample.image]), objects)[1]
        return float(found.sum() / max(len(found), 1))

    by_chance = overlap_with(np.random.default_rng(0).permutation(later))
    return overlap_with(later) >= max(FOLLOWING, by_chance + AHEAD_OF_CHANCE)
