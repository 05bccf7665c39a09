"""What people fuse with today: NMS and Weighted Boxes Fusion, by the `ensemble-boxes` package."""

import io
import warnings
from contextlib import redirect_stdout
from functools import partial
from importlib.metadata import version
from itertools import product

import numpy as np

from benchmarks.fusion_video import REFERENCE, ap, by_image, remembered_peer
from lightning_ctx.core.detections import Detections
from lightning_ctx.core.geometry import from_corners, to_corners

IOUS = (0.5, 0.55, 0.6, 0.7, 0.8)
POWERS = (0, 2, 6)  # a source's weight is its AP to one of these
MOST_TUNING_ROWS = 120_000  # a denser set is tuned on a random part of its images


def measured(name, read_split):
    """Test APs, and what tuning chose. `read_split(split)` gives annotations and sources."""
    versions = " ".join(map(version, ("ensemble-boxes", "pycocotools")))
    return remembered_peer(__file__, versions, f"fusion/{name}", lambda _: _measure(read_split))


def _measure(read_split):
    from ensemble_boxes import nms, weighted_boxes_fusion

    settings, images = tuned(*read_split("fit"))
    annotations, sources = read_split("test")
    tuned_wbf = partial(weighted_boxes_fusion, **settings)
    return {
        "sources": [ap(annotations, rows, REFERENCE) for rows in sources],
        "nms": ap(annotations, fused(nms, sources)),
        "defaults": ap(annotations, fused(weighted_boxes_fusion, sources)),
        "tuned": ap(annotations, fused(tuned_wbf, sources), REFERENCE),
        "settings": settings,
        "tuning images": images,
    }


def tuned(annotations, sources):
    """The keywords of `weighted_boxes_fusion` with the highest AP, and the images tried on."""
    from ensemble_boxes import weighted_boxes_fusion

    aps = np.array([ap(annotations, rows) for rows in sources])
    count = len(annotations.images) * MOST_TUNING_ROWS // sum(map(len, sources))
    chosen = np.sort(np.random.default_rng(0).permutation(len(annotations.images))[:count])
    annotations, sources = annotations.on_images(chosen), [s.on_images(chosen) for s in sources]
    candidates = [
        {"iou_thr": iou, "weights": ((aps / aps.max()) ** power).tolist()}
        for iou, power in product(IOUS, POWERS)
    ]
    best = max(
        candidates,
        key=lambda each: ap(annotations, fused(partial(weighted_boxes_fusion, **each), sources)),
    )
    return best, len(chosen)


def package_inputs(sources):
    """For each image: each source's corners as shares of the image, its scores and its labels."""
    columns = []
    for rows in sources:
        corners = to_corners(rows.boxes) / np.tile(rows.images.sizes[rows.image], 2)
        columns.append([(corners[i], rows.scores[i], rows.label[i]) for i in by_image(rows)])
    return [list(map(list, zip(*image, strict=True))) for image in zip(*columns, strict=True)]


def fused(method, sources):
    images, found = sources[0].images, []
    # The package speaks of every box that it clips to its image.
    with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
        for image, (boxes, scores, labels) in enumerate(package_inputs(sources)):
            if any(map(len, scores)):
                corners, new_scores, new_labels = method(boxes, scores, labels)
                pixels = from_corners(corners * np.tile(images.sizes[image], 2))
                found.append((np.full(len(pixels), image), new_labels, pixels, new_scores))
    image, label, boxes, scores = map(np.concatenate, zip(*found, strict=True))
    return Detections(images, sources[0].classes, image, label.astype(np.int64), boxes, scores)
