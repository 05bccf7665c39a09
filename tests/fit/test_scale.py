"""The map back to the detector's scale."""

from dataclasses import replace

import numpy as np
import pytest

from lightning_ctx.core.logits import logit, sigmoid
from lightning_ctx.fit.held_out import SCORES
from lightning_ctx.fit.scale import on_detector_scale
from lightning_ctx.rescoring.card import Blend
from tests.fit.scenes import predicted

DETECTORS = {
    "even": lambda share: share,
    "mostly weak": lambda share: 0.001 + 0.95 * share**12,
    "very sure": lambda share: sigmoid(16 * share - 6),
    "two decimals": lambda share: share.round(2),
    "mostly 1": lambda share: np.minimum(3 * share, 1),
    "always 1": np.ones_like,
}


def rescored(detections, name):
    """The detector's rows; a network's scores, with a bias for each class; and the result."""
    random = np.random.default_rng(0)
    before = replace(detections, scores=DETECTORS[name](random.random(len(detections))))
    noise = random.normal(before.label / 4 - 1, 1)
    network = sigmoid(logit(before.scores).clip(-6, 6) / 2 + noise)
    rows, blend = predicted(before, network), Blend.uncalibrated(np.ones(len(before.classes)))
    return before, network, rows.rescored(on_detector_scale(blend, SCORES, [rows]), SCORES)


@pytest.mark.parametrize("name", DETECTORS)
def test_any_threshold_keeps_as_many_rows_of_each_class(unseen, name):
    before, _, after = rescored(unseen[1], name)
    for threshold in (0.015, 0.105, 0.255, 0.505, 0.705, 0.905, 0.985):
        old, new = (np.bincount(rows.label, rows.scores >= threshold) for rows in (before, after))
        assert new == pytest.approx(old, rel=0.1, abs=15)


@pytest.mark.parametrize("name", DETECTORS)
def test_each_class_keeps_the_networks_order_in_float32(unseen, name):
    before, network, after = rescored(unseen[1], name)
    order = np.lexsort((network, before.label))
    steps = np.diff(after.scores[order].astype(np.float32))[np.diff(before.label[order]) == 0]
    clear = np.diff(logit(network[order]))[np.diff(before.label[order]) == 0] > 0.05
    assert (steps >= 0).all() and (steps[clear] > 0).all()


def test_a_network_that_repeats_the_detector_changes_no_score(unseen):
    before = unseen[1]
    inputs = [predicted(before, before.scores, cut) for cut in (0.0, 0.25)]
    blend = on_detector_scale(Blend.uncalibrated(np.ones(len(before.classes))), SCORES, inputs)
    for rows in inputs:
        errors = np.abs(rows.rescored(blend, SCORES).scores - rows.detections.scores)
        assert errors.max() < 0.04 and errors.mean() < 0.005
