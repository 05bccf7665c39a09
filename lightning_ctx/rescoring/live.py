"""From live predictions to `Detections`, with the checks that files get, and back."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from lightning_ctx.core.detections import MAX_DETECTIONS_PER_IMAGE, Array, Detections, Images
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.geometry import from_corners, to_corners
from lightning_ctx.formats import values
from lightning_ctx.rescoring.live_classes import LiveClasses
from lightning_ctx.rescoring.live_objects import (
    LiveImage,
    NewRows,
    Update,
    column,
    live_image,
    to_numpy,
)


class LiveBatch:
    """The images of one call. Their rows stand one after another in `detections`."""

    def __init__(
        self, given: Sequence[Any], image_sizes: Any, classes: LiveClasses, class_scores: bool
    ) -> None:
        self.classes = classes
        self.images = _for_each_image(live_image, given)
        labels = _for_each_image(classes.labels, self.images)
        images, counts = _sized(self.images, image_sizes), [len(label) for label in labels]
        if max(counts) > MAX_DETECTIONS_PER_IMAGE:
            limit = f"{MAX_DETECTIONS_PER_IMAGE:,}"
            raise InputError(
                f"image {np.argmax(counts)}: more detections than the limit of {limit}"
            )
        self.image = np.arange(len(counts)).repeat(counts)
        corners = np.concatenate([image.corners for image in self.images], dtype=np.float64)
        scores = np.concatenate([image.scores for image in self.images], dtype=np.float64)
        values.check_finite(corners, self._where)
        values.check_scores(scores, self._where)
        boxes = from_corners(corners)
        values.check_boxes(boxes, self.image, images.sizes, self._where, given_as="xyxy")
        vectors = None
        if class_scores and any(image.class_scores is not None for image in self.images):
            vectors = np.concatenate(_for_each_image(self._vectors, self.images), dtype=np.float16)
            values.check_class_scores(vectors, self._where)
        self.detections = Detections(
            images=images,
            classes=classes.classes,
            image=self.image,
            label=np.concatenate(labels),
            boxes=boxes,
            scores=scores,
            class_scores=vectors,
        )

    def _vectors(self, image: LiveImage) -> Array:
        shape = (len(image.scores), len(self.classes.classes))
        return column(image.class_scores, "class_scores", shape)

    def _where(self, row: int) -> str:
        return f"image {self.image[row]}, row {row - np.searchsorted(self.image, self.image[row])}"

    def updated(self, rescored: Detections, keep: Array | None) -> Iterator[Any]:
        """Each image as it was given, with the values of `rescored` and only the rows to `keep`."""
        moved = rescored.boxes is not self.detections.boxes
        relabelled = rescored.label is not self.detections.label
        start = 0
        for image in self.images:
            rows = slice(start, start + len(image.scores))
            start, numbers, names = rows.stop, None, None
            if relabelled:
                numbers, names = self.classes.spelled(rescored.label[rows], image.class_names())
            corners = to_corners(rescored.boxes[rows]) if moved else None
            kept = None if keep is None else keep[rows]
            yield image.updated(Update(rescored.scores[rows], corners, numbers, names, kept))

    def rebuilt(self, rows: Detections) -> Iterator[Any]:
        """Each image as the kind of object that it was, with these `rows`, which are by image."""
        distinct = {id(own): own for own in (image.class_names() for image in self.images)}
        own = {number: name for each in distinct.values() for number, name in each.items()}
        numbers, names = self.classes.spelling_of_all(own)
        corners, numbers, start = to_corners(rows.boxes), numbers[rows.label], 0
        for image, stop in zip(self.images, rows.counts().cumsum().tolist(), strict=True):
            its, start = slice(start, stop), stop
            yield image.rebuilt(NewRows(corners[its], rows.scores[its], numbers[its], names))


def _for_each_image[Result](read: Callable[[Any], Result], images: Sequence[Any]) -> list[Result]:
    """Errors name the image."""
    results = []
    for number, image in enumerate(images):
        try:
            results.append(read(image))
        except InputError as error:
            raise InputError(f"image {number}: {error}") from None
    return results


def _sized(images: list[LiveImage], image_sizes: Any) -> Images:
    """The images with their sizes, from `image_sizes` or else from the objects."""
    own = [image.size for image in images]
    if image_sizes is None and None not in own:
        return _numbered(tuple(own))
    sizes = to_numpy(() if image_sizes is None else image_sizes, "image_sizes")
    if sizes.size != 2 * len(images) or sizes.shape[-1] != 2:
        raise InputError(
            f"image_sizes needs a (height, width) for each image; there are {len(own)}"
        )
    stated = tuple(map(tuple, sizes.reshape(-1, 2).tolist()))
    for number, size in enumerate(own):
        if size not in (None, stated[number]):
            raise InputError(
                f"image {number}: its (height, width) is {size}, unlike in image_sizes"
            )
    return _numbered(stated)


@lru_cache(maxsize=8)  # a camera gives the same size call after call
def _numbered(heights_and_widths: tuple[tuple[float, float], ...]) -> Images:
    sizes = np.array(heights_and_widths, np.float64)
    if not 0 < sizes.min() <= sizes.max() <= values.MAX_PIXELS:
        raise InputError("image_sizes needs a positive (height, width) for each image")
    return Images.numbered(sizes[:, ::-1].copy())
