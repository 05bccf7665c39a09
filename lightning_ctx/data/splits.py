"""Seeded splits of images that keep each group whole."""

from typing import NamedTuple

import numpy as np

from lightning_ctx.core.data_settings import DataSettings
from lightning_ctx.core.detections import Array
from lightning_ctx.core.errors import InputError

SPLIT_SETTINGS = ("seed", "val_share", "test_share", "most_held_out")


class SplitImages(NamedTuple):
    """Ascending positions."""

    train: Array
    val: Array
    test: Array  # none where the test has files of its own


def random_part(images: Array, most: int | None, seed: int) -> Array:
    """Ascending. All of them where `most` is None."""
    return np.sort(np.random.default_rng(seed).permutation(images)[:most])


def split_images(groups: Array, settings: DataSettings) -> SplitImages:
    def cut(images: Array, share: float) -> tuple[Array, Array]:
        if len(np.unique(groups[images])) < 2:
            raise InputError("too few images, or groups of images, to hold some out")
        count = min(round(share * len(images)), settings.most_held_out)
        held = hold_out(groups[images], count, settings.seed)
        return images[~held], images[held]

    rest, test = np.arange(len(groups)), np.empty(0, np.int64)
    if settings.test_annotations is None:
        rest, test = cut(rest, settings.test_share)
    return SplitImages(*cut(rest, settings.val_share), test)


def hold_out(groups: Array, count: int, seed: int) -> Array:
    """(I,) bool: whole groups with about `count` images. At least one group is on each side."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.random.default_rng(seed).permutation(len(sizes))
    # A group that would overshoot by far is passed over, where smaller ones are left.
    order = order[np.argsort(sizes[order] > 1.5 * count, kind="stable")]
    taken = np.abs(np.cumsum(sizes[order][:-1]) - count).argmin() + 1
    return np.isin(group, order[:taken])


def assign_folds(groups: Array, folds: int, seed: int) -> Array:
    """(I,) each image's fold. The largest groups go first, each to the emptiest fold."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    jittered = sizes * np.random.default_rng(seed).uniform(0.7, 1.3, len(sizes))
    fold, filled = np.zeros(len(sizes), np.int64), [0] * folds
    for index in np.argsort(-jittered).tolist():
        fold[index] = emptiest = filled.index(min(filled))
        filled[emptiest] += int(sizes[index])
    return fold[group]
