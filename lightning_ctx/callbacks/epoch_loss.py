"""Log each epoch's training loss, and stop a run that has diverged."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor

from lightning_ctx.core.errors import InputError


def check_finite(value: float) -> None:
    if not math.isfinite(value):
        raise InputError("training diverged; try a lower recipe.learning_rate")


def log_exactly(module: LightningModule, values: Mapping[str, float | None]) -> None:
    """Log figures that every process has alike. Their maximum, unlike a mean, rounds nothing."""
    for name, value in values.items():
        if value is not None:
            exact = torch.tensor(value, dtype=torch.float64)
            shown = name in ("train/loss", "val/AP")
            module.log(name, exact, prog_bar=shown, reduce_fx="max", sync_dist=True)


class EpochLoss(Callback):
    """Logs train/loss, the mean over an epoch's batches and the processes.

    Lightning's own `on_epoch` mean starts again when a run resumes within an epoch; this one is
    kept in the checkpoint.
    """

    def __init__(self) -> None:
        self.mean = math.nan  # of the latest epoch
        self._sum: Tensor | float = 0.0
        self._batches = 0

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any
    ) -> None:
        # Lightning has divided the loss by the number of accumulated batches.
        self._sum = self._sum + outputs["loss"].detach() * trainer.accumulate_grad_batches
        self._batches += 1

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not self._batches:
            return
        self.mean = self._pooled_sum(trainer) / self._batches
        self._sum, self._batches = 0.0, 0
        # The last step's loss came before its update, so the weights are checked too.
        weights = torch.nn.utils.get_total_norm([each.detach() for each in pl_module.parameters()])
        check_finite(self.mean + float(weights))
        log_exactly(pl_module, {"train/loss": self.mean})

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        state = {"sum": self._pooled_sum(trainer), "batches": self._batches}
        checkpoint["callbacks"][self.state_key] = state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._sum, self._batches = state_dict["sum"], state_dict["batches"]

    def _pooled_sum(self, trainer: Trainer) -> float:
        """The mean of the processes' sums. Every process must call it."""
        own = torch.as_tensor(self._sum, device=trainer.strategy.root_device)
        return float(trainer.strategy.reduce(own.clone(), reduce_op="mean"))
