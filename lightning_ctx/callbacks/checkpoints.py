"""One checkpoint, replaced atomically: after each epoch, every so many steps, and on a signal."""

import io
import pickle
import signal
import sys
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.plugins.io import TorchCheckpointIO

from lightning_ctx.errors import InputError, say
from lightning_ctx.outputs import write_atomic
from lightning_ctx.saved_model import check_format
from lightning_ctx.settings import Config

FORMAT = 1
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
STEPS_BETWEEN_VOTES = 10  # processes must agree to stop, and asking waits for the device


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        checkpoint = torch.load(io.BytesIO(path.read_bytes()), "cpu", weights_only=True)
        found = checkpoint["lightning_ctx"]["format"]
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, ValueError) as error:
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


class Checkpoints(Callback):
    def __init__(self, path: Path, every_steps: int, config: Config, classes: list[str]) -> None:
        self.path, self.every_steps = path, every_steps
        self.header = {"format": FORMAT, "config": config, "classes": classes}
        self.signal_number = 0

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint["lightning_ctx"] = self.header

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # In place of Lightning's handlers, which save nothing and exit with status 0.
        self.earlier_handlers = {n: signal.signal(n, self._note_signal) for n in STOP_SIGNALS}

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._stop_if_signalled(trainer)
        for number, handler in self.earlier_handlers.items():
            signal.signal(number, handler)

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

    def _save(self, trainer: Trainer) -> None:
        trainer.save_checkpoint(self.path, weights_only=False)

    def _note_signal(self, number: int, frame: Any) -> None:
        self.signal_number = number

    def _stop_if_signalled(self, trainer: Trainer, save: bool = False) -> None:
        if not trainer.strategy.reduce_boolean_decision(self.signal_number != 0, all=False):
            return
        if save:
            self._save(trainer)
        if trainer.is_global_zero:
            say(f"Stopped and saved at step {trainer.global_step}; the same command continues.")
        sys.exit(128 + (self.signal_number or signal.SIGTERM))
