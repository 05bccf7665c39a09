"""How often an object of a video is detected in just one of two consecutive frames."""

from dataclasses import dataclass

import numpy as np

from lightning_ctx.core.detections import Annotations, Array, Detections
from lightning_ctx.core.geometry import overlapping_pairs
from lightning_ctx.metrics.matching import IOU_THRESHOLDS, match

SAME_OBJECT_IOU = 0.3  # between its true boxes in consecutive frames


@dataclass(frozen=True)
class Flicker:
    """Counts of steps. A step is one object, from one frame to the next."""

    steps: int
    steady: int  # it is detected in both frames
    changes: int  # in just one

    @property
    def rate(self) -> float | None:
        """Of the steps with a detection, so that detecting nothing is no way to lower it."""
        return self.changes / (self.changes + self.steady) if self.changes + self.steady else None


def measure_flicker(
    annotations: Annotations, detections: Detections, threshold: float
) -> Flicker | None:
    """Of the rows that reach the threshold, at IoU 0.5. None without consecutive frames."""
    if annotations.images.frames is None:
        return None
    earlier, later = _steps(annotations)
    kept = detections.take(detections.reaching(threshold))
    hits = match(annotations, kept, IOU_THRESHOLDS[:1], limit=None).object
    detected = np.isin(np.arange(len(annotations)), hits)
    before, after = detected[earlier], detected[later]
    counts = len(earlier), int((before & after).sum()), int((before ^ after).sum())
    return Flicker(*counts) if len(earlier) else None


def _steps(annotations: Annotations) -> tuple[Array, Array]:
    """Objects of a class in consecutive frames pair off, the most overlapped first."""
    images, rows = annotations.images, np.flatnonzero(~annotations.crowd)
    assert images.frames is not None
    objects = annotations.take(rows)
    # One spare frame at the end of each video keeps it apart from the next.
    times = images.groups * (images.frames.max(initial=0) + 2) + images.frames
    cells = times[objects.image] * len(objects.classes) + objects.label
    next_cells = cells + len(objects.classes)
    pairs = overlapping_pairs(objects.boxes, next_cells, objects.boxes, cells, SAME_OBJECT_IOU)
    pairs = pairs.one_to_one(pairs.iou)
    return rows[pairs.row], rows[pairs.object]
