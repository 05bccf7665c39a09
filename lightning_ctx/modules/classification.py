"""The thesis's loss and decoding: every box is classified anew, background included."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from lightning_ctx.batch import Batch, Targets
from lightning_ctx.core.bounds import NonNegative
from lightning_ctx.core.run_files import BASELINE
from lightning_ctx.core.settings import Settings
from lightning_ctx.data.targets import IGNORED
from lightning_ctx.modules.base import RescoringModule
from lightning_ctx.networks.base import Prediction
from lightning_ctx.networks.thesis import Classifier
from lightning_ctx.networks.thesis_layers import detector_logits


@dataclass(frozen=True)
class ClassificationLoss(Settings):
    # The weight of a penalty on each logit's squared distance from the detector's. It keeps a
    # logit within 1 / anchor of that, however surely the labels call a duplicate right.
    anchor: NonNegative = 0.0


class ClassificationModule(RescoringModule, key="classification"):
    loss_settings = ClassificationLoss
    network: Classifier

    def loss(self, output: Tensor, batch: Batch, targets: Targets) -> Tensor:
        logits = output.float()
        loss = self._cross_entropy(logits.flatten(0, 1), targets.labels.flatten())
        if not (anchor := ClassificationLoss(**self.hparams["loss"]).anchor):
            return loss
        vectors = batch.class_vectors(self.network.classes)
        changes = logits - detector_logits(vectors, self.network.binary)
        of_classes, of_background = changes[..., :-1], changes[..., -1:]
        drift = of_classes if self.network.binary else of_classes - of_background
        return loss + anchor / 2 * (drift.square().sum(2) * (targets.labels != IGNORED)).sum()

    def _cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        if not self.network.binary:
            return functional.cross_entropy(logits, labels, ignore_index=IGNORED, reduction="sum")
        one_hot = labels[:, None] == torch.arange(self.network.classes, device=labels.device)
        counted = (labels != IGNORED).float()[:, None]
        return functional.binary_cross_entropy_with_logits(
            logits[:, :-1], one_hot.float(), counted, reduction="sum"
        )

    def scorings(self, output: Tensor, batch: Batch) -> dict[str, Prediction]:
        """Extra labels alone can raise AP, so the detector goes through the same decoder."""
        detector = Prediction(batch.scores, batch.class_vectors(self.network.classes))
        return super().scorings(output, batch) | {BASELINE.key: detector}
