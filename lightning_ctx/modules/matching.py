"""`relation`'s loss: will COCO's matching count this box as a hit, as given and once moved?"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lightning_ctx.batch import Batch, Targets
from lightning_ctx.core.detections import Annotations
from lightning_ctx.core.recipe import Recipe
from lightning_ctx.metrics.matching import IOU_THRESHOLDS
from lightning_ctx.modules.base import RescoringModule
from lightning_ctx.networks import Network
from lightning_ctx.networks.geometry import iou, sides_first
from lightning_ctx.networks.relation import RelationOutput

MOST_DECAY_A_STEP = 0.25


class MatchingModule(RescoringModule, key="matching"):
    thresholds: Tensor
    class_weights: Tensor

    def __init__(
        self,
        network: Network,
        recipe: Recipe,
        seed: int,
        box_weight: float,
        balance: float,
        class_prior: float,
    ) -> None:
        super().__init__(network, recipe, seed)
        self.box_weight, self.balance, self.class_prior = box_weight, balance, class_prior
        self.register_buffer("thresholds", torch.tensor(IOU_THRESHOLDS).float()[:, None, None])
        self.register_buffer("class_weights", torch.ones(network.classes))

    def adapt(self, annotations: Annotations) -> None:
        # AP is a mean over classes, so a row of a rare class matters more.
        objects = torch.from_numpy(annotations.objects_per_class()) + 10.0
        weights = objects**-self.balance
        self.class_weights.copy_(weights * objects.sum() / (weights * objects).sum())
        # The prior yields to evidence: the unrelated images that show a class, on average.
        classes = len(annotations.classes)
        shown = np.unique(
            annotations.images.groups[annotations.image] * classes + annotations.label
        )
        decay = self.class_prior * len(np.unique(shown % classes)) / max(len(shown), 1)
        self.class_decay = min(decay, MOST_DECAY_A_STEP / max(self.recipe.learning_rate, 1e-9))

    def loss(self, output: RelationOutput, batch: Batch, targets: Targets) -> Tensor:
        slot, near = targets.nearest.clamp_min(0), targets.nearest >= 0
        goals = targets.objects.gather(1, slot[..., None].expand(-1, -1, 4))
        fit = iou(output.moved, sides_first(goals)) * near
        given = targets.hits.movedim(2, 0)  # (T, B, N)
        moved = first_to_reach(fit.detach() >= self.thresholds, slot, targets.objects.shape[1])

        weights = self.class_weights[batch.labels]
        hits = torch.stack([given > 0, moved]).float()
        counted = torch.stack([given >= 0, (given >= 0) | moved]) * weights
        ranking = functional.binary_cross_entropy_with_logits(
            output.logits, hits, counted, reduction="sum"
        )
        importance = near * weights * (moved[0] + batch.scores) / 2
        return ranking / len(given) + self.box_weight * (importance * (1 - fit)).sum()


def first_to_reach(reaches: Tensor, slot: Tensor, objects: int) -> Tensor:
    """(T, B, N): among the rows that reach a threshold on one object, the best-ranked."""
    length = slot.shape[1]
    priority = reaches * torch.arange(length, 0, -1, device=slot.device, dtype=torch.float32)
    slot = slot.expand_as(reaches)
    best = priority.new_zeros(*reaches.shape[:2], objects).scatter_reduce_(
        2, slot, priority, "amax"
    )
    return reaches & (priority == best.gather(2, slot))
