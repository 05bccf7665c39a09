"""The detections that were corrected, removed or made wrong.

The two sides' scores are on different scales, so a box counts as shown when it is among its
class's top N, as in the shares of errors. The sides need not have the same rows.
"""

from dataclasses import dataclass

import numpy as np

from lightning_ctx.core.detections import Annotations, Array, Detections
from lightning_ctx.core.geometry import overlaps
from lightning_ctx.metrics.error_types import CORRECT, Errors
from lightning_ctx.metrics.summary import Evaluation

CASES_PER_GALLERY = 6
SAME_BOX = 0.5  # the least IoU at which a box on the other side may be this one, moved


@dataclass(frozen=True)
class Side:
    detections: Detections
    evaluation: Evaluation
    errors: Errors


@dataclass(frozen=True)
class Case:
    image: int
    label: int
    before: int  # its row on that side, or -1 where the side has no such box
    after: int


@dataclass(frozen=True)
class Gallery:
    total: int
    cases: list[Case]  # the clearest few, one an image


def find_galleries(before: Side, after: Side, pictured: list[int]) -> dict[str, Gallery]:
    """Cases on the `pictured` images come first."""
    lost, removed = _only_in(before, after)
    found, added = (pairs[:, ::-1] for pairs in _only_in(after, before))
    kinds = {"corrected": found, "removed": removed, "made wrong": np.vstack([lost, added])}
    return {name: _gallery(before, after, pairs, pictured) for name, pairs in kinds.items()}


def _only_in(side: Side, other: Side) -> tuple[Array, Array]:
    """The hits and the false positives that only `side` shows: (n, 2) its row and the other's."""
    rows = np.flatnonzero(side.errors.top & (side.detections.boxes[:, 2:] > 0).all(axis=1))
    twins = _counterparts(side.detections.take(rows), other.detections)
    correct = side.errors.kind[rows] == CORRECT
    newly_found = ~np.isin(side.errors.object[rows], other.errors.object[other.errors.top])
    newly_shown = ~np.append(other.errors.top, False)[twins]
    pairs = np.column_stack([rows, twins])
    return pairs[correct & newly_found], pairs[~correct & newly_shown]


def _counterparts(rows: Detections, others: Detections) -> Array:
    """(n,) the most overlapped box of the same class among `others`, or -1."""
    # Of equal overlaps the last wins, so put last the box that ranks first.
    order = np.argsort(-others.scores, kind="stable")[::-1]
    pool = others.take(order)
    unused = np.zeros(len(pool), bool)
    targets = Annotations(
        pool.images, pool.classes, pool.image, pool.label, pool.boxes, area=unused, crowd=unused
    )
    best, _ = overlaps(rows, targets, SAME_BOX, same_class=True).best(len(rows))
    return np.append(order, -1)[best]


def _gallery(before: Side, after: Side, pairs: Array, pictured: list[int]) -> Gallery:
    def column(name: str) -> list[Array]:
        """Of both sides, with 0 where a side has no such box."""
        sides = zip((before, after), pairs.T, strict=True)
        return [np.append(getattr(side.detections, name), 0)[rows] for side, rows in sides]

    image, label = np.maximum(*column("image")), np.maximum(*column("label"))
    old, new = column("scores")
    # Clear cases end far from the cut on both sides; one that sits at the cut is a coin toss.
    margins = np.abs([old - before.errors.cut[label], new - after.errors.cut[label]])
    order = np.lexsort((-margins.prod(axis=0), ~np.isin(image, pictured)))
    _, firsts = np.unique(image[order], return_index=True)
    chosen = order[np.sort(firsts)[:CASES_PER_GALLERY]]
    table = np.column_stack([image, label, pairs])[chosen]
    return Gallery(len(pairs), [Case(*row) for row in table.tolist()])
