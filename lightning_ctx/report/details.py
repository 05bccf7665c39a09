"""What `compare` needs of a run besides its metrics: figures by class, and on each resample.

The resamples are drawn from the test images alone, with a fixed seed. So the runs on one test set
share them, and their differences can be paired without their detections.
"""

from collections.abc import Mapping
from pathlib import Path

import msgspec
import numpy as np
import xxhash

from lightning_ctx.core.detections import Array, Detections
from lightning_ctx.core.outputs import write_atomic
from lightning_ctx.core.run_files import BASELINE, RESCORED
from lightning_ctx.metrics.bootstrap import count_groups, resample_counts
from lightning_ctx.metrics.changes import SEED, measure_changes
from lightning_ctx.metrics.summary import Evaluation, evaluate
from lightning_ctx.metrics.thresholds import AT_EQUAL_RECALL, THRESHOLD_FIGURES
from lightning_ctx.report.analysis import Analysis

DETAILS_FILE = "details.json"
RESAMPLED_FIGURES = ("AP", *THRESHOLD_FIGURES, AT_EQUAL_RECALL)
CLASS_FIGURES = ("AP50", "AP", "oLRP", *THRESHOLD_FIGURES)
DECIMALS = 6

Values = list[float | None]  # None where undefined


class ScoringDetails(msgspec.Struct):
    resampled: dict[str, Values]  # on the whole test set, then on each resample
    per_class: dict[str, Values]


class Details(msgspec.Struct):
    groups: int
    resamples: int
    draws: str  # a digest of the first resample: runs can be paired where it is equal
    classes: list[str]  # those that have objects
    objects: list[int]
    scorings: dict[str, ScoringDetails]  # by their keys in metrics.json

    def __post_init__(self) -> None:
        whole = BASELINE.key in self.scorings and len(self.objects) == len(self.classes)
        for each in self.scorings.values():
            whole &= _holds(each.resampled, RESAMPLED_FIGURES, 1 + self.resamples)
            whole &= _holds(each.per_class, CLASS_FIGURES, len(self.classes))
        if not whole or self.resamples < 0:
            raise ValueError("figures are missing")


def write_details(folder: Path, analysis: Analysis, scorings: Mapping[str, Detections]) -> None:
    """`analysis` is that of the run's report. Any further `scorings` are measured as it was."""
    truth, before, changes = analysis.annotations, analysis.before, analysis.changes
    assert before and changes, "a run's report has a baseline"
    objects = truth.objects_per_class()
    labels = np.flatnonzero(objects)

    def details(evaluation: Evaluation, resampled: Mapping[str, Array]) -> ScoringDetails:
        return ScoringDetails(
            {name: resampled[name].round(DECIMALS).tolist() for name in RESAMPLED_FIGURES},
            {
                name: evaluation.per_class[name][labels].round(DECIMALS).tolist()
                for name in CLASS_FIGURES
            },
        )

    found = {
        BASELINE.key: details(before.evaluation, changes.intervals.before),
        RESCORED.key: details(analysis.after.evaluation, changes.intervals.after),
    }
    threshold, limit = analysis.threshold, analysis.limit
    for key in sorted(scorings.keys() - found.keys()):
        rows = scorings[key]
        own = measure_changes(truth, before.detections, rows, threshold, changes.resamples, limit)
        evaluation = evaluate(truth, rows, threshold=threshold, limit=limit)
        found[key] = details(evaluation, own.intervals.after)
    record = Details(
        groups=count_groups(truth.images),
        resamples=changes.resamples,
        draws=xxhash.xxh3_64_hexdigest(resample_counts(truth.images, 1, SEED).tobytes()),
        classes=[truth.classes.names[label] for label in labels],
        objects=objects[labels].tolist(),
        scorings=found,
    )
    write_atomic(folder / DETAILS_FILE, msgspec.json.encode(record))  # NaN is written as null


def _holds(values: Mapping[str, Values], names: tuple[str, ...], length: int) -> bool:
    return all(name in values and len(values[name]) == length for name in names)
