"""One image's predictions as toolkits hold them: read as columns, and copied with new values.

No toolkit is imported. Its objects are known by their attributes.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping
from copy import copy
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from lightning_ctx.core.detections import Array
from lightning_ctx.core.errors import InputError

# Keys of a dict that are about the whole image, even if they are as long as its rows.
IMAGE_KEY_ENDINGS = ("size", "sizes", "shape", "scale_factor", "image_id")


class Update(NamedTuple):
    """New values for every row of one image. None leaves a column as it is."""

    scores: Array
    corners: Array | None
    numbers: Array | None
    names: list[str] | None  # beside `numbers`
    keep: Array | None  # bool


class NewRows(NamedTuple):
    """All the rows of one image, which stand in no relation to those that it had."""

    corners: Array
    scores: Array
    numbers: Array
    names: dict[int, str]  # of every number, or of none


class LiveImage(ABC):
    scores: Array  # (N,)
    corners: Array  # (N, 4) xyxy in pixels
    numbers: Array  # (N,) class numbers
    names: list[Any] | None = None  # each row's class, where the object names it
    size: tuple[int, int] | None = None  # height, width, where the object knows them
    class_scores: Any = None

    def class_names(self) -> Mapping[int, str]:
        """The object's own name for each class number that it knows."""
        return {}

    @abstractmethod
    def updated(self, update: Update) -> Any:
        """A new object of the given kind."""

    @abstractmethod
    def rebuilt(self, rows: NewRows) -> Any:
        """A new object of the given kind, with nothing of its old rows."""


class DictImage(LiveImage):
    """torchvision's convention."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.given, self.class_scores = given, given.get("class_scores")
        self.scores = column(given.get("scores"), "scores", None)
        self.corners = column(given.get("boxes"), "boxes", (len(self.scores), 4))
        self.numbers = column(given.get("labels"), "labels", self.scores.shape)

    def updated(self, update: Update) -> dict[str, Any]:
        result = dict(self.given)
        result["scores"] = like(result["scores"], update.scores.astype(float_type(self.scores)))
        if update.corners is not None and "boxes" in result:
            result["boxes"] = like(result["boxes"], update.corners.astype(float_type(self.corners)))
        if update.numbers is not None and "labels" in result:
            result["labels"] = like(result["labels"], update.numbers)
        if update.keep is None:
            return result
        return {
            key: value if str(key).endswith(IMAGE_KEY_ENDINGS) else kept(value, update.keep)
            for key, value in result.items()
        }

    def rebuilt(self, rows: NewRows) -> dict[str, Any]:
        given, dtype = self.given, float_type(self.scores)
        return {key: given[key] for key in given if str(key).endswith(IMAGE_KEY_ENDINGS)} | {
            "boxes": like(given.get("boxes"), rows.corners.astype(float_type(self.corners))),
            "scores": like(given["scores"], rows.scores.astype(dtype)),
            "labels": like(given.get("labels"), rows.numbers.copy()),
        }


class ArrayImage(LiveImage):
    """Rows of x1, y1, x2, y2, score and class. Ultralytics puts a track id before the score."""

    CORNERS, SCORE, CLASS = slice(0, 4), -2, -1

    def __init__(self, given: Any, widths: tuple[int, ...] = (6,)) -> None:
        self.given, table = given, to_numpy(given, "the array")
        if table.shape == (0,):
            table = table.reshape(0, widths[0])
        if table.ndim != 2 or table.shape[1] not in widths:
            raise InputError(
                f"the array has shape {table.shape}, not (N, 6): x1, y1, x2, y2, score and class"
            )
        self.table, self.corners = table, table[:, self.CORNERS]
        self.scores, self.numbers = table[:, self.SCORE], table[:, self.CLASS]

    def updated(self, update: Update) -> Any:
        table = self.table.astype(float_type(self.table))
        table[:, self.SCORE] = update.scores
        if update.corners is not None:
            table[:, self.CORNERS] = update.corners
        if update.numbers is not None:
            table[:, self.CLASS] = update.numbers
        return like(self.given, table if update.keep is None else table[update.keep])

    def rebuilt(self, rows: NewRows) -> Any:
        table = np.empty((len(rows.scores), 6), float_type(self.table))
        table[:, self.CORNERS], table[:, self.SCORE] = rows.corners, rows.scores
        table[:, self.CLASS] = rows.numbers
        return like(self.given, table)


class UltralyticsImage(ArrayImage):
    ROW_FIELDS = ("masks", "keypoints", "feats")

    def __init__(self, result: Any) -> None:
        if result.boxes is None:
            raise InputError("the result has no upright boxes: give one of detect, segment or pose")
        super().__init__(result.boxes.data, widths=(6, 7))
        self.result, self.size = result, tuple(result.orig_shape)
        self.names = list(map(result.names.get, self.numbers.tolist()))

    def class_names(self) -> Mapping[int, str]:
        return self.result.names

    def updated(self, update: Update) -> Any:
        # `Results.update` would clip the boxes, and indexing drops fields that it does not know.
        result = copy(self.result)
        result.boxes = type(result.boxes)(super().updated(update), result.boxes.orig_shape)
        for field in self.ROW_FIELDS if update.keep is not None else ():
            if getattr(result, field, None) is not None:
                setattr(result, field, getattr(result, field)[update.keep])
        return result

    def rebuilt(self, rows: NewRows) -> Any:
        result = copy(self.result)
        result.boxes = type(result.boxes)(super().rebuilt(rows), result.boxes.orig_shape)
        result.names = rows.names
        for field in self.ROW_FIELDS:
            if hasattr(result, field):
                setattr(result, field, None)
        return result


class SupervisionImage(LiveImage):
    def __init__(self, given: Any) -> None:
        self.given, self.class_scores = given, given.data.get("class_scores")
        count = len(given.xyxy)
        self.corners = column(given.xyxy, "xyxy", (count, 4))
        self.scores = column(given.confidence, "confidence", (count,))
        self.numbers = column(given.class_id, "class_id", (count,))
        if "xyxyxyxy" in given.data:
            raise InputError("the boxes are rotated, and only upright ones can be rescored")
        if "class_name" in given.data:
            self.names = np.asarray(given.data["class_name"], str).tolist()

    def class_names(self) -> Mapping[int, str]:
        return dict(zip(self.numbers.tolist(), self.names or (), strict=False))

    def updated(self, update: Update) -> Any:
        result = copy(self.given)
        result.data = dict(result.data)
        result.confidence = update.scores.astype(float_type(self.scores))
        if update.corners is not None:
            result.xyxy = update.corners.astype(float_type(self.corners))
        if update.numbers is not None:
            result.class_id = update.numbers
            if self.names is not None:
                result.data["class_name"] = np.array(update.names, str)
        return result if update.keep is None else result[update.keep]

    def rebuilt(self, rows: NewRows) -> Any:
        result = copy(self.given)
        result.xyxy = rows.corners.astype(float_type(self.corners))
        result.confidence = rows.scores.astype(float_type(self.scores))
        result.class_id, result.mask, result.tracker_id = rows.numbers.copy(), None, None
        names = np.array(list(map(rows.names.get, rows.numbers.tolist())), str)
        result.data = {"class_name": names} if rows.names else {}
        return result


def live_image(given: Any) -> LiveImage:
    if isinstance(given, np.ndarray) or is_tensor(given):
        return ArrayImage(given)
    if isinstance(given, Mapping):
        return DictImage(given)
    if hasattr(given, "orig_shape") and hasattr(given, "boxes"):
        return UltralyticsImage(given)
    if hasattr(given, "xyxy") and hasattr(given, "confidence"):
        return SupervisionImage(given)
    raise InputError(
        f"cannot rescore a {type(given).__name__}: give a dict, an N x 6 array, Ultralytics' "
        "Results or supervision's Detections, or a list of them"
    )


def is_tensor(values: Any) -> bool:
    torch = sys.modules.get("torch")  # whoever made a tensor has imported it
    return torch is not None and isinstance(values, torch.Tensor)


def to_numpy(values: Any, name: str) -> Array:
    if is_tensor(values):
        is_bfloat = values.dtype == sys.modules["torch"].bfloat16  # which NumPy lacks
        return (values.float() if is_bfloat else values).numpy(force=True)
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiu":
        return values
    try:
        return np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers, in rows of equal length") from error


def column(values: Any, key: str, shape: tuple[int, ...] | None) -> Array:
    """An array of this shape, or of any length for None. With no rows it may be missing."""
    if values is None and (shape is None or shape[0]):
        raise InputError(f"{key!r} is missing")
    array = to_numpy(() if values is None else values, repr(key))
    shape = shape or (array.size,)
    if array.shape != shape and (array.size or shape[0]):
        raise InputError(f"{key!r} has shape {array.shape}, not {shape}")
    return array.reshape(shape)


def float_type(given: Array) -> type[np.floating]:
    """New values get at least 32 bits: fewer would tie scores."""
    return np.float64 if given.dtype == np.float64 else np.float32


def like(given: Any, values: Array) -> Any:
    """`values` as a tensor on the device of `given`, if that is a tensor."""
    if not is_tensor(given):
        return values
    tensor = sys.modules["torch"].from_numpy(values)
    return tensor if given.is_cpu else tensor.to(given.device)


def kept(value: Any, keep: Array) -> Any:
    """The kept rows of a value that has one for each row. Any other value as it is."""
    if isinstance(value, list | tuple):
        return type(value)(compress(value, keep)) if len(value) == len(keep) else value
    return value[keep] if getattr(value, "shape", ())[:1] == keep.shape else value
