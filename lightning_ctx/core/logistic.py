"""Platt scaling: a rising map from logits to chances, for all rows and for each class."""

import numpy as np

from lightning_ctx.core.detections import Array
from lightning_ctx.core.logits import sigmoid

PRIOR_STRENGTH = 10.0  # pulls a class with few rows toward the map of all classes
SLOPE_RANGE = (0.1, 2.0)  # rising, and never so steep that scores round to a tie at 1
NEWTON_STEPS, SETTLED_STEP = 12, 1e-3


def fit_logistic(logits: Array, goal: Array, label: Array, classes: int) -> tuple[Array, Array]:
    """The slope and bias of all rows (2,), and of each class (C, 2), drawn toward the former."""

    def newton(group: Array, prior: Array) -> Array:
        """Damped steps on all groups at once."""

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
            if np.abs(step).max() < SETTLED_STEP:
                break
        return maps

    common = newton(np.zeros_like(label), np.array([[1.0, 0.0]]))
    return common[0], newton(label, common.repeat(classes, axis=0))
