"""COCO's greedy matching of detections to objects, for all images and thresholds at once."""

from dataclasses import dataclass

import numpy as np

from lightning_ctx.core.detections import Annotations, Array, Detections, ranks_in_runs
from lightning_ctx.core.geometry import overlaps

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
MAX_PER_IMAGE_AND_CLASS = 100


@dataclass(frozen=True)
class Matches:
    """What became of each detection, in row order, at each of T thresholds."""

    hit: Array  # (N, T) bool
    ignored: Array  # (N, T) bool: neither a hit nor a false positive
    object: Array  # (N, T) int32: the annotation row that a hit found, else -1
    iou: Array  # (N,) a hit's IoU at the first threshold, else 0


def most_rows(detections: Detections) -> Array:
    """(C,) the most rows that each class has on one image: what COCO's limit applies to."""
    classes = len(detections.classes)
    cells, rows = np.unique(detections.image * classes + detections.label, return_counts=True)
    most = np.zeros(classes, np.int64)
    np.maximum.at(most, cells % classes, rows)
    return most


def match(
    annotations: Annotations,
    detections: Detections,
    thresholds: Array = IOU_THRESHOLDS,
    limit: int | None = MAX_PER_IMAGE_AND_CLASS,
) -> Matches:
    """Match as pycocotools does over all areas. Rows past `limit` in a class are ignored."""
    cell = detections.image * len(detections.classes) + detections.label
    pairs = overlaps(detections, annotations, float(thresholds.min()), same_class=True)

    def by_score(chosen: Array) -> Array:
        """The rows of a mask by image and class, best first. Most rows never need sorting."""
        rows = np.flatnonzero(chosen)
        return rows[np.lexsort((-detections.scores[rows], cell[rows]))]

    ignored = np.zeros((len(detections), len(thresholds)), bool)
    on_crowd = pairs.take(annotations.crowd[pairs.object])
    pair, threshold = np.nonzero(on_crowd.iou[:, None] >= thresholds)
    ignored[on_crowd.row[pair], threshold] = True
    # pycocotools counts a box of negative area as outside every range of sizes.
    ignored[detections.boxes[:, 2] * detections.boxes[:, 3] < 0] = True

    usable = ~annotations.crowd[pairs.object]
    if limit is not None:
        past_limit = np.zeros(len(detections), bool)
        crowded = by_score(detections.counts()[detections.image] > limit)
        past_limit[crowded] = ranks_in_runs(cell[crowded]) >= limit
        ignored[past_limit] = True
        usable &= ~past_limit[pairs.row]
    pairs = pairs.take(usable)

    # In turn k, the k-th best detection of every image and class takes its best free object.
    contenders = by_score(np.bincount(pairs.row, minlength=len(detections)) > 0)
    turn = np.zeros(len(detections), np.int64)
    turn[contenders] = ranks_in_runs(cell[contenders])
    pairs = pairs.take(np.lexsort((pairs.object, pairs.iou, pairs.row, turn[pairs.row])))
    turn_starts = np.flatnonzero(np.diff(turn[pairs.row])) + 1

    found = np.full(ignored.shape, -1, np.int32)
    first_iou = np.zeros(len(detections))
    taken = np.zeros((len(annotations), len(thresholds)), bool)
    for index in np.split(np.arange(len(pairs.row)), turn_starts):
        row, target, overlap = pairs.row[index], pairs.object[index], pairs.iou[index]
        free = (overlap[:, None] >= thresholds) & ~taken[target]
        offers = np.where(free, np.arange(len(index))[:, None], -1)
        best = np.maximum.reduceat(offers, np.flatnonzero(np.diff(row, prepend=-1)))
        _, threshold = np.nonzero(best >= 0)
        pair = best[best >= 0]
        taken[target[pair], threshold] = True
        found[row[pair], threshold] = target[pair]
        first_iou[row[pair[threshold == 0]]] = overlap[pair[threshold == 0]]
    hit = found >= 0
    return Matches(hit, ignored & ~hit, found, first_iou)
