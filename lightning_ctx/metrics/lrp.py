"""Optimal Localisation Recall Precision error (Oksuz, Cam, Akbas and Kalkan, ECCV 2018)."""

from typing import NamedTuple

import numpy as np

from lightning_ctx.metrics.ranking import AT_50, Ranking


class OptimalLRP(NamedTuple):
    error: float
    loc: float  # mean 1 - IoU of the hits
    fp: float  # 1 - precision
    fn: float  # 1 - recall
    threshold: float  # keep the scores at or above it


NO_HIT = OptimalLRP(error=1.0, loc=np.nan, fp=np.nan, fn=1.0, threshold=np.nan)


def optimal_lrp(ranking: Ranking) -> OptimalLRP:
    """The first minimum of LRP over all prefixes of a ranking whose first threshold is IoU 0.5."""
    places = np.flatnonzero(ranking.counted(ranking.hit[:, 0]))
    if not len(places):
        return NO_HIT
    # A false positive never lowers LRP, so only prefixes that end in a hit are candidates.
    tp = np.arange(1, len(places) + 1)
    fp, fn = places + 1 - tp, ranking.objects - tp
    looseness = np.cumsum(1 - ranking.counted(ranking.iou)[places])
    errors = (looseness / (1 - AT_50[0]) + fp + fn) / (tp + fp + fn)
    best = np.argmin(errors)
    return OptimalLRP(
        error=errors[best],
        loc=looseness[best] / tp[best],
        fp=fp[best] / (tp[best] + fp[best]),
        fn=fn[best] / ranking.objects,
        threshold=ranking.counted(ranking.scores)[places[best]],
    )
