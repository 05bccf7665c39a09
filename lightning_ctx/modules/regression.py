"""The peer's loss: squared error against the IoU that a box gets when best pairs match first."""

from torch import Tensor

from lightning_ctx.batch import Batch, Targets
from lightning_ctx.modules.base import RescoringModule


class RegressionModule(RescoringModule, key="regression"):
    def loss(self, output: Tensor, batch: Batch, targets: Targets) -> Tensor:
        return ((output - targets.matched_iou).square() * batch.mask).sum()
