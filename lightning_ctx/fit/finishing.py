"""Give a chosen blend its scale and thresholds, and measure it in the user's terms."""

from dataclasses import dataclass, replace

import numpy as np

from lightning_ctx.core.detections import Array, Detections
from lightning_ctx.fit.calibrate import calibrated
from lightning_ctx.fit.held_out import Mode, Predicted
from lightning_ctx.fit.options import Goals
from lightning_ctx.fit.scale import on_detector_scale, rescored_by_fold
from lightning_ctx.fit.thresholds import at_target, at_threshold, class_thresholds
from lightning_ctx.fit.verdict import Choice
from lightning_ctx.metrics.thresholds import Outcomes
from lightning_ctx.rescoring.card import Blend

USUAL_THRESHOLDS = (0.25, 0.5)


@dataclass(frozen=True)
class Finisher:
    before: Outcomes  # of the detector
    held_out: list[Predicted]  # at each cut, by the folds' networks
    shipped: list[Predicted]  # at each cut, by the network that is saved
    folds: Array  # (I,)
    counts: Array  # (1 + R, I) the images, then resamples of them
    level: float
    goals: Goals

    def finished(self, choice: Choice, mode: Mode) -> tuple[Choice, Detections]:
        """The choice with all filled in, and the held-out rows as it rescores them."""
        goals, blend, rows = self.goals, choice.blend, self.held_out[0].detector
        thresholds = unchanged_thresholds(goals)
        rescored, after, new_threshold = rows, self.before, goals.threshold
        if blend is not None:
            if goals.calibrated:
                blend, rescored, thresholds = self._calibrated(blend, mode)
                new_threshold = _keeping_as_many(rows, rescored, goals.threshold)
            else:
                rescored = rescored_by_fold(blend, mode, self.held_out)
                blend = on_detector_scale(blend, mode, self.shipped)
            after = Outcomes.of(self.before.annotations, rescored)
            blend = replace(blend, thresholds=tuple(class_thresholds(after, goals.target).tolist()))
        pair = goals.threshold, new_threshold
        changes = at_threshold(self.before, after, pair, self.folds, self.counts, self.level)
        kept = at_target(after, goals.target, self.folds, self.counts, self.level)
        filled = replace(
            choice, blend=blend, thresholds=thresholds, at_threshold=changes, at_target=kept
        )
        return filled, rescored

    def _calibrated(self, blend: Blend, mode: Mode) -> tuple[Blend, Detections, dict[str, float]]:
        held_out = self.held_out[0]
        blend = calibrated(blend, self.before.annotations, held_out.rescored(blend, mode))
        # From the saved network's own scores, whose scale differs a little from the folds'.
        own = self.shipped[0].rescored(blend, mode)
        thresholds = {
            name: _keeping_as_many(held_out.detector, own, old)
            for name, old in unchanged_thresholds(self.goals).items()
        }
        lowest, floor = float(own.scores.min()), held_out.cut
        blend = replace(blend, under_floor=lowest / max(floor, lowest))
        return blend, held_out.rescored(blend, mode), thresholds


def unchanged_thresholds(goals: Goals) -> dict[str, float]:
    """For `Choice.thresholds`, where the scores stay on the detector's scale."""
    return {str(each): each for each in sorted({*USUAL_THRESHOLDS, goals.threshold})}


def _keeping_as_many(before: Detections, after: Detections, threshold: float) -> float:
    descending = np.append(1.0, -np.sort(-after.scores))
    return float(descending[(before.scores >= threshold).sum()])
