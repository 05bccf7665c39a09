"""A row of figures for each epoch, and the weights of the epoch with the best validation AP."""

import math
from collections.abc import Callable
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor

from lightning_ctx.callbacks.evaluation import Gathering
from lightning_ctx.core.errors import InputError
from lightning_ctx.metrics.summary import evaluate
from lightning_ctx.modules import RescoringModule

Row = dict[str, Any]


class History(Callback):
    """Only the first process scores. Its `listeners` get each row, those before a resume too."""

    def __init__(self, gathering: Gathering, backend: str) -> None:
        self.gathering, self.backend = gathering, backend
        self.listeners: list[Callable[[Row], None]] = []
        self.rows: list[Row] = []
        self.chosen_epoch, self.chosen_weights = 0, dict[str, Tensor]()
        self.summed_loss: Tensor | float = 0.0

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any, **__: Any
    ) -> None:
        self.summed_loss = self.summed_loss + outputs["loss"].detach()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        assert isinstance(pl_module, RescoringModule)
        loss = self._pooled_loss(trainer) / trainer.num_training_batches
        self.summed_loss = 0.0
        if not trainer.is_global_zero:
            return
        if not math.isfinite(loss + self.gathering.loss):
            raise InputError("training diverged; try a lower recipe.learning_rate")
        row: Row = {"epoch": len(self.rows) + 1, "step": trainer.global_step}
        row |= {"train/loss": loss, "val/loss": self.gathering.loss}
        row |= self._figures("val", "rescored")
        earlier = (
            self.rows[0].items() if self.rows else self._figures("val_detector", "baseline").items()
        )
        row |= {name: value for name, value in earlier if name.startswith("val_detector/")}
        names = (*self.gathering.val.annotations.classes.names, "(background)")
        for kind, values in pl_module.network.per_class_figures().items():
            row |= {f"{kind}/{name}": v for name, v in zip(names, values.tolist(), strict=False)}

        if not self.rows or (row["val/AP"] or 0) >= (self.chosen_row["val/AP"] or 0):
            weights = pl_module.network.state_dict()
            self.chosen_weights = {name: value.cpu().clone() for name, value in weights.items()}
            self.chosen_epoch = row["epoch"]
        self._add(row)

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint["callbacks"][self.state_key]["summed_loss"] = self._pooled_loss(trainer)

    def _pooled_loss(self, trainer: Trainer) -> float:
        """The mean over the processes. Every process must call it."""
        summed = torch.as_tensor(self.summed_loss, device=trainer.strategy.root_device)
        return float(trainer.strategy.reduce(summed.clone(), reduce_op="mean"))

    @property
    def chosen_row(self) -> Row:
        return self.rows[self.chosen_epoch - 1]

    def _figures(self, prefix: str, scoring: str) -> Row:
        annotations, detections = self.gathering.val.annotations, self.gathering.detections[scoring]
        figures = evaluate(annotations, detections, self.backend).figures
        return {f"{prefix}/{name}": value for name, value in figures.items()}

    def _add(self, row: Row) -> None:
        self.rows.append(row)
        for listener in self.listeners:
            listener(row)

    def state_dict(self) -> dict[str, Any]:
        return {
            "rows": self.rows,
            "chosen_epoch": self.chosen_epoch,
            "chosen_weights": self.chosen_weights,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.chosen_epoch = state_dict["chosen_epoch"]
        self.chosen_weights = state_dict["chosen_weights"]
        self.summed_loss = state_dict["summed_loss"]
        for row in state_dict["rows"]:
            self._add(row)
