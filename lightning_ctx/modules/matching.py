"""`relation`'s loss: will COCO's matching count this box as a hit, as given and once moved?"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lightning_ctx.batch import Batch, Targets
from lightning_ctx.core.bounds import NonNegative
from lightning_ctx.core.detections import Annotations
from lightning_ctx.core.settings import Settings
from lightning_ctx.metrics.matching import IOU_THRESHOLDS
from lightning_ctx.modules.base import RescoringModule
from lightning_ctx.networks.geometry import iou, sides_first
from lightning_ctx.networks.relation import RelationOutput

MOST_DECAY_A_STEP = 0.25  # of a weight; AdamW would overshoot zero from 1 on
PSEUDO_OBJECTS = 10.0  # added to each class's count, so that no class with a few weighs too much


@dataclass(frozen=True)
class MatchingLoss(Settings):
    box_weight: NonNegative  # of the boxes' loss against the scores'
    balance: NonNegative  # 0 weighs every object alike, 1 every class
    class_prior: NonNegative  # the decay of per-class weights, times the images that show a class


class MatchingModule(RescoringModule, key="matching"):
    loss_settings = MatchingLoss
    thresholds: Tensor
    class_weights: Tensor

    def __init__(self, **hparams: Any) -> None:
        super().__init__(**hparams)
        self.settings = MatchingLoss(**hparams["loss"])
        self.register_buffer("thresholds", torch.tensor(IOU_THRESHOLDS).float()[:, None, None])
        self.register_buffer("class_weights", torch.ones(self.network.classes))

    def adapt(self, annotations: Annotations) -> None:
        super().adapt(annotations)
        # AP is a mean over classes, so a row of a rare class matters more.
        objects = torch.from_numpy(annotations.objects_per_class()) + PSEUDO_OBJECTS
        weights = objects**-self.settings.balance
        self.class_weights.copy_(weights * objects.sum() / (weights * objects).sum())

        # The prior yields to evidence: the unrelated images that show a class, on average.
        groups, classes = annotations.images.groups[annotations.image], len(annotations.classes)
        shown = np.unique(groups * classes + annotations.label)  # each pair of group and class
        decay = self.settings.class_prior * len(np.unique(shown % classes)) / max(len(shown), 1)
        most_decay = MOST_DECAY_A_STEP / max(self.hparams["optimizer"]["lr"], 1e-9)
        self.hparams["class_decay"] = min(decay, most_decay)

    def loss(self, output: RelationOutput, batch: Batch, targets: Targets) -> Tensor:
        slot, near_object = targets.nearest.clamp_min(0), targets.nearest >= 0
        goals = targets.objects.gather(1, slot[..., None].expand(-1, -1, 4))
        moved_iou = iou(output.moved, sides_first(goals)) * near_object  # (B, N)
        given = targets.hits.movedim(2, 0)  # (T, B, N): 1 hit, 0 miss, -1 ignored
        reaches = moved_iou.detach() >= self.thresholds
        moved_hits = first_to_reach(reaches, slot, targets.objects.shape[1])

        weights = self.class_weights[batch.labels]
        hits = torch.stack([given > 0, moved_hits]).float()
        counted = torch.stack([given >= 0, (given >= 0) | moved_hits]) * weights
        score_loss = functional.binary_cross_entropy_with_logits(
            output.logits, hits, counted, reduction="sum"
        )
        # Boxes that are hits, or that the detector is sure of, are the ones that AP depends on.
        importance = near_object * weights * (moved_hits[0] + batch.scores) / 2
        box_loss = (importance * (1 - moved_iou)).sum()
        return score_loss / len(given) + self.settings.box_weight * box_loss


def first_to_reach(reaches: Tensor, slot: Tensor, objects: int) -> Tensor:
    """(T, B, N): among the rows that reach a threshold on one object, the best-ranked."""
    length = slot.shape[1]
    priority = reaches * torch.arange(length, 0, -1, device=slot.device, dtype=torch.float32)
    slot = slot.expand_as(reaches)
    best = priority.new_zeros(*reaches.shape[:2], objects).scatter_reduce_(
        2, slot, priority, "amax"
    )
    return reaches & (priority == best.gather(2, slot))
