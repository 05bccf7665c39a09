"""Where a file can be read in several ways, its overlaps with the true objects tell which."""

import math
from dataclasses import dataclass

import numpy as np

from lightning_ctx.core.detections import Annotations, Array, Boxes
from lightning_ctx.core.geometry import overlaps

SAMPLE = 5_000
ON_OBJECT = 0.5  # IoU
FEWEST_WINS = 3


@dataclass(frozen=True)
class Votes:
    """For each object that a sure box lies on: the box's class in its file, and the true one."""

    said: Array
    true: Array


def surest(scores: Array) -> Array:
    """The rows of highest score, best first: few enough to test quickly, and mostly true."""
    rows = np.arange(len(scores))
    if len(scores) > SAMPLE:
        rows = np.argpartition(-scores, SAMPLE)[:SAMPLE]
    return rows[np.argsort(-scores[rows], kind="stable")]


def nearest_objects(rows: Boxes, annotations: Annotations) -> tuple[Array, Array]:
    """The object of any class, but no crowd, that each row lies on (else -1), and their IoU."""
    pairs = overlaps(rows, annotations, ON_OBJECT, same_class=False)
    return pairs.take(~annotations.crowd[pairs.object]).best(len(rows))


def clearly_better(one: Array, other: Array) -> bool:
    """A sign test of two readings over the same rows: unopposed, or three deviations ahead."""
    wins, losses = int((one > other).sum()), int((one < other).sum())
    return wins >= FEWEST_WINS and (losses == 0 or wins - losses >= 3 * math.sqrt(wins + losses))
