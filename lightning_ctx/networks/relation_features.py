"""What `relation` reads of each box alone and of the whole scene. Nothing here is learned.

A group of features is a dict of named tensors, features first: (k, B, N), so that every operation
runs over long contiguous rows. Saved weights depend on their order and scales. The plain factors
and offsets only bring a feature's usual values to between about -2 and 2.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from lightning_ctx.batch import Batch
from lightning_ctx.networks.geometry import sides_first
from lightning_ctx.networks.logits import logit

Features = dict[str, Tensor]

OWN_FEATURES, SCENE_FEATURES = 21, 5
POSITION_FEATURES = 6  # of the former: the centre and the sides
LOGIT_SPREAD = 3.0  # scores from 0.05 to 0.95 have logits from -3 to 3
USUAL_LOG_SIDE = 4.5  # a box of 90 pixels a side
USUAL_LOG_SHARE = -1.5  # a box that spans 22% of its image
BORDER_SHARPNESS = 30.0  # nearness to a border fades within a thirtieth of the image
OVERHANG_SHARPNESS = 10.0  # a tenth of a box outside the image is already a cut-off object
LOWEST_CUT = 1e-3  # detectors seldom save scores below this
NO_WEIGHT = 1e-4  # keeps a weighted mean finite where all scores are 0


def stacked(features: Features) -> Tensor:
    """(F, ...) as a layer reads them."""
    return torch.cat(list(features.values()))


def per_side(per_axis: Tensor) -> Tensor:
    """(2, ...) for x and y gives (4, ...) for left, top, right and bottom."""
    return torch.cat([per_axis, per_axis])


@dataclass
class Layout:
    """A batch's boxes and scores as all groups of features read them."""

    given_sides: Tensor  # (4, B, N) left, top, right and bottom in pixels
    sides: Tensor  # (4, B, N) clipped to the image
    extent: Tensor  # (2, B, N) width and height, at least a pixel
    side_lengths: Tensor  # (4, B, N) the extent along each side's axis
    log_side: Tensor  # (1, B, N) of a square of the same area, less the usual
    image_sides: Tensor  # (4, B, 1) the image's extent along each side's axis
    score: Tensor  # (1, B, N)
    logit: Tensor  # (1, B, N)

    @classmethod
    def of(cls, batch: Batch) -> Layout:
        return cls.of_boxes(batch.boxes, batch.scores, batch.sizes)

    @classmethod
    def of_boxes(cls, boxes: Tensor, scores: Tensor, sizes: Tensor) -> Layout:
        """From the columns of a `Batch`."""
        given_sides, image_sides = sides_first(boxes), per_side(sizes.T[..., None])
        sides = torch.minimum(given_sides.relu(), image_sides)
        low, high = sides.split(2)
        extent = (high - low).clamp_min(1)
        log_side = extent.log().sum(0, keepdim=True) / 2 - USUAL_LOG_SIDE
        score = scores[None]
        return cls(
            given_sides, sides, extent, per_side(extent), log_side, image_sides, score, logit(score)
        )


def own_features(layout: Layout) -> Features:
    """(k, B, N) of each box alone."""
    place = layout.sides / layout.image_sides  # from 0 to 1
    low, high = place.split(2)
    width, height = layout.extent.split(1)
    to_border = torch.cat([low, 1 - high])
    outside = (layout.given_sides - layout.sides).abs() / layout.side_lengths
    return {
        "logit": layout.logit / LOGIT_SPREAD,
        "score": layout.score * 2,
        "centred_score": (layout.logit / 2).tanh(),
        "log_aspect": (width / height).log(),
        "log_side": layout.log_side,
        "log_share_of_image": (layout.extent / layout.image_sides[:2]).log() - USUAL_LOG_SHARE,
        "centre": (low + high - 1) * 2,
        "sides": place * 2 - 1,
        "near_border": (to_border * -BORDER_SHARPNESS).exp(),
        "overhang": (outside * OVERHANG_SHARPNESS).tanh(),
    }


def scene_features(layout: Layout, mask: Tensor) -> Features:
    """(1, B) of each image: how crowded, how clear and how close up it is."""
    score, sureness = layout.score, layout.score.square()
    total, total_sureness = score.sum(2), sureness.sum(2)
    lowest = (score + ~mask).amin(2)  # tells whether weak rows were cut away
    return {
        "total_score": total.log1p() - 1,
        "doubt": (total - total_sureness).log1p() - 0.7,  # the sum of score * (1 - score)
        "best_score": score[..., 0] * 2 - 1,
        "lowest_score": (lowest + LOWEST_CUT).log() / LOGIT_SPREAD + 1,
        "log_side_of_sure_boxes": (layout.log_side * sureness).sum(2)
        / (total_sureness + NO_WEIGHT),
    }


def best_score_of_each_class(batch: Batch, classes: int) -> Tensor:
    """(B, C), 0 for an absent class: what class co-occurrence is learned from."""
    best = batch.scores.new_zeros(batch.scores.shape[0], classes)
    return best.scatter_reduce_(1, batch.labels, batch.scores, "amax")
