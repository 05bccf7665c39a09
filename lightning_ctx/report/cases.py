"""The objects that were found or lost, and the false positives that went or came.

The two sides' scores can be on different scales, so a box counts as shown when it is among its
class's top N, as in the shares of errors. The sides need not have the same rows: hits are paired by
their object, and false positives one to one by overlap. So the four counts add up to the changes in
those shares.
"""

from dataclasses import dataclass, replace

import numpy as np

from lightning_ctx.core.detections import Array, Detections
from lightning_ctx.core.geometry import overlaps
from lightning_ctx.metrics.error_types import CORRECT, Errors
from lightning_ctx.metrics.matching import match
from lightning_ctx.metrics.summary import Evaluation

CASES_PER_GALLERY = 6
SAME_BOX = 0.999  # the least IoU of a box with itself, after a file has rounded it
MOVED_BOX = 0.5  # the least IoU at which a box on the other side may be this one, moved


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
    removed, added = _unpaired_false_positives(before, after)
    found, lost = _hits_only_in(after, before), _hits_only_in(before, after)
    rows = {
        "corrected": (_counterparts(after, found, before), found),
        "lost": (lost, _counterparts(before, lost, after)),
        "removed": (removed, _counterparts(before, removed, after)),
        "added": (_counterparts(after, added, before), added),
    }
    return {name: _gallery(before, after, old, new, pictured) for name, (old, new) in rows.items()}


def _hits_only_in(side: Side, other: Side) -> Array:
    """The rows of `side`'s top N that find an object which `other`'s top N do not."""
    rows = np.flatnonzero(side.errors.top & (side.errors.kind == CORRECT))
    return rows[~np.isin(side.errors.object[rows], other.errors.object[other.errors.top])]


def _unpaired_false_positives(before: Side, after: Side) -> tuple[Array, Array]:
    """Each side's false positives in the top N, without those that pair up with the other's."""
    old, new = (
        np.flatnonzero(side.errors.top & (side.errors.kind != CORRECT) & _has_area(side))
        for side in (before, after)
    )
    for least in (SAME_BOX, MOVED_BOX):
        targets = before.detections.take(old).as_objects()
        matches = match(targets, after.detections.take(new), np.array([least]), limit=None)
        paired = matches.hit[:, 0]
        old, new = np.delete(old, matches.object[paired, 0]), new[~paired]
    return old, new


def _counterparts(side: Side, rows: Array, other: Side) -> Array:
    """(n,) the row of `other` that stands for each, or -1.

    That is the same box; else the hit on the same object; else the most overlapped false positive
    outside the top N. A box that belongs to another case is never taken.
    """
    pairs = overlaps(
        side.detections.take(rows), other.detections.as_objects(), MOVED_BOX, same_class=True
    )
    # Of boxes that coincide, the one in the other state is the one that moved.
    outside = ~other.errors.top[pairs.object]
    same = replace(pairs, iou=pairs.iou + outside).take(pairs.iou >= SAME_BOX).best(len(rows))[0]
    spare = outside & (other.errors.kind[pairs.object] != CORRECT)
    nearest = pairs.take(spare).best(len(rows))[0]

    objects, hits = side.errors.object[rows], np.flatnonzero(other.errors.object >= 0)
    finder = np.full(2 + max(objects.max(initial=0), other.errors.object.max(initial=0)), -1)
    finder[other.errors.object[hits]] = hits  # the last place stays -1, for rows without an object
    return np.select([same >= 0, finder[objects] >= 0], [same, finder[objects]], nearest)


def _gallery(before: Side, after: Side, old: Array, new: Array, pictured: list[int]) -> Gallery:
    def at(rows: Array, column: Array) -> Array:
        return np.append(column, 0)[rows]  # 0 where the side has no such box

    image = np.maximum(at(old, before.detections.image), at(new, after.detections.image))
    label = np.maximum(at(old, before.detections.label), at(new, after.detections.label))
    # Clear cases end far from the cut on both sides; one that sits at the cut is a coin toss.
    old_margin = np.abs(at(old, before.detections.scores) - before.errors.cut[label])
    new_margin = np.abs(at(new, after.detections.scores) - after.errors.cut[label])
    # Nor is a case clear if the box is a hit on one side and a duplicate on the other.
    old_hit, new_hit = at(old, before.errors.kind == CORRECT), at(new, after.errors.kind == CORRECT)
    swapped = (old >= 0) & (new >= 0) & (old_hit != new_hit)
    order = np.lexsort((-old_margin * new_margin, ~np.isin(image, pictured), swapped))
    _, firsts = np.unique(image[order], return_index=True)
    chosen = order[np.sort(firsts)[:CASES_PER_GALLERY]]
    table = np.column_stack([image, label, old, new])[chosen]
    return Gallery(len(image), [Case(*row) for row in table.tolist()])


def _has_area(side: Side) -> Array:
    return np.asarray((side.detections.boxes[:, 2:] > 0).all(axis=1))
