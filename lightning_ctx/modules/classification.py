"""The thesis's loss and decoding: every box is classified anew, background included."""

import torch
from torch import Tensor
from torch.nn import functional

from lightning_ctx.batch import Batch, Targets
from lightning_ctx.core.run_files import BASELINE
from lightning_ctx.data.targets import IGNORED
from lightning_ctx.modules.base import RescoringModule
from lightning_ctx.networks.base import Prediction
from lightning_ctx.networks.thesis import Classifier


class ClassificationModule(RescoringModule, key="classification"):
    network: Classifier

    def loss(self, output: Tensor, batch: Batch, targets: Targets) -> Tensor:
        logits, labels = output.float().flatten(0, 1), targets.labels.flatten()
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
