"""LightningModules: a network and its loss. A file's modules register under their keys."""

import pkgutil
from importlib import import_module

from lightning_ctx.core.detections import Annotations
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.recipe import Recipe
from lightning_ctx.core.settings import Config, validated
from lightning_ctx.modules.base import MODULES, RescoringModule
from lightning_ctx.networks import build_network

for _file in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_file.name}")


def build_module(config: Config, annotations: Annotations) -> RescoringModule:
    """The untrained module that a config names, for these training annotations."""
    network = build_network(len(annotations.classes), **config["model"]["network"])
    network.adapt(annotations)
    settings = dict(config["model"]["loss"])
    key = settings.pop("key")
    if key not in MODULES:
        raise InputError(f"unknown loss {key!r}; known: {', '.join(sorted(MODULES))}")
    module = MODULES[key](
        network, validated(Recipe, config["recipe"], "recipe"), config["seed"], **settings
    )
    module.adapt(annotations)
    return module
