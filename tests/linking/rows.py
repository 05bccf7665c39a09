"""Random rows in a small frame, where most boxes overlap several others."""

import numpy as np

from lightning_ctx.core.detections import Classes, Detections, Images

CLASSES = Classes((1, 2), ("cat", "dog"), (None, None))


def random_rows(random, count, images, tied=False):
    """With `tied`, scores and boxes lie on a coarse grid."""
    boxes = np.hstack([random.uniform(0, 12, (count, 2)), random.uniform(10, 20, (count, 2))])
    scores = random.random(count)
    if tied:
        boxes, scores = (boxes / 5).round() * 5, (scores * 3).round() / 3
    image, label = random.integers(images, size=count), random.integers(2, size=count)
    frames = Images.numbered(np.full((images, 2), 40))
    return Detections(frames, CLASSES, image, label, boxes, scores)
