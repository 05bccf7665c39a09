"""The Hydra entry behind `python run.py` and `lightning-ctx run`."""

import sys
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from lightning_ctx.errors import exit_on_error, say
from lightning_ctx.settings import CONFIG_ROOT, resolved


def main(entry_words: int = 1) -> None:
    """Run the overrides in sys.argv that follow its first `entry_words`."""
    entry, sys.argv[1:] = sys.argv[:entry_words], sys.argv[entry_words:]

    @hydra.main(str(CONFIG_ROOT), "config", version_base="1.3")
    def job(config: DictConfig) -> None:
        from lightning_ctx.experiment import run_experiment

        settings = HydraConfig.get()
        sweep = Path(settings.sweep.dir) if settings.mode == RunMode.MULTIRUN else None
        # DDP starts its other processes from sys.argv: they must run this job, not the sweep.
        search = [p.path for p in settings.runtime.config_sources if p.provider == "command-line"]
        sys.argv = [*entry, *(f"--config-dir={path}" for path in search), *settings.overrides.task]
        with exit_on_error():
            run_experiment(resolved(config), sweep)
        if sweep is not None:
            say(f"To compare the sweep's runs: lightning-ctx compare {sweep}")

    job()
