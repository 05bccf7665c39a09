"""Choose how sources are averaged, from labelled images."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from lightning_ctx.core.detections import Annotations, Array, Detections
from lightning_ctx.core.logistic import fit_logistic
from lightning_ctx.core.logits import logit
from lightning_ctx.linking.recognition import signature
from lightning_ctx.linking.sources import Fusion, Source, link_sources
from lightning_ctx.metrics.bootstrap import average_precision
from lightning_ctx.metrics.matching import match

IOUS = (0.5, 0.65)
POWERS = (1, 4)  # a source's weight is its AP to one of these
LEAST_WEIGHT = 1e-3  # of the best source's


def best_average(
    annotations: Annotations, sources: Sequence[Detections], names: Sequence[str]
) -> Fusion:
    """The plain average with the highest AP.

    It has two numbers for each source and two more, too few to need images held out.
    """
    aps = np.array([average_precision(annotations, rows, limit=None) for rows in sources])
    described = [_described(annotations, *pair) for pair in zip(sources, names, strict=True)]

    def candidate(iou: float, power: int) -> Fusion:
        pairs = zip(described, source_weights(aps, power), strict=True)
        return Fusion(tuple(replace(s, weight=w) for s, w in pairs), int(aps.argmax()), iou)

    return max(
        (candidate(*settings) for settings in product(IOUS, POWERS)),
        key=lambda each: average_precision(annotations, link_sources(sources, each), limit=None),
    )


def source_weights(aps: Array, power: int) -> tuple[float, ...]:
    """Each source's share of the best one's AP, to a power."""
    shares = aps / max(aps.max(), np.finfo(float).tiny)
    return tuple((shares**power).clip(min=LEAST_WEIGHT).tolist())


def _described(annotations: Annotations, rows: Detections, name: str) -> Source:
    matches = match(annotations, rows, limit=None)
    counted = ~matches.ignored[:, 0]
    logits, hit_shares = logit(rows.scores[counted]), matches.hit[counted].mean(axis=1)
    (slope, bias), _ = fit_logistic(logits, hit_shares, np.zeros(len(logits), np.int64), classes=1)
    return Source(
        name,
        rows.classes,
        slope=float(slope),
        bias=float(bias),
        floor=rows.floor(),
        signature=signature(rows),
    )
