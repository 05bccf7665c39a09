"""What kind of error each false positive is, and the AP that each kind costs.

The kinds are those of Hoiem, Chodpathumwan and Dai (ECCV 2012), with duplicates apart. The seven
curves are those of COCO's analysis, as Zorlu's thesis (METU 2019, sections 3.2 and 4.6) uses them.
Their steps depend on the order in which errors are forgiven, so each cost is measured alone.
"""

from dataclasses import dataclass

import numpy as np

from lightning_ctx.core.detections import Annotations, Array, Classes, Detections
from lightning_ctx.core.geometry import overlaps
from lightning_ctx.metrics.matching import MAX_PER_IMAGE_AND_CLASS
from lightning_ctx.metrics.ranking import RECALLS, Ranking, precision_curve, rank_by_class, ratio

KINDS = ("correct", "localisation", "duplicate", "similar", "other", "background")
CORRECT, LOCALISATION, DUPLICATE, SIMILAR, OTHER, BACKGROUND = range(len(KINDS))
COSTS = (*KINDS[LOCALISATION:], "missed")
CURVES = ("C75", "C50", "Loc", "Sim", "Oth", "BG", "FN")
TIGHT, MATCHED = 0.75, 0.5  # the IoUs of AP75 and AP50
LOOSE = 0.1  # the IoU from which a box is on an object at all


@dataclass(frozen=True)
class Errors:
    """The top N of a class are its best detections, as many as it has objects."""

    kind: Array  # (N,) index into KINDS
    object: Array  # (N,) the annotation row that a correct detection found, else -1
    rank: Array  # (N,) its place in its class, from 1; 0 where it counts neither way
    top: Array  # (N,) bool: among its class's top N
    cut: Array  # (C,) the lowest score in each class's top N; 0 where that is empty
    counts: Array  # (C, 6) of each kind in each class's top N
    curves: Array  # (7, 101) precision at each recall, mean over classes; NaN without objects
    costs: dict[str, float]  # for each of `COSTS`, the AP50 that mending it alone would add

    def shares(self) -> Array:
        """(6,) of each kind among all classes' top N."""
        return ratio(self.counts.sum(axis=0), self.counts.sum())

    def class_shares(self) -> Array:
        """(C, 6)"""
        return ratio(self.counts, self.counts.sum(axis=1, keepdims=True))


def analyse_errors(
    annotations: Annotations, detections: Detections, limit: int | None = MAX_PER_IMAGE_AND_CLASS
) -> Errors:
    on_own, on_similar, on_unlike = _touches(annotations, detections)
    own = overlaps(detections, annotations, LOOSE, same_class=True)
    nearest, overlap = own.take(~annotations.crowd[own.object]).best(len(detections))
    kind = np.select(
        [overlap >= MATCHED, on_own, on_similar, on_unlike],
        [DUPLICATE, LOCALISATION, SIMILAR, OTHER],
        BACKGROUND,
    )
    found, top = np.full(len(detections), -1), np.zeros(len(detections), bool)
    rank, cut = np.zeros(len(detections), np.int64), np.zeros(len(annotations.classes))
    counts = np.zeros((len(cut), len(KINDS)), np.int64)
    curves = np.zeros((len(CURVES), len(RECALLS)))
    costs = np.zeros(len(COSTS))

    rankings = rank_by_class(annotations, detections, np.array([MATCHED, TIGHT, LOOSE]), limit)
    for ranking in rankings:
        kind[ranking.rows[ranking.hit[:, 0]]] = CORRECT
        found[ranking.rows] = ranking.object
        counted = ranking.counted(ranking.rows)
        rank[counted], best = np.arange(len(counted)) + 1, counted[: ranking.objects]
        top[best] = True
        cut[ranking.label] = detections.scores[best[-1]] if len(best) else 0.0
        counts[ranking.label] = np.bincount(kind[best], minlength=len(KINDS))
        curves += _curves(ranking, on_similar[ranking.rows], on_unlike[ranking.rows])
        costs += _costs(kind[counted], found[counted], nearest[counted], ranking.objects)
    classes = np.array(len(rankings))
    mean_costs = dict(zip(COSTS, ratio(costs, classes).tolist(), strict=True))
    return Errors(kind, found, rank, top, cut, counts, ratio(curves, classes), mean_costs)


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


def _costs(kind: Array, found: Array, nearest: Array, objects: int) -> Array:
    """One class's gain in AP50 for each of `COSTS`, from its counted rows, best first."""
    hit = kind == CORRECT
    # The best loose box on an object that nothing found would be a hit, if it were tight.
    loose = np.flatnonzero((kind == LOCALISATION) & (nearest >= 0) & ~np.isin(nearest, found))
    _, best = np.unique(nearest[loose], return_index=True)
    mended = hit.copy()
    mended[loose[best]] = True

    curves = [precision_curve(mended[mended | (kind != LOCALISATION)], objects)]
    for dropped in (DUPLICATE, SIMILAR, OTHER, BACKGROUND):
        curves.append(precision_curve(hit[kind != dropped], objects))
    # Missed objects have no box of their class, tight or loose. They leave the count.
    seen = int(mended.sum())
    curves.append(precision_curve(hit, seen) if seen else np.ones(len(RECALLS)))
    return np.mean(curves, axis=1) - precision_curve(hit, objects).mean()
