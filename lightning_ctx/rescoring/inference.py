"""Run a network over whole sets of detections, outside any training framework."""

from dataclasses import replace

import numpy as np
import torch

from lightning_ctx.batch import Batch, Ranked, like_length_groups
from lightning_ctx.core.detections import Array, Detections
from lightning_ctx.core.geometry import from_corners, to_corners
from lightning_ctx.core.members import lowest_scores
from lightning_ctx.networks.base import Network, Prediction
from lightning_ctx.rescoring.blend import Blender, usable_shifts

ACCELERATOR_BATCH_SCALE = 64


def batch_scale(device: torch.device) -> int:
    return 1 if device.type == "cpu" else ACCELERATOR_BATCH_SCALE


def predict_batch(
    network: Network, batch: Batch, image_sides: tuple[float, float] | None
) -> Prediction:
    """With images of an unusual size shown to the network at the nearest usual one."""
    if image_sides is None:
        return network.predict(batch)
    sides = (batch.sizes[:, :1] * batch.sizes[:, 1:]).sqrt()  # (B, 1)
    zoom = sides.clamp(*image_sides) / sides
    boxes, sizes = batch.boxes * zoom[..., None], batch.sizes * zoom
    prediction = network.predict(replace(batch, boxes=boxes, sizes=sizes))
    if prediction.shifts is None:
        return prediction
    return replace(prediction, shifts=prediction.shifts / zoom[..., None])


@torch.inference_mode()
def predict(
    network: Network,
    detections: Detections,
    class_scores: bool,
    floor: float = 0.0,
    image_sides: tuple[float, float] | None = None,
) -> Prediction:
    """What a network in eval mode predicts for each row, on the CPU.

    `floor` and `image_sides` are as in `ModelCard`. A row under the floor gets zeros.
    """
    order = detections.ranking()
    order = order[detections.reaching(floor)[order]]
    wanted = detections if class_scores else replace(detections, class_scores=None)
    ranked = Ranked.of(wanted.take(order))
    lengths, device = np.diff(ranked.offsets), next(network.parameters()).device
    parts, rows = [], []
    for images in like_length_groups(lengths, network.images_at_once, batch_scale(device)):
        host = ranked.batch(images, lengths[images], class_scores)
        batch = host if device.type == "cpu" else host.to(device)
        real = host.mask.numpy()
        parts.append(predict_batch(network, batch, image_sides).take(real))
        rows.append(order[host.rows.numpy()[real]])
    return Prediction.joined(parts, rows, len(detections))


def blended(detections: Detections, prediction: Prediction, blender: Blender) -> Detections:
    """The same rows with new scores. Columns that the blender leaves are the same arrays."""
    least = np.ones(len(detections.images))
    given = detections.scores if detections.members is None else lowest_scores(detections.members)
    np.minimum.at(least, detections.image, given)
    columns = to_corners(detections.boxes), detections.scores, detections.label
    corners, old_scores, old_labels = (torch.from_numpy(column.copy()) for column in columns)
    scores, shifts, labels = blender(
        prediction, corners, old_scores, old_labels, torch.from_numpy(least[detections.image])
    )
    rescored = replace(detections, scores=scores.numpy())
    if shifts is not None:
        rescored = replace(rescored, boxes=detections.boxes + from_corners(shifts.numpy()))
    return rescored if labels is old_labels else replace(rescored, label=labels.numpy())


def shifted(boxes: Array, shifts: Array) -> Array:
    """xywh boxes with their corners moved. One that has, or would have, no area stays as it is."""
    usable = usable_shifts(torch.from_numpy(to_corners(boxes)), torch.tensor(shifts).double())
    return boxes + from_corners(usable.numpy())
