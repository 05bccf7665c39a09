"""Train one network: the path that every experiment and `fit` take."""

import logging
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.utilities import disable_possible_user_warnings
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from lightning_ctx.callbacks.checkpoints import CheckpointFiles
from lightning_ctx.callbacks.progress import ProgressBar
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.settings import Config, validated
from lightning_ctx.data.datamodule import DetectionData
from lightning_ctx.data.labelled import Split
from lightning_ctx.modules import RescoringModule, build_module
from lightning_ctx.networks import Network
from lightning_ctx.training.settings import TrainerSettings


def build_trainer(config: Config, validates: bool) -> Trainer:
    for library in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(library).setLevel(logging.WARNING)
    disable_possible_user_warnings()
    warnings.filterwarnings("ignore", module="pytorch_lightning.utilities._pytree")
    settings = dict(vars(validated(TrainerSettings, config["trainer"], "trainer")))
    if settings["accelerator"] == "auto":  # Lightning would take Apple's MPS, which lacks float64
        settings["accelerator"] = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        trainer = Trainer(
            max_epochs=config["recipe"]["epochs"],
            limit_val_batches=None if validates else 0,
            num_sanity_val_steps=0,
            use_distributed_sampler=False,  # the loaders deal the batches out themselves
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            plugins=[CheckpointFiles()],
            **settings,
        )
        _check_processes(trainer)
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise InputError(f"bad trainer settings: {' '.join(str(error).split())}") from error
    if not validates and trainer.world_size > 1:
        raise InputError("fit runs on one process; experiments run on many")
    _leave_signals_alone(trainer)
    return trainer


def _check_processes(trainer: Trainer) -> None:
    if (cluster := getattr(trainer.strategy, "cluster_environment", None)) is not None:
        cluster.validate_settings(trainer.num_devices, trainer.num_nodes)
    elif "TORCHELASTIC_RUN_ID" in os.environ and os.environ["WORLD_SIZE"] != "1":
        raise ValueError("torchrun started several processes, which need trainer=ddp")


def _leave_signals_alone(trainer: Any) -> None:
    """Lightning has no option for this.

    On SIGTERM it would save nothing and exit with status 0, and under DDP it would wait for the
    device in every step to ask whether one has come. `Checkpoints` does the job instead.
    """
    trainer._signal_connector.register_signal_handlers = lambda: None
    trainer.fit_loop.epoch_loop._broadcast_sigterm_tensor = lambda: None


def untrained_module(config: Config, data: DetectionData) -> RescoringModule:
    torch.manual_seed(config["seed"])
    return build_module(config, data.train.annotations)


def train(
    config: Config,
    trainer: Trainer,
    data: DetectionData,
    callbacks: Sequence[Callback] = (),
    resume: Path | None = None,
) -> RescoringModule:
    """The module as it stands after the last step."""
    module = untrained_module(config, data)
    trainer.callbacks = list(callbacks)  # type: ignore[attr-defined]
    trainer.fit(module, datamodule=data, ckpt_path=resume)
    return module


def train_network(config: Config, split: Split, description: str) -> Network:
    """Train on all of a split's images, on one process, with no validation and no files."""
    data = DetectionData(split, None, None, config["data"]["flip"], config["seed"])
    trainer = build_trainer(config, validates=False)
    module = train(config, trainer, data, [ProgressBar(description)])
    return module.network.to(trainer.strategy.root_device).eval()
