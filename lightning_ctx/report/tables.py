"""Tables of figures, apart from where they are written."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lightning_ctx.core.detections import Annotations, Array
from lightning_ctx.metrics.bootstrap import Interval
from lightning_ctx.metrics.summary import Evaluation
from lightning_ctx.report import wording


@dataclass(frozen=True)
class Number:
    """A figure's value, or its change."""

    value: float | None
    figure: str
    is_change: bool = False
    spread: float | None = None  # the standard deviation over seeds
    interval: Interval | None = None
    best: bool = False

    def __str__(self) -> str:
        return f"{self.text} {self.ends}".rstrip()

    @property
    def text(self) -> str:
        spread = "" if self.spread is None else f" ±{wording.number(self.spread, self.figure)}"
        return wording.number(self.value, self.figure, signed=self.is_change) + spread

    @property
    def ends(self) -> str:
        if self.interval is None or not self.interval.has_ends:
            return ""
        ends = (self.interval.low, self.interval.high)
        return f"[{', '.join(wording.number(end, self.figure, signed=True) for end in ends)}]"

    @property
    def significance(self) -> str:
        return wording.significance(self.interval, self.figure)


@dataclass(frozen=True)
class Threshold:
    value: float | None

    def __str__(self) -> str:
        return wording.threshold(self.value)


@dataclass(frozen=True)
class Name:
    text: str
    best: bool = False
    link: Path | None = None

    def __str__(self) -> str:
        return f"{self.text} (best)" if self.best else self.text


Cell = str | int | Name | Number | Threshold
Columns = dict[str, list[Cell]]


@dataclass(frozen=True)
class FigureTable:
    title: str
    header: list[str]
    rows: list[list[Cell]]
    note: str = ""

    @classmethod
    def of(cls, title: str, columns: Mapping[str, list[Cell]], note: str = "") -> FigureTable:
        rows = [list(row) for row in zip(*columns.values(), strict=True)]
        return cls(title, list(columns), rows, note)


def is_best(cell: Cell) -> bool:
    return isinstance(cell, Name | Number) and cell.best


def listed_classes(annotations: Annotations, *evaluations: Evaluation) -> Array:
    """The labels of the classes that have objects, or false alarms in any of the evaluations."""
    listed = annotations.objects_per_class() > 0
    for evaluation in evaluations:
        listed |= evaluation.per_class.get("false_alarms", 0) > 0
    return np.flatnonzero(listed)
