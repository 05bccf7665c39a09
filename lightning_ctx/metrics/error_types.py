"""What kind of error each false positive is, and the AP that each kind costs.

The kinds are those of Hoiem, Chodpathumwan and Dai (ECCV 2012), and the seven curves those of
COCO's analysis, as Zorlu's thesis (METU 2019, sections 3.2 and 4.6) uses them.
"""

from dataclasses import dataclass

import numpy as np

from lightning_ctx.core.detections import Annotations, Array, Classes, Detections
from lightning_ctx.core.geometry import overlaps
from lightning_ctx.metrics.ranking import RECALLS, Ranking, precision_curve, rank_by_class, ratio

KINDS = ("correct", "localisation", "similar", "other", "background")
CORRECT, LOCALISATION, SIMILAR, OTHER, BACKGROUND = range(len(KINDS))
CURVES = ("C75", "C50", "Loc", "Sim", "Oth", "BG", "FN")
LOOSE = 0.1  # the IoU from which a box is on an object at all


@dataclass(frozen=True)
class Errors:
    """The top N of a class are its best detections, as many as it has objects."""

    kind: Array  # (N,) index into KINDS
    object: Array  # (N,) the annotation row that a correct detection found, else -1
    rank: Array  # (N,) its place in its class, from 1; 0 where it counts neither way
    top: Array  # (N,) bool: among its class's top N
    cut: Array  # (C,) the lowest score in each class's top N; 0 where that is empty
    counts: Array  # (C, 5) of each kind in each class's top N
    curves: Array  # (7, 101) precision at each recall, mean over classes; NaN without objects

    def shares(self) -> Array:
        """(5,) of each kind among all classes' top N."""
        return ratio(self.counts.sum(axis=0), self.counts.sum())

    def class_shares(self) -> Array:
        """(C, 5)"""
        return ratio(self.counts, self.counts.sum(axis=1, keepdims=True))


def analyse_errors(annotations: Annotations, detections: Detections) -> Errors:
    touches = _touches(annotations, detections)
    kind = np.select(list(touches), [LOCALISATION, SIMILAR, OTHER], BACKGROUND)
    found, top = np.full(len(detections), -1), np.zeros(len(detections), bool)
    rank, cut = np.zeros(len(detections), np.int64), np.zeros(len(annotations.classes))
    counts = np.zeros((len(cut), len(KINDS)), np.int64)
    curves = np.zeros((len(CURVES), len(RECALLS)))

    rankings = rank_by_class(annotations, detections, np.array([0.5, 0.75, LOOSE]))
    for ranking in rankings:
        kind[ranking.rows[ranking.hit[:, 0]]] = CORRECT
        found[ranking.rows] = ranking.object
        counted = ranking.counted(ranking.rows)
        rank[counted], best = np.arange(len(counted)) + 1, counted[: ranking.objects]
        top[best] = True
        cut[ranking.label] = detections.scores[best[-1]] if len(best) else 0.0
        counts[ranking.label] = np.bincount(kind[best], minlength=len(KINDS))
        curves += _curves(ranking, *touches[1:, ranking.rows])
    return Errors(kind, found, rank, top, cut, counts, ratio(curves, np.array(len(rankings))))


def _touches(annotations: Annotations, detections: Detections) -> Array:
    """(3, N) whether a box is on an object of its own class, a similar class, an unlike class."""
    pairs = overlaps(detections, annotations, LOOSE, same_class=False)
    claimed, actual = detections.label[pairs.row], annotations.label[pairs.object]
    family = _families(annotations.classes)
    distance = (claimed != actual).astype(int) + (family[claimed] != family[actual])
    touches = np.zeros((3, len(detections)), bool)
    touches[distance, pairs.row] = True
    return touches


def _families(classes: Classes) -> Array:
    """(C,) equal for classes of one supercategory. A class without one is like no other."""
    first: dict[str | int, int] = {}
    named = enumerate(classes.supercategories)
    return np.array([first.setdefault(name or label, label) for label, name in named], np.int64)


def _curves(ranking: Ranking, on_similar: Array, on_unlike: Array) -> Array:
    """(7, 101) for one class: each curve forgives one more kind of false positive."""
    (hit50, hit75, hit), (ignored50, ignored75, ignored) = ranking.hit.T, ranking.ignored.T
    settings = [
        (hit75, ignored75),
        (hit50, ignored50),
        (hit, ignored),
        (hit, ignored | on_similar),
        (hit, ignored | on_similar | on_unlike),
        (hit, ~hit),
    ]
    curves = [precision_curve(hits[hits | ~excused], ranking.objects) for hits, excused in settings]
    return np.stack([*curves, np.ones(len(RECALLS))])
