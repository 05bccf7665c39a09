"""Batches for training and evaluation, on any number of processes.

Every process plans the same batches and takes its part, so the number of processes changes
neither a step's gradient nor a score, no image is repeated, and no process is left without a batch.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import torch

from lightning_ctx.batch import Batch, like_length_groups
from lightning_ctx.core.detections import Array
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.members import OFFSETS, SCORE
from lightning_ctx.core.recipe import Recipe
from lightning_ctx.data.labelled import Split
from lightning_ctx.networks.base import Network

LOWEST_CUT, HIGHEST_CUT = 0.02, 0.5  # the range of score thresholds that detectors are deployed at
LENGTH_JITTER = 0.2  # batches hold images of like length, but not the same ones in every epoch


@dataclass(frozen=True)
class Batching:
    """How a LightningModule wants its batches.

    Example:
        class Mine(LightningModule):
            batching = Batching(images_per_step=16, top=100)
    """

    images_per_step: int = Recipe.images_per_step  # this and the next three are as in `Recipe`
    fewest_steps: int = Recipe.fewest_steps
    cut_share: float = Recipe.cut_share
    most_rows: int = Recipe.most_rows
    top: int | None = None  # serve only each image's best rows
    images_at_once: int = Network.images_at_once  # the most in a batch of evaluation
    class_scores: bool = False  # serve the detector's class vectors
    seed: int = 0


@dataclass(frozen=True)
class Shard:
    """Which process this is."""

    rank: int = 0
    world_size: int = 1


@dataclass
class TrainingBatches:
    """An epoch a pass. Each batch follows from the seed and its step, so a run resumes exactly."""

    split: Split
    batching: Batching
    shard: Shard = Shard()
    flip: bool = False
    step: int = 0  # batches served so far
    repeats: bool = False  # every pass is the first, as Lightning's `overfit_batches` wants

    def __post_init__(self) -> None:
        _check_class_scores(self.split, self.batching)
        self.split = Split(self.split.source, self.split.images[self.split.lengths() > 0])

    def __len__(self) -> int:
        images = len(self.split.images)
        steps = math.ceil(images / self.batching.images_per_step)
        return max(steps, min(self.batching.fewest_steps, images))

    def __iter__(self) -> Iterator[Batch]:
        # Where the last pass was cut short, as by `limit_train_batches`, this one goes on from it.
        epoch, first = (0, 0) if self.repeats else divmod(self.step, len(self))
        batches = chain(self._epoch(epoch, first), self._epoch(epoch + 1, 0))
        for batch in islice(batches, len(self)):
            self.step += 1
            yield batch

    def _epoch(self, epoch: int, first: int) -> Iterator[Batch]:
        random = np.random.default_rng([self.batching.seed, epoch])
        cuts = self._cuts(random)
        lengths = self._lengths(cuts)
        flipped = self.flip & (random.random(len(lengths)) < 0.5)
        jitter = random.uniform(1 - LENGTH_JITTER, 1 + LENGTH_JITTER, len(lengths))
        groups = np.array_split(np.argsort(lengths * jitter), len(self))
        # DDP averages over processes; with this share, every row of the epoch weighs the same.
        share = self.shard.world_size * len(self) / int(lengths.sum())
        for number in random.permutation(len(self))[first:]:
            mine = groups[number][self.shard.rank :: self.shard.world_size]
            batch = _batch(self.split, mine, lengths, self.batching.class_scores)
            if cuts[mine].any():
                _cut_members(batch, cuts[mine])
            if flipped[mine].any():
                _mirror(batch, torch.from_numpy(flipped[mine]))
            batch.share = share
            yield batch

    def _cuts(self, random: np.random.Generator) -> Array:
        """A score for each image. Some lose their weak rows, as under a deployed threshold."""
        images = len(self.split.images)
        if not self.batching.cut_share:
            return np.zeros(images)
        cuts = LOWEST_CUT * (HIGHEST_CUT / LOWEST_CUT) ** random.random(images)
        return np.where(random.random(images) < self.batching.cut_share, cuts, 0)

    def _lengths(self, cuts: Array) -> Array:
        top = self.batching.top or self.batching.most_rows
        lengths = self.split.lengths(top)
        if not self.batching.cut_share:
            return lengths
        scores = self.split.source.ranked.detections.scores
        kept = scores[self.split.rows(top)] >= np.repeat(cuts, lengths)
        return np.add.reduceat(kept, np.cumsum(lengths) - lengths, dtype=np.int64).clip(min=1)

    def state_dict(self) -> dict[str, int]:
        return {"step": self.step}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.step = state["step"]


class EvaluationBatches:
    """Whole batches, dealt to the processes in turn; an empty one evens out their counts."""

    def __init__(self, split: Split, batching: Batching, shard: Shard, scale: int = 1) -> None:
        _check_class_scores(split, batching)
        self.split, self.batching, self.lengths = split, batching, split.lengths(batching.top)
        groups = like_length_groups(self.lengths, batching.images_at_once, scale)
        turns = max(1, math.ceil(len(groups) / shard.world_size))
        mine = groups[shard.rank :: shard.world_size]
        self.groups = mine + [np.empty(0, np.int64)] * (turns - len(mine))

    def __len__(self) -> int:
        return len(self.groups)

    def __iter__(self) -> Iterator[Batch]:
        for group in self.groups:
            batch = _batch(self.split, group, self.lengths, self.batching.class_scores)
            batch.share = 1 / max(1, int(self.lengths.sum()))
            yield batch


def _check_class_scores(split: Split, batching: Batching) -> None:
    if batching.class_scores and not split.source.has_class_scores:
        raise InputError("the network is trained on class vectors, and these detections have none")


def _batch(split: Split, group: Array, lengths: Array, class_scores: bool) -> Batch:
    if not len(group):  # one image of nothing but padding
        return split.source.batch(split.images[:1], np.zeros(1, np.int64), class_scores)
    return split.source.batch(split.images[group], lengths[group], class_scores)


def _cut_members(batch: Batch, cuts: Array) -> None:
    """Empty the slots under each image's cut. A row keeps its own box and its surest member."""
    if batch.members is not None:
        scores = batch.members[..., SCORE]  # (B, N, M)
        least = batch.scores.minimum(scores.amax(2)).minimum(torch.tensor(cuts).float()[:, None])
        batch.members[scores < least[..., None]] = 0


def _mirror(batch: Batch, which: torch.Tensor) -> None:
    assert batch.targets is not None
    batch.mirrored = which
    if batch.members is not None:
        across = batch.members[..., OFFSETS][..., ::2]  # a view of the left and right sides
        across[which] = -across[which].flip(-1)
    real_objects = batch.targets.object_labels >= 0
    for boxes, real in ((batch.boxes, batch.mask), (batch.targets.objects, real_objects)):
        mirrored = batch.sizes[:, :1, None] - boxes[..., ::2].flip(2)
        boxes[..., ::2] = torch.where((which[:, None] & real)[..., None], mirrored, boxes[..., ::2])
