"""Single steps of any experiment, without the run around them."""

from lightning_ctx.core.settings import validated
from lightning_ctx.data.datamodule import DetectionData
from lightning_ctx.data.sources import DataSettings
from lightning_ctx.training.config import compose_config, experiment_names

EXPERIMENTS = experiment_names()


def small_experiment(name, *overrides):
    """Its config and data: 7 scenes for training, 1 for validation and 2 for the test."""
    config = compose_config(name, ["data.scenes=10", "trainer.accelerator=cpu", *overrides])
    return config, DetectionData.from_settings(
        validated(DataSettings, config["data"], "data"), seed=0
    )
