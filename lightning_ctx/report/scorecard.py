"""What `evaluate` has measured, as JSON and as tables of classes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lightning_ctx.core.detections import Annotations, Array
from lightning_ctx.metrics.bootstrap import Interval
from lightning_ctx.metrics.changes import Changes
from lightning_ctx.metrics.summary import Evaluation, class_records, or_none
from lightning_ctx.metrics.thresholds import AT_EQUAL_RECALL, THRESHOLD_FIGURES
from lightning_ctx.report import wording
from lightning_ctx.report.tables import Columns, FigureTable, Number, Threshold, listed_classes


@dataclass(frozen=True)
class Scorecard:
    annotations: Annotations
    after: Evaluation
    before: Evaluation | None
    changes: Changes | None
    threshold: float | None

    @property
    def sides(self) -> dict[str, Evaluation]:
        return ({"baseline": self.before} if self.before else {}) | {"detections": self.after}

    @property
    def labels(self) -> Array:
        return listed_classes(self.annotations, *self.sides.values())

    def as_json(self, per_class: bool) -> dict[str, Any]:
        result: dict[str, Any] = {}
        for prefix, side in (("", self.after), ("baseline_", self.before)):
            if side:
                uncapped = {} if side.uncapped_ap is None else {"AP_uncapped": side.uncapped_ap}
                result |= {prefix + name: v for name, v in (side.figures | uncapped).items()}
        if self.changes:
            if equal := self.changes.equal_recall:
                result[AT_EQUAL_RECALL] = or_none(equal.after)
                result[f"baseline_{AT_EQUAL_RECALL}"] = or_none(equal.before)
                result["threshold_at_equal_recall"] = or_none(equal.threshold)
            result |= _change_fields(self.changes.intervals.figures)
        if per_class:
            result["per_class"] = class_records(self.annotations, self.after, self.labels)
            by_class = self.changes.intervals.per_class if self.changes else {}
            for label, record in zip(self.labels, result["per_class"], strict=True):
                record |= _change_fields({name: each[label] for name, each in by_class.items()})
        return result

    def class_tables(self) -> list[FigureTable]:
        ends = " Brackets hold 95% intervals." if self.changes else ""
        note = f"Points out of 100. The best threshold is the score cut with the lowest LRP.{ends}"
        tables = [FigureTable.of("Each class", self._ranking_columns(), note)]
        if self.threshold is not None:
            title = f"Each class at a threshold of {self.threshold}"
            note = f"Points out of 100, but false alarms are for each image.{ends}"
            # With changes, four figures are too wide for a page or a terminal.
            halves = (THRESHOLD_FIGURES[:2], THRESHOLD_FIGURES[2:])
            for figures in halves if self.changes else [THRESHOLD_FIGURES]:
                tables.append(FigureTable.of(title, self._columns(figures), note))
        return tables

    def class_sheet(self) -> FigureTable:
        at_threshold = {} if self.threshold is None else self._columns(THRESHOLD_FIGURES)
        return FigureTable.of("Each class", self._ranking_columns() | at_threshold)

    def _ranking_columns(self) -> Columns:
        columns = self._columns(("AP", "AP50", "oLRP"))
        best = self.after.per_class["threshold"][self.labels]
        columns["best threshold"] = [Threshold(or_none(value)) for value in best]
        return columns

    def _columns(self, figures: tuple[str, ...]) -> Columns:
        labels = self.labels
        columns: Columns = {
            "class": [self.annotations.classes.names[label] for label in labels],
            "objects": self.annotations.objects_per_class()[labels].tolist(),
        }
        for figure in figures:
            values, name = self.after.per_class[figure], wording.title(figure)
            columns[name] = [Number(or_none(values[label]), figure) for label in labels]
            if self.before and self.changes:
                changes = values - self.before.per_class[figure]
                ends = dict(enumerate(self.changes.intervals.per_class.get(figure, [])))
                columns[f"{name} change"] = [
                    Number(
                        or_none(changes[label]), figure, is_change=True, interval=ends.get(label)
                    )
                    for label in labels
                ]
        return columns


def _change_fields(intervals: Mapping[str, Interval]) -> dict[str, float | None]:
    return {
        f"{name}_change{end}": or_none(value)
        for name, each in intervals.items()
        for end, value in (("", each.change), ("_low", each.low), ("_high", each.high))
    }
