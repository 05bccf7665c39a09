"""Lightning's Trainer, from the `trainer` and `callbacks` settings."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins.environments import LightningEnvironment, SLURMEnvironment
from pytorch_lightning.utilities import disable_possible_user_warnings
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from lightning_ctx.callbacks.progress import ProgressBar
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.settings import Config
from lightning_ctx.core.signals import on_stop_signal
from lightning_ctx.data.datamodule import DetectionData
from lightning_ctx.data.labelled import Split
from lightning_ctx.modules.base import check_precision
from lightning_ctx.networks import Network
from lightning_ctx.training.checkpoint_files import CheckpointFiles
from lightning_ctx.training.factory import build_module

DEFAULTS = {  # where ours differ from Lightning's
    "num_sanity_val_steps": 0,  # `build_module` makes a dry run
    "log_every_n_steps": 10,  # an epoch may have few steps
    "enable_progress_bar": False,
    "enable_model_summary": False,
    "enable_autolog_hparams": False,  # a run logs its whole config
}


def build_trainer(config: Config, callbacks: Sequence[Callback] = (), **arguments: Any) -> Trainer:
    """`arguments` are the caller's own, such as its logger. The configured callbacks come last."""
    _quieten_lightning()
    for group in ("logger", "callbacks"):
        if group in config["trainer"]:
            raise InputError(f"trainer.{group}: choose it with {group}=NAME")
    with refusing("trainer"):
        configured = instantiate(config["callbacks"], _convert_="all").values()
        callbacks = [*callbacks, *filter(None, configured)]
        if not all(isinstance(callback, Callback) for callback in callbacks):
            raise InputError("each of `callbacks` needs a Callback's class as its `_target_`")
        settings: Config = DEFAULTS | {"logger": False} | arguments
        settings["enable_checkpointing"] = any(isinstance(each, Checkpoint) for each in callbacks)
        settings |= instantiate(config["trainer"], _convert_="all")
        if settings["accelerator"] == "auto":  # Lightning would take MPS, which lacks float64
            settings["accelerator"] = "cuda" if torch.cuda.is_available() else "cpu"
        settings.setdefault("plugins", [CheckpointFiles(), *_cluster_environment(settings)])
        trainer = Trainer(callbacks=callbacks, **settings)
        check_precision(trainer)
        if (cluster := getattr(trainer.strategy, "cluster_environment", None)) is not None:
            cluster.validate_settings(trainer.num_devices, trainer.num_nodes)
    return trainer


@contextmanager
def refusing(section: str) -> Iterator[None]:
    """Lightning's and Hydra's refusals of what the user has configured, as one line."""
    refusals = (MisconfigurationException, InstantiationException, RuntimeError, TypeError)
    try:
        yield
    except (*refusals, ValueError) as error:
        raise InputError(f"bad {section} settings: {' '.join(str(error).split())}") from error


def _cluster_environment(settings: Config) -> list[Any]:
    if settings["devices"] == 1 and settings.get("strategy", "auto") == "auto":
        return [LightningEnvironment()]  # one process, however many tasks SLURM has granted
    return [SLURMEnvironment(auto_requeue=False)] if SLURMEnvironment.detect() else []


def _quieten_lightning() -> None:
    for library in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(library).setLevel(logging.WARNING)
    disable_possible_user_warnings()
    warnings.filterwarnings("ignore", module="pytorch_lightning.utilities._pytree")


def train_network(config: Config, split: Split, description: str) -> Network:
    """Train on all of a split's images, on one process, with no validation and no files."""
    data = DetectionData(split, flip=config["data"]["flip"])
    module = build_module(config, data)
    trainer = build_trainer(config, [ProgressBar(description)], limit_val_batches=0)
    if trainer.world_size > 1:
        raise InputError("fit runs on one process; experiments run on many")
    with on_stop_signal():  # without a handler of ours, Lightning ends with status 0 on SIGTERM
        trainer.fit(module, datamodule=data)
    return module.network.to(trainer.strategy.root_device).eval()
