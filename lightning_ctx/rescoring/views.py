"""Several sources from one detector: it sees each image as it is, mirrored, and shrunk."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from lightning_ctx.core.detections import Array, Classes, Detections, Images
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.geometry import from_corners
from lightning_ctx.core.outputs import check_writable
from lightning_ctx.formats import pictures, write_archive
from lightning_ctx.formats.join.images import to_images, with_sizes
from lightning_ctx.rescoring.live_objects import ArrayImage, LiveImage, NewRows, live_image

X_SIDES = [0, 2]


@dataclass(frozen=True)
class View:
    """A shrunk image is padded to its old size, as most detectors would only enlarge it again."""

    mirrored: bool = False
    scale: float = 1.0

    def __post_init__(self) -> None:
        if not 0 < self.scale <= 1:
            raise InputError(f"a view's scale must be above 0 and at most 1, not {self.scale}")

    def of(self, picture: Image.Image) -> Image.Image:
        if self.mirrored:
            picture = ImageOps.mirror(picture)
        if self.scale == 1:
            return picture
        width, height = self._shrunk(np.array(picture.size)).tolist()
        small = picture.resize((width, height), Image.Resampling.BILINEAR)
        return ImageOps.expand(
            small, (0, 0, picture.width - width, picture.height - height), "gray"
        )

    def mapped_back(self, corners: Array, sizes: Array) -> Array:
        """(N, 4) xyxy on the view, as they lie on images of the (width, height): (2,) or (N, 2)."""
        corners = corners.astype(np.float64)
        if self.scale != 1:
            corners = np.minimum(
                corners * np.tile(sizes / self._shrunk(sizes), 2), np.tile(sizes, 2)
            )
        if self.mirrored:
            corners[:, X_SIDES] = sizes[..., :1] - corners[:, X_SIDES[::-1]]
        return corners

    def _shrunk(self, sizes: Array) -> Array:
        return np.ceil(sizes * self.scale).astype(np.int64)


def folder_images(folder: Path) -> Images:
    """Every picture under `folder`, with its size when upright."""
    found = pictures.picture_files(folder)
    if not found:
        raise InputError(f"{folder}: holds no images")
    return to_images(folder, with_sizes(folder, pictures.entries(found, folder), []))[0]


def upright(path: Path) -> Image.Image:
    with pictures.opened(path) as picture:
        return ImageOps.exif_transpose(picture).convert("RGB")


class Views:
    """Runs any detector on views of an image, and maps the boxes back.

    Args:
        detector: Takes one image, and gives any kind of prediction that `Rescorer` takes.
        mirror: Whether to add the mirrored view. Not for classes such as left and right.
        scales: A shrunk view for each.

    Example:
        views = Views(lambda image: yolo(image, conf=0.001, verbose=False))
        views.write("val/images", "views")  # the files to fit on
        fused = rescorer.fuse(views(frame))
    """

    def __init__(
        self, detector: Callable[[Any], Any], mirror: bool = True, scales: Sequence[float] = (0.75,)
    ) -> None:
        self.detector = detector
        self.views = {"mirrored": View(mirrored=True)} if mirror else {}
        self.views |= {f"scale-{scale:g}": View(scale=scale) for scale in scales if scale != 1}

    def __call__(self, image: Any) -> list[Any]:
        """The prediction of each view, the plain one first, ready for `Rescorer.fuse`.

        `image` is a Pillow image or a uint8 array (height, width, channels). The detector gets
        the same kind.
        """
        picture = _as_picture(image)
        prediction = self._detected(image)
        plain, predictions = live_image(prediction), [prediction]
        for view in self.views.values():
            shown = view.of(picture)
            found = live_image(self._detected(shown if picture is image else np.array(shown)))
            corners = view.mapped_back(found.corners, np.array(picture.size))
            # From the plain view's object, which may hold the image to draw on.
            rows = NewRows(corners, found.scores, found.numbers, dict(found.class_names()))
            predictions.append(plain.rebuilt(rows))
        return predictions

    def write(
        self, images: str | Path, out: str | Path, read: Callable[[str], Any] | None = None
    ) -> list[Path]:
        """Run on a folder of images, and write an archive for each view into the folder `out`.

        The detector gets upright RGB Pillow images, or what `read` makes of a path (`cv2.imread`).
        """
        folder, paths = Path(images), [Path(out, f"{name}.npz") for name in ("plain", *self.views)]
        for path in paths:
            check_writable(path)
        listed, names = folder_images(folder), dict[int, str]()
        tables: list[list[Array]] = [[] for _ in paths]
        for name in listed.file_names.tolist():
            image = upright(folder / name) if read is None else read(str(folder / name))
            try:
                found = list(map(live_image, self(image)))
            except InputError as error:
                raise InputError(f"{folder / name}: {error}") from None
            for its_tables, rows in zip(tables, found, strict=True):
                its_tables.append(_table(rows))
                names |= rows.class_names()
        numbers = [table[:, ArrayImage.CLASS] for each in tables for table in each]
        ids = tuple(np.union1d(np.concatenate(numbers), list(names)).astype(int).tolist())
        classes = Classes(ids, tuple(names.get(id, str(id)) for id in ids), (None,) * len(ids))
        for path, its_tables in zip(paths, tables, strict=True):
            write_archive(path, _detections(its_tables, listed, classes))
        return paths

    def _detected(self, image: Any) -> Any:
        prediction = self.detector(image)
        is_batch_of_one = isinstance(prediction, Sequence) and len(prediction) == 1
        return prediction[0] if is_batch_of_one else prediction


def _as_picture(image: Any) -> Image.Image:
    if isinstance(image, Image.Image):
        return image
    is_bytes = isinstance(image, np.ndarray) and image.dtype == np.uint8
    if is_bytes and (image.ndim == 2 or image.shape[2:] == (3,)):
        return Image.fromarray(image)
    raise InputError(
        "views are made of a Pillow image, or of a uint8 array of (height, width) or "
        "(height, width, 3); convert it to what the detector takes inside the detector's function"
    )


def _table(rows: LiveImage) -> Array:
    """(N, 6) a copy, so that the prediction and its image can be freed."""
    return np.column_stack([rows.corners, rows.scores, rows.numbers]).astype(np.float64)


def _detections(tables: list[Array], images: Images, classes: Classes) -> Detections:
    rows = ArrayImage(np.concatenate(tables))
    image = np.repeat(np.arange(len(tables)), list(map(len, tables)))
    label = np.searchsorted(classes.ids, rows.numbers)
    return Detections(images, classes, image, label, from_corners(rows.corners), rows.scores)
