"""From a batch's predictions back to `Detections`."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from lightning_ctx.batch import Batch
from lightning_ctx.core.detections import Array, Detections
from lightning_ctx.core.geometry import to_corners
from lightning_ctx.data.labelled import Split
from lightning_ctx.linking.frames import is_added
from lightning_ctx.networks.base import Prediction
from lightning_ctx.networks.thesis import decode
from lightning_ctx.rescoring.inference import shifted


def decode_batch(
    prediction: Prediction, batch: Batch, split: Split, fill_gaps: bool = False
) -> tuple[Detections, Array]:
    """The detections on the split's images, and the row of the source that each came from.

    Class scores are decoded as in the thesis, where one box may come out under several labels.
    The rows that linking added to a video are left out, unless `fill_gaps`.
    """
    rows, labels, scores, kept = batch.rows, batch.labels, prediction.scores, batch.mask
    if prediction.class_scores is not None:
        position, labels, scores, kept = decode(prediction.class_scores, batch.mask)
        rows = rows.gather(1, position)
    rows, labels, scores = (column[kept].cpu() for column in (rows, labels, scores))
    # Boxes come from the source, in float64: a batch's float32 would move IoUs over thresholds.
    detections = split.detections(rows.numpy())
    boxes = detections.boxes
    if prediction.shifts is not None:
        boxes = shifted(boxes, prediction.shifts[kept].cpu().numpy())
    scored = replace(detections, label=labels.numpy(), boxes=boxes, scores=scores.double().numpy())
    wanted = ~is_added(scored) if split.source.linking.video and not fill_gaps else slice(None)
    return scored.take(wanted), rows.numpy()[wanted]


def split_by_image(detections: Detections) -> list[dict[str, Any]]:
    """A dict in torchvision's convention for each image that has rows."""
    category_ids = np.array(detections.classes.ids)
    results = []
    for image in np.unique(detections.image):
        rows = detections.take(detections.image == image)
        results.append(
            {
                "image_id": detections.images.ids[image].item(),
                "boxes": torch.from_numpy(to_corners(rows.boxes)).float(),
                "scores": torch.from_numpy(rows.scores).float(),
                "labels": torch.from_numpy(category_ids[rows.label]),
            }
        )
    return results
