"""Training curves, from the rows of a run's history."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lightning_ctx.report.plots import Key, Line

EpochRows = Sequence[Mapping[str, Any]]


def history_line(
    histories: Sequence[EpochRows], column: str, key: Key, tested: Sequence[int | None] = ()
) -> list[Line]:
    """A column's mean and range over runs, by epoch: one line, or none where no run has it.

    The `tested` epochs are marked.
    """
    scale = 1 if column.endswith("loss") else 100
    by_epoch: dict[float, list[float]] = {}
    for row in (row for history in histories for row in history):
        if row.get(column) not in (None, "") and np.isfinite(float(row[column])):
            by_epoch.setdefault(float(row["epoch"]), []).append(scale * float(row[column]))
    if not by_epoch:
        return []
    epochs = sorted(by_epoch)
    mean, low, high = (
        np.array([reduce(by_epoch[epoch]) for epoch in epochs])
        for reduce in (np.mean, np.min, np.max)
    )
    marked = [place for place, epoch in enumerate(epochs) if epoch in tested]
    return [Line(key, epochs, mean, (low, high) if len(histories) > 1 else None, marked)]
