"""Recognise the images that a network has trained on, in any file, so that no test counts them."""

import numpy as np
import xxhash

from lightning_ctx.core.detections import Array
from lightning_ctx.core.errors import InputError, say
from lightning_ctx.data.labelled import LabelledSet, Split

NO_KEY = 0
# Boxes are compared in whole pixels. Cutting off the centre keeps round numbers, which a change
# of format may move by a hair, away from the cuts.
ROUNDING_OFFSET = 0.4937


def image_keys(source: LabelledSet) -> Array:
    """(I, 2) int64: a hash of each image's objects with its name, and one with its best detection.

    The first knows an image under another detector, and the second under another name. Objects
    alone would not do, as two images may each hold one box of the same size and place.
    """
    annotations, ranked = source.annotations, source.ranked
    images = annotations.images
    objects = np.zeros(len(images), np.uint64)
    np.add.at(objects, annotations.image, _hash_boxes(annotations.boxes))  # in any order

    names = [
        name.rpartition("/")[2].rpartition(".")[0] or name or str(image_id)
        for name, image_id in zip(images.file_names.tolist(), images.ids.tolist(), strict=True)
    ]
    by_name = objects + np.array([xxhash.xxh3_64_intdigest(n.encode()) for n in names], np.uint64)
    by_name[annotations.counts() == 0] = NO_KEY

    detected = np.diff(ranked.offsets) > 0
    best_boxes = ranked.detections.boxes[ranked.offsets[:-1][detected]]
    by_detection = np.full(len(images), NO_KEY, np.uint64)
    by_detection[detected] = objects[detected] + _hash_boxes(best_boxes)
    by_detection[annotations.counts() == 0] = NO_KEY
    return np.column_stack([by_name, by_detection]).view(np.int64)


def _hash_boxes(boxes: Array) -> Array:
    pixels = np.floor(boxes + ROUNDING_OFFSET).astype(np.int64).view(np.uint64)
    hashes = np.ones(len(boxes), np.uint64)
    for side in pixels.T:  # a multiply and a shift for each side mix all their bits
        hashes = (hashes ^ side) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return hashes


def keys_of(*splits: Split) -> Array:
    """The distinct keys of the images of splits of one set."""
    images = np.concatenate([split.images for split in splits])
    return np.setdiff1d(image_keys(splits[0].source)[images], [NO_KEY])


def without_seen(test: Split, seen_keys: Array) -> Split:
    """The test images that are not among the seen ones, nor in a group with one."""
    groups = test.source.annotations.images.groups
    seen = np.isin(image_keys(test.source), seen_keys).any(axis=1)
    unseen = ~np.isin(groups[test.images], groups[seen])
    if unseen.all():
        return test
    if not test.lengths()[unseen].any():
        raise InputError("the network trains or validates on every test image; give other images")
    say(
        f"Left out {np.count_nonzero(~unseen):,} of {len(unseen):,} test images: "
        "the network trains or validates on them, or on others of their group"
    )
    return Split(test.source, test.images[unseen])
