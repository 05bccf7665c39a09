"""Tables for the terminal. Cells are `Text`, so that rich reads no markup in users' names."""

import sys
from collections.abc import Mapping

import rich.table
from rich import box
from rich.console import Console
from rich.text import Text

from lightning_ctx.core.run_files import Figures
from lightning_ctx.metrics.bootstrap import Interval
from lightning_ctx.metrics.summary import LOWER_IS_BETTER
from lightning_ctx.report.tables import Cell, FigureTable, Number, is_best
from lightning_ctx.report.wording import COUNTS, difference, printable, title

COLOURS = {"better": "green", "worse": "red", "": ""}
MOST_CHANGES = 2  # columns; more would not fit a terminal


def print_figures(
    columns: Mapping[str, Figures], heading: str, intervals: Mapping[str, Interval] | None = None
) -> None:
    """A row for each figure. Each column after the first is followed by its change from that.

    Of many columns only the last is. `intervals` are those of the second column's changes.
    """
    (first_name, first), *others = columns.items()
    changed = list(columns)[1:] if len(others) <= MOST_CHANGES else list(columns)[-1:]
    header = ["", first_name]
    for column, _ in others:
        header += [column, "change"] if column in changed else [column]
    rows = []
    for figure, value in first.items():
        name = f"{title(figure)} ↓" if figure in LOWER_IS_BETTER else title(figure)
        row: list[Cell] = [name, Number(value, figure)]
        for index, (column, figures) in enumerate(others):
            change = difference(value, figures.get(figure))
            interval = intervals.get(figure) if intervals and index == 0 else None
            row.append(Number(figures.get(figure), figure))
            if column in changed:
                row.append(Number(change, figure, is_change=True, interval=interval))
        rows.append(row)
    unit = ", but false alarms are for each image" if COUNTS.keys() & first else ""
    note = f"Points out of 100{unit}. ↓ lower is better."
    print_table(FigureTable(heading, header, rows, note))


def print_table(table: FigureTable) -> None:
    grid = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    columns: list[list[Text]] = []
    for name, *cells in zip(table.header, *table.rows, strict=True):
        grid.add_column(_text(name), justify="right" if columns else "left", overflow="fold")
        columns.append(list(map(_text, cells)))
        # Intervals get a column of their own, so that the numbers before them line up.
        ends = [cell.ends if isinstance(cell, Number) else "" for cell in cells]
        if any(ends):
            grid.add_column("95% interval", justify="right", overflow="fold")
            columns.append(list(map(_text, ends)))
    for row in zip(*columns, strict=True):
        grid.add_row(*row)
    console = Console()
    if not console.is_terminal:
        console.width = 1000  # a file or a pipe has no edge to wrap at
    console.print(_text(table.title), style="bold")
    console.print(grid)
    if table.note:
        console.print(_text(table.note), style="dim")


def _text(cell: Cell) -> Text:
    text, colour = str(cell), ""
    if isinstance(cell, Number):
        text, colour = cell.text, COLOURS[cell.significance]
    style = f"bold {colour}" if is_best(cell) else colour
    encoding = sys.stdout.encoding or "utf-8"  # Windows pipes are not UTF-8
    return Text(printable(text).encode(encoding, "replace").decode(encoding), style)
