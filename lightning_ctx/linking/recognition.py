"""Whether the sources that are given to `fuse` are the fitted ones, each in its place."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from lightning_ctx.core.detections import Detections
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.logits import sigmoid
from lightning_ctx.linking.sources import Fusion

EDGES = sigmoid(np.arange(-7, 7.5, 0.5))  # between the bins of scores


def signature(rows: Detections) -> tuple[float, ...]:
    """The number of rows in each bin of scores."""
    counts = np.bincount(np.searchsorted(EDGES, rows.scores), minlength=len(EDGES) + 1)
    return tuple(counts.astype(float).tolist())


def check_count(fusion: Fusion | None, count: int) -> Fusion:
    if fusion is None:
        raise InputError("the model was fitted on one source, so it has nothing to fuse")
    if count != len(fusion.sources):
        fitted = ", ".join(source.name for source in fusion.sources)
        raise InputError(
            f"the model fuses {len(fusion.sources)} sources and was given {count}; "
            f"it was fitted on {fitted}"
        )
    return fusion


def check_distinct(sources: Sequence[Detections], names: Sequence[str]) -> None:
    for (name, rows), (other_name, other) in combinations(zip(names, sources, strict=True), 2):
        if len(rows) and np.array_equal(rows.boxes, other.boxes):
            raise InputError(f"{name} and {other_name} hold the same detections")
