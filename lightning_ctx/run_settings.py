"""Refuse an experiment's bad settings, each with one message, before anything is written."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, is_dataclass
from typing import Annotated, Any, Literal, get_type_hints

import msgspec

from lightning_ctx.data.sources import DataSettings
from lightning_ctx.errors import InputError
from lightning_ctx.metrics.coco import BACKENDS
from lightning_ctx.modules.base import MODULES
from lightning_ctx.networks.base import NETWORKS
from lightning_ctx.recipe import Recipe
from lightning_ctx.settings import Config, NonNegative, Positive
from lightning_ctx.synthetic.detector import SimulatedDetector
from lightning_ctx.verdict import GuardSettings


@dataclass(frozen=True)
class TrainerSettings:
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
class LoggerSettings:
    mode: Literal["offline", "online", "disabled"]
    project: str
    entity: str | None
    group: str | None
    tags: list[Annotated[str, msgspec.Meta(min_length=1)]]


@dataclass(frozen=True)
class ModelSettings:
    network: dict[str, Any]
    loss: dict[str, Any]


@dataclass(frozen=True)
class ReportSettings:
    resamples: Positive


@dataclass(frozen=True)
class RunSettings:
    """See experiments/config.yaml for what each means."""

    name: Annotated[str, msgspec.Meta(pattern=r"^\w[\w.+= -]{0,99}$")]  # part of a folder's name
    seed: Annotated[int, msgspec.Meta(ge=0, lt=2**32)]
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
    guard: GuardSettings


def run_settings(config: Config) -> RunSettings:
    settings: RunSettings = checked(config, RunSettings, "")
    if settings.evaluator not in BACKENDS:
        raise InputError(f"unknown evaluator {settings.evaluator!r}; known: {', '.join(BACKENDS)}")
    if (detector := settings.data.detector) is not None:
        checked(detector, SimulatedDetector, "data.detector")
        for name in sorted(detector.keys() - {"evidence", "background_evidence"}):
            checked(detector[name], NonNegative, f"data.detector.{name}")
    for part, registry in (("network", NETWORKS), ("loss", MODULES)):
        _check_arguments(f"model.{part}", dict(config["model"][part]), dict(registry))
    return settings


def checked(value: Any, kind: Any, name: str) -> Any:
    """The setting with this dotted name as `kind`. A dataclass admits no keys but its fields."""
    if is_dataclass(kind) and isinstance(value, dict):
        hints, prefix = get_type_hints(kind, include_extras=True), f"{name}." * bool(name)
        _refuse_unknown(prefix, value, [field.name for field in fields(kind)])
        for key, inner in value.items():
            checked(inner, hints[key], prefix + key)
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        setting = name if isinstance(value, dict) else f"{name}={value}"
        choices = [repr(arg) for arg in getattr(kind, "__args__", ()) if isinstance(arg, str)]
        cause = f"choose from {', '.join(choices)}" if choices else str(error)
        cause = cause.replace("`$", f"`{name}")
        raise InputError(f"bad setting {setting}".strip() + f": {cause}") from error


def _refuse_unknown(prefix: str, given: Iterable[str], known: list[str]) -> None:
    for key in given:
        if key not in known:
            raise InputError(f"unknown setting {prefix}{key}; known: {', '.join(known) or 'none'}")


def _check_arguments(name: str, arguments: Config, registry: dict[str, type]) -> None:
    """Hold a network's or a loss's settings to the type hints of its constructors."""
    key = checked(arguments.pop("key", None), Literal[tuple(sorted(registry))], f"{name}.key")
    hints: dict[str, Any] = {}
    for base in reversed(registry[key].__mro__):
        if base.__module__.split(".")[0] not in ("builtins", "torch", "pytorch_lightning"):
            constructor = vars(base).get("__init__")
            hints |= get_type_hints(constructor, include_extras=True) if constructor else {}
    for argument, value in arguments.items():
        kind = hints.get(argument, Any)
        if kind in (int, float):
            kind = Annotated[kind, msgspec.Meta(ge=0)]
        checked(value, kind, f"{name}.{argument}")
