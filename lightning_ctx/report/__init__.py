"""Tables for the terminal, the HTML report, and comparisons of runs."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lightning_ctx.report.page import write_report

__all__ = ["write_report"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that printing a table does not wait for matplotlib.
    if name == "write_report":
        from lightning_ctx.report.page import write_report

        return write_report
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
