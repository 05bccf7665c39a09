"""Results saved a few images at a time, so that an interrupted run can go on."""

from pathlib import Path

import numpy as np
import xxhash

from lightning_ctx.core.detections import Array, Classes, Detections, Images
from lightning_ctx.core.geometry import from_corners, to_corners
from lightning_ctx.core.outputs import atomic
from lightning_ctx.detect.detector import Rows
from lightning_ctx.rescoring.views import View

IMAGES_IN_A_PART = 8  # what an interruption can cost, unless a batch is larger

Parts = dict[Path, Array]  # each part's file, and the positions of its images


def plan_parts(store: Path, folder: Path, images: Images, model: str, batch_size: int) -> Parts:
    """A part is named after the `model`'s fingerprint and its image files, so none is stale."""
    order, step = np.lexsort(images.sizes.T), max(IMAGES_IN_A_PART, batch_size)
    parts = {}
    for positions in np.split(order, range(step, len(order), step)):
        stamps = [(name, (folder / name).stat()) for name in images.file_names[positions].tolist()]
        key = repr([model, *((name, stat.st_size, stat.st_mtime_ns) for name, stat in stamps)])
        digest = xxhash.xxh3_128_hexdigest(key.encode())
        parts[store / digest[:2] / f"{digest}.npz"] = positions  # a write lists its folder
    return parts


def write_part(part: Path, results: list[Rows]) -> None:
    joined = Rows(*(np.concatenate(column) for column in zip(*results, strict=True)))
    with atomic(part) as draft:
        np.savez(draft, counts=[len(rows.scores) for rows in results], **joined._asdict())


def read_part(part: Path, *names: str) -> list[Array]:
    with np.load(part) as arrays:
        return [arrays[name] for name in names]


def gathered(parts: Parts, images: Images, classes: Classes, view: View) -> Detections:
    """Every part's rows, without the class vectors: those go from disk to disk."""
    columns = [read_part(part, "counts", "boxes", "label", "scores") for part in parts]
    counts, boxes, label, scores = map(np.concatenate, zip(*columns, strict=True))
    image = np.repeat(np.concatenate(list(parts.values())), counts)
    sizes = images.sizes[image]
    pixels = from_corners(view.mapped_back(to_corners(boxes * np.tile(sizes, 2)), sizes))
    return Detections(images, classes, image, label, pixels, scores)
