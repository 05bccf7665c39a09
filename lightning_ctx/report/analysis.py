"""Everything that a report shows, computed once for the page, for W&B and for `compare`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from lightning_ctx.core.detections import Annotations, Detections
from lightning_ctx.metrics.bootstrap import Interval, Intervals
from lightning_ctx.metrics.changes import Changes, measure_changes
from lightning_ctx.metrics.error_types import analyse_errors
from lightning_ctx.metrics.matching import MAX_PER_IMAGE_AND_CLASS
from lightning_ctx.metrics.summary import Evaluation, evaluate
from lightning_ctx.metrics.thresholds import USUAL_THRESHOLD
from lightning_ctx.report.cases import Case, Gallery, Side, find_galleries
from lightning_ctx.report.influence import Explanation, Rescore, explain_cases
from lightning_ctx.report.pictures import find_pictures


@dataclass(frozen=True)
class Analysis:
    """Without a baseline there is only `after`, and no changes or galleries."""

    annotations: Annotations
    threshold: float
    limit: int | None  # on the rows of one class and image that count for AP
    pictures: Mapping[int, Path]  # by position of the image
    after: Side
    before: Side | None
    changes: Changes | None
    galleries: dict[str, Gallery]
    explanations: dict[Case, Explanation]  # of the cases whose score the model made

    @property
    def evaluations(self) -> dict[str, Evaluation]:
        return {name: side.evaluation for name, side in self.sides.items()}

    @property
    def intervals(self) -> Intervals | None:
        return self.changes.intervals if self.changes else None

    @property
    def interval(self) -> Interval | None:
        """The change in AP."""
        return self.intervals.figures["AP"] if self.intervals else None

    @property
    def sides(self) -> dict[str, Side]:
        if self.before is None:
            return {"detections": self.after}
        return {"before": self.before, "after": self.after}


def analyse(
    annotations: Annotations,
    detections: Detections,
    baseline: Detections | None = None,
    *,
    image_dir: Path | None = None,
    rescore: Rescore | None = None,
    resamples: int = 1000,
    threshold: float = USUAL_THRESHOLD,
    limit: int | None = MAX_PER_IMAGE_AND_CLASS,
) -> Analysis:
    def side(rows: Detections) -> Side:
        evaluation = evaluate(annotations, rows, threshold=threshold, limit=limit)
        return Side(rows, evaluation, analyse_errors(annotations, rows, limit))

    after, pictures = side(detections), find_pictures(annotations.images, image_dir)
    if baseline is None:
        return Analysis(annotations, threshold, limit, pictures, after, None, None, {}, {})
    before = side(baseline)
    changes = measure_changes(annotations, baseline, detections, threshold, resamples, limit)
    galleries = find_galleries(before, after, pictured=list(pictures))
    cases = [case for gallery in galleries.values() for case in gallery.cases]
    explanations = explain_cases(cases, baseline, detections, rescore) if rescore else {}
    return Analysis(
        annotations, threshold, limit, pictures, after, before, changes, galleries, explanations
    )
