"""Refuse detections that contradict the true objects, and name the likely cause.

A detector may be as weak as it likes. Refused are boxes that find the objects far better when
read another way, and boxes that find no more than they do on the wrong images.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from lightning_ctx.core.detections import Annotations, Array, Boxes
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.geometry import from_centres, from_corners, to_centres, to_corners
from lightning_ctx.formats import evidence
from lightning_ctx.formats.values import WANTED, Where

MOST_BOXES, FEWEST_BOXES, FEWEST_OBJECTS, FEWEST_IMAGES = 1_000, 40, 20, 8
BEYOND_DOUBT = 0.65  # mean IoU with an object, a miss counting 0
FAR_BETTER = 1.5
OFTEN = 0.25
HALF = 0.5
ALIKE = 0.4  # the share of objects that other images' objects cover, as in a short clip
SHUFFLES, DEVIATIONS = 8, 2.5
STRIDE = 32  # networks' input sides are multiples of it
USUAL_SIDE = 640


class Sample:
    """The surest boxes, and the objects on their images and on those images' neighbours."""

    def __init__(self, sure: Boxes, overlap: Array, annotations: Annotations) -> None:
        count = min(MOST_BOXES, 2 * int(np.count_nonzero(~annotations.crowd)))
        self.rows, self.overlap = sure.take(slice(count)), overlap[:count]
        self.in_doubt = bool(len(self.rows) and self.overlap.mean() < BEYOND_DOUBT)
        near = self.rows.image[:, None] + (-1, 0, 1)
        self.objects = annotations.take(np.isin(annotations.image, near) & ~annotations.crowd)

        self.findable = self.objects.take(np.isin(self.objects.image, self.rows.image))

    def found_by(self, rows: Boxes) -> Array:
        """Each object's best IoU with a box on it, else 0: copies of a box add nothing."""
        target, overlap = evidence.nearest_objects(rows, self.objects)
        best = np.zeros(len(self.objects))
        np.maximum.at(best, target[target >= 0], overlap[target >= 0])
        return best


def refuse_other_readings(sample: Sample, where: Where, relative: bool) -> None:
    if not sample.in_doubt:
        return
    rows, own = sample.rows, sample.found_by(sample.rows)
    readings = [*_on_neighbours(rows, relative), *_in_other_layouts(rows, relative)]
    tried = [(sample.found_by(read), cause, read) for cause, read in readings]
    other, cause, read = max(tried, key=lambda one: one[0].sum())
    often = np.count_nonzero(other) >= OFTEN * min(len(rows), len(sample.findable))
    if often and other.sum() >= FAR_BETTER * own.sum() and evidence.clearly_better(other, own):
        row = int(np.argmax(evidence.nearest_objects(read, sample.objects)[1] - sample.overlap))
        raise InputError(
            f"{where(row)}: this box and the others {cause}. Read so, the {len(rows):,} surest "
            f"find {np.count_nonzero(other):,} objects; as they stand, {np.count_nonzero(own):,}"
        )


def _on_neighbours(rows: Boxes, relative: bool) -> Iterator[tuple[str, Boxes]]:
    for step, side in (-1, "previous"), (1, "next"):
        image = np.clip(rows.image + step, 0, len(rows.images) - 1)
        moved = _on_images(rows, image) if relative else replace(rows, image=image)
        yield f"seem to be for the {side} image, with image ids off by one", moved


def _in_other_layouts(rows: Boxes, relative: bool) -> Iterator[tuple[str, Boxes]]:
    frames = np.tile(rows.images.sizes[rows.image], 2)
    for layout, boxes in _yolo_layouts(rows.boxes) if relative else _layouts(rows.boxes, frames):
        wanted = "`cx cy w h`, from the centre" if relative else f"{WANTED['xywh']} of the image"
        yield f"seem to be {layout}; give {wanted}", replace(rows, boxes=boxes)


def _yolo_layouts(boxes: Array) -> Iterator[tuple[str, Array]]:
    as_written = to_centres(boxes)
    yield "measured from the top left corner", as_written
    yield "corners (xyxy)", from_corners(as_written)
    yield "offset from labels that are measured from the top left", from_centres(boxes)


def _layouts(boxes: Array, frames: Array) -> Iterator[tuple[str, Array]]:
    swapped = boxes[:, [1, 0, 3, 2]]
    yield "corners (xyxy)", from_corners(boxes)
    yield "centres and sizes (cxcywh)", from_centres(boxes)
    yield "[y, x, height, width], with x and y swapped", swapped
    yield "corners with x and y swapped (yxyx)", from_corners(swapped)
    yield "for images of half the size", boxes * 2
    yield "for images of twice the size", boxes / 2
    reach = np.quantile(to_corners(boxes).max(axis=1), 0.99)
    longest = frames.max(axis=1, keepdims=True)
    for side in dict.fromkeys([USUAL_SIDE, STRIDE * max(1, round(reach / STRIDE))]):
        size = f"at the network's input size, {side} x {side}"
        padding = (longest - frames) / 2 * (1, 1, 0, 0)
        yield f"{size}, not scaled back", boxes * frames / side
        yield f"{size}, letterboxed and not scaled back", boxes * longest / side - padding
        yield f"{size}, padded and not scaled back", boxes * longest / side


def _on_images(rows: Boxes, image: Array) -> Boxes:
    """The boxes at the same relative places on other images."""
    scale = rows.images.sizes[image] / rows.images.sizes[rows.image]
    return replace(rows, image=image, boxes=rows.boxes * np.tile(scale, 2))


def _found_when_shuffled(sample: Sample, rows: Boxes, times: int) -> list[int]:
    """How many objects the rows find with each image's rows moved to another image."""
    images, place = np.unique(rows.image, return_inverse=True)
    random, counts = np.random.default_rng(0), []
    for _ in range(times):
        order, others = random.permutation(len(images)), np.empty_like(images)
        others[order] = images[np.roll(order, 1)]
        counts.append(int(np.count_nonzero(sample.found_by(_on_images(rows, others[place])))))
    return counts


def refuse_chance(sample: Sample, path: Path) -> None:
    """Chance is what the boxes find on shuffled images. It says nothing where those look alike."""
    rows, objects = sample.rows, sample.findable
    if len(rows) < FEWEST_BOXES or len(objects) < FEWEST_OBJECTS:
        return
    if np.mean(sample.overlap > 0) >= HALF:
        return
    found = np.count_nonzero(sample.found_by(rows))
    few_images = len(np.unique(rows.image)) < FEWEST_IMAGES
    if found >= HALF * len(objects) or (found and few_images):
        return
    counts = _found_when_shuffled(sample, rows, SHUFFLES)
    by_chance = float(np.mean(counts))
    deviation = max(math.sqrt(by_chance + 1), float(np.std(counts, ddof=1)))
    if found >= by_chance + max(DEVIATIONS * deviation, OFTEN * by_chance):
        return
    if few_images or _found_when_shuffled(sample, objects, 1)[0] < ALIKE * len(objects):
        raise InputError(
            f"{path}: the {len(rows):,} surest boxes find {found:,} objects, and by chance, on "
            f"shuffled images, {by_chance:,.0f}; are they for another split with the same file "
            "names or ids, or for images of another size?"
        )
