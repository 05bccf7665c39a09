"""Tables for the terminal. Cells are `Text`, so that rich reads no markup in users' names."""

import sys
from collections.abc import Mapping

import rich.table
from rich import box
from rich.console import Console
from rich.text import Text

from lightning_ctx.metrics.summary import LOWER_IS_BETTER, Figures
from lightning_ctx.report.tables import Cell, FigureTable, Points
from lightning_ctx.report.wording import difference, printable

COLOURS = {"better": "green", "worse": "red", "": ""}


def print_figures(columns: Mapping[str, Figures], title: str) -> None:
    """A row for each figure. Each column after the first is followed by its change from that."""
    (first_name, first), *others = columns.items()
    header = ["", first_name, *(cell for name, _ in others for cell in (name, "change"))]
    rows = []
    for figure, value in first.items():
        row: list[Cell] = [figure + " ↓" * (figure in LOWER_IS_BETTER), Points(value)]
        for _, figures in others:
            change = difference(value, figures.get(figure))
            row += [Points(figures.get(figure)), Points(change, change_in=figure)]
        rows.append(row)
    print_table(FigureTable(title, header, rows, "Points out of 100. ↓ lower is better."))


def print_table(table: FigureTable) -> None:
    grid = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, name in enumerate(table.header):
        grid.add_column(_text(name), justify="right" if index else "left", overflow="fold")
    for row in table.rows:
        grid.add_row(*map(_text, row))
    console = Console()
    if not console.is_terminal:
        console.width = 1000  # a file or a pipe has no edge to wrap at
    console.print(_text(table.title), style="bold")
    console.print(grid)
    console.print(_text(table.note), style="dim")


def _text(cell: Cell) -> Text:
    encoding = sys.stdout.encoding or "utf-8"  # Windows pipes are not UTF-8
    text = printable(str(cell)).encode(encoding, "replace").decode(encoding)
    return Text(text, COLOURS[cell.direction] if isinstance(cell, Points) else "")
