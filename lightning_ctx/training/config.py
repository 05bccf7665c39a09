"""Compose a config from experiments/ with Hydra."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

from hydra import compose, initialize_config_dir
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf

from lightning_ctx.core.errors import InputError
from lightning_ctx.core.settings import Config

_IN_WHEEL = Path(__file__).parents[1] / "experiments"
CONFIG_ROOT = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[2] / "experiments"


def _run_name(experiment: str) -> str:
    """The experiment's name, which must not stand for a model that `model=` swapped in."""
    overrides = OmegaConf.to_container(HydraConfig.get().overrides.task, resolve=False)
    given = dict(override.partition("=")[::2] for override in cast(list[str], overrides))
    chosen = dict.fromkeys(given[group] for group in ("experiment", "model") if group in given)
    return "+".join(chosen) or experiment


OmegaConf.register_new_resolver("run_name", _run_name)
OmegaConf.register_new_resolver("sweep_folder", lambda out, now: str(out or f"runs/sweep-{now}"))


def experiment_names() -> list[str]:
    return sorted(path.stem for path in (CONFIG_ROOT / "experiment").glob("*.yaml"))


def resolved(config: DictConfig) -> Config:
    return cast(Config, OmegaConf.to_container(config, resolve=True, throw_on_missing=True))


def compose_config(experiment: str, overrides: Sequence[str] = ()) -> Config:
    """The config that `run.py experiment=NAME OVERRIDES` would run."""
    if experiment not in experiment_names():
        raise InputError(f"unknown model {experiment!r}; known: {', '.join(experiment_names())}")
    with initialize_config_dir(str(CONFIG_ROOT), version_base="1.3"):
        chosen = [f"experiment={experiment}", f"name={experiment}"]
        try:
            return resolved(compose("config", [*chosen, *overrides]))
        except HydraException as error:
            raise InputError(str(error)) from error
