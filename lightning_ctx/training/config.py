"""Compose a config from experiments/ with Hydra."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import cast

from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf

from lightning_ctx.core.data_settings import DataSettings
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.recipe import Recipe
from lightning_ctx.core.run_files import SECOND_NAMES
from lightning_ctx.core.settings import Config

_IN_WHEEL = Path(__file__).parents[1] / "experiments"
CONFIG_ROOT = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[2] / "experiments"


def job_overrides() -> list[str]:
    """Those of the job that Hydra is running, as they were typed."""
    return cast(list[str], OmegaConf.to_container(HydraConfig.get().overrides.task, resolve=False))


def _run_name(experiment: str) -> str:
    """The experiment's name, which must not stand for a model that `model=` swapped in."""
    given = dict(override.partition("=")[::2] for override in job_overrides())
    chosen = dict.fromkeys(given[group] for group in ("experiment", "model") if group in given)
    return "+".join(chosen) or experiment


ConfigStore.instance().store(
    "data_and_recipe", {"data": asdict(DataSettings()), "recipe": asdict(Recipe())}
)
OmegaConf.register_new_resolver("run_name", _run_name)
OmegaConf.register_new_resolver("sweep_folder", lambda out, now: str(out or f"runs/sweep-{now}"))


def experiment_names() -> list[str]:
    return sorted(path.stem for path in (CONFIG_ROOT / "experiment").glob("*.yaml"))


def resolved(config: DictConfig, overrides: Iterable[str]) -> Config:
    """Plain values, with both names of a setting made equal. `overrides` are the user's."""
    overridden = {override.partition("=")[0].lstrip("+") for override in overrides}
    for name, second_name in SECOND_NAMES.items():
        value = OmegaConf.select(config, second_name, default=OmegaConf.select(config, name))
        if name in overridden and str(value) != str(OmegaConf.select(config, name)):
            raise InputError(f"{name} and {second_name} are one setting, and have two values")
        OmegaConf.update(config, name, value, force_add=True)
        OmegaConf.update(config, second_name, value, force_add=True)
    return cast(Config, OmegaConf.to_container(config, resolve=True, throw_on_missing=True))


def compose_config(experiment: str, overrides: Sequence[str] = ()) -> Config:
    """The config that `run.py experiment=NAME OVERRIDES` would run."""
    return resolved(compose_unresolved(experiment, overrides), overrides)


def compose_unresolved(experiment: str, overrides: Sequence[str]) -> DictConfig:
    if experiment not in experiment_names():
        raise InputError(f"unknown model {experiment!r}; known: {', '.join(experiment_names())}")
    # Hydra keeps one config root for a process, and the caller may be a Hydra app of its own.
    callers_hydra = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with initialize_config_dir(str(CONFIG_ROOT), version_base="1.3"):
            return compose("config", [f"experiment={experiment}", f"name={experiment}", *overrides])
    except HydraException as error:
        raise InputError(str(error)) from error
    finally:
        GlobalHydra.instance().hydra = callers_hydra
