"""Rescore an object detector's outputs from the other boxes in the image."""

from typing import TYPE_CHECKING, Any

from lightning_ctx.core.errors import InputError

if TYPE_CHECKING:
    from lightning_ctx.rescoring.rescorer import Rescorer

__all__ = ["InputError", "Rescorer"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that commands which need no torch do not wait for it.
    if name == "Rescorer":
        from lightning_ctx.rescoring.rescorer import Rescorer

        return Rescorer
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
