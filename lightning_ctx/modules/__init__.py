"""LightningModules: a network and its loss. A file's modules register under their keys."""

import pkgutil
from importlib import import_module

from lightning_ctx.modules.base import MODULES, RescoringModule

__all__ = ["MODULES", "RescoringModule"]

for _file in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_file.name}")
