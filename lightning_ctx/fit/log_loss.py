"""Evidence with less noise than AP: every row bears on the log loss, while a few decide AP."""

from dataclasses import replace

import numpy as np

from lightning_ctx.core.detections import Annotations, Array, Detections
from lightning_ctx.core.logistic import fit_logistic
from lightning_ctx.core.logits import logit
from lightning_ctx.metrics.matching import match


def log_loss_gains(
    annotations: Annotations, detections: Detections, order: Array, folds: Array
) -> Array:
    """(I,) by how much each image's log loss falls when the rows are ranked by `order` (N,).

    The same scores are dealt out anew, so a better calibration alone gains nothing.
    """
    scores = np.empty(len(detections))
    scores[np.argsort(order)] = np.sort(detections.scores)
    before, after = detections, replace(detections, scores=scores)
    return _log_losses(annotations, before, folds) - _log_losses(annotations, after, folds)


def _log_losses(annotations: Annotations, detections: Detections, folds: Array) -> Array:
    """(I,) against the share of IoU thresholds at which a row hits, once calibrated.

    Each class of each fold (N,) is calibrated by itself.
    """
    matches = match(annotations, detections, limit=None)
    counted = np.flatnonzero(~matches.ignored.all(axis=1))
    rows, goal = detections.take(counted), matches.hit[counted].mean(axis=1)
    cells, cell = np.unique(folds[counted] * len(rows.classes) + rows.label, return_inverse=True)
    logits = logit(rows.scores)
    slopes, biases = fit_logistic(logits, goal, cell, len(cells))[1][cell].T
    logits = slopes * logits + biases
    return np.bincount(rows.image, np.logaddexp(0, logits) - goal * logits, len(rows.images))
