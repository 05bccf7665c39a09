"""The Hydra entry behind `python run.py` and `lightning-ctx run`."""

import os
import sys
from argparse import ArgumentParser
from pathlib import Path
from unittest.mock import patch

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

import lightning_ctx
from lightning_ctx.core.errors import InputError, exit_on_error
from lightning_ctx.core.settings import Config
from lightning_ctx.core.signals import on_stop_signal
from lightning_ctx.run.folder import Sweep
from lightning_ctx.training.config import CONFIG_ROOT, job_overrides, resolved
from lightning_ctx.training.distributed import inherited_job

QUOTING = "Quote a value that has spaces, commas or other special characters: \"out='my runs'\""


def main(entry_words: int = 1) -> None:
    """Run the overrides in sys.argv that follow its first `entry_words`."""
    if sys.argv[entry_words:] == ["--version"]:  # Hydra would print its own
        return print(f"lightning-ctx {lightning_ctx.__version__}")
    with on_stop_signal(), exit_on_error():
        if (config := inherited_job()) is not None:
            return _run(config, None)
        _run_overrides(entry_words)


def _run_overrides(entry_words: int) -> None:
    command_line, sweep, running = sys.argv, Sweep(), False

    @hydra.main(str(CONFIG_ROOT), "config", version_base="1.3")
    def job(config: DictConfig) -> None:
        nonlocal running
        sys.argv = command_line  # DDP starts its other processes from it
        sweeping = HydraConfig.get().mode == RunMode.MULTIRUN
        if sweeping:
            sweep.folder = Path(HydraConfig.get().sweep.dir)
        plain, running = resolved(config, job_overrides()), True
        # Hydra would catch an exception, and go on to a sweep's next job.
        with exit_on_error():
            _run(plain, sweep if sweeping else None)

    sys.argv = [command_line[0], *command_line[entry_words:]]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that Hydra raises its errors, not prints them
    try:
        # argparse refuses the help of Hydra 1.3's --shell-completion, which is not a string.
        with patch.object(ArgumentParser, "_check_help"):
            job()
    except (HydraException, OmegaConfBaseException, ValueError) as error:
        if running and not isinstance(error, HydraException | OmegaConfBaseException):
            # A fault in the program, not in an override, so it keeps its traceback.
            raise
        raise InputError(_one_line(error)) from error


def _run(config: Config, sweep: Sweep | None) -> None:
    from lightning_ctx.run.experiment import run_experiment

    run_experiment(config, sweep)


def _one_line(error: Exception) -> str:
    text = str(error)
    for detail in ("Config search path:", "To append to your config", "See https:", "  full_key:"):
        text = text.partition(detail)[0]
    if "Could not override" in text:
        text += "There is no such setting; --help lists them."
    if override := getattr(error, "override", None):
        text = f"cannot read the override {override!r}. {QUOTING}"
    if setting := getattr(error, "full_key", None):
        text = f"bad setting {setting}: {text}"
    return " ".join(text.split())
