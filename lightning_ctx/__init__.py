"""Rescore an object detector's outputs from the other boxes in the image."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lightning_ctx.core.errors import InputError

if TYPE_CHECKING:
    from lightning_ctx.batch import Batch
    from lightning_ctx.callbacks.evaluator import DetectionEvaluator
    from lightning_ctx.data.datamodule import DetectionData
    from lightning_ctx.data.loaders import Batching
    from lightning_ctx.modules import RescoringModule
    from lightning_ctx.networks.base import Prediction
    from lightning_ctx.rescoring.rescorer import Rescorer
    from lightning_ctx.rescoring.views import Views
    from lightning_ctx.training.factory import create_module

__all__ = [
    "Batch",
    "Batching",
    "DetectionData",
    "DetectionEvaluator",
    "InputError",
    "Prediction",
    "Rescorer",
    "RescoringModule",
    "Views",
    "create_module",
]

# Imported on first use, so that what needs no torch or Lightning does not wait for them.
_HOMES = {
    "Batch": "batch",
    "Batching": "data.loaders",
    "DetectionData": "data.datamodule",
    "DetectionEvaluator": "callbacks.evaluator",
    "Prediction": "networks.base",
    "Rescorer": "rescoring.rescorer",
    "RescoringModule": "modules",
    "Views": "rescoring.views",
    "create_module": "training.factory",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name == "__version__":
        return import_module("importlib.metadata").version("lightning-ctx")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
