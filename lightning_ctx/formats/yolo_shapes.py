"""What the numbers of a YOLO row describe: a box, a box with keypoints, or a polygon.

A row is `class SHAPE`, and a detection goes on with `conf` and perhaps a track's id. Nothing in
the row names its shape, so a folder's rows are judged together.
"""

import numpy as np

from lightning_ctx.core.detections import Array, expand_ranges
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.geometry import from_centres
from lightning_ctx.formats.text_rows import Rows
from lightning_ctx.formats.values import MARGIN, RELATIVE, refuse

BOX, TRIANGLE, FOUR_CORNERS = 4, 6, 8  # numbers in a shape
MOST_ROWS = 0.9
SAMPLE = 2_000
NO_CONFIDENCE = (
    "so no confidence; save confidences (Ultralytics: save_conf=True). If these are labels, the "
    "two folders are swapped"
)
NAME_THE_SHAPE = (
    "give --classes a data.yaml that has `kpt_shape` for keypoints, or `task: segment` for polygons"
)


def label_boxes(rows: Rows, keypoint_numbers: int | None) -> Array:
    """(N, 4) xywh. `keypoint_numbers` is what a data.yaml says follows a box: 0 for polygons."""
    length = rows.columns - 1
    _refuse_non_finite(rows)
    if keypoint_numbers is None and (shapes := _alike(rows, length)) is not None:
        keypoints, polygons = _fit_keypoints(shapes), _fit_polygons(shapes)
        if keypoints and polygons and not _parallelograms(shapes):
            raise _unclear(rows)
        keypoint_numbers = shapes.shape[1] - BOX if keypoints and not polygons else 0
    polygon = (length != BOX) & (not keypoint_numbers)
    sound = np.where(polygon, (length >= TRIANGLE) & (length % 2 == 0), length == BOX)
    sound |= length == BOX + (keypoint_numbers or 0)
    if not sound.all():
        row = int(sound.argmin())
        wanted = f"{keypoint_numbers} more for `kpt_shape`" if keypoint_numbers else "a polygon"
        hint = "; are these detections, and the two folders swapped?" if length[row] % 2 else ""
        raise InputError(
            f"{rows.where(row)}: {rows.columns[row]} columns, where `class cx cy w h` or {wanted} "
            f"belongs{hint}"
        )
    return _boxes(rows, length, polygon)


def detection_boxes(rows: Rows, keypoint_numbers: int | None) -> tuple[Array, Array, Array]:
    """(N, 4) xywh, each row's column of confidence, and whether it is a polygon."""
    _refuse_non_finite(rows)
    length = rows.columns - 2 - _has_track_id(rows)
    if keypoint_numbers and not (np.abs(length - BOX - keypoint_numbers) <= 1).any():
        keypoint_numbers = None  # the labels have keypoints, and this detector does not
    if (shapes := _alike(rows, length)) is not None and not keypoint_numbers:
        keypoint_numbers = _keypoints_among_detections(rows, shapes, keypoint_numbers is None)
    polygon = (length != BOX) & (not keypoint_numbers)
    fewest = 0 if (length >= TRIANGLE).any() else TRIANGLE  # an empty mask has no points
    sound = np.where(polygon, (length >= fewest) & (length % 2 == 0), length == BOX)
    sound |= length == BOX + (keypoint_numbers or 0)
    if not sound.all():
        row = int(sound.argmin())
        cause = NO_CONFIDENCE if length[row] >= BOX - 1 else "where `class cx cy w h conf` belongs"
        raise InputError(f"{rows.where(row)}: {rows.columns[row]} columns, {cause}")
    return _boxes(rows, length, polygon), length + 1, polygon


def _refuse_non_finite(rows: Rows) -> None:
    if not np.isfinite(rows.values).all():
        place = np.isfinite(rows.values).argmin()
        row = int(np.searchsorted(rows.start, place, side="right")) - 1
        raise InputError(f"{rows.where(row)}: holds {rows.values[place]}: NaN or infinite")


def _has_track_id(rows: Rows) -> Array:
    """Ids are whole numbers from 1, which a confidence hardly ever is."""
    last = rows.at(rows.columns - 1)
    long, whole = rows.columns > BOX + 2, last == np.rint(last)
    ids = long & whole & ((last >= 1) | (rows.columns == BOX + 3))
    if np.any(last[ids] > 1) or 2 * np.count_nonzero(ids) > np.count_nonzero(long):
        return ids
    return np.zeros(len(rows), bool)


def _alike(rows: Rows, length: Array) -> Array | None:
    """A sample of the shapes, if all are of one length, and more than a box."""
    if not len(rows) or length[0] < TRIANGLE or (length != length[0]).any():
        return None
    return rows.take(np.arange(0, len(rows), 1 + len(rows) // SAMPLE)).span(1, int(length[0]))


def _begin_with_a_box(shapes: Array) -> bool:
    """A polygon's first two points, read as a box, often leave the image."""
    reach = np.abs(shapes[:, :2] - 0.5) + shapes[:, 2:BOX] / 2
    return bool((reach <= 0.5 + MARGIN).all(axis=1).mean() >= MOST_ROWS)


def _fit_keypoints(shapes: Array) -> bool:
    more = shapes.shape[1] - BOX
    whole_points = more % 2 == 0 or more % 3 == 0
    return whole_points and (_begin_with_a_box(shapes) or not _fit_polygons(shapes))


def _fit_polygons(shapes: Array) -> bool:
    """A keypoint's visibility may be 2, which no coordinate is."""
    return shapes.shape[1] % 2 == 0 and not (shapes == RELATIVE).any()


def _parallelograms(shapes: Array) -> bool:
    if shapes.shape[1] != FOUR_CORNERS:
        return False
    first, second, third, fourth = np.split(shapes, 4, axis=1)
    return bool(np.abs(first + third - second - fourth).max() < 0.01)


def _on_their_box(shapes: Array) -> float:
    """The share of keypoints, of two numbers or three, that lie in the box that they follow."""
    shares = [0.0]
    for numbers in 2, 3:
        if (shapes.shape[1] - BOX) % numbers == 0:
            points = shapes[:, BOX:].reshape(len(shapes), -1, numbers)[..., :2]
            near = np.abs(points - shapes[:, None, :2]) <= 0.6 * shapes[:, None, 2:BOX]
            hidden = (points == 0).all(axis=2)
            shares.append(float((near.all(axis=2) | hidden).mean()))
    return max(shares)


def _outlines(shapes: Array) -> bool:
    """A polygon's second point is near its others. A width and a height are anywhere."""
    points = shapes.reshape(len(shapes), -1, 2)
    others = np.delete(points, 1, axis=1)
    low, high = others.min(axis=1), others.max(axis=1)
    reach = (high - low).max(axis=1, keepdims=True)
    near = (points[:, 1] >= low - reach) & (points[:, 1] <= high + reach)
    return bool(near.all(axis=1).mean() >= MOST_ROWS)


def _keypoints_among_detections(rows: Rows, shapes: Array, undeclared: bool) -> int:
    """How many numbers follow each box; 0 for polygons."""
    if _parallelograms(shapes):
        upright = (np.abs(shapes[:, :2] - shapes[:, 2:4]).min(axis=1) < 1e-5).all()
        if undeclared and not upright:
            raise InputError(
                f"{rows.where(0)}: rotated boxes (OBB), which cannot be rescored or evaluated as "
                "upright ones"
            )
        return 0
    if not undeclared or not _fit_keypoints(shapes):
        return 0
    whole_rows = _alike(rows, rows.columns - 1)
    if whole_rows is not None and _on_their_box(whole_rows) > max(MOST_ROWS, _on_their_box(shapes)):
        raise InputError(f"{rows.where(0)}: keypoints up to the last column, {NO_CONFIDENCE}")
    if _fit_polygons(shapes) and _outlines(shapes):
        if _on_their_box(shapes) < MOST_ROWS:
            return 0
        raise _unclear(rows)
    return int(shapes.shape[1] - BOX)


def _unclear(rows: Rows) -> InputError:
    return InputError(
        f"{rows.where(0)}: every row may be a box with keypoints (pose) or a polygon; "
        f"{NAME_THE_SHAPE}"
    )


def _boxes(rows: Rows, length: Array, polygon: Array) -> Array:
    with np.errstate(all="ignore"):  # numbers near the largest float are refused below
        boxes = from_centres(rows.span(1, BOX))
    boxes[polygon] = 0
    drawn = polygon & (length > 0)
    if drawn.any():
        numbers = rows.values[expand_ranges(rows.start[drawn] + 1, length[drawn])]
        points, counts = numbers.reshape(-1, 2), length[drawn] // 2
        starts = np.cumsum(counts) - counts
        low, high = np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)
        with np.errstate(all="ignore"):
            boxes[drawn] = np.hstack([low, high - low])
    cause = "the box is in pixels, where shares of the image's size from 0 to 1 belong"
    refuse(np.abs(boxes) > 5 * RELATIVE, rows.where, boxes, cause)
    return boxes
