"""Put blended scores on the detector's scale, so that a threshold keeps as many rows as before.

Each class gets the rising map under which its new scores have the quantiles of its old ones, drawn
toward the map of all classes where it has few rows. No annotation is read.
"""

from dataclasses import replace

import numpy as np

from lightning_ctx.core.detections import Array, Detections
from lightning_ctx.core.logits import logit
from lightning_ctx.fit.held_out import Mode, Predicted
from lightning_ctx.rescoring.card import Blend, Scale

FEWEST_ROWS = 50  # that a cut needs for maps of its own
KNOTS = 64
KNOT_SPAN = (0.002, 0.9995)  # the quantiles of the blended logits that the knots lie between
EVEN_ROWS = 10  # with so many rows past a knot, a class's own map and the common one weigh alike
# float32 has few values near 0 and 1. Logits within these ends, and slopes of at least these, keep
# apart the rows that the network ranks apart, even where the detector gave all of them a 1.
LOGIT_LIMIT, SLOPE_AT_LIMIT, LEAST_SLOPE = 11.5, 0.25, 0.05
LEVELS = np.linspace(-14, 14, 561)  # logits at which the detector's scores are counted


def on_detector_scale(blend: Blend, mode: Mode, inputs: list[Predicted]) -> Blend:
    """`inputs` are in ascending order of cut, and the first has all rows."""
    inputs = [inputs[0], *(given for given in inputs[1:] if len(given.detector) >= FEWEST_ROWS)]
    outputs = [given.rescored(blend, mode) for given in inputs]
    outputs = [replace(rows, scores=np.log(rows.scores / (1 - rows.scores))) for rows in outputs]
    start, end = np.quantile(outputs[0].scores, KNOT_SPAN)
    step = max(end - start, 1.0) / (KNOTS - 1)
    knots = start + step * np.arange(KNOTS)
    maps = (_maps(knots, *pair) for pair in zip(inputs, outputs, strict=True))
    table = tuple(tuple(map(tuple, level.round(4).tolist())) for level in maps)
    every_class = inputs[0].fused  # a plain average is not on the detector's scale either
    cuts = tuple(given.cut for given in inputs)
    return replace(blend, scale=Scale(cuts, float(start), float(step), table, every_class))


def rescored_by_fold(blend: Blend, mode: Mode, inputs: list[Predicted]) -> Detections:
    """All rows, with each fold's network put on the detector's scale by itself."""
    whole = inputs[0]
    after = whole.rescored(blend, mode)
    for fold in np.unique(whole.folds):
        parts = [given.of_fold(fold) for given in inputs]
        scaled = on_detector_scale(blend, mode, parts)
        after.scores[whole.folds == fold] = parts[0].rescored(scaled, mode).scores
    return after


def _maps(knots: Array, given: Predicted, blended: Detections) -> Array:
    """(C, K) the detector's logit that as many of a class's rows lie over as over each knot."""
    rows = given.detector
    detector = logit(((rows.scores - given.cut) / (1 - given.cut)).clip(0, 1))
    new, old = _rows_over(knots, blended), _rows_over(LEVELS, replace(rows, scores=detector))

    def matching(new_counts: Array, old_counts: Array) -> Array:
        # Past the detector's best and worst scores its counts stand still, and give no one answer.
        return np.interp(-new_counts, -old_counts, LEVELS).clip(detector.min(), detector.max())

    common = matching(new.sum(axis=0), old.sum(axis=0))
    own = np.array([*map(matching, new, old, strict=True)])
    past = np.minimum(new, np.bincount(blended.label, minlength=len(new))[:, None] - new)
    past = np.minimum(past, old[:, :1])  # in fusion, the best source may lack a class
    ramp = LEAST_SLOPE * (knots - knots[0])

    def rising(maps: Array) -> Array:
        return np.maximum.accumulate(maps.clip(min=-LOGIT_LIMIT) - ramp, axis=1) + ramp

    maps = rising(common + (own - common) * past / (past + EVEN_ROWS))
    # Drawing the classes together thins out the highest scores, so all are matched once more.
    rows_over = sum(np.interp(maps, *of_class) for of_class in zip(maps, new, strict=True))
    maps = rising(matching(np.asarray(rows_over), old.sum(axis=0)))
    return np.minimum(maps, LOGIT_LIMIT - SLOPE_AT_LIMIT * (knots[-1] - knots))


def _rows_over(levels: Array, rows: Detections) -> Array:
    """(C, L) how many of each class's rows have a score of at least each level."""
    classes, places = len(rows.classes), len(levels) + 1
    cell = rows.label * places + np.searchsorted(levels, rows.scores, side="right")
    under = np.bincount(cell, minlength=classes * places).reshape(classes, places).cumsum(axis=1)
    return under[:, -1:] - under[:, :-1]
