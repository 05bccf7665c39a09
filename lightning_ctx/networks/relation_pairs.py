"""What `relation` reads of pairs of boxes: summaries of overlaps, and edges to neighbours.

In a pair, `ours` is the box that is being scored and `theirs` the other. Features are laid out and
scaled as in `relation_features.py`.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from lightning_ctx.batch import Batch
from lightning_ctx.networks.blocks import in_blocks
from lightning_ctx.networks.geometry import intersection
from lightning_ctx.networks.relation_features import (
    LOGIT_SPREAD,
    Features,
    Layout,
    per_side,
    stacked,
)

OVERLAP_FEATURES, EDGE_FEATURES = 12, 23
NEARNESS_WEIGHT = 0.1  # in choosing neighbours, against the IoU: overlapping boxes come first
LEAST_SCORE = 1e-6  # lets a row with a score of 0 be a neighbour
RANK_PENALTY = 1e-5  # settles ties between neighbours by rank, whatever the padding


class Columns(NamedTuple):
    """What pairs are compared by. One table holds it all, so that one operation selects rows."""

    sides: Tensor  # (4, ...)
    extent: Tensor  # (2, ...)
    centre: Tensor  # (2, ...)
    area: Tensor  # (1, ...), as are the rest
    logit: Tensor
    score: Tensor
    label: Tensor
    rank: Tensor  # 0 for the best row
    appeal: Tensor  # as a neighbour: grows with the score, and is 0 for padding

    @classmethod
    def of(cls, table: Tensor) -> Columns:
        return cls(*table.split_with_sizes([4, 2, 2, 1, 1, 1, 1, 1, 1]))


def column_table(batch: Batch, layout: Layout) -> Tensor:
    """(14, B, N)"""
    (low, high), (width, height), score = (
        layout.sides.split(2),
        layout.extent.split(1),
        layout.score,
    )
    rank = torch.arange(score.shape[2], dtype=score.dtype, device=score.device).expand_as(score)
    columns = Columns(
        sides=layout.sides,
        extent=layout.extent,
        centre=(low + high) / 2,
        area=width * height,
        logit=layout.logit,
        score=score,
        label=batch.labels[None].float(),
        rank=rank,
        appeal=(score + LEAST_SCORE).sqrt() * batch.mask * (1 - rank * RANK_PENALTY),
    )
    return torch.cat(columns)


def is_above(first: Tensor, second: Tensor) -> Tensor:
    """1 where `first > second`, else 0, for floats that hold whole numbers.

    On a CPU, a comparison and then a product with its booleans take several times as long.
    """
    return (first - second).clamp_(0, 1)


def differs(first: Tensor, second: Tensor) -> Tensor:
    """1 where `first != second`, else 0, in the same way."""
    return (first - second).abs_().clamp_(0, 1)


@dataclass
class Pairs:
    """(1, B, R, N): R rows against all rows of their image. All is 0 for a row and itself."""

    ours: Columns
    theirs: Columns
    other_row: Tensor
    better: Tensor  # 1 where theirs ranks above ours
    same_class: Tensor
    shared_area: Tensor
    iou: Tensor
    same_class_iou: Tensor

    @classmethod
    def of(cls, ours: Columns, theirs: Columns) -> Pairs:
        our_rank, their_rank = ours.rank[:, :1], theirs.rank[:, :1]  # alike in every image
        other_row, better = differs(our_rank, their_rank), is_above(our_rank, their_rank)
        same_class = other_row - differs(ours.label, theirs.label)
        shared = intersection(ours.sides, theirs.sides)[None].mul_(other_row)
        iou = shared / (ours.area + theirs.area).sub_(shared)
        return cls(ours, theirs, other_row, better, same_class, shared, iou, iou * same_class)


def overlap_features(pairs: Pairs) -> tuple[Features, Features]:
    """(1, B, R): maxima, then sums, over the other rows. `overlap_inputs` scales them.

    A duplicate is an overlapping box of our class, and a rival one of another class.
    """
    duplicate_iou, rival_iou = pairs.same_class_iou, pairs.iou - pairs.same_class_iou
    support, rivalry = duplicate_iou * pairs.theirs.score, rival_iou * pairs.theirs.score
    class_score = pairs.same_class * pairs.theirs.score
    nested = pairs.shared_area * class_score
    maxima = {
        "iou_with_better_duplicate": (duplicate_iou * pairs.better).amax(3),
        "iou_with_better_rival": (rival_iou * pairs.better).amax(3),
        "strongest_support": support.amax(3),
        "strongest_rivalry": rivalry.amax(3),
        "lies_within_own_class": nested.amax(3) / pairs.ours.area.squeeze(3),
        "contains_own_class": (nested / pairs.theirs.area).amax(3),
        "best_score_of_own_class": class_score.amax(3),
    }
    sums = {
        "total_support": support.sum(3),
        "total_rivalry": (rivalry * rival_iou).sum(3),
        "total_score_of_own_class": class_score.sum(3),
        "total_duplicate_iou": duplicate_iou.sum(3),
        "rank_in_own_class": (pairs.same_class * pairs.better).sum(3),
    }
    return maxima, sums


def overlap_inputs(maxima: Features, sums: Features) -> Tensor:
    """(F, B, R). Maxima are at most 1, while sums grow with a crowd."""
    return torch.cat([stacked(maxima) * 2, stacked(sums).log1p()])


def relatedness(pairs: Pairs) -> Tensor:
    """(1, B, R, N) what neighbours are chosen by: overlap, twice within a class, and nearness."""
    ours, theirs = pairs.ours, pairs.theirs
    across, down = (ours.centre - theirs.centre).abs_().split(1)
    reach = ours.extent.sum(0, keepdim=True)  # the distance at which nearness is a half
    nearness = (NEARNESS_WEIGHT * reach) / (across + down).add_(reach)
    related = nearness.mul_(pairs.other_row).add_(pairs.iou).add_(pairs.same_class_iou)
    return related.mul_(theirs.appeal)


@dataclass
class Neighbours:
    """Each row's K most related rows. K comes before the rows, as it is too short to vectorise."""

    index: Tensor  # (K * B * N,) rows of the flattened batch
    real: Tensor  # (1, K, B, N) 0 where an image has too few rows, else 1
    edges: Features  # (k, K, B, N)
    pulls: Tensor  # (4, K, B, N) toward an overlapping neighbour's sides


def neighbours_at(table: Tensor, index: Tensor) -> Neighbours:
    """The edges from each row to the rows of its image at `index` (K, B, N)."""
    count, images, length = index.shape
    first_rows = torch.arange(images, device=index.device)[:, None] * length
    flat_index = (index + first_rows).flatten()
    chosen = table.flatten(1).gather(1, flat_index.expand(table.shape[0], -1))
    ours = Columns.of(table[:, None])
    theirs = Columns.of(chosen.view(-1, count, images, length))
    real = differs(ours.rank, theirs.rank) * theirs.appeal.sign()

    shared = intersection(ours.sides, theirs.sides)[None]
    iou = shared / (ours.area + theirs.area - shared)
    offsets = (theirs.sides - ours.sides) / per_side(ours.extent)  # in our widths and heights
    near_offsets = (offsets * 2).tanh()  # levels off at about one box
    low_offsets, high_offsets = offsets.split(2)
    our_low, our_high = ours.sides.split(2)
    gaps = (theirs.sides - torch.cat([our_high, our_low])) / ours.area.sqrt()  # of facing sides
    edges = {
        "iou": iou * 2,
        "high_iou": iou.square().square() * 2,  # tells near copies from other overlaps
        "share_of_ours": shared / ours.area,
        "share_of_theirs": shared / theirs.area,
        "same_class": 1 - differs(ours.label, theirs.label),
        "their_logit": theirs.logit / LOGIT_SPREAD,
        "their_lead": ((theirs.logit - ours.logit) / 2).tanh(),
        "side_offsets": near_offsets,
        "side_distances": near_offsets.abs(),
        "sides_touch": 2 / (1 + 4 * gaps.square()),  # halves at a gap of half our box
        "centre_offset": ((low_offsets + high_offsets) / 8).tanh() * 2,  # levels off at four boxes
        "log_size_ratio": (theirs.extent / ours.extent).log() / 2,
    }
    return Neighbours(flat_index, real, edges, near_offsets * (iou * (real / 2)))


def compare_rows(batch: Batch, layout: Layout, count: int) -> tuple[Tensor, Neighbours]:
    """Each row's overlap features (F, B, N), and its `count` most related rows."""
    table = column_table(batch, layout)
    kept = torch.sym_min(count, table.shape[2])

    def compare(block: Tensor) -> tuple[Tensor, ...]:
        pairs = Pairs.of(Columns.of(block[..., None]), Columns.of(table[:, :, None]))
        _, index = relatedness(pairs).squeeze(0).topk(kept, sorted=False)
        return overlap_inputs(*overlap_features(pairs)), index.movedim(2, 0).contiguous()

    overlaps, index = in_blocks(compare, table, dim=2)
    return overlaps, neighbours_at(table, index)


def summarise_overlaps(batch: Batch, layout: Layout) -> Tensor:
    """The overlap features alone, for a network that sends no messages."""
    table = column_table(batch, layout)

    def summarise(block: Tensor) -> tuple[Tensor, ...]:
        pairs = Pairs.of(Columns.of(block[..., None]), Columns.of(table[:, :, None]))
        return (overlap_inputs(*overlap_features(pairs)),)

    return in_blocks(summarise, table, dim=2)[0]
