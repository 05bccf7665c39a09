"""What `relation` reads: each box alone, the scene, its overlaps and its most related neighbours.

Nothing here is learned. Features come first, (F, B, N) or (F, B, N, K), so that every operation
runs over long contiguous rows.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from lightning_ctx.batch import Batch
from lightning_ctx.core.logits import LOGIT_MARGIN
from lightning_ctx.networks.geometry import intersection, sides_first

OWN_FEATURES, SCENE_FEATURES, OVERLAP_FEATURES, EDGE_FEATURES = 21, 5, 12, 23


@dataclass
class Layout:
    sides: Tensor  # (4, B, N) corners in pixels, clipped to the image
    extent: Tensor  # (2, B, N) width and height, at least a pixel
    limits: Tensor  # (4, B, 1) the image's width and height, twice
    logits: Tensor  # (B, N) the detector's

    @classmethod
    def of(cls, batch: Batch) -> "Layout":
        limits = batch.sizes.T.repeat(2, 1)[..., None]
        sides = torch.minimum(sides_first(batch.boxes).relu(), limits)
        odds = (batch.scores + LOGIT_MARGIN) / (1 - batch.scores + LOGIT_MARGIN)
        return cls(sides, (sides[2:] - sides[:2]).clamp_min(1), limits, odds.log())


@dataclass
class Neighbours:
    index: Tensor  # (B * N * K,) rows of the flattened batch
    real: Tensor  # (B, N, K) 0 where an image has too few rows
    edges: Tensor  # (F, B, N, K)
    pulls: Tensor  # (4, B, N, K) toward each overlapping neighbour's sides, in box sizes


def own_features(batch: Batch, layout: Layout) -> Tensor:
    place = layout.sides / layout.limits
    size = (layout.extent / layout.limits[:2]).log()
    pixels = layout.extent.log()
    margins = torch.cat([place[:2], 1 - place[2:]])
    overhang = (sides_first(batch.boxes) - layout.sides).abs() / layout.extent.repeat(2, 1, 1)
    singles = [
        layout.logits / 3,
        batch.scores * 2,
        (layout.logits / 2).tanh(),
        pixels[0] - pixels[1],
        pixels.sum(0) / 2 - 4.5,
    ]
    return torch.cat(
        [
            torch.stack(singles),
            size + 1.5,
            (place[:2] + place[2:] - 1) * 2,
            place * 2 - 1,
            (margins * -30).exp(),
            (overhang * 10).tanh(),
        ]
    )


def scene_features(batch: Batch, layout: Layout) -> Tensor:
    """(B, F): how crowded, how clear and how close up each image is."""
    scores, squares = batch.scores, batch.scores.square()
    total, sure = scores.sum(1), squares.sum(1)
    floor = (scores + ~batch.mask).amin(1)  # tells whether weak rows were cut away
    size = layout.extent.log().sum(0) / 2 - 4.5
    features = [
        total.log1p() - 1,
        (total - sure).log1p() - 0.7,
        scores[:, 0] * 2 - 1,
        (floor + 1e-3).log() / 3 + 1,
        (size * squares).sum(1) / (sure + 1e-4),
    ]
    return torch.stack(features, dim=1)


def context_features(batch: Batch, layout: Layout, count: int) -> tuple[Tensor, Neighbours]:
    """Summaries of each row's overlaps (F, B, N), and its `count` most related rows."""
    scores, logits = batch.scores, layout.logits
    images, length = scores.shape
    position = torch.arange(length, device=scores.device, dtype=scores.dtype)
    better = (position[:, None] - position).clamp_(0, 1)  # (N, N): row j ranks above row i
    others = better + better.T
    labels, areas = batch.labels.float(), layout.extent[0] * layout.extent[1]

    same = (labels[..., None] - labels[:, None]).abs_().neg_().add_(others).relu_()  # (B, N, N)
    shared = intersection(layout.sides[..., None], layout.sides[..., None, :]).mul_(others)
    overlap = shared / (areas[..., None] + areas[:, None]).sub_(shared)
    same_overlap = overlap * same
    other_overlap = overlap - same_overlap
    their_scores = scores[:, None]
    support, rivalry = same_overlap * their_scores, other_overlap * their_scores
    class_scores = same * their_scores
    nested = shared * class_scores
    summaries = torch.stack(
        [
            (same_overlap * better).amax(2),
            (other_overlap * better).amax(2),
            support.amax(2),
            rivalry.amax(2),
            nested.amax(2) / areas,
            nested.div_(areas[:, None]).amax(2),
            class_scores.amax(2),
            support.sum(2),
            rivalry.mul_(other_overlap).sum(2),
            class_scores.sum(2),
            same_overlap.sum(2),
            (same * better).sum(2),
        ]
    )
    summaries = torch.cat([summaries[:7] * 2, summaries[7:].log1p()])

    centres = (layout.sides[:2] + layout.sides[2:]) / 2
    distance = (centres[..., None] - centres[..., None, :]).abs_().sum(0)
    reach = layout.extent.sum(0)[..., None]
    nearness = reach / distance.add_(reach)
    # The last factor settles ties by rank, whatever the padding.
    standing = (scores + 1e-6).sqrt() * batch.mask * (1 - position * 1e-5)
    related = (
        overlap.add(same_overlap).addcmul_(nearness, others, value=0.1).mul_(standing[:, None])
    )
    strength, index = related.topk(min(count, length), sorted=False)

    first_row = torch.arange(0, images * length, length, device=scores.device)[:, None, None]
    flat = (index + first_row).flatten()
    table = torch.cat([layout.sides, layout.extent, torch.stack([areas, logits, scores])])
    theirs = table.flatten(1).gather(1, flat.expand(len(table), -1)).view(-1, *index.shape)
    ours = table[..., None]
    offsets = (theirs[:4] - ours[:4]) / ours[4:6].repeat(2, 1, 1, 1)
    edge_shared, edge_overlap = shared.gather(2, index), overlap.gather(2, index)
    singles = [
        edge_overlap * 2,
        edge_overlap**4 * 2,
        edge_shared / ours[6],
        edge_shared / theirs[6],
        same.gather(2, index),
        theirs[7] / 3,
        ((theirs[7] - ours[7]) / 2).tanh(),
    ]
    squashed = (offsets * 2).tanh()
    gaps = (theirs[:4] - ours[:4].roll(2, 0)) / ours[6].sqrt()  # between sides that face each other
    edges = torch.cat(
        [
            torch.stack(singles),
            squashed,
            squashed.abs(),
            2 / (1 + 4 * gaps.square()),
            ((offsets[:2] + offsets[2:]) / 8).tanh() * 2,
            (theirs[4:6] / ours[4:6]).log() / 2,
        ]
    )
    return summaries, Neighbours(flat, strength.sign(), edges, squashed * edge_overlap / 2)
