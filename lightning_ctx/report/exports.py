"""Tables as Markdown, CSV and LaTeX. Names from users' files stay text in each."""

import csv
import io
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from lightning_ctx.core.errors import InputError
from lightning_ctx.core.outputs import write_atomic
from lightning_ctx.report.tables import Cell, FigureTable, Points, Score
from lightning_ctx.report.wording import printable

_LATEX_ESCAPES = str.maketrans(
    {letter: "\\" + letter for letter in "&%$#_{}"}
    # A bracket or a star that opens a row would be read as an argument of the \\ before it.
    | {letter: "{" + letter + "}" for letter in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def to_markdown(tables: list[FigureTable]) -> str:
    def text(cell: Cell) -> str:
        # An underscore between letters is no markup, and is common in names.
        markup = r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\."
        return re.sub(markup, r"\\\g<0>", printable(str(cell)))

    blocks = []
    for table in tables:
        rule = [":--", *["--:"] * (len(table.header) - 1)]
        rows = [map(text, table.header), rule, *(map(text, row) for row in table.rows)]
        grid = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        blocks += [f"### {text(table.title)}", grid, text(table.note)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def to_latex(tables: list[FigureTable]) -> str:
    def text(cell: Cell) -> str:
        if isinstance(cell, Points):
            return "$" + str(cell).replace("±", r"\pm ") + "$"
        return printable(str(cell)).translate(_LATEX_ESCAPES)

    def line(cells: Sequence[Cell]) -> str:
        return " & ".join(map(text, cells)) + r" \\"

    lines = [r"% Needs \usepackage{booktabs}."]
    for table in tables:
        header, rows = line(table.header), map(line, table.rows)
        lines += [
            r"\begin{table}",
            r"\centering\small",
            rf"\caption{{{text(table.title)}. {text(table.note)}}}",
            rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
            *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular}",
            r"\end{table}",
        ]
    return "\n".join(lines) + "\n"


def to_csv(tables: list[FigureTable]) -> str:
    """One sheet. A spread has a column of its own, and an undefined figure is empty."""
    records: dict[tuple[str, int], dict[str, object]] = {}
    for table in tables:
        for index, row in enumerate(table.rows):
            record = records.setdefault((table.test_data, index), {})
            if table.test_data:
                record["test data"] = _inert(table.test_data)
            for name, cell in zip(table.header, row, strict=True):
                record |= _csv_fields(name, cell)
    names = [name for record in records.values() for name in record]
    sheet = io.StringIO()
    writer = csv.DictWriter(sheet, list(dict.fromkeys(names)), lineterminator="\n")
    writer.writeheader()
    writer.writerows(records.values())
    return sheet.getvalue()


def _csv_fields(name: str, cell: Cell) -> dict[str, object]:
    if isinstance(cell, Points):
        values = {name: cell.value} | ({} if cell.spread is None else {f"{name} sd": cell.spread})
        return {
            key: "" if value is None else f"{100 * value:z.4f}" for key, value in values.items()
        }
    if isinstance(cell, Score):
        return {name: cell.value}
    return {name: _inert(cell) if isinstance(cell, str) else cell}


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that opens like a formula, unless an apostrophe comes first."""
    text = printable(text)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


WRITERS: dict[str, Callable[[list[FigureTable]], str]] = {
    ".md": to_markdown,
    ".csv": to_csv,
    ".tex": to_latex,
}


def check_suffix(path: Path, suffixes: Collection[str] = tuple(WRITERS)) -> None:
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: the output's name must end in one of {', '.join(suffixes)}")


def write_tables(path: Path, tables: list[FigureTable]) -> None:
    """In the format that the name ends in."""
    check_suffix(path)
    write_atomic(path, WRITERS[path.suffix.lower()](tables))
