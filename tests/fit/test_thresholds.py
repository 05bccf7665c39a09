"""Thresholds for each class, and the verdict at the user's threshold."""

from dataclasses import replace

import numpy as np
import pytest

from lightning_ctx.core.detections import Annotations, Classes, Images
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.logits import logit, sigmoid
from lightning_ctx.fit.options import Target
from lightning_ctx.fit.thresholds import at_target, at_threshold, class_thresholds
from lightning_ctx.metrics.bootstrap import whole_and_resamples
from lightning_ctx.metrics.thresholds import Outcomes

IMAGES = 300
FOLDS = np.arange(IMAGES) % 3
COUNTS = whole_and_resamples(Images.numbered(np.ones((IMAGES, 2))), 100, 0)


def outcomes(rows, biases, seed=0, digits=9):
    """Each class has so many rows, and scores too high by so many logits. A tenth is missed."""
    random, label = np.random.default_rng(seed), np.repeat(np.arange(len(rows)), rows)
    chance = random.random(len(label))
    hit, image = random.random(len(label)) < chance, random.integers(IMAGES, size=len(label))
    scores = sigmoid(logit(chance) + np.array(biases)[label]).round(digits)
    objects = np.append(np.flatnonzero(hit), np.flatnonzero(hit)[::9])
    names = tuple(map(str, range(len(rows))))
    sets = Images.numbered(np.ones((IMAGES, 2))), Classes(tuple(range(len(rows))), names, names)
    ones = np.ones(len(objects))
    truth = Annotations(
        *sets, image[objects], label[objects], np.ones((len(ones), 4)), ones, ones < 0
    )
    order = np.argsort(-scores)
    return Outcomes(truth, image[order], label[order], scores[order], hit[order])


@pytest.mark.parametrize("text", ["recall=0.8", "recall=0.3", "precision=0.9", "precision=0.6"])
def test_a_target_is_met_and_holds_on_new_rows(text):
    target, (seen, new) = Target.parse(text), (outcomes([4000] * 2, [-1, 1], n) for n in (0, 1))
    thresholds = class_thresholds(seen, target)
    assert 0 <= seen.pooled(thresholds)[target.figure] - target.value < 0.002
    assert new.pooled(thresholds)[target.figure] == pytest.approx(target.value, abs=0.025)


@pytest.mark.parametrize("digits", [9, 1])
def test_one_class_gets_the_best_f1_of_any_threshold(digits):
    rows = outcomes([300], [0], digits=digits)
    best = max(rows.pooled(score)["F1"] for score in np.unique(rows.scores))
    assert rows.pooled(class_thresholds(rows, Target()))["F1"] == best


def test_a_rare_class_is_drawn_toward_the_common_threshold():
    cuts = logit(class_thresholds(outcomes([6000, 1000, 8, 0], [0, 2, 2, 0]), Target()))
    assert cuts[1] - cuts[0] == pytest.approx(2, abs=0.4)
    assert cuts[3] < cuts[2] < cuts[3] + 1 and cuts[0] < cuts[3] < cuts[0] + 0.6


def test_a_recall_out_of_reach_keeps_every_hit_and_says_so():
    rows, target = outcomes([500, 500], [0, 0]), Target("recall", 0.99)
    assert rows.pooled(class_thresholds(rows, target))["recall"] == rows.pooled(0)["recall"]
    assert not at_target(rows, target, FOLDS, COUNTS, 0.9).reachable
    kept = at_target(rows, Target("recall", 0.8), FOLDS, COUNTS, 0.9)
    assert kept.reachable and 0.75 < kept.interval[0] < 0.8 < kept.interval[1] < 0.85


def verdict(before, after):
    return at_threshold(before, after, (0.5, 0.5), FOLDS, COUNTS, 0.9)


def test_a_gain_that_thresholds_alone_give_is_told_as_such():
    biased, repaired = outcomes([3000] * 2, [-1.5, 1.5]), outcomes([3000] * 2, [0, 0])
    figures = verdict(biased, repaired)
    assert figures.alarms_change.high < 0
    assert figures.alarms_by_class_thresholds == pytest.approx(figures.alarms_after, rel=0.05)
    assert figures.change_from_class_thresholds.high >= 0


def test_thresholds_for_each_class_gain_nothing_by_fitting_noise():
    ratios = []
    for seed in range(5):
        rows = outcomes([40] * 60, [0] * 60, seed)
        figures = verdict(rows, replace(rows))
        assert figures.alarms_change.low == figures.alarms_change.high == 0
        ratios.append(figures.alarms_by_class_thresholds / figures.alarms_before)
    assert 0.99 < np.mean(ratios) < 1.1


@pytest.mark.parametrize("text", ["", "recall", "recall=80", "recall=0", "recall=nan", "ap=0.5"])
def test_a_bad_target_is_refused(text):
    with pytest.raises(InputError, match="give f1, recall=R or precision=P"):
        Target.parse(text)
