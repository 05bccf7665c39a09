"""Simulated sets, and networks' predictions made by hand."""

from dataclasses import replace

import numpy as np
import torch

from lightning_ctx.core.detections import Images
from lightning_ctx.fit.held_out import Predicted
from lightning_ctx.networks.base import Prediction
from lightning_ctx.synthetic.detector import SimulatedDetector
from lightning_ctx.synthetic.scenes import make_scenes

QUICK = ["trainer.accelerator=cpu", "data.flip=false", "recipe.epochs=3"]


def simulated(count, seed):
    scenes = make_scenes(count, seed)
    return scenes, replace(SimulatedDetector(seed).detect(scenes), class_scores=None)


def predicted(detections, scores, cut=0.0, folds=3, **columns):
    rows = detections.scores >= cut
    columns = {name: torch.tensor(column[rows]) for name, column in columns.items()}
    prediction = Prediction(torch.tensor(scores[rows]), **columns)
    kept, image_folds = detections.take(rows), np.arange(len(detections.images)) % folds
    return Predicted(cut, kept, prediction, image_folds, detector=kept, fused=False)


def with_groups(pair, groups):
    images = replace(pair[0].images, groups=groups)
    return tuple(replace(part, images=images) for part in pair)


def near_copies(pair, copies, jitter=0.01, mirror=False):
    """Copy k of image i is at k * images + i. `jitter` is in box sizes."""
    random, count = np.random.default_rng(0), len(pair[0].images)
    images = Images.numbered(np.tile(pair[0].images.sizes, (copies, 1)))
    parts = []
    for part in pair:
        copy = np.repeat(np.arange(copies), len(part))
        rows = part.take(np.tile(np.arange(len(part)), copies))
        boxes = rows.boxes + random.normal(0, jitter, (len(rows), 4)) * np.tile(
            rows.boxes[:, 2:], 2
        )
        mirrored = images.sizes[rows.image, 0] - boxes[:, 0] - boxes[:, 2]
        boxes[:, 0] = np.where(mirror & (copy % 2 == 1), mirrored, boxes[:, 0])
        parts.append(replace(rows, images=images, image=rows.image + count * copy, boxes=boxes))
    return tuple(parts)
