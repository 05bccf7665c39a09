"""The `lightning-ctx` command. Each command imports what it needs when it runs."""

import gc
import sys
from importlib import import_module
from typing import Annotated

import typer

import lightning_ctx
from lightning_ctx.core.errors import exit_on_error

gc.set_threshold(100_000)  # importing torch makes many objects, and they all stay

COMMANDS = (
    "fit",
    "rescore",
    "fuse",
    "evaluate",
    "export",
    "report",
    "compare",
    "detect",
    "probe",
    "dashboard",
)

app = typer.Typer(
    help="Rescore a detector's saved outputs from the other boxes in the image.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for name in COMMANDS:
    app.command()(getattr(import_module(f"{__name__}.{name}"), name))


def _print_version(asked: bool) -> None:
    if asked:
        print(f"lightning-ctx {lightning_ctx.__version__}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")
    ] = False,
) -> None:
    pass


@app.command("run")
def run_with_hydra() -> None:
    """Run an experiment: lightning-ctx run experiment=NAME [key=value ...]."""
    import_module(f"{__name__}.run").main(entry_words=2)


def main() -> None:
    if sys.argv[1:2] == ["run"]:  # Hydra reads the rest of the line, --help included
        return run_with_hydra()
    with exit_on_error():
        app()
