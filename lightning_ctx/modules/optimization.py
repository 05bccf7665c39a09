"""The optimiser and its schedule, from plain settings.

Both are named from torch's own, never by an import path, so a checkpoint cannot make code run.
"""

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from pytorch_lightning.utilities.types import LRSchedulerConfigType
from torch.optim import Optimizer, lr_scheduler

from lightning_ctx.core.errors import InputError
from lightning_ctx.core.settings import Config

WARM_UP_SHARE, FIRST_RATE = 0.1, 0.05  # of all steps; of the full learning rate
HAVE_FUSED_STEPS = (torch.optim.Adam, torch.optim.AdamW)


def one_cycle(progress: float) -> float:
    """A linear warm-up, then a cosine down to zero."""
    if progress < WARM_UP_SHARE:
        return FIRST_RATE + (1 - FIRST_RATE) * progress / WARM_UP_SHARE
    return (1 + math.cos(math.pi * (progress - WARM_UP_SHARE) / (1 - WARM_UP_SHARE))) / 2


# What multiplies the learning rate at a share of the way through training.
SCHEDULES: dict[str, Callable[[float], float]] = {"one_cycle": one_cycle, "constant": lambda _: 1.0}


def with_betas(settings: Config, betas: list[float] | None) -> Config:
    """An optimiser's settings with a recipe's betas, if it is one that they are meant for."""
    meant = betas is not None and settings.get("name") in ("Adam", "AdamW")
    return {"betas": betas} | settings if meant else settings


def build_optimizer(settings: Config, groups: list[Config], fused: bool = True) -> Optimizer:
    """`settings` has the `name` of a class in `torch.optim`, and its arguments."""
    arguments = dict(settings)
    kind = _class_named(arguments.pop("name", None), torch.optim, Optimizer, "optimizer")
    if fused and kind in HAVE_FUSED_STEPS:
        arguments.setdefault("fused", True)
    return _construct(kind, groups, arguments, "optimizer")


def build_scheduler(settings: Config, optimizer: Optimizer, steps: float) -> LRSchedulerConfigType:
    """`settings` has a `name` in `SCHEDULES`, or one in `torch.optim.lr_scheduler` with arguments.

    The latter step after each epoch, unless `interval` says "step".
    """
    arguments = dict(settings)
    name = arguments.pop("name", None)
    if name in SCHEDULES:
        factor = SCHEDULES[name if math.isfinite(steps) else "constant"]
        arguments["lr_lambda"] = lambda step: factor(step / max(steps, 1))
        scheduler = _construct(lr_scheduler.LambdaLR, optimizer, arguments, "scheduler")
        return {"scheduler": scheduler, "interval": "step"}
    kind = _class_named(name, lr_scheduler, lr_scheduler.LRScheduler, "scheduler")
    interval, monitor = arguments.pop("interval", "epoch"), arguments.pop("monitor", None)
    scheduler = _construct(kind, optimizer, arguments, "scheduler")
    return {"scheduler": scheduler, "interval": interval, "monitor": monitor}


def _class_named(name: Any, home: ModuleType, base: type, section: str) -> type:
    kind = getattr(home, str(name), None)
    if not (isinstance(kind, type) and issubclass(kind, base)):
        ours = f"{', '.join(SCHEDULES)} or " if section == "scheduler" else ""
        raise InputError(f"unknown {section} {name!r}: name {ours}a class in {home.__name__}")
    return kind


def _construct(kind: type, first: Any, arguments: Config, section: str) -> Any:
    try:
        return kind(first, **arguments)
    except (TypeError, ValueError) as error:
        raise InputError(f"bad {section} settings: {error}") from error
