"""From held-out answers to a decision: how far to trust the network, if at all."""

from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from lightning_ctx.core.detections import Annotations, Array, Detections
from lightning_ctx.core.settings import Positive, Settings, Share
from lightning_ctx.fit.calibrate import calibrated
from lightning_ctx.metrics.bootstrap import (
    Interval,
    average_precision,
    count_groups,
    resample_counts,
    resampled_ap,
)
from lightning_ctx.networks.base import Prediction
from lightning_ctx.rescoring.blend import Blender
from lightning_ctx.rescoring.card import Blend
from lightning_ctx.rescoring.inference import blended

USUAL_THRESHOLDS = (0.25, 0.5)


@dataclass(frozen=True)
class GuardSettings(Settings):
    """See experiments/config.yaml for what each means."""

    folds: Annotated[int, Field(ge=2)]
    weights: Annotated[list[Share], Field(min_length=1)]
    resamples: Positive
    level: Share
    cut: Share


@dataclass(frozen=True)
class Choice:
    gain: Interval  # over the detector, of the best candidate even if it was turned down
    gain_when_cut: float
    blend: Blend | None  # None if turned down
    thresholds: dict[str, float] = field(default_factory=dict)  # that keep as many rows as before

    def with_thresholds(self, detections: Detections, shipped: Prediction, move: bool) -> "Choice":
        if self.blend is None:
            return self
        descending = np.append(
            1.0, -np.sort(-blended(detections, shipped, Blender(self.blend, move)).scores)
        )
        new = {str(old): descending[(detections.scores >= old).sum()] for old in USUAL_THRESHOLDS}
        return replace(self, thresholds={old: float(value) for old, value in new.items()})


@dataclass(frozen=True)
class Verdict:
    images: int
    groups: int
    level: float
    detector_ap: float | None = None  # None with too few images to measure anything
    scores: Choice | None = None
    boxes: Choice | None = None

    def blends(self) -> tuple[Blend | None, Blend | None]:
        scores, boxes = self.scores, self.boxes
        return scores.blend if scores else None, boxes.blend if boxes else None

    def with_thresholds(self, detections: Detections, shipped: Prediction) -> "Verdict":
        """From the shipped network's own answers, whose scale differs a little from the folds'."""
        scores = self.scores and self.scores.with_thresholds(detections, shipped, move=False)
        boxes = self.boxes and self.boxes.with_thresholds(detections, shipped, move=True)
        return replace(self, scores=scores, boxes=boxes)

    def measured(self) -> dict[str, Any]:
        """What a saved model records of it."""
        return asdict(self, dict_factory=lambda items: {k: v for k, v in items if k != "blend"})


@dataclass(frozen=True)
class HeldOut:
    """Rows, with the answers of networks that never saw their images."""

    detections: Detections
    prediction: Prediction
    folds: Array  # (N,) whose network answered

    def rescored(self, blend: Blend, move: bool) -> Detections:
        return blended(self.detections, self.prediction, Blender(blend, move))

    def reranked(self, blend: Blend, move: bool) -> Detections:
        """The new order within each fold and class, in the places that the detector gave those.

        Each fold's network has a scale of its own. Pooling their scores would measure how those
        differ, which the one network that is shipped does not suffer from.
        """
        after, (cell, places) = self.rescored(blend, move), self._detector_places
        scores = np.empty(len(after))
        scores[np.lexsort((-after.scores, cell))] = places
        return replace(after, scores=scores)

    @cached_property
    def _detector_places(self) -> tuple[Array, Array]:
        """Each row's fold and class as one number; the places by that number, then best first."""
        rows = self.detections
        places = np.empty(len(rows))
        places[np.argsort(-rows.scores, kind="stable")] = np.linspace(1, 0, len(rows))
        cell = self.folds * len(rows.classes) + rows.label
        return cell, places[np.lexsort((-places, cell))]


@dataclass
class Guard:
    """Compares candidate blends with the detector, all on the same resamples."""

    annotations: Annotations
    whole: HeldOut
    cut: HeldOut  # the rows at or above the cut, given only those rows
    settings: GuardSettings
    seed: int

    def __post_init__(self) -> None:
        images = self.annotations.images
        resamples = resample_counts(images, self.settings.resamples, self.seed)
        self.counts = np.vstack([np.ones((1, len(images)), resamples.dtype), resamples])
        self.detector_aps = resampled_ap(self.annotations, self.whole.detections, self.counts)
        self.cut_ap = average_precision(self.annotations, self.cut.detections)

    def verdict(self) -> Verdict:
        scores, aps = self._choose(move=False, to_beat=self.detector_aps)
        moves = self.whole.prediction.shifts is not None
        boxes = self._choose(move=True, to_beat=aps)[0] if moves else None
        images, detector_ap = self.annotations.images, float(self.detector_aps[0])
        return Verdict(
            len(images), count_groups(images), self.settings.level, detector_ap, scores, boxes
        )

    def _choose(self, move: bool, to_beat: Array) -> tuple[Choice, Array]:
        """The best candidate that is shown to beat `to_beat`, and the APs that then stand."""
        # A class with no example, as object or as detection, keeps the detector's ranking.
        detected = np.bincount(self.whole.detections.label, minlength=len(self.annotations.classes))
        taught = (self.annotations.objects_per_class() > 0) & (detected > 0)
        blends = [Blend.uncalibrated(weight * taught) for weight in self.settings.weights]
        blends.sort(
            key=lambda b: -average_precision(self.annotations, self.whole.reranked(b, move))
        )

        refusals = []
        for blend in blends:
            aps = resampled_ap(self.annotations, self.whole.reranked(blend, move), self.counts)
            cut = self.cut.reranked(blend, move)
            gain_when_cut = average_precision(self.annotations, cut) - self.cut_ap
            gain = self._interval(aps - self.detector_aps)
            if self._interval(aps - to_beat).low > 0 and gain_when_cut >= 0:
                blend = calibrated(blend, self.annotations, self.whole.rescored(blend, move))
                return Choice(gain, gain_when_cut, blend), aps
            refusals.append(Choice(gain, gain_when_cut, None))
        return refusals[0], to_beat

    def _interval(self, changes: Array) -> Interval:
        return Interval.around(changes[0], changes[1:], self.settings.level)
