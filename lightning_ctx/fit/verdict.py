"""From held-out predictions to a decision: how far to trust the network, if at all."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any

import msgspec
import numpy as np
from pydantic import Field

from lightning_ctx.core.bounds import Positive, Share
from lightning_ctx.core.detections import Annotations, Array, Detections
from lightning_ctx.core.settings import Settings
from lightning_ctx.fit.fusion import Contribution
from lightning_ctx.fit.held_out import BOXES, LABELS, SCORES, Mode, Predicted
from lightning_ctx.fit.log_loss import log_loss_gains
from lightning_ctx.fit.thresholds import AtTarget, AtThreshold
from lightning_ctx.linking.frames import is_added
from lightning_ctx.metrics.bootstrap import (
    Interval,
    average_precision,
    resampled_ap,
    whole_and_resamples,
)
from lightning_ctx.rescoring.card import Blend

# A class's weight is at most its examples over the second of these, and 0 with under the first.
FEWEST_EXAMPLES, EXAMPLES_FOR_FULL_WEIGHT = 10, 20
MOST_EXAMPLES_A_GROUP = 3
# What so many classes with enough examples have in common is likely to hold for the others too.
MANY_CLASSES, WEIGHT_AMONG_MANY = 30, 0.5
GROUPS_FOR_TWO_FOLDS = 1000  # half of so many teach nearly as much as two thirds


@dataclass(frozen=True)
class GuardSettings(Settings):
    """See experiments/guard/default.yaml for what each means."""

    folds: Annotated[int, Field(ge=2)] | None
    weights: Annotated[list[Share], Field(min_length=1)]
    resamples: Positive
    level: Share
    modest_weight: Share
    modest_level: Share
    cut: Annotated[float, Field(ge=0, lt=1)]

    def folds_for(self, groups: int) -> int:
        return self.folds or (3 if groups < GROUPS_FOR_TWO_FOLDS else 2)


@dataclass(frozen=True)
class Choice:
    """What the guard decided for one mode. The last three describe what the mode then gives."""

    gain: Interval | None = None  # over the detector, of the best candidate even if turned down
    gain_when_cut: float | None = None
    blend: Blend | None = None  # None if turned down
    thresholds: dict[str, float] = field(default_factory=dict)  # that keep as many rows as before
    at_threshold: AtThreshold | None = None
    at_target: AtTarget | None = None
    gain_with_gaps_filled: Interval | None = None  # over the detector too


@dataclass(frozen=True)
class Verdict:
    images: int
    groups: int
    classes: int  # that the detector found
    level: float
    scores: Choice
    boxes: Choice | None = None  # None for a network that moves no box
    labels: Choice | None = None  # None for one that changes no label
    detector_ap: float | None = None  # None with too few images to measure anything
    found_by_layout: bool = False  # many images are related, and no field or name said so
    rare_classes: tuple[str, ...] = ()  # detected, but with too few examples to be rescored
    sources: tuple[Contribution, ...] = ()  # of a fusion
    plain_average: Interval | None = None  # its gain over the best source
    stretched: bool = False  # the groups are stretches of a few videos

    def blends(self) -> tuple[Blend | None, ...]:
        """For scores, boxes and labels."""
        choices = self.scores, self.boxes, self.labels
        return tuple(choice.blend if choice else None for choice in choices)

    def measured(self) -> dict[str, Any]:
        """What a saved model records of it, as its JSON will give it back."""
        record: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self))
        for name in ("scores", "boxes", "labels"):
            if record[name] is not None:
                del record[name]["blend"]
        return record


def most_weights(annotations: Annotations, detections: Detections) -> Array:
    """(C,) the highest weight that each class's examples allow.

    An example is an image with an object of the class. A group of n such images counts as the
    square root of n, and a class that is never detected has none.
    """
    objects, classes = annotations.take(~annotations.crowd), len(annotations.classes)
    label, image = np.unique([objects.label, objects.image], axis=1)
    (label, _), images = np.unique(
        [label, annotations.images.groups[image]], axis=1, return_counts=True
    )
    examples = np.bincount(label, np.sqrt(images).clip(max=MOST_EXAMPLES_A_GROUP), classes)
    examples = examples * (np.bincount(detections.label, None, classes) > 0)
    weights = (examples >= FEWEST_EXAMPLES) * np.minimum(examples / EXAMPLES_FOR_FULL_WEIGHT, 1.0)
    if np.count_nonzero(weights) >= MANY_CLASSES:
        return np.maximum(weights, WEIGHT_AMONG_MANY * (examples > 0))
    return weights


class Guard:
    """Compares candidate blends with the detector on the same resamples, by AP over all rows."""

    def __init__(
        self,
        annotations: Annotations,
        whole: Predicted,
        cut: Predicted,
        settings: GuardSettings,
        seed: int,
        may_leak: bool = False,
    ) -> None:
        """`may_leak` says that related images probably lie in different folds."""
        self.annotations, self.whole, self.cut, self.settings = annotations, whole, cut, settings
        self.most_weights = most_weights(annotations, whole.detections)
        if whole.fused:
            # Fusion changes rare classes too, as what it learns of the sources holds for all. One
            # object swings such a class's AP by tens of points, so the others decide.
            if self.most_weights.any():
                self.annotations = annotations.take(self.most_weights[annotations.label] > 0)
            self.most_weights = np.maximum(self.most_weights, settings.modest_weight)
        self.counts = whole_and_resamples(annotations.images, settings.resamples, seed)
        self.detector_aps = self._resampled_aps(whole.detector)
        self.cut_aps = self._resampled_aps(cut.detector)
        if may_leak:  # the folds then favour a network that remembers scenes, and so high weights
            self.most_weights = np.minimum(self.most_weights, settings.modest_weight)

    def choices(self) -> tuple[Choice, Choice | None, Choice | None]:
        """For scores; then for boxes and for labels, which must beat the scores alone."""
        fallback, to_beat = None, self.detector_aps
        if self.whole.fused:
            fallback, to_beat = self.plain_average
        scores, aps = self._choose(SCORES, to_beat)
        if scores.blend is None and fallback is not None:
            scores = fallback
        prediction = self.whole.prediction
        boxes = None if prediction.shifts is None else self._choose(BOXES, to_beat=aps)[0]
        labels = None if prediction.best_labels is None else self._choose(LABELS, to_beat=aps)[0]
        return scores, boxes, labels

    @cached_property
    def plain_average(self) -> tuple[Choice, Array]:
        """With the APs that then stand. It has learned next to nothing, so any gain counts."""
        aps = self._resampled_aps(self.whole.detections)
        gain = _interval(aps - self.detector_aps, self.settings.level)
        gain_when_cut = self._ap(self.cut.detections) - float(self.cut_aps[0])
        if gain.change <= 0 or gain_when_cut < 0:
            return Choice(gain, gain_when_cut), self.detector_aps
        return Choice(gain, gain_when_cut, Blend.uncalibrated(0 * self.most_weights)), aps

    def with_gaps_filled(self, choice: Choice, mode: Mode, with_added: Predicted) -> Choice:
        """The same choice, which fills gaps if the added rows are shown to gain further."""
        if choice.blend is None:
            return choice
        rows = with_added.reranked(choice.blend, mode)
        added, trusted = is_added(rows), np.array(choice.blend.weights)[rows.label] > 0
        aps = self._resampled_aps(rows.take(trusted | ~added))
        level = self.settings.level
        gains = _interval(aps - self._resampled_aps(rows.take(~added)), level).low > 0
        blend = replace(choice.blend, fills_gaps=bool(gains))
        return replace(
            choice,
            blend=blend,
            gain_with_gaps_filled=_interval(aps - self.detector_aps, level),
        )

    @cached_property
    def lowers_log_loss(self) -> bool:
        """Whether the network is shown to rank the rows better than their scores do."""
        whole, lowest = self.whole, self._blend(min(self.settings.weights))
        order = whole.reranked(lowest, SCORES).scores
        gains = log_loss_gains(self.annotations, whole.detections, order, whole.folds)
        return _interval(self.counts @ gains, self.settings.level).low > 0

    def _choose(self, mode: Mode, to_beat: Array) -> tuple[Choice, Array]:
        """The best candidate that is shown to beat `to_beat`, and the APs that then stand."""
        blends = list(dict.fromkeys(map(self._blend, self.settings.weights)))
        blends.sort(key=lambda blend: -self._ap(self.whole.reranked(blend, mode)))
        refusals = []
        for blend in blends:
            aps = self._resampled_aps(self.whole.reranked(blend, mode))
            gains_when_cut = self._resampled_aps(self.cut.reranked(blend, mode)) - self.cut_aps
            gain = _interval(aps - self.detector_aps, self.settings.level)
            choice = Choice(gain, float(gains_when_cut[0]))
            if self._is_shown(blend, aps - to_beat, gains_when_cut):
                return replace(choice, blend=blend), aps
            refusals.append(choice)
            if aps[0] <= to_beat[0]:  # and the rest are lower still
                break
        return refusals[0], to_beat

    def _is_shown(self, blend: Blend, gains: Array, gains_when_cut: Array) -> bool:
        """From (1 + R,) changes in AP, on the whole set and on its resamples."""
        settings = self.settings
        if max(blend.weights) > settings.modest_weight:
            return _interval(gains, settings.level).low > 0 and gains_when_cut[0] >= 0
        # A modest weight can do little harm, so a likely gain will do.
        level = min(settings.modest_level, settings.level)
        if gains[0] <= 0 or _interval(gains_when_cut, level).high < 0:
            return False
        return _interval(gains, level).low > 0 or self.lowers_log_loss

    def _blend(self, weight: float) -> Blend:
        return Blend.uncalibrated(np.minimum(weight, self.most_weights))

    def _ap(self, detections: Detections) -> float:
        return average_precision(self.annotations, detections, limit=None)

    def _resampled_aps(self, detections: Detections) -> Array:
        return resampled_ap(self.annotations, detections, self.counts, limit=None)


def _interval(changes: Array, level: float) -> Interval:
    return Interval.around(changes[0], changes[1:], level)
