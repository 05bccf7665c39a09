"""The checks on numbers that files and live calls share. Sound input costs a few reductions.

Boxes are xywh in pixels, whatever their source wrote, and sizes are (width, height).
"""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import numpy as np

from lightning_ctx.core.detections import Array
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.geometry import to_corners

MAX_PIXELS = 1e9  # past this a coordinate is garbage, and its square leaves float32's range
EDGE = 1.001  # pixels: toolkits clip to the last pixel or to the edge after it
RELATIVE = 2.0  # shares of an image's size stay below this, and pixels do not
MARGIN = 0.05  # of an image's size: unclipped boxes may begin a little past the edge
OUTSIDE_ONE_IMAGE, OUTSIDE_MANY_IMAGES = 0.1, 0.005  # the shares of boxes that are refused
FLOAT16_ONE = 0x3C00

Where = Callable[[int], str]  # names a row, for messages
Layout = Literal["xywh", "xyxy"]  # what the source was asked to give
WANTED = {"xywh": "[x, y, width, height] in pixels", "xyxy": "[x1, y1, x2, y2] in pixels"}


def refuse(bad: Array, where: Where, values: Array, cause: str) -> None:
    if bad.any():
        rows = np.flatnonzero(bad.reshape(len(bad), -1).any(axis=1))
        row, others = int(rows[0]), len(rows) - 1
        more = f" (and {others:,} more)" if others else ""
        raise InputError(f"{where(row)}: {cause.format(values[row].tolist())}{more}")


def check_finite(boxes: Array, where: Where) -> None:
    if len(boxes) and not -MAX_PIXELS <= boxes.min() <= boxes.max() <= MAX_PIXELS:
        refuse(~np.isfinite(boxes), where, boxes, "the box {} holds a NaN or infinite number")
        refuse(np.abs(boxes) > MAX_PIXELS, where, boxes, "the box {} is larger than any image")


def check_output_numbers(out: Path, *columns: Array) -> None:
    if not all(np.isfinite(column).all() for column in columns):
        raise InputError(f"{out}: not written, because the model gave NaN or infinite numbers")


def check_scores(scores: Array, where: Where) -> None:
    if len(scores) and not 0 <= scores.min() <= scores.max() <= 1:
        refuse(~np.isfinite(scores), where, scores, "the score is {}: NaN or infinite")
        refuse((scores < 0) | (scores > 1), where, scores, "the score {} is outside 0 to 1")


def check_class_scores(block: Array, where: Where, first_row: int = 0) -> None:
    # As bits, float16 from 0 to 1 is a range of integers, which NumPy compares far faster.
    if block.dtype == np.float16 and block.view(np.uint16).max(initial=0) <= FLOAT16_ONE:
        return
    bad = ~((block >= 0) & (block <= 1))
    if bad.any():
        row, column = np.argwhere(bad)[0]
        cause = f"the class score {block[row, column]} is NaN or outside 0 to 1"
        raise InputError(f"{where(first_row + row)}: {cause}")


def check_boxes(
    boxes: Array, image: Array, sizes: Array, where: Where, given_as: Layout = "xywh"
) -> None:
    """Refuse finite (N, 4) boxes that contradict the (I, 2) sizes of the images that they are on.

    A box may reach past the edge by any distance.
    """
    if not len(boxes):
        return
    frames = sizes.take(image, axis=0)  # (N, 2)
    if boxes.max() <= RELATIVE and frames.min() > 4 * RELATIVE and (boxes % 1).any():
        raise wrong_layout(boxes, where, 0, "from 0 to 1 (normalised)", given_as)
    if min(boxes[:, 2].min(), boxes[:, 3].min()) < 0:
        _refuse_negative(boxes, frames, where, given_as)
    beyond = boxes[:, :2] > frames * (1 + MARGIN)
    if beyond.any():
        _refuse_outside(boxes, image, frames, beyond, where, given_as)
    if given_as == "xywh" and could_be_corners(boxes):
        _refuse_corners(boxes, frames * (1 + MARGIN), where)


def _as_given(boxes: Array, given_as: Layout) -> Array:
    return (to_corners(boxes) if given_as == "xyxy" else boxes).round(6)


def wrong_layout(
    boxes: Array, where: Where, row: int, found: str, given_as: Layout = "xywh"
) -> InputError:
    return InputError(
        f"{where(row)}: this box, {_as_given(boxes[row], given_as).tolist()}, and the others are "
        f"{found}; give {WANTED[given_as]}"
    )


def could_be_corners(boxes: Array) -> bool:
    return bool(np.mean((boxes[:, 2] >= boxes[:, 0]) & (boxes[:, 3] >= boxes[:, 1])) >= 0.95)


def _refuse_negative(boxes: Array, frames: Array, where: Where, given_as: Layout) -> None:
    """Darknet clips one corner of a box that lies wholly past the edge. No other is negative."""
    suspects = np.flatnonzero((boxes[:, 2] < 0) | (boxes[:, 3] < 0))
    start, extent = boxes[suspects, :2], boxes[suspects, 2:]
    clipped = (np.abs(start) < 0.01) | (np.abs(start + extent - frames[suspects]) <= EDGE)
    cause = f"the box {{}} has a negative size, read as {WANTED[given_as]} of its image"
    shown = _as_given(boxes[suspects], given_as)
    refuse((extent < 0) & ~clipped, lambda row: where(int(suspects[row])), shown, cause)


def _refuse_outside(
    boxes: Array, image: Array, frames: Array, beyond: Array, where: Where, given_as: Layout
) -> None:
    """Wrong sizes leave boxes wholly outside, and only on the right or below.

    A tracker that lets boxes drift out of the image does so on the left and above as well.
    """
    whole = (boxes[:, 2] >= 0) & (boxes[:, 3] >= 0)
    outside = whole & beyond.any(axis=1)
    before = whole & (boxes[:, :2] + boxes[:, 2:] < -MARGIN * frames).any(axis=1)
    count, images = np.count_nonzero(outside), np.count_nonzero(np.bincount(image))
    share = max(OUTSIDE_ONE_IMAGE / math.sqrt(images), OUTSIDE_MANY_IMAGES)
    if count - 4 * np.count_nonzero(before) < max(2, share * len(boxes)):
        return
    row = int(np.argmax(outside))
    cause = "are these the sizes of the images that the detector saw?"
    if (boxes[whole, :2] <= frames[whole, ::-1] * (1 + MARGIN)).all():
        cause = "they would fit with width and height swapped"
    width, height = frames[row]
    raise InputError(
        f"{where(row)}: the boxes contradict the image sizes: {count:,} of {len(boxes):,} lie "
        f"wholly outside, such as {_as_given(boxes[row], given_as).tolist()} on an image "
        f"{width:g} wide and {height:g} high; {cause}"
    )


def _refuse_corners(boxes: Array, frames: Array, where: Where) -> None:
    outside = (boxes[:, :2] + boxes[:, 2:] > frames).any(axis=1)
    corners_outside = (boxes[:, 2:] > frames).any(axis=1)
    if outside.mean() >= 0.2 and outside.sum() >= 3 + 4 * corners_outside.sum():
        raise wrong_layout(boxes, where, int(np.argmax(outside)), "corners (xyxy)")
