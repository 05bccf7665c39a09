"""Between torchvision's dicts of tensors or arrays and `Detections`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from lightning_ctx.core.detections import (
    MAX_DETECTIONS_PER_IMAGE,
    Array,
    Classes,
    Detections,
    Images,
)
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.geometry import from_corners, to_corners

ImagePredictions = Mapping[str, Any]


def from_predictions(
    predictions: Sequence[ImagePredictions], image_sizes: Any, classes: Classes, class_scores: bool
) -> Detections:
    sizes = _to_numpy(image_sizes, "image_sizes").astype(np.float64)
    if sizes.size != 2 * len(predictions) or not (np.isfinite(sizes) & (sizes > 0)).all():
        raise InputError(
            f"image_sizes needs a positive (height, width) for {len(predictions)} images"
        )
    scores, counts = _column(predictions, "scores", ())
    corners, _ = _column(predictions, "boxes", (4,), counts)
    numbers, _ = _column(predictions, "labels", (), counts)
    image = np.repeat(np.arange(len(predictions)), counts)
    vectors = None
    if class_scores and any("class_scores" in entry for entry in predictions):
        vectors, _ = _column(predictions, "class_scores", (len(classes),), counts)
        vectors = vectors.astype(np.float16)

    known = np.array(classes.detector_ids or classes.ids)
    by_number = np.argsort(known)
    label = by_number.take(np.searchsorted(known, numbers, sorter=by_number), mode="clip")
    checks = {
        "a box that is not finite": np.isfinite(corners).all(axis=1),
        "a score outside 0 to 1": (scores >= 0) & (scores <= 1),
        "a label that is not among the model's classes": known[label] == numbers,
    }
    if vectors is not None:
        checks["class scores outside 0 to 1"] = ((vectors >= 0) & (vectors <= 1)).all(axis=1)
    for cause, sound in checks.items():
        if not sound.all():
            row = int(sound.argmin())
            raise InputError(f"image {image[row]}, row {row - sum(counts[: image[row]])}: {cause}")
    if max(counts, default=0) > MAX_DETECTIONS_PER_IMAGE:
        raise InputError(f"an image has more than {MAX_DETECTIONS_PER_IMAGE:,} detections")
    images = Images.numbered(sizes.reshape(-1, 2)[:, ::-1])
    boxes = from_corners(corners.astype(np.float64))
    return Detections(images, classes, image, label, boxes, scores.astype(np.float64), vectors)


def to_predictions(
    predictions: Sequence[ImagePredictions], before: Detections, after: Detections
) -> list[dict[str, Any]]:
    changed = {"scores": after.scores}
    if after.boxes is not before.boxes:
        changed["boxes"] = to_corners(after.boxes)
    if after.label is not before.label:
        changed["labels"] = np.array(after.classes.detector_ids or after.classes.ids)[after.label]
    results, start = [], 0
    for entry, end in zip(predictions, np.cumsum(after.counts()).tolist(), strict=True):
        new = {key: _like(entry[key], values[start:end]) for key, values in changed.items()}
        results.append({**entry, **new})
        start = end
    return results


def _to_numpy(values: Any, key: str) -> Array:
    if isinstance(values, torch.Tensor):
        return (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)
    try:
        return np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{key!r} must hold numbers, in rows of equal length") from error


def _column(
    predictions: Sequence[ImagePredictions],
    key: str,
    row_shape: tuple[int, ...],
    counts: list[int] | None = None,
) -> tuple[Array, list[int]]:
    parts, found = [np.empty((0, *row_shape), np.float32)], []
    for number, entry in enumerate(predictions):
        count = None if counts is None else counts[number]
        if key not in entry and count != 0:
            raise InputError(f"image {number} has no {key!r}")
        values = _to_numpy(entry.get(key, ()), key)
        count = values.size if count is None else count
        if count or values.size:
            if values.shape != (count, *row_shape):
                wanted = (count, *row_shape)
                raise InputError(f"image {number}: {key!r} has shape {values.shape}, not {wanted}")
            parts.append(values)
        found.append(count)
    return np.concatenate(parts), found


def _like(given: Any, values: Array) -> Any:
    """`values` in the container of `given`. Floats get at least 32 bits: fewer would tie scores."""
    if values.dtype.kind == "f":
        wide = getattr(given, "dtype", None) in (torch.float64, np.float64, None)
        values = values.astype(np.float64 if wide else np.float32)
    if isinstance(given, torch.Tensor):
        tensor = torch.from_numpy(values)
        return tensor if given.is_cpu else tensor.to(given.device)
    return values
