"""The `lightning-ctx` command. Each command imports what it needs when it runs."""

from importlib import import_module
from importlib.util import find_spec

import typer

from lightning_ctx.errors import exit_on_error

COMMANDS = ("fit", "rescore", "evaluate", "report", "compare", "detect", "probe", "dashboard")

app = typer.Typer(
    help="Rescore a detector's saved outputs from the other boxes in the image.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for name in COMMANDS:
    if find_spec(f"{__name__}.{name}"):
        app.command()(getattr(import_module(f"{__name__}.{name}"), name))


def main() -> None:
    with exit_on_error():
        app()
