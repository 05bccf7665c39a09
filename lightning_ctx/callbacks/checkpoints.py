"""One checkpoint, replaced atomically: after each epoch, every so many steps, and on a signal."""

from __future__ import annotations

import io
import pickle
import signal
import zipfile
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.plugins.io import TorchCheckpointIO

from lightning_ctx.core.errors import InputError, say
from lightning_ctx.core.outputs import write_atomic
from lightning_ctx.core.settings import Config
from lightning_ctx.core.signals import exit_for, on_stop_signal
from lightning_ctx.data.datamodule import DetectionData
from lightning_ctx.networks import Network
from lightning_ctx.rescoring.saved_model import check_format

FORMAT = 1
STEPS_BETWEEN_VOTES = 10  # processes must agree to stop, and asking waits for the device
_DAMAGE = (zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, EOFError, LookupError)


def read_checkpoint(path: Path) -> dict[str, Any]:
    content = io.BytesIO(path.read_bytes())
    try:
        if zipfile.ZipFile(content).testzip():  # torch.load compares no checksums
            raise zipfile.BadZipFile
        content.seek(0)
        checkpoint = torch.load(content, "cpu", weights_only=True)
        found = checkpoint["lightning_ctx"]["format"]
    except (*_DAMAGE, TypeError, ValueError) as error:
        raise InputError(f"{path}: not a lightning-ctx checkpoint, or a damaged one") from error
    check_format(path, "checkpoint", found, FORMAT)
    return checkpoint


class CheckpointFiles(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, *_: Any, **__: Any) -> None:
        content = io.BytesIO()
        torch.save(checkpoint, content)
        write_atomic(Path(path), content.getvalue())

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return read_checkpoint(Path(path))


@dataclass(frozen=True)
class Trained:
    """What a checkpoint says of its weights."""

    config: Config
    classes: list[str]
    class_scores: bool
    format: int = FORMAT

    @classmethod
    def of(cls, config: Config, data: DetectionData, network: Network) -> Trained:
        return cls(config, list(data.train.annotations.classes.names), data.serves_vectors(network))

    def check_testable(
        self, path: Path, checkpoint: dict[str, Any], history_key: str, network: Network
    ) -> None:
        saved = Trained(**checkpoint["lightning_ctx"])
        if (other := saved.config["model"]["network"]) != self.config["model"]["network"]:
            name = saved.config["name"]
            raise InputError(f"{path}: holds another network, from the run {name!r}: {other}")
        if saved.classes != self.classes:
            raise InputError(f"{path}: was trained on other classes")
        if saved.class_scores != self.class_scores:
            had = "with" if saved.class_scores else "without"
            raise InputError(f"{path}: was trained {had} class vectors, unlike these detections")
        if not checkpoint["callbacks"][history_key]["rows"]:
            raise InputError(f"{path}: was saved before the end of the first epoch")
        try:
            network.load_state_dict(checkpoint["callbacks"][history_key]["chosen_weights"])
        except RuntimeError as error:
            raise InputError(f"{path}: its weights do not fit this network's code") from error


class Checkpoints(Callback):
    """`again` says in words what continues the run."""

    def __init__(self, path: Path, every_steps: int, trained: Trained, again: str) -> None:
        self.path, self.every_steps, self.trained, self.again = path, every_steps, trained, again
        self.signal_number, self.handlers = 0, ExitStack()

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint["lightning_ctx"] = asdict(self.trained)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.handlers.enter_context(on_stop_signal(self._note_signal))

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, *_: Any, **__: Any
    ) -> None:
        if trainer.is_last_batch:  # validation comes first, then the save at the epoch's end
            return
        if trainer.global_step % self.every_steps == 0:
            self._save(trainer)
        if trainer.world_size == 1 or trainer.global_step % STEPS_BETWEEN_VOTES == 0:
            self._stop_if_signalled(trainer, save=True)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._save(trainer)
        self._stop_if_signalled(trainer)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.handlers.close()
        self._stop_if_signalled(trainer)

    def on_exception(self, *_: Any, **__: Any) -> None:
        self.handlers.close()

    def _save(self, trainer: Trainer) -> None:
        trainer.save_checkpoint(self.path, weights_only=False)

    def _note_signal(self, number: int) -> None:
        self.signal_number = number

    def _stop_if_signalled(self, trainer: Trainer, save: bool = False) -> None:
        if not trainer.strategy.reduce_boolean_decision(self.signal_number != 0, all=False):
            return
        if save:
            self._save(trainer)
        if trainer.is_global_zero:
            say(f"Stopped and saved at step {trainer.global_step}; {self.again} continues.")
        exit_for(self.signal_number or signal.SIGTERM)
