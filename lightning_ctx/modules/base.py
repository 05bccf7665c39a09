"""The steps and the optimiser that all variants share."""

from dataclasses import dataclass
from typing import Any

import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor

from lightning_ctx.batch import Batch, Targets
from lightning_ctx.core.detections import Annotations
from lightning_ctx.core.recipe import Recipe
from lightning_ctx.core.settings import Config
from lightning_ctx.networks import Network

MODULES: dict[str, type["RescoringModule"]] = {}


@dataclass
class Scored:
    """One way to score a batch: (B, K) each, of which `kept` count."""

    rows: Tensor
    labels: Tensor
    scores: Tensor
    kept: Tensor
    shifts: Tensor | None = None  # (B, K, 4)


class RescoringModule(LightningModule):
    class_decay = 0.0  # the weight decay of `Network.class_parameters`

    def __init_subclass__(cls, key: str | None = None) -> None:
        super().__init_subclass__()
        if key is not None:
            MODULES[key] = cls

    def __init__(self, network: Network, recipe: Recipe, seed: int) -> None:
        super().__init__()
        self.network, self.recipe, self.seed = network, recipe, seed

    def adapt(self, annotations: Annotations) -> None:
        """Set buffers from the training annotations, before training starts."""

    def loss(self, output: Any, batch: Batch, targets: Targets) -> Tensor:
        """Summed over the batch's rows, not averaged: `Batch.share` scales it."""
        raise NotImplementedError

    def scorings(self, output: Any, batch: Batch) -> dict[str, Scored]:
        """What an experiment evaluates: `baseline`, `rescored`, and whatever else applies."""
        prediction = self.network.read(output, batch)
        scorings = {
            "baseline": Scored(batch.rows, batch.labels, batch.scores, batch.mask),
            "rescored": Scored(batch.rows, batch.labels, prediction.scores, batch.mask),
        }
        if prediction.moved_scores is not None:
            scorings["refined"] = Scored(
                batch.rows, batch.labels, prediction.moved_scores, batch.mask, prediction.shifts
            )
        return scorings

    def _forward_with_loss(self, batch: Batch) -> tuple[Any, Tensor]:
        assert batch.targets is not None
        output = self.network(batch)
        return output, self.loss(output, batch, batch.targets) * batch.share

    def training_step(self, batch: Batch, batch_index: int) -> Tensor:
        # Dropout follows from the step, so a resumed run draws what an unbroken one would.
        seed = hash((self.seed, self.global_step, self.global_rank))
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        else:
            torch.default_generator.manual_seed(seed)
        return self._forward_with_loss(batch)[1]

    def validation_step(self, batch: Batch, batch_index: int) -> dict[str, Any]:
        output, loss = self._forward_with_loss(batch)
        return {"loss": loss, "scorings": self.scorings(output, batch)}

    test_step = validation_step

    def configure_optimizers(self) -> OptimizerLRScheduler:
        recipe, steps = self.recipe, self.trainer.estimated_stepping_batches
        of_classes = self.network.class_parameters()
        shared = [weight for weight in self.parameters() if weight not in set(of_classes)]
        groups: list[Config] = [
            {"params": [weight for weight in shared if weight.dim() > 1]},
            {"params": [weight for weight in shared if weight.dim() <= 1], "weight_decay": 0.0},
            {"params": of_classes, "weight_decay": self.class_decay},
        ]
        optimizer = torch.optim.AdamW(
            groups, recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True
        )
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: recipe.rate_factor(step / steps)
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}
