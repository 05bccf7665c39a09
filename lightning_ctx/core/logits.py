"""Between scores and logits, in NumPy."""

import numpy as np

from lightning_ctx.core.detections import Array

LOGIT_MARGIN = 1e-6  # keeps the logits of 0 and 1 finite, and the order of all scores


def logit(scores: Array) -> Array:
    return np.log((scores + LOGIT_MARGIN) / (1 - scores + LOGIT_MARGIN))


def sigmoid(logits: Array) -> Array:
    return np.exp(-np.logaddexp(0, -logits))
