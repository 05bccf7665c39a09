"""The thesis's loss and decoding: every box is classified anew, background included."""

import torch
from torch import Tensor
from torch.nn import functional

from lightning_ctx.batch import Batch, Targets
from lightning_ctx.data.targets import IGNORED
from lightning_ctx.modules.base import RescoringModule, Scored
from lightning_ctx.networks.thesis import Classifier, decode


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

    def scorings(self, output: Tensor, batch: Batch) -> dict[str, Scored]:
        """Extra labels alone can raise AP, so the detector goes through the same decoder."""
        rescored = self.network.read(output, batch).class_scores
        assert rescored is not None
        vectors = {"baseline": batch.class_vectors(self.network.classes), "rescored": rescored}
        scorings = {}
        for name, class_scores in vectors.items():
            position, labels, scores, kept = decode(class_scores, batch.mask)
            scorings[name] = Scored(batch.rows.gather(1, position), labels, scores, kept)
        return scorings
