"""Weighted Boxes Fusion (Solovyev, Wang and Gabruseva 2021), the baseline of fusion experiments.

It gives what the `ensemble-boxes` package does by default, but clips no box to its image, and no
score is above 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product

import numpy as np

from lightning_ctx.core.detections import Annotations, Detections, expand_ranges, ranks_in_runs
from lightning_ctx.core.geometry import Overlaps, iou
from lightning_ctx.linking.tuning import source_weights
from lightning_ctx.metrics.bootstrap import average_precision

IOUS = (0.5, 0.6, 0.7, 0.8)
POWERS = (0, 2, 6)  # a source's weight is its AP to one of these


@dataclass(frozen=True)
class WeightedBoxesFusion:
    """Its two settings: a weight for each source, and the IoU above which a row joins a cluster.

    Example:
        fused = WeightedBoxesFusion(weights=(2.0, 1.0), iou=0.55).fuse([first, second])
    """

    weights: tuple[float, ...]
    iou: float

    def fuse(self, sources: Sequence[Detections]) -> Detections:
        """In turn k, the k-th best row of every image and class joins a cluster or starts one."""
        weighted = [
            replace(rows, scores=rows.scores * weight, class_scores=None)
            for rows, weight in zip(sources, self.weights, strict=True)
        ]
        rows = reduce(Detections.followed_by, weighted)
        cells = rows.image * len(rows.classes) + rows.label
        order = np.lexsort((-rows.scores, cells))
        rows, ranks = rows.take(order), ranks_in_runs(cells[order])

        # A cluster lies at the place of its first row. A row that joins one is left with size 0.
        boxes, sums, sizes = rows.boxes.copy(), rows.scores.copy(), np.ones(len(rows), np.int64)
        turns = np.split(np.argsort(ranks, kind="stable"), np.cumsum(np.bincount(ranks))[:-1])
        for rank, turn in enumerate(turns[1:], start=1):
            row = np.repeat(np.arange(len(turn)), rank)
            cluster = expand_ranges(turn - rank, np.full(len(turn), rank))
            row, cluster = row[sizes[cluster] > 0], cluster[sizes[cluster] > 0]
            pairs = Overlaps(row, cluster, iou(boxes[turn[row]], boxes[cluster]))
            nearest, overlap = pairs.best(len(turn))
            joining, cluster = turn[overlap > self.iou], nearest[overlap > self.iou]
            sums[cluster] += sums[joining]
            share = sums[joining] / sums[cluster].clip(min=np.finfo(float).tiny)
            boxes[cluster] += share[:, None] * (boxes[joining] - boxes[cluster])
            sizes[cluster] += 1
            sizes[joining] = 0

        scores = sums / sizes.clip(min=1) * sizes.clip(max=len(sources)) / sum(self.weights)
        return replace(rows, boxes=boxes, scores=scores.clip(max=1)).take(sizes > 0)


def best_wbf(annotations: Annotations, sources: Sequence[Detections]) -> WeightedBoxesFusion:
    """The settings with the highest AP."""
    aps = np.array([average_precision(annotations, rows) for rows in sources])
    candidates = [
        WeightedBoxesFusion(source_weights(aps, power), least_iou)
        for least_iou, power in product(IOUS, POWERS)
    ]
    return max(candidates, key=lambda each: average_precision(annotations, each.fuse(sources)))
