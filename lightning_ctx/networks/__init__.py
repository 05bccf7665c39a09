"""Plain torch networks, a file a family. A file's networks register under their keys on import."""

import pkgutil
from importlib import import_module
from typing import Any

from lightning_ctx.core.errors import InputError
from lightning_ctx.networks.base import NETWORKS, Network

for _file in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_file.name}")


def build_network(classes: int, key: str, **settings: Any) -> Network:
    if key not in NETWORKS:
        raise InputError(f"unknown network {key!r}; known: {', '.join(sorted(NETWORKS))}")
    return NETWORKS[key](classes, **settings).float()  # as batches are, whatever torch's default
