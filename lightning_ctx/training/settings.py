"""Refuse an experiment's bad settings, each with one message, before anything is written."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from lightning_ctx.core.errors import InputError
from lightning_ctx.core.recipe import Recipe
from lightning_ctx.core.settings import Config, NonNegative, Positive, Settings, validated
from lightning_ctx.data.sources import DataSettings
from lightning_ctx.metrics.coco import BACKENDS


@dataclass(frozen=True)
class TrainerSettings(Settings):
    """Those of Lightning's arguments that leave the epochs, and so a resume, as they are."""

    accelerator: str
    devices: int | list[int] | str
    precision: Literal["32-true", "bf16-mixed", "16-mixed"]
    strategy: Literal["auto", "ddp", "ddp_find_unused_parameters_true"] = "auto"
    num_nodes: Positive = 1
    gradient_clip_val: NonNegative | None = None
    deterministic: bool | Literal["warn"] | None = None
    detect_anomaly: bool = False
    profiler: Literal["simple", "advanced", "pytorch"] | None = None

    def __post_init__(self) -> None:
        if self.gradient_clip_val and self.precision != "32-true":
            raise ValueError(
                "Lightning cannot clip a fused optimiser's gradients in mixed precision"
            )


@dataclass(frozen=True)
class LoggerSettings(Settings):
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
    checkpoint_every: Positive
    evaluator: str
    data: DataSettings
    model: ModelSettings
    recipe: Recipe
    trainer: TrainerSettings
    logger: LoggerSettings
    report: ReportSettings
    guard: dict[str, Any]  # checked by `fit`


def run_settings(config: Config) -> RunSettings:
    settings = validated(RunSettings, config)
    if settings.evaluator not in BACKENDS:
        raise InputError(f"unknown evaluator {settings.evaluator!r}; known: {', '.join(BACKENDS)}")
    return settings
