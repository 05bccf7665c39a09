"""Refuse an experiment's bad settings, each with one message, before anything is written."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from lightning_ctx.core.bounds import Positive, Share
from lightning_ctx.core.data_settings import DataSettings
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.recipe import Recipe
from lightning_ctx.core.settings import Config, Settings, validated, validated_arguments
from lightning_ctx.metrics.coco import BACKENDS
from lightning_ctx.modules import MODULES
from lightning_ctx.networks.base import NETWORKS


@dataclass(frozen=True)
class WandbSettings(Settings):
    mode: Literal["offline", "online", "disabled"]
    project: str
    entity: str | None
    group: str | None
    tags: list[Annotated[str, Field(min_length=1)]]


@dataclass(frozen=True)
class ModelSettings(Settings):
    network: dict[str, Any]
    loss: dict[str, Any]


@dataclass(frozen=True)
class ReportSettings(Settings):
    resamples: Positive


@dataclass(frozen=True)
class RunSettings(Settings):
    """See experiments/config.yaml for what each means."""

    name: Annotated[str, Field(pattern=r"^\w[\w.+= -]{0,99}$")]  # part of a folder's name
    seed: Annotated[int, Field(ge=0, lt=2**32)]
    out: str | int | None
    checkpoint: str | None
    ckpt_path: str | None
    checkpoint_every: Positive
    evaluator: str
    threshold: Share
    data: DataSettings
    model: ModelSettings
    recipe: Recipe
    optimizer: Config
    scheduler: Config
    trainer: Config  # checked by Lightning
    callbacks: dict[str, Config | None]
    logger: Config  # `WandbSettings`, or another logger's `_target_` and arguments
    report: ReportSettings
    guard: dict[str, Any]  # checked by `fit`


def run_settings(config: Config) -> RunSettings:
    settings = validated(RunSettings, config)
    if settings.evaluator not in BACKENDS:
        raise InputError(f"unknown evaluator {settings.evaluator!r}; known: {', '.join(BACKENDS)}")
    if settings.checkpoint is not None and settings.ckpt_path is not None:
        raise InputError("give checkpoint= to test a run, or ckpt_path= to train on, not both")
    if "_target_" not in settings.logger:
        validated(WandbSettings, settings.logger, "logger")
    network, loss = dict(settings.model.network), dict(settings.model.loss)
    network_class = _registered(NETWORKS, network.pop("key", None), "network")
    module_class = _registered(MODULES, loss.pop("key", None), "loss")
    validated_arguments(network_class, {"classes": 1} | network, "model.network")
    validated(module_class.loss_settings, loss, "model.loss")
    return settings


def _registered(registry: dict[str, Any], key: Any, part: str) -> Any:
    if str(key) not in registry:
        raise InputError(f"unknown model.{part}.key {key!r}; known: {', '.join(sorted(registry))}")
    return registry[key]


def with_members(config: Config, slots: int, times: tuple[int, ...] = ()) -> Config:
    """The config for rows that have this many members each. For video, give `Video.steps` too."""
    network = config["model"]["network"]
    if network["key"] != "relation":
        raise InputError(f"{config['name']} cannot read several sources or frames; relation can")
    network = network | {"members": slots, "times": list(times)}
    return config | {"model": config["model"] | {"network": network}}
