"""One checkpoint, replaced atomically: after each epoch, every so many steps, and on a signal."""

import signal
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint

from lightning_ctx.core.errors import say
from lightning_ctx.core.signals import exit_for, on_stop_signal

STEPS_BETWEEN_VOTES = 10  # processes must agree to stop, and asking waits for the device


class LatestCheckpoint(Checkpoint):
    """`about` goes into each checkpoint. `again` says in words what continues the run.

    Its handlers replace Lightning's, which on SIGTERM saves nothing and exits with status 0.
    """

    def __init__(self, path: Path, every_steps: int, about: dict[str, Any], again: str) -> None:
        self.path, self.every_steps, self.about, self.again = path, every_steps, about, again
        self.signal_number, self.handlers = 0, ExitStack()

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint["lightning_ctx"] = self.about
        checkpoint["stopped_early"] = trainer.should_stop

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.handlers.enter_context(on_stop_signal(self._note_signal))

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if trainer.is_last_batch:  # validation comes first, then the save at the epoch's end
            return
        if (batch_idx + 1) % trainer.accumulate_grad_batches:  # gradients are not saved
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

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.handlers.enter_context(on_stop_signal())

    def on_test_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.handlers.close()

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
