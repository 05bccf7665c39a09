"""A rising map for each class, so that a score is the precision times the hits' mean IoU."""

from dataclasses import replace

import numpy as np

from lightning_ctx.core.detections import Annotations, Detections
from lightning_ctx.core.logistic import fit_logistic
from lightning_ctx.metrics.matching import match
from lightning_ctx.metrics.ranking import AT_50
from lightning_ctx.rescoring.card import Blend


def calibrated(blend: Blend, annotations: Annotations, held_out: Detections) -> Blend:
    """`held_out` has the uncalibrated blend's scores, on images that the network never saw."""
    matches = match(annotations, held_out, AT_50, limit=None)
    counted = ~matches.ignored[:, 0]
    scores, label, goal = held_out.scores[counted], held_out.label[counted], matches.iou[counted]
    logits = np.log(scores / (1 - scores))
    _, maps = fit_logistic(logits, goal, label, len(held_out.classes))
    return replace(blend, slopes=tuple(maps[:, 0].tolist()), biases=tuple(maps[:, 1].tolist()))
