"""From a network's scores to the ones that users get: a blend with the detector, calibrated."""

from dataclasses import dataclass

import numpy as np

from lightning_ctx.core.detections import Array
from lightning_ctx.core.logits import logit, sigmoid


@dataclass(frozen=True)
class Blend:
    """For each class: sigmoid(slope * (weight * network + (1 - weight) * detector) + bias).

    Both enter as logits. Slopes are positive, so calibration never changes a class's ranking.
    """

    weights: tuple[float, ...]
    slopes: tuple[float, ...]
    biases: tuple[float, ...]

    @classmethod
    def uncalibrated(cls, weights: Array) -> "Blend":
        return cls(tuple(weights.tolist()), (1.0,) * len(weights), (0.0,) * len(weights))

    def logits(self, detector: Array, network: Array, label: Array) -> Array:
        weight, slope, bias = np.array([self.weights, self.slopes, self.biases])[:, label]
        return slope * (weight * logit(network) + (1 - weight) * logit(detector)) + bias

    def scores(self, detector: Array, network: Array, label: Array) -> Array:
        return sigmoid(self.logits(detector, network, label))
