"""Localisation-aware calibration error (Oksuz, Joy and Dokania, CVPR 2023).

A score is calibrated when it equals precision times the hits' mean IoU: the mean of a target that
is a hit's IoU, and 0 for a false positive. A hit is COCO's match at IoU 0.5, as for LRP.
"""

from dataclasses import dataclass

import numpy as np

from lightning_ctx.core.detections import Array
from lightning_ctx.metrics.ranking import Ranking, defined_mean, ratio

BINS = 25
BIN_EDGES = np.linspace(0.0, 1.0, BINS + 1)


@dataclass(frozen=True)
class Reliability:
    """Sums over each score bin (low, high] of each of the K classes that have objects."""

    count: Array  # (K, BINS)
    score: Array  # (K, BINS)
    target: Array  # (K, BINS)

    def class_errors(self) -> Array:
        """(K,) NaN for a class without detections."""
        return ratio(np.abs(self.score - self.target).sum(axis=1), self.count.sum(axis=1))

    def error(self) -> float:
        return defined_mean(self.class_errors())

    def curve(self) -> tuple[Array, Array]:
        """The mean score and mean target of each bin, over all classes; NaN where it is empty."""
        count = self.count.sum(axis=0)
        return ratio(self.score.sum(axis=0), count), ratio(self.target.sum(axis=0), count)


def reliability(rankings: list[Ranking]) -> Reliability:
    sums = np.zeros((3, len(rankings), BINS))
    for index, ranking in enumerate(rankings):
        scores = ranking.counted(ranking.scores)
        bins = np.searchsorted(BIN_EDGES[1:-1], scores)
        weights = (None, scores, ranking.counted(ranking.iou))
        sums[:, index] = [np.bincount(bins, weight, BINS) for weight in weights]
    return Reliability(*sums)
