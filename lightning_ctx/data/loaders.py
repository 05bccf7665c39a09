"""Batches for training and evaluation, on any number of processes.

Every process plans the same batches and takes its part, so the number of processes changes
neither a step's gradient nor a score, no image is repeated, and no process is left without a batch.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from lightning_ctx.batch import Batch, like_length_groups
from lightning_ctx.core.detections import Array
from lightning_ctx.core.recipe import Recipe
from lightning_ctx.data.labelled import Split

LOWEST_CUT, HIGHEST_CUT = 0.02, 0.5


@dataclass
class Reading:
    """How one process reads a split for one network."""

    top: int | None
    class_scores: bool
    rank: int = 0
    world: int = 1


@dataclass
class TrainingBatches:
    """An epoch a pass. Each batch follows from the seed and its step, so a run resumes exactly."""

    split: Split
    reading: Reading
    recipe: Recipe
    flip: bool
    seed: int
    step: int = 0

    def __post_init__(self) -> None:
        self.split = Split(self.split.source, self.split.images[self.split.lengths() > 0])

    def __len__(self) -> int:
        images, recipe = len(self.split.images), self.recipe
        return max(-(-images // recipe.images_per_step), min(recipe.fewest_steps, images))

    def __iter__(self) -> Iterator[Batch]:
        epoch, first = divmod(self.step, len(self))
        random = np.random.default_rng([self.seed, epoch])
        lengths = self._lengths(random)
        flipped = self.flip & (random.random(len(lengths)) < 0.5)
        by_length = np.argsort(lengths * random.uniform(0.8, 1.2, len(lengths)))
        groups = np.array_split(by_length, len(self))
        # DDP averages over processes; with this share, every row of the epoch weighs the same.
        share = self.reading.world * len(self) / int(lengths.sum())
        for number in random.permutation(len(self))[first:]:
            mine = groups[number][self.reading.rank :: self.reading.world]
            batch = _batch(self.split, mine, lengths, self.reading.class_scores)
            if flipped[mine].any():
                _mirror(batch, torch.from_numpy(flipped[mine]))
            batch.share = share
            self.step += 1
            yield batch

    def _lengths(self, random: np.random.Generator) -> Array:
        """Rows for each image. Some lose their weak rows, as under a deployed score threshold."""
        lengths = self.split.lengths(self.reading.top or self.recipe.most_rows)
        if not self.recipe.cut_share:
            return lengths
        cuts = LOWEST_CUT * (HIGHEST_CUT / LOWEST_CUT) ** random.random(len(lengths))
        cuts[random.random(len(lengths)) >= self.recipe.cut_share] = 0
        scores = self.split.source.ranked.detections.scores
        rows = self.split.rows(self.reading.top or self.recipe.most_rows)
        kept = scores[rows] >= np.repeat(cuts, lengths)
        return np.add.reduceat(kept, np.cumsum(lengths) - lengths, dtype=np.int64).clip(min=1)

    def state_dict(self) -> dict[str, int]:
        return {"step": self.step}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.step = state["step"]


class EvaluationBatches:
    """Whole batches, dealt to the processes in turn; an empty one evens out their counts."""

    def __init__(self, split: Split, reading: Reading, most_images: int, scale: int) -> None:
        self.split, self.reading, self.lengths = split, reading, split.lengths(reading.top)
        groups = like_length_groups(self.lengths, most_images, scale)
        turns = max(1, -(-len(groups) // reading.world))
        mine = groups[reading.rank :: reading.world]
        self.groups = mine + [np.empty(0, np.int64)] * (turns - len(mine))

    def __len__(self) -> int:
        return len(self.groups)

    def __iter__(self) -> Iterator[Batch]:
        for group in self.groups:
            batch = _batch(self.split, group, self.lengths, self.reading.class_scores)
            batch.share = 1 / max(1, int(self.lengths.sum()))
            yield batch


def _batch(split: Split, group: Array, lengths: Array, class_scores: bool) -> Batch:
    if not len(group):  # one image of nothing but padding
        return split.source.batch(split.images[:1], np.zeros(1, np.int64), class_scores)
    return split.source.batch(split.images[group], lengths[group], class_scores)


def _mirror(batch: Batch, which: torch.Tensor) -> None:
    assert batch.targets is not None
    batch.mirrored = which
    real_objects = batch.targets.object_labels >= 0
    for boxes, real in ((batch.boxes, batch.mask), (batch.targets.objects, real_objects)):
        mirrored = batch.sizes[:, :1, None] - boxes[..., ::2].flip(2)
        boxes[..., ::2] = torch.where((which[:, None] & real)[..., None], mirrored, boxes[..., ::2])
