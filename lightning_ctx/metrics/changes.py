"""Every change between two sets of detections that has an interval, all on the same resamples."""

from dataclasses import dataclass

from lightning_ctx.core.detections import Annotations, Detections
from lightning_ctx.metrics.bootstrap import Intervals, paired_intervals
from lightning_ctx.metrics.matching import MAX_PER_IMAGE_AND_CLASS
from lightning_ctx.metrics.thresholds import EqualRecall, Outcomes, paired_changes

SEED = 0  # fixed, so that the runs on one test set share their resamples


@dataclass(frozen=True)
class Changes:
    intervals: Intervals
    equal_recall: EqualRecall | None  # None without a threshold
    resamples: int


def measure_changes(
    annotations: Annotations,
    before: Detections,
    after: Detections,
    threshold: float | None,
    resamples: int,
    limit: int | None = MAX_PER_IMAGE_AND_CLASS,
) -> Changes:
    intervals = paired_intervals(annotations, before, after, resamples, SEED, limit=limit)
    if threshold is None:
        return Changes(intervals, None, resamples)
    old, new = Outcomes.of(annotations, before), Outcomes.of(annotations, after)
    at_threshold = paired_changes(old, new, threshold, resamples=resamples, seed=SEED)
    return Changes(intervals | at_threshold.intervals, at_threshold.equal_recall, resamples)
