"""Tables as Markdown, CSV and LaTeX. Names from users' files stay text in each."""

import csv
import io
import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from urllib.parse import quote

from lightning_ctx.core.errors import InputError
from lightning_ctx.core.outputs import write_atomic
from lightning_ctx.report.tables import Cell, FigureTable, Name, Number, Threshold, is_best
from lightning_ctx.report.wording import in_unit, printable

SUFFIXES = (".md", ".csv", ".tex")
LATEX_ROWS = 40  # that fit on a page
_LATEX_ESCAPES = str.maketrans(
    {letter: "\\" + letter for letter in "&%$#_{}"}
    # A bracket or a star that opens a row would be read as an argument of the \\ before it.
    | {letter: "{" + letter + "}" for letter in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def relative_url(target: Path, folder: Path) -> str:
    """For a page in `folder`, so that the link holds when both are moved together."""
    folder = folder.resolve()
    if target.drive != folder.drive:
        return target.as_uri()
    return quote(os.fsencode(Path(os.path.relpath(target, folder)).as_posix()))


def to_markdown(tables: list[FigureTable], folder: Path) -> str:
    def text(cell: Cell) -> str:
        # An underscore between letters is no markup, and is common in names.
        markup = r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\."
        escaped = re.sub(markup, r"\\\g<0>", printable(str(cell)))
        if isinstance(cell, Name) and cell.link:
            return f"[{escaped}]({relative_url(cell.link, folder)})"
        return f"**{escaped.strip()}**" if is_best(cell) else escaped

    blocks = []
    for table in tables:
        rule = [":--", *["--:"] * (len(table.header) - 1)]
        rows = [map(text, table.header), rule, *(map(text, row) for row in table.rows)]
        grid = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        blocks += [f"### {text(table.title)}", grid, text(table.note)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def to_latex(tables: list[FigureTable]) -> str:
    def text(cell: Cell) -> str:
        if isinstance(cell, Number):
            formula = str(cell).replace("±", r"\pm ").replace("inf", r"\infty")
            formula = formula.replace(" [", r"\;[")
            return rf"$\mathbf{{{formula}}}$" if cell.best else f"${formula}$"
        escaped = printable(str(cell)).translate(_LATEX_ESCAPES)
        return rf"\textbf{{{escaped}}}" if is_best(cell) else escaped

    def line(cells: Sequence[Cell]) -> str:
        return " & ".join(map(text, cells)) + r" \\"

    lines = [r"% Needs \usepackage{booktabs}."]
    for table in tables:
        for start in range(0, len(table.rows), LATEX_ROWS):
            caption = f"{table.title}, continued." if start else f"{table.title}. {table.note}"
            lines += [
                r"\begin{table}",
                r"\centering\small",
                rf"\caption{{{text(caption)}}}",
                rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
                r"\toprule",
                line(table.header),
                r"\midrule",
                *map(line, table.rows[start : start + LATEX_ROWS]),
                r"\bottomrule",
                r"\end{tabular}",
                r"\end{table}",
            ]
    return "\n".join(lines) + "\n"


def to_csv(tables: list[FigureTable]) -> str:
    """One sheet. Spreads and intervals have columns of their own; what is undefined is empty."""
    records: list[dict[str, object]] = []
    for table in tables:
        for row in table.rows:
            records.append({})
            for name, cell in zip(table.header, row, strict=True):
                records[-1] |= _csv_fields(_inert(name), cell)
    names = [name for record in records for name in record]
    sheet = io.StringIO()
    writer = csv.DictWriter(sheet, list(dict.fromkeys(names)), lineterminator="\n")
    writer.writeheader()
    writer.writerows(records)
    return sheet.getvalue()


def _csv_fields(name: str, cell: Cell) -> dict[str, object]:
    if isinstance(cell, Number):
        values = {name: cell.value}
        if cell.spread is not None:
            values[f"{name} sd"] = cell.spread
        if cell.interval and cell.interval.has_ends:
            values |= {f"{name} low": cell.interval.low, f"{name} high": cell.interval.high}
        return {
            key: "" if value is None else f"{in_unit(value, cell.figure):z.4f}"
            for key, value in values.items()
        }
    if isinstance(cell, Threshold):
        return {name: cell.value}
    if isinstance(cell, Name):
        return {name: _inert(cell.text)} | ({"best": "yes"} if cell.best else {})
    return {name: _inert(cell) if isinstance(cell, str) else cell}


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that opens like a formula, unless an apostrophe comes first."""
    text = printable(text)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def check_suffix(path: Path, suffixes: Collection[str] = SUFFIXES) -> None:
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: the output's name must end in one of {', '.join(suffixes)}")


def write_tables(path: Path, tables: list[FigureTable], sheets: list[FigureTable]) -> None:
    """In the format that the name ends in. `sheets` hold the same figures, laid out for CSV."""
    check_suffix(path)
    match path.suffix.lower():
        case ".csv":
            write_atomic(path, to_csv(sheets))
        case ".md":
            write_atomic(path, to_markdown(tables, path.parent))
        case ".tex":
            write_atomic(path, to_latex(tables))
