"""Single steps of any experiment, without the run around them."""

from lightning_ctx import DetectionData
from lightning_ctx.core.data_settings import DataSettings
from lightning_ctx.training.config import compose_config, experiment_names
from lightning_ctx.training.factory import build_module

EXPERIMENTS = experiment_names()


def small_experiment(name, *overrides):
    """Its config, module and data: 7 scenes for training, 1 for validation and 2 for the test."""
    config = compose_config(name, ["data.scenes=10", "trainer.accelerator=cpu", *overrides])
    data = DetectionData.from_settings(DataSettings(**config["data"]))
    return config, build_module(config, data), data
