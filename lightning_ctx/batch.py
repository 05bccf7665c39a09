"""Detections as the padded tensors that networks read."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from lightning_ctx.core.detections import Array, Detections, expand_ranges
from lightning_ctx.core.geometry import to_corners

# Sized so that a batch's pair tensors stay near the CPU's cache.
PAIRS_PER_BATCH = 1 << 17
ROWS_PER_BATCH = 1 << 11


@dataclass
class Tensors:
    def to(self, device: torch.device | str, **options: Any) -> Self:
        moved = {
            name: value.to(device, **options)
            for name, value in vars(self).items()
            if isinstance(value, Tensor | Tensors)
        }
        return replace(self, **moved)


@dataclass
class Targets(Tensors):
    labels: Tensor  # (B, N) the thesis's label: a class, C for background, -1 for ignored
    hits: Tensor  # (B, N, 10) at each of COCO's thresholds: 1 hit, 0 miss, -1 ignored
    nearest: Tensor  # (B, N) the most overlapped object of the row's class, in `objects`, or -1
    matched_iou: Tensor  # (B, N) IoU when pairs are matched best IoU first, else 0
    objects: Tensor  # (B, G, 4) corners, without crowds
    object_labels: Tensor  # (B, G), -1 for padding


@dataclass
class Batch(Tensors):
    """B images of up to N detections, best first. Padding comes last and is all zeros."""

    boxes: Tensor  # (B, N, 4) float32 corners in pixels
    scores: Tensor  # (B, N)
    labels: Tensor  # (B, N) position in the model's classes
    mask: Tensor  # (B, N) False for padding
    sizes: Tensor  # (B, 2) width, height
    rows: Tensor  # (B, N) row in the `Ranked` detections
    lengths: Array  # (B,) rows of each image; stays on the host, where packed sequences need it
    class_scores: Tensor | None = None  # (B, N, C) float16
    targets: Targets | None = None
    mirrored: Tensor | None = None  # (B,) True for images that training has flipped
    members: Tensor | None = None  # (B, N, M, 6) of linked rows; see core/members.py
    share: float = 1.0  # what scales the batch's summed loss; see data/loaders.py

    def class_vectors(self, classes: int) -> Tensor:
        """(B, N, C). A detection with one score is a vector with one entry."""
        if self.class_scores is None:
            vectors = self.scores.new_zeros(*self.scores.shape, classes)
        else:
            vectors = self.class_scores.float()
        return vectors.scatter(2, self.labels[..., None], self.scores[..., None])


@dataclass(frozen=True)
class Padding:
    """Lays runs of a column out as (B, N, ...), with N at least 1."""

    rows: Array
    mask: Array

    @classmethod
    def of(cls, starts: Array, lengths: Array) -> Padding:
        mask = np.arange(lengths.max(initial=1)) < lengths[:, None]
        return cls(expand_ranges(starts, lengths), mask)

    def fill(self, values: Array, dtype: type, blank: int = 0) -> Tensor:
        padded: Array = np.full(self.mask.shape + values.shape[1:], blank, dtype)
        padded[self.mask] = values
        return torch.from_numpy(padded)

    def take(self, column: Array, dtype: type, blank: int = 0) -> Tensor:
        return self.fill(column.take(self.rows, axis=0), dtype, blank)


@dataclass(frozen=True)
class Ranked:
    """Detections in the order of `Detections.ranking`, so that any top k is a prefix."""

    detections: Detections
    offsets: Array  # (I + 1,) where each image's rows start

    @classmethod
    def of(cls, ranked: Detections) -> Ranked:
        return cls(ranked, np.append(0, np.cumsum(ranked.counts())))

    def lengths(self, images: Array, top: int | None = None) -> Array:
        lengths = self.offsets[images + 1] - self.offsets[images]
        return lengths if top is None else np.minimum(lengths, top)

    def batch(self, images: Array, lengths: Array, class_scores: bool) -> Batch:
        """The best `lengths` rows of the given images."""
        source, padding = self.detections, Padding.of(self.offsets[images], lengths)
        vectors = source.class_scores if class_scores else None
        return Batch(
            boxes=padding.fill(to_corners(source.boxes.take(padding.rows, axis=0)), np.float32),
            scores=padding.take(source.scores, np.float32),
            labels=padding.take(source.label, np.int64),
            mask=torch.from_numpy(padding.mask),
            sizes=torch.from_numpy(source.images.sizes[images].astype(np.float32)),
            rows=padding.fill(padding.rows, np.int64),
            lengths=lengths,
            class_scores=None if vectors is None else padding.take(vectors, np.float16),
            members=None if source.members is None else padding.take(source.members, np.float32),
        )


def like_length_groups(lengths: Array, most_images: int, scale: int = 1) -> list[Array]:
    """Positions of the images that have rows, in batches that need little padding."""
    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    groups, start = [], 0
    while start < len(order):
        longest = int(lengths[order[start]])
        fitting = scale * min(PAIRS_PER_BATCH // longest**2, ROWS_PER_BATCH // longest)
        size = max(1, min(fitting, most_images))
        groups.append(order[start : start + size])
        start += size
    return groups
