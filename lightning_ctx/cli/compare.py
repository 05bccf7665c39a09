from itertools import chain
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lightning_ctx.core.errors import InputError


def compare(
    folders: Annotated[list[Path], Argument(help="Run folders, or folders that hold them.")],
    out: Annotated[
        list[Path] | None,
        Option(help="Also write a .md, .csv, .tex or .html file. May be given several times."),
    ] = None,
    per_class: Annotated[
        list[str] | None,
        Option(
            metavar="FIGURE",
            help="Print each class's AP50, AP, oLRP, precision, recall, F1 or false_alarms. "
            "May be given several times. Files hold AP50 by default.",
        ),
    ] = None,
) -> None:
    """Tabulate runs: a row for each variant, with its gain, spread over seeds and intervals."""
    from lightning_ctx.core.outputs import check_writable, refuse_overwriting
    from lightning_ctx.report import exports
    from lightning_ctx.report.comparison import compare_runs
    from lightning_ctx.report.details import CLASS_FIGURES
    from lightning_ctx.report.runs import RUN_FILES, read_runs
    from lightning_ctx.report.terminal import print_table

    for figure in per_class or []:
        if figure not in CLASS_FIGURES:
            raise InputError(f"--per-class {figure}: choose from {', '.join(CLASS_FIGURES)}")
    runs = read_runs(folders)
    for path in out or []:
        exports.check_suffix(path, (*exports.SUFFIXES, ".html"))
        refuse_overwriting(path, [run.folder / name for run in runs for name in RUN_FILES])
        check_writable(path)
    comparisons = compare_runs(runs)
    class_figures = per_class or ["AP50"]
    for path in out or []:
        if path.suffix.lower() == ".html":
            from lightning_ctx.report.comparison_page import write_comparison

            write_comparison(path, comparisons, class_figures)
        else:
            with_runs = path.suffix.lower() == ".md"  # a paper has no use for links to folders
            tables = [
                each.captioned_tables(class_figures, with_runs=with_runs) for each in comparisons
            ]
            sheets = [each.sheet(class_figures) for each in comparisons]
            exports.write_tables(path, list(chain.from_iterable(tables)), sheets)

    # The files come first, so that a pipe which closes early does not cost them.
    for comparison in comparisons:
        for table in comparison.captioned_tables(per_class or [], brief=True):
            print_table(table)
            print()
    for path in out or []:
        print(f"wrote {path}")
