"""How rows pair off with what is known so far: a frame's with tracks, a source's with objects."""

import numpy as np

from lightning_ctx.core.detections import Array
from lightning_ctx.core.geometry import Overlaps


def pair_off(pairs: Overlaps, row_scores: Array, object_scores: Array) -> Overlaps:
    """One row for an object, the best pair first.

    Scores count beside the overlap, so that a weak duplicate does not take a sure row's place.
    """
    sureness = np.sqrt(row_scores[pairs.row] * object_scores[pairs.object])
    return pairs.one_to_one(pairs.iou * sureness)


def with_new_numbers(pairs: Overlaps, numbers: Array, rows: int, first_free: int) -> Array:
    """(rows,) the number of each row's object, and new ones from `first_free` for the rest."""
    found = np.full(rows, -1)
    found[pairs.row] = numbers
    unpaired = found < 0
    found[unpaired] = first_free + np.arange(np.count_nonzero(unpaired))
    return found
