"""A rising map for each class, so that a score is the precision times the hits' mean IoU."""

import numpy as np

from lightning_ctx.core.detections import Annotations, Array, Detections
from lightning_ctx.core.logits import sigmoid
from lightning_ctx.metrics.matching import IOU_THRESHOLDS, match
from lightning_ctx.rescoring.card import Blend

PRIOR_STRENGTH = 10.0  # pulls a class with few rows toward the map of all classes
SLOPE_RANGE = (0.1, 2.0)  # rising, and never so steep that scores round to a tie at 1
NEWTON_STEPS = 12


def calibrated(blend: Blend, annotations: Annotations, held_out: Detections) -> Blend:
    """`held_out` has the uncalibrated blend's scores, on images that the network never saw."""
    matches = match(annotations, held_out, IOU_THRESHOLDS[:1])
    counted = ~matches.ignored[:, 0]
    scores, label, goal = held_out.scores[counted], held_out.label[counted], matches.iou[counted]
    logits = np.log(scores / (1 - scores))
    shared = _fit_logistic(logits, goal, np.zeros_like(label), np.array([[1.0, 0.0]]))
    maps = _fit_logistic(logits, goal, label, shared.repeat(len(held_out.classes), axis=0))
    return Blend(blend.weights, tuple(maps[:, 0].tolist()), tuple(maps[:, 1].tolist()))


def _fit_logistic(logits: Array, goal: Array, group: Array, prior: Array) -> Array:
    """(G, 2) slope and bias for each group, by damped Newton steps on all groups at once."""

    def total(*columns: Array) -> Array:
        return np.stack([np.bincount(group, column, len(prior)) for column in columns], axis=1)

    maps = prior.copy()
    for _ in range(NEWTON_STEPS):
        fitted = sigmoid(maps[group, 0] * logits + maps[group, 1])
        error, spread = fitted - goal, fitted * (1 - fitted)
        gradient = total(error * logits, error) + PRIOR_STRENGTH * (maps - prior)
        moments = total(spread * logits**2, spread * logits, spread)
        curvature = moments[:, [[0, 1], [1, 2]]] + PRIOR_STRENGTH * np.eye(2)
        step = np.linalg.solve(curvature, gradient[..., None])[..., 0]
        maps -= step / np.maximum(1, np.abs(step * [4, 1]).max(axis=1, keepdims=True))
        maps[:, 0] = maps[:, 0].clip(*SLOPE_RANGE)
    return maps
