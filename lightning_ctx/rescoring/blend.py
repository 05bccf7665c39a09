"""From a network's `Prediction` to the scores, boxes and labels that users get.

Plain torch without a branch on values, so that `export` traces the code that `rescore` runs.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from lightning_ctx.networks.base import Prediction
from lightning_ctx.networks.logits import logit
from lightning_ctx.rescoring.card import Blend, ModelCard, Scale


class Blended(NamedTuple):
    scores: Tensor  # (N,)
    shifts: Tensor | None  # (N, 4) pixels to add to the corners; None if no box moves
    labels: Tensor  # (N,) positions in the model's classes


class Blender(nn.Module):
    """A blend at work on rows of any images, in any order. In float64, or after `.float()` in 32.

    Example:
        blender = Blender.of(card, refine_boxes=True)
        scores, shifts, labels = blender(prediction, corners, scores, labels, scores.min()[None])
    """

    weights: Tensor
    slopes: Tensor
    biases: Tensor

    def __init__(
        self, blend: Blend, move: bool = False, relabel: bool = False, floor: float = 0.0
    ) -> None:
        super().__init__()
        self.move, self.relabel = move, relabel
        self.floor, self.under_floor = floor, blend.under_floor
        self.scale = None if blend.scale is None else Rescaler(blend.scale)
        for name in ("weights", "slopes", "biases"):
            self.register_buffer(name, torch.tensor(getattr(blend, name), dtype=torch.float64))

    @classmethod
    def of(
        cls, card: ModelCard, refine_boxes: bool = False, relabel: bool = False
    ) -> Blender | None:
        """None where the card leaves the detections as they are."""
        blend = card.blend_for(refine_boxes, relabel)
        if blend is None:
            return None
        floor = 0.0 if card.video else card.floor  # weak rows are left out before linking
        move = refine_boxes and blend is card.moved_blend
        return cls(blend, move, relabel and blend is card.relabel_blend, floor)

    def forward(
        self, prediction: Prediction, corners: Tensor, scores: Tensor, labels: Tensor, least: Tensor
    ) -> Blended:
        """All are (N, ...). `least` is the lowest score on each row's image: (N,), or (1,) for all.

        The prediction for a row under the floor is not used.
        """
        shown = reaches(scores, self.floor)
        predicted, shifts = prediction.scores, None
        if self.relabel and prediction.best_labels is not None:
            assert prediction.best_scores is not None
            change = shown & (self.weights[labels] * self.weights[prediction.best_labels] > 0)
            predicted = torch.where(change, prediction.best_scores, predicted)
            labels = torch.where(change, prediction.best_labels, labels)
        weights = self.weights[labels]
        if self.move and prediction.shifts is not None and prediction.moved_scores is not None:
            predicted = prediction.moved_scores
            shifts = usable_shifts(corners, prediction.shifts * weights[:, None], shown)

        detector, network = logit(scores), logit(predicted.to(scores.dtype))
        logits = detector + weights * (network - detector)
        logits = self.slopes[labels] * logits + self.biases[labels]
        if self.scale is None:
            blended = logits.sigmoid()
        else:
            blended = torch.where(
                (weights > 0) | self.scale.every_class, self.scale(logits, labels, least), scores
            )
        return Blended(torch.where(shown, blended, scores * self.under_floor), shifts, labels)


class Rescaler(nn.Module):
    """A `Scale` at work. Its knots are evenly spaced, so that finding one takes no search."""

    cuts: Tensor
    table: Tensor

    def __init__(self, scale: Scale) -> None:
        super().__init__()
        table = torch.tensor(scale.logits, dtype=torch.float64)
        self.start, self.step, self.every_class = scale.start, scale.step, scale.every_class
        _, self.classes, self.knots = table.shape
        self.register_buffer("cuts", torch.tensor(scale.cuts, dtype=torch.float64))
        self.register_buffer("table", table.flatten())

    def forward(self, logits: Tensor, labels: Tensor, least: Tensor) -> Tensor:
        level = (reaches(least[:, None], self.cuts).long().sum(1) - 1).clamp_min(0)
        place = (logits - self.start) / self.step
        knot = place.floor().clamp(0, self.knots - 2)  # the end pieces go on without limit
        first = (level * self.classes + labels) * self.knots + knot.long()
        left, right, cut = self.table[first], self.table[first + 1], self.cuts[level]
        return cut + (1 - cut) * (left + (place - knot) * (right - left)).sigmoid()


def reaches(scores: Tensor, threshold: Tensor | float) -> Tensor:
    """`scores >= threshold` in float32, so that 0.1 reaches 0.1 whichever way it was stored."""
    return scores.float() >= (threshold.float() if isinstance(threshold, Tensor) else threshold)


def usable_shifts(corners: Tensor, shifts: Tensor, allowed: Tensor | bool = True) -> Tensor:
    """(N, 4) `shifts`, but zero for a box that has, or would have, no area."""
    extent = corners[:, 2:] - corners[:, :2]
    least = torch.minimum(extent, extent + shifts[:, 2:] - shifts[:, :2])
    usable = (least[:, 0] > 0) & (least[:, 1] > 0) & allowed
    return torch.where(usable[:, None], shifts, 0)
