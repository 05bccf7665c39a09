"""Each class's detections, best first, with what became of them: the input of every curve."""

from dataclasses import dataclass

import numpy as np

from lightning_ctx.core.detections import Annotations, Array, Detections
from lightning_ctx.metrics.matching import IOU_THRESHOLDS, MAX_PER_IMAGE_AND_CLASS, match

RECALLS = np.linspace(0.0, 1.0, 101)
AT_50 = IOU_THRESHOLDS[:1]


@dataclass(frozen=True)
class Ranking:
    """One class, without the rows that are ignored at every one of the T thresholds."""

    label: int
    objects: int
    rows: Array  # (n,) rows of the detections
    scores: Array  # (n,) descending
    hit: Array  # (n, T) bool
    ignored: Array  # (n, T) bool
    iou: Array  # (n,) a hit's IoU at the first threshold, else 0
    object: Array  # (n,) the annotation row found at the first threshold, else -1

    def counted(self, column: Array) -> Array:
        """A column without the rows that are ignored at the first threshold."""
        return column[~self.ignored[:, 0]]


def rank_by_class(
    annotations: Annotations,
    detections: Detections,
    thresholds: Array = IOU_THRESHOLDS,
    limit: int | None = MAX_PER_IMAGE_AND_CLASS,
) -> list[Ranking]:
    """A ranking for each class that has objects. Ties go by image, then row, as in pycocotools."""
    matches = match(annotations, detections, thresholds, limit)
    labels = detections.label.astype(np.uint16)  # 16 bits get NumPy's radix sort
    order = np.lexsort((detections.image, -detections.scores, labels))
    order = order[~matches.ignored[order].all(axis=1)]
    objects = annotations.objects_per_class()
    by_class = np.split(order, np.searchsorted(detections.label[order], np.arange(1, len(objects))))
    columns = (detections.scores, matches.hit, matches.ignored, matches.iou, matches.object[:, 0])
    return [
        Ranking(label, int(objects[label]), rows, *(column[rows] for column in columns))
        for label, rows in enumerate(by_class)
        if objects[label]
    ]


def precision_at_hits(hit: Array) -> Array:
    """For each hit of a ranking, the best precision there or further down."""
    places = np.flatnonzero(hit) + 1
    precision = np.arange(1, len(places) + 1) / places
    return np.maximum.accumulate(precision[::-1])[::-1]


def precision_curve(hit: Array, objects: int) -> Array:
    """(101,) COCO's precision at each of `RECALLS`."""
    precision = precision_at_hits(hit)
    recall = np.arange(1, len(precision) + 1) / objects
    return np.append(precision, 0.0)[np.searchsorted(recall, RECALLS)]


def all_point_ap(ranking: Ranking) -> float:
    """The area under the whole curve at the first threshold, as PASCAL VOC has it from 2010 on."""
    return float(precision_at_hits(ranking.counted(ranking.hit[:, 0])).sum() / ranking.objects)


def defined_mean(values: Array | list[float]) -> float:
    """The mean of what is not NaN; NaN where that is nothing."""
    defined = np.asarray(values, np.float64)[~np.isnan(values)]
    return float(defined.mean()) if defined.size else np.nan


def ratio(sums: Array, counts: Array) -> Array:
    """sums / counts, and NaN where the count is 0."""
    return np.divide(sums, counts, out=np.full(sums.shape, np.nan), where=counts > 0)
