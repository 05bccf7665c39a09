"""Thresholds for each class, and what rescoring changes at the user's threshold.

For any recall, false alarms are fewest when each class is cut where its rows have the same chance
of a hit. So a class's threshold is the common one, moved by as much as its rows near there hit
more or less often than all rows do. With few such rows it hardly moves.
"""

from dataclasses import dataclass, replace

import numpy as np

from lightning_ctx.core.detections import Array
from lightning_ctx.core.logistic import fit_logistic
from lightning_ctx.core.logits import LOGIT_MARGIN, logit, sigmoid
from lightning_ctx.fit.options import Target
from lightning_ctx.metrics.bootstrap import Interval
from lightning_ctx.metrics.thresholds import Outcomes

NEAR = 4.5  # logits around the common threshold within which rows bear on a class's own
FARTHEST = 3.0  # logits between a class's threshold and the common one


@dataclass(frozen=True)
class AtTarget:
    """What `rescore --keep` gives, with each fold cut at thresholds chosen on the others."""

    target: Target
    reachable: bool
    figures: dict[str, float]
    interval: tuple[float, float]  # of the target's figure


@dataclass(frozen=True)
class AtThreshold:
    """Pooled figures at the user's threshold, and false alarms an image at the recall there."""

    threshold: float
    before: dict[str, float]
    after: dict[str, float]
    alarms_before: float
    alarms_after: float
    alarms_change: Interval
    alarms_by_class_thresholds: float  # on the detector's own scores
    change_from_class_thresholds: Interval  # to rescoring with such thresholds of its own
    alarms_by_both: float


def class_thresholds(outcomes: Outcomes, target: Target, images: Array | None = None) -> Array:
    """(C,) for the target, chosen on the images of a mask (I,), or on all."""
    truth = outcomes.annotations
    images = np.ones(len(truth.images), bool) if images is None else images
    objects, seen = int((images[truth.image] & ~truth.crowd).sum()), images[outcomes.image]
    logits, label, hit = logit(outcomes.scores[seen]), outcomes.label[seen], outcomes.hit[seen]
    if not hit.any():
        return np.zeros(len(truth.classes))
    common = _cut_for(target, logits, hit, objects)
    offsets = _offsets(logits - common, label, hit, len(truth.classes))
    cuts = _cut_for(target, logits - offsets[label], hit, objects) + offsets
    return (sigmoid(cuts) * (1 + 2 * LOGIT_MARGIN) - LOGIT_MARGIN).clip(0, 1)  # undoes `logit`


def at_target(
    outcomes: Outcomes, target: Target, folds: Array, counts: Array, level: float
) -> AtTarget:
    """`folds` (I,) deals out the images, and `counts` (1 + R, I) has them and their resamples."""
    margins = np.empty(len(outcomes.scores))
    for fold in np.unique(folds):
        rows = folds[outcomes.image] == fold
        thresholds = class_thresholds(outcomes, target, folds != fold)
        margins[rows] = outcomes.scores[rows] - thresholds[outcomes.label[rows]]
    reached = outcomes.pooled(class_thresholds(outcomes, target))[target.figure]
    reachable = target.value is None or reached >= target.value - 1e-3
    figures = _rescored(outcomes, margins).tally(0.0, counts).pooled()
    spread = Interval.around(0.0, figures[target.figure][1:], level)
    whole = {name: float(values[0]) for name, values in figures.items()}
    return AtTarget(target, reachable, whole, (spread.low, spread.high))


def at_threshold(
    before: Outcomes,
    after: Outcomes,
    thresholds: tuple[float, float],
    folds: Array,
    counts: Array,
    level: float,
) -> AtThreshold:
    """`thresholds` has the user's and its like among the new scores; `counts` the resamples."""
    old, new = thresholds
    hits = before.tally(old, counts).hits.sum(axis=1)
    sides = before, after, _by_class(before, old, folds), _by_class(after, new, folds)
    detector, rescored, by_class, both = (side.false_alarms_to_find(hits, counts) for side in sides)

    def change(start: Array, end: Array) -> Interval:
        # A side that falls short of the recall is the worse one.
        changes = np.where(np.isnan(end), np.inf, end - start)
        return Interval.around(changes[0], changes[1:], level)

    return AtThreshold(
        threshold=old,
        before=before.pooled(old),
        after=after.pooled(new),
        alarms_before=float(detector[0]),
        alarms_after=float(rescored[0]),
        alarms_change=change(detector, rescored),
        alarms_by_class_thresholds=float(by_class[0]),
        change_from_class_thresholds=change(by_class, both),
        alarms_by_both=float(both[0]),
    )


def _by_class(outcomes: Outcomes, threshold: float, folds: Array) -> Outcomes:
    """Scores on which one threshold acts as one for each class, chosen on the other folds."""
    margins = logit(outcomes.scores) - logit(np.array(threshold))
    label, classes = outcomes.label, len(outcomes.annotations.classes)
    moved = margins.copy()
    for fold in np.unique(folds):
        own = folds[outcomes.image] == fold
        moved[own] -= _offsets(margins[~own], label[~own], outcomes.hit[~own], classes)[label[own]]
    return _rescored(outcomes, moved)


def _rescored(outcomes: Outcomes, scores: Array) -> Outcomes:
    """With new scores that keep the order within each image and class, and so the matches."""
    order = np.argsort(-scores, kind="stable")
    image, label, hit = outcomes.image[order], outcomes.label[order], outcomes.hit[order]
    return replace(outcomes, image=image, label=label, scores=scores[order], hit=hit)


def _cut_for(target: Target, logits: Array, hit: Array, objects: int) -> float:
    """The logit that meets the target, or comes nearest: halfway between two rows."""
    order = np.argsort(-logits, kind="stable")
    descending = np.append(logits[order], logits.min() - 1)
    kept = np.flatnonzero(np.diff(descending) < 0) + 1  # tied rows stay or go together
    hits = np.cumsum(hit[order])[kept - 1]
    if target.value is None:
        merit = hits / (kept + objects)  # half of F1
    elif target.figure == "recall":
        merit = np.minimum(hits / objects, target.value)  # the first best has the fewest rows
    else:
        precision = np.minimum(hits / kept, target.value)
        merit = hits * (precision == precision.max())
    count = kept[merit.argmax()]
    return float(descending[count - 1] + descending[count]) / 2


def _offsets(margins: Array, label: Array, hit: Array, classes: int) -> Array:
    """(C,) from rows' logits over the common threshold: where each class hits as all do at 0."""
    near = np.abs(margins) < NEAR
    common, by_class = fit_logistic(margins[near], hit[near], label[near], classes)
    (_, common_bias), (slopes, biases) = common, by_class.T
    return ((common_bias - biases) / slopes).clip(-FARTHEST, FARTHEST)
