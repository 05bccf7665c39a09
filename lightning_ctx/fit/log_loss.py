"""Evidence with less noise than AP: every row bears on the log loss, while a few decide AP."""

import numpy as np

from lightning_ctx.core.detections import Annotations, Array, Detections
from lightning_ctx.core.logistic import fit_logistic
from lightning_ctx.core.logits import logit
from lightning_ctx.metrics.matching import match


def log_losses(annotations: Annotations, detections: Detections, folds: Array) -> Array:
    """(I,) each image's log loss against the share of COCO's thresholds at which a row is a hit.

    Each class of each fold (N,) is calibrated first, as that alone changes no ranking.
    """
    matches = match(annotations, detections, limit=None)
    counted = np.flatnonzero(~matches.ignored.all(axis=1))
    rows, goal = detections.take(counted), matches.hit[counted].mean(axis=1)
    cells, cell = np.unique(folds[counted] * len(rows.classes) + rows.label, return_inverse=True)
    logits = logit(rows.scores)
    slopes, biases = fit_logistic(logits, goal, cell, len(cells))[1][cell].T
    logits = slopes * logits + biases
    return np.bincount(rows.image, np.logaddexp(0, logits) - goal * logits, len(rows.images))
