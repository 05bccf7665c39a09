from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def compare(
    folders: Annotated[list[Path], Argument(help="Run folders, or folders that hold them.")],
    out: Annotated[
        list[Path] | None,
        Option(help="Also write a .md, .csv, .tex or .html file. May be given several times."),
    ] = None,
) -> None:
    """Tabulate runs: a row for each variant, with mean and spread over seeds."""
    from lightning_ctx.core.outputs import refuse_overwriting
    from lightning_ctx.report import exports
    from lightning_ctx.report.comparison import compare_runs
    from lightning_ctx.report.runs import RUN_FILES, read_runs
    from lightning_ctx.report.terminal import print_table

    runs = read_runs(folders)
    for path in out or []:
        exports.check_suffix(path, (*exports.WRITERS, ".html"))
        refuse_overwriting(path, [run.folder / name for run in runs for name in RUN_FILES])
    comparisons = compare_runs(runs)
    tables = [table for comparison in comparisons for table in comparison.tables]
    for table in tables:
        print_table(table)
        print()
    for path in out or []:
        if path.suffix.lower() == ".html":
            from lightning_ctx.report.comparison_page import write_comparison

            write_comparison(path, comparisons)
        else:
            exports.write_tables(path, tables)
        print(f"wrote {path}")
