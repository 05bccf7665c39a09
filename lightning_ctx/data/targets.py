"""What each family of networks learns, worked out once from the annotations."""

import numpy as np

from lightning_ctx.core.detections import Annotations, Array, Detections, ranks_in_runs
from lightning_ctx.core.geometry import Overlaps, overlaps
from lightning_ctx.metrics.matching import match

IGNORED = -1
OBJECT_IOU, BACKGROUND_IOU = 0.5, 0.4
NEAREST_IOU = 0.3


def make_targets(annotations: Annotations, detections: Detections) -> dict[str, Array]:
    """The per-detection columns of `batch.Targets`, for annotations grouped by image."""
    matches = match(annotations, detections, limit=None)
    objects = annotations.take(~annotations.crowd)
    pairs = overlaps(detections, objects, NEAREST_IOU, same_class=True)
    nearest, _ = pairs.best(len(detections))
    return {
        "labels": thesis_labels(annotations, detections).astype(np.int16),
        "hits": matches.hit.astype(np.int8) - matches.ignored,
        "nearest": np.append(ranks_in_runs(objects.image), -1)[nearest].astype(np.int32),
        "matched_iou": match_best_first(pairs.take(pairs.iou >= OBJECT_IOU), len(detections)),
    }


def thesis_labels(annotations: Annotations, detections: Detections) -> Array:
    """The most overlapped object's class at IoU 0.5, background under 0.4, else ignored.

    Background that lies on a crowd of the detection's class is ignored too, as COCO ignores it.
    """
    objects, crowds = annotations.take(~annotations.crowd), annotations.take(annotations.crowd)
    nearest, overlap = overlaps(detections, objects, BACKGROUND_IOU, False).best(len(detections))
    labels = np.where(nearest < 0, len(annotations.classes), IGNORED)
    labels[overlaps(detections, crowds, OBJECT_IOU, same_class=True).row] = IGNORED
    on_object = overlap >= OBJECT_IOU
    labels[on_object] = objects.label[nearest[on_object]]
    return labels


def match_best_first(pairs: Overlaps, rows: int) -> Array:
    """(rows,) each row's IoU when the best remaining pair is matched again and again."""
    matched = np.zeros(rows, np.float32)
    won = pairs.one_to_one(pairs.iou)
    matched[won.row] = won.iou
    return matched
