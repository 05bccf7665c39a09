"""Tables for the terminal. Cells are `Text`, so that rich reads no markup in users' names."""

from collections.abc import Iterable, Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from lightning_ctx.metrics.summary import LOWER_IS_BETTER, Figures
from lightning_ctx.report.wording import difference, direction, points, printable

COLOURS = {"better": "green", "worse": "red", "": ""}


def print_figures(columns: Mapping[str, Figures], title: str) -> None:
    """A row for each figure. Each column after the first is followed by its change from that."""
    (first_name, first), *others = columns.items()
    header = ["", first_name, *(cell for name, _ in others for cell in (name, "change"))]
    rows = []
    for figure, value in first.items():
        row: list[str | Text] = [figure + " ↓" * (figure in LOWER_IS_BETTER), points(value)]
        for _, figures in others:
            change = difference(value, figures.get(figure))
            colour = COLOURS[direction(figure, change)]
            row += [points(figures.get(figure)), Text(points(change, signed=True), colour)]
        rows.append(row)
    print_table(title, header, rows, "Points out of 100. ↓ lower is better.")


def print_table(
    title: str, header: Sequence[str], rows: Iterable[Sequence[str | Text]], note: str = ""
) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, name in enumerate(header):
        table.add_column(_text(name), justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(_text, row))
    console = Console()
    if not console.is_terminal:
        console.width = 1000  # a file or a pipe has no edge to wrap at
    console.print(_text(title), style="bold")
    console.print(table)
    if note:
        console.print(_text(note), style="dim")


def _text(cell: str | Text) -> Text:
    return cell if isinstance(cell, Text) else Text(printable(cell))
