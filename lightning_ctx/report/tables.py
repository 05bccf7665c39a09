"""Tables of figures, apart from where they are written."""

from dataclasses import dataclass

from lightning_ctx.core.detections import Annotations
from lightning_ctx.metrics.summary import Evaluation, class_records
from lightning_ctx.report.wording import difference, direction, points, score


@dataclass(frozen=True)
class Points:
    """A figure from 0 to 1, written out of 100."""

    value: float | None
    spread: float | None = None
    change_in: str | None = None  # the figure of which this is a change

    def __str__(self) -> str:
        spread = "" if self.spread is None else f" ±{points(self.spread)}"
        return points(self.value, signed=self.change_in is not None) + spread

    @property
    def direction(self) -> str:
        return direction(self.change_in, self.value) if self.change_in else ""


@dataclass(frozen=True)
class Score:
    """A detection's score, written as it is."""

    value: float | None

    def __str__(self) -> str:
        return score(self.value)


Cell = str | int | Points | Score


@dataclass(frozen=True)
class FigureTable:
    title: str
    header: list[str]
    rows: list[list[Cell]]
    note: str = ""
    test_data: str = ""  # tables that share it have the same rows, and are one sheet in CSV


def class_table(
    annotations: Annotations, after: Evaluation, before: Evaluation | None = None
) -> FigureTable:
    """A row for each class that has objects."""
    records = class_records(annotations, after)
    columns: dict[str, list[Cell]] = {
        name: [record[name] for record in records] for name in ("class", "objects")
    }
    old_records = class_records(annotations, before) if before else None
    for name in ("AP", "AP50", "oLRP"):
        columns[name] = [Points(record[name]) for record in records]
        if old_records is not None:
            columns[f"{name} change"] = [
                Points(difference(old[name], new[name]), change_in=name)
                for old, new in zip(old_records, records, strict=True)
            ]
    columns["best threshold"] = [Score(record["threshold"]) for record in records]
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    note = "Points out of 100. The best threshold is the score cut with the lowest LRP."
    return FigureTable("Each class", list(columns), rows, note)
