"""A row of figures for each epoch, and the weights that had the best validation AP."""

from collections.abc import Callable
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor

from lightning_ctx.callbacks.epoch_loss import EpochLoss, log_exactly
from lightning_ctx.callbacks.evaluator import DetectionEvaluator

Row = dict[str, Any]


class History(Callback):
    """It reads the two callbacks, so it comes after them. `on_row` is called with each new row."""

    def __init__(
        self, loss: EpochLoss, evaluator: DetectionEvaluator, on_row: Callable[[Row], None]
    ) -> None:
        self.loss, self.evaluator, self.on_row = loss, evaluator, on_row
        self.rows: list[Row] = []
        self.chosen_epoch = 0
        self.chosen_weights: dict[str, Tensor] = {}
        self._validation: Row = {}  # this epoch's best, where it has several

    @property
    def chosen_row(self) -> Row:
        """Until the chosen epoch has ended, its figures so far."""
        ended = 0 < self.chosen_epoch <= len(self.rows)
        return self.rows[self.chosen_epoch - 1] if ended else self._validation

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        pl_module.log("epoch", float(len(self.rows) + 1))  # from 1, where Lightning's is from 0

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.sanity_checking:
            return
        log_exactly(pl_module, {"epoch": len(self.rows) + 1})
        figures = self.evaluator.logged
        if _ap(figures) >= _ap(self.chosen_row):
            self._choose(pl_module)
        self._validation = max(figures, self._validation, key=_ap)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        row: Row = {"epoch": len(self.rows) + 1, "step": trainer.global_step}
        row |= {"train/loss": self.loss.mean} | self._validation
        names = (*pl_module.classes.names, "(background)")
        learned = {
            f"{kind}/{name}": value
            for kind, values in pl_module.network.per_class_figures().items()
            for name, value in zip(names, values.tolist(), strict=False)
        }
        log_exactly(pl_module, learned | {"epoch": row["epoch"]})
        if not self._validation and "val/AP" not in self.chosen_row:
            self._choose(pl_module)  # until there is a validation, the latest weights stand
        self.rows.append(row | learned)
        self._validation = {}
        self.on_row(self.rows[-1])

    def _choose(self, module: Any) -> None:
        weights = module.network.state_dict()
        self.chosen_weights = {name: value.cpu().clone() for name, value in weights.items()}
        self.chosen_epoch = len(self.rows) + 1

    def state_dict(self) -> dict[str, Any]:
        return {
            "rows": self.rows,
            "chosen_epoch": self.chosen_epoch,
            "chosen_weights": self.chosen_weights,
            "validation": self._validation,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rows = list(state_dict["rows"])
        self.chosen_epoch = state_dict["chosen_epoch"]
        self.chosen_weights = state_dict["chosen_weights"]
        self._validation = state_dict.get("validation", {})


def _ap(figures: Row) -> float:
    """For choosing among validations: one without objects counts as 0, and none at all as less."""
    return figures.get("val/AP", -1) or 0.0
