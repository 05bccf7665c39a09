"""Everything that a report shows, computed once for the page and for W&B."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from lightning_ctx.core.detections import Annotations, Detections
from lightning_ctx.metrics.bootstrap import Interval, Intervals, paired_intervals
from lightning_ctx.metrics.error_types import analyse_errors
from lightning_ctx.metrics.summary import evaluate
from lightning_ctx.metrics.thresholds import USUAL_THRESHOLD
from lightning_ctx.report.cases import Gallery, Side, find_galleries
from lightning_ctx.report.influence import Influence, Rescore, measure_influences
from lightning_ctx.report.pictures import find_pictures


@dataclass(frozen=True)
class Analysis:
    """Without a baseline there is only `after`, and no intervals or galleries."""

    annotations: Annotations
    after: Side
    before: Side | None
    intervals: Intervals | None
    galleries: dict[str, Gallery]
    influences: dict[int, list[Influence]]  # by row of the baseline
    pictures: Mapping[int, Path]  # by position of the image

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
) -> Analysis:
    def side(rows: Detections) -> Side:
        return Side(
            rows,
            evaluate(annotations, rows, threshold=threshold),
            analyse_errors(annotations, rows),
        )

    after, pictures = side(detections), find_pictures(annotations.images, image_dir)
    if baseline is None:
        return Analysis(annotations, after, None, None, {}, {}, pictures)
    before = side(baseline)
    intervals = paired_intervals(annotations, baseline, detections, resamples)
    galleries = find_galleries(before, after, pictured=list(pictures))
    rows = {case.before for gallery in galleries.values() for case in gallery.cases} - {-1}
    influences = measure_influences(baseline, sorted(rows), rescore) if rescore and rows else {}
    return Analysis(annotations, after, before, intervals, galleries, influences, pictures)
