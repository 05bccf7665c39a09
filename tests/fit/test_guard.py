"""`fit`: what it trusts, what it turns down, and what the saved model then does."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from lightning_ctx.core.detections import Classes
from lightning_ctx.core.logits import logit, sigmoid
from lightning_ctx.fit import guard, held_out
from lightning_ctx.fit.held_out import SCORES
from lightning_ctx.fit.log_loss import log_loss_gains
from lightning_ctx.fit.options import Goals, Target
from lightning_ctx.fit.verdict import Guard, GuardSettings, most_weights
from lightning_ctx.fit.wording import KEPT, describe
from lightning_ctx.metrics.bootstrap import average_precision
from lightning_ctx.metrics.matching import match
from lightning_ctx.metrics.summary import evaluate
from lightning_ctx.metrics.thresholds import Outcomes
from lightning_ctx.networks.base import Prediction
from lightning_ctx.report import wording
from lightning_ctx.rescoring.card import Blend
from lightning_ctx.rescoring.torch_model import TorchModel
from lightning_ctx.synthetic.scenes import NAMES
from lightning_ctx.training.config import compose_config
from tests.fit.scenes import QUICK, near_copies, predicted, simulated, with_groups

SUN, FLOOR = NAMES.index("sun"), 0.05
GOALS = Goals(threshold=0.3, target=Target("recall", 0.7))


def without_suns(scenes, but=0):
    suns = scenes.label == SUN
    return scenes.take(~suns | (np.cumsum(suns) <= but))


@pytest.fixture(scope="module")
def fit():
    """Fits on rows cut at `FLOOR`, with three suns among the objects. Networks train once."""
    scenes, detections = simulated(400, 0)
    pair = without_suns(scenes, but=3), detections.take(detections.scores >= FLOOR)
    networks, train = {}, guard.train_network

    def train_once(config, split, description):
        if description not in networks:
            networks[description] = train(config, split, description)
        return networks[description]

    def fit(goals):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(guard, "train_network", train_once)
            patch.setattr(held_out, "train_network", train_once)
            return guard.fit_guarded(compose_config("relation", QUICK), *pair, goals)

    return fit


@pytest.fixture(scope="module")
def fitted(fit):
    return fit(GOALS)


@pytest.fixture(scope="module")
def model(fitted):
    return TorchModel(fitted.card, fitted.network)


@pytest.fixture(scope="module")
def calibrated(fit):
    return fit(Goals(calibrated=True))


def choices_on(data, scores, cut_scores=None, may_leak=False, **columns):
    annotations, detections = data
    settings = GuardSettings(**compose_config("relation")["guard"])
    cut_scores = scores if cut_scores is None else cut_scores
    whole = predicted(detections, scores, **columns)
    cut = predicted(detections, cut_scores, settings.cut, **columns)
    return Guard(annotations, whole, cut, settings, 0, may_leak).choices()


def knowing(data):
    return 0.01 + 0.98 * match(*data, limit=None).hit.mean(axis=1)


@pytest.mark.parametrize("move", [False, True])
def test_the_measured_gain_holds_on_new_images(fitted, model, unseen, move):
    scenes, detections = without_suns(unseen[0]), unseen[1]
    choice = fitted.verdict.boxes if move else fitted.verdict.scores
    after = average_precision(scenes, model.rescore(detections, refine_boxes=move))
    assert after - average_precision(scenes, detections) > choice.gain.change / 2 > 0.005


@pytest.mark.parametrize("move", [False, True])
@pytest.mark.parametrize("cut", [0, 0.25, 0.5])
def test_a_threshold_keeps_as_many_rows_of_each_class(model, unseen, move, cut):
    before = unseen[1].take(unseen[1].scores >= cut)
    after = model.rescore(before, refine_boxes=move)
    assert after.scores.min() >= cut
    for threshold in (0.1, 0.25, 0.5, 0.7):
        old, new = (np.bincount(rows.label, rows.scores >= threshold) for rows in (before, after))
        assert new.sum() == pytest.approx(old.sum(), rel=0.05)
        # Between draws of the scenes, a class's 200 rows vary by about 10.
        assert new == pytest.approx(old, rel=0.15, abs=20)


def test_the_verdict_at_the_threshold_holds_on_new_images(fitted, model, unseen):
    scenes, detections = without_suns(unseen[0]), unseen[1]
    figures = fitted.verdict.scores.at_threshold
    before, after = (Outcomes.of(scenes, rows) for rows in (detections, model.rescore(detections)))
    claimed = figures.after["F1"] - figures.before["F1"]
    assert after.pooled(0.3)["F1"] - before.pooled(0.3)["F1"] > claimed / 2 > 0
    sentence = f"false alarms fall from {figures.alarms_before:.3f} to {figures.alarms_after:.3f}"
    assert sentence in "".join(describe(fitted.verdict, GOALS))


@pytest.mark.parametrize("move", [False, True])
def test_keep_meets_the_target_on_new_images(model, unseen, move):
    rescored = model.rescore(unseen[1], refine_boxes=move)
    kept = Outcomes.of(without_suns(unseen[0]), rescored.take(model.card.keep(rescored, move)))
    assert kept.pooled(0)["recall"] == pytest.approx(0.7, abs=0.03)


def test_a_class_with_three_examples_keeps_its_scores_and_boxes(fitted, model, unseen):
    before = unseen[1]
    after, suns = model.rescore(before, refine_boxes=True), before.label == SUN
    assert fitted.verdict.rare_classes == ("sun",)
    assert (after.scores[suns] == before.scores[suns]).all()
    assert (after.boxes[suns] == before.boxes[suns]).all()
    assert (after.boxes[~suns] != before.boxes[~suns]).any()


def test_trust_grows_with_unrelated_examples():
    pair = simulated(200, 0)

    def trust(scenes, detections=pair[1]):
        return most_weights(scenes, detections)[SUN]

    assert [trust(without_suns(pair[0], but=n)) for n in (0, 9, 10, 16, 40)] == [0, 0, 0.5, 0.8, 1]
    assert trust(pair[0], pair[1].take(pair[1].label != SUN)) == 0
    assert trust(with_groups(pair, np.arange(200) % 3)[0]) == 0


@pytest.mark.parametrize("kind", ["fitted", "calibrated"])
def test_rows_under_the_fitted_floor_stay_under_it(kind, unseen, request):
    card, network, *_ = request.getfixturevalue(kind)
    model, before = TorchModel(card, network), unseen[1]
    after, weak = model.rescore(before, refine_boxes=True), before.scores < FLOOR
    alone = model.rescore(before.take(~weak), refine_boxes=True)
    assert card.floor == FLOOR and weak.any()
    assert after.scores[weak].max() < np.quantile(after.scores[~weak], 0.01)
    assert (after.boxes[weak] == before.boxes[weak]).all()
    assert after.boxes[~weak] == pytest.approx(alone.boxes, abs=1e-3)


@pytest.mark.parametrize("factor", [0.1, 4])
def test_images_of_another_size_get_the_same_result(model, unseen, factor):
    before = unseen[1]
    images = replace(before.images, sizes=before.images.sizes * factor)
    resized = model.rescore(replace(before, images=images, boxes=before.boxes * factor), True)
    after = model.rescore(before, refine_boxes=True)
    assert np.median(np.abs(resized.scores - after.scores)) < 1e-5
    assert np.median(np.abs(resized.boxes / factor - after.boxes)) < 1e-3


def test_torchs_default_type_changes_nothing(fitted, model, unseen):
    expected = model.rescore(unseen[1], refine_boxes=True)
    torch.set_default_dtype(torch.float64)
    try:
        found = TorchModel(fitted.card, fitted.network).rescore(unseen[1], refine_boxes=True)
    finally:
        torch.set_default_dtype(torch.float32)
    assert (found.scores == expected.scores).all() and (found.boxes == expected.boxes).all()


def test_calibrated_scores_come_with_their_thresholds(calibrated, unseen):
    scenes, before = without_suns(unseen[0]), unseen[1]
    after = TorchModel(calibrated.card, calibrated.network).rescore(before)
    assert evaluate(scenes, after).figures["LaECE"] < evaluate(scenes, before).figures["LaECE"]
    thresholds = calibrated.card.measured["scores"]["thresholds"]
    assert list(thresholds) == ["0.25", "0.5"]
    for old, new in thresholds.items():
        kept = (before.scores >= float(old)).sum()
        assert (after.scores >= new).sum() == pytest.approx(kept, rel=0.05)
        lines = describe(calibrated.verdict, Goals(calibrated=True))
        assert f"{old} becomes {wording.threshold(new)}" in "".join(lines)


def test_noise_is_turned_down(unseen):
    noise = np.random.default_rng(0).normal(0, 0.5, len(unseen[1]))
    assert choices_on(unseen, sigmoid(logit(unseen[1].scores) + noise))[0].blend is None


def test_folds_that_may_leak_allow_only_a_modest_weight(unseen):
    sure, unsure = (choices_on(unseen, knowing(unseen), may_leak=leak)[0] for leak in (False, True))
    assert max(sure.blend.weights) > max(unsure.blend.weights) == 0.5


@pytest.mark.parametrize(("weight", "taken"), [(0.5, True), (0.75, False)])
def test_a_likely_gain_is_taken_only_at_a_modest_weight(unseen, monkeypatch, weight, taken):
    gains = np.append(0.01, np.linspace(-0.002, 0.018, 200))  # a tenth lose
    judge = judge_with(unseen, monkeypatch, unseen[1].scores, gains, weight=weight)
    assert (judge.choices()[0].blend is not None) == taken


def judge_with(unseen, monkeypatch, scores, gains, gains_when_cut=0.0, weight=0.5):
    """A guard with the log loss of these scores, and these changes in AP on its resamples."""
    settings = GuardSettings(**compose_config("relation", [f"guard.weights=[{weight}]"])["guard"])
    whole, cut = predicted(unseen[1], scores), predicted(unseen[1], scores, settings.cut)
    judge = Guard(unseen[0], whole, cut, settings, seed=0)

    def resampled(rows):
        is_whole = len(rows) == len(unseen[1])
        return judge.detector_aps + gains if is_whole else judge.cut_aps + gains_when_cut

    monkeypatch.setattr(judge, "_resampled_aps", resampled)
    return judge


def around(change, spread=0.01):
    return change + np.append(0, np.linspace(-spread, spread, 200))


@pytest.mark.parametrize(
    ("knows", "change", "weight", "taken"),
    [
        (True, 0.001, 0.5, True),
        (False, 0.001, 0.5, False),
        (True, -0.001, 0.5, False),
        (True, 0.001, 0.75, False),
    ],
)
def test_a_gain_within_noise_needs_a_lower_log_loss_and_a_modest_weight(
    unseen, monkeypatch, knows, change, weight, taken
):
    noise = np.random.default_rng(0).normal(0, 0.3, len(unseen[1]))
    scores = knowing(unseen) if knows else sigmoid(logit(unseen[1].scores) + noise)
    judge = judge_with(unseen, monkeypatch, scores, around(change), weight=weight)
    assert (judge.choices()[0].blend is not None) == taken


@pytest.mark.parametrize(
    ("change", "weight", "taken"), [(-0.001, 0.5, True), (-0.009, 0.5, False), (-0.001, 1, False)]
)
def test_a_modest_weight_is_turned_down_only_for_likely_harm_to_cut_input(
    unseen, monkeypatch, change, weight, taken
):
    judge = judge_with(unseen, monkeypatch, knowing(unseen), around(0.02), around(change), weight)
    assert (judge.choices()[0].blend is not None) == taken


def test_only_a_better_ranking_lowers_the_log_loss(unseen):
    rows, blend = unseen[1], Blend.uncalibrated(np.ones(len(NAMES)))

    def gains(scores):
        held_out = predicted(rows, scores)
        order = held_out.reranked(blend, SCORES).scores
        return log_loss_gains(*unseen, order, held_out.folds)

    assert not gains(0.9 * rows.scores ** (1 + 0.1 * rows.label)).any()
    assert gains(1 - knowing(unseen)).sum() < 0 < gains(knowing(unseen)).sum()


@pytest.mark.parametrize(("common", "trust"), [(29, 0), (30, 0.5)])
def test_a_rare_class_among_many_common_ones_gets_a_modest_weight(common, trust):
    scenes, detections = simulated(400, 0)
    numbers = tuple(range(common + 2))  # the last is never annotated
    classes = Classes(numbers, tuple(map(str, numbers)), (None,) * len(numbers))
    labels = np.where(np.arange(len(scenes)) < 3, common, np.arange(len(scenes)) % common)
    found = np.arange(len(detections)) % len(numbers)
    weights = most_weights(
        replace(scenes, classes=classes, label=labels),
        replace(detections, classes=classes, label=found),
    )
    assert weights.tolist() == [1] * common + [trust, 0]


def test_a_large_set_takes_two_folds_unless_its_groups_are_few():
    settings = GuardSettings(**compose_config("relation")["guard"])
    assert [settings.folds_for(groups) for groups in (20, 999, 1000)] == [3, 3, 2]
    assert replace(settings, folds=5).folds_for(1000) == 5


def test_a_gain_is_turned_down_if_it_harms_cut_input(fitted, unseen):
    assert choices_on(unseen, knowing(unseen))[0].blend is not None
    choice = choices_on(unseen, knowing(unseen), cut_scores=1 - knowing(unseen))[0]
    assert choice.gain.low > 0 and choice.blend is None
    choice = replace(fitted.verdict.scores, blend=None, gain_when_cut=choice.gain_when_cut)
    lines = describe(replace(fitted.verdict, scores=choice), GOALS)
    assert "once weak rows were cut away" in lines[lines.index(KEPT) - 1]


@pytest.mark.parametrize("helps", [True, False])
def test_changing_labels_must_show_a_gain_of_its_own(unseen, helps):
    scenes, right = unseen
    wrong = replace(right, label=(right.label + (right.image % 4 == 0)) % len(NAMES))
    given, proposed = (wrong, right) if helps else (right, wrong)
    columns = {"best_labels": proposed.label, "best_scores": knowing(unseen)}
    scores, _, labels = choices_on((scenes, given), knowing((scenes, given)), **columns)
    assert scores.blend is not None and (labels.blend is not None) == helps


def test_every_row_of_a_crowded_image_is_judged(unseen):
    """Past COCO's hundred rows of a class."""
    pair = tuple(replace(part, label=0 * part.label) for part in unseen)
    # Thirty scenes side by side make one image.
    crowded = [
        replace(
            part, image=part.image // 30, boxes=part.boxes + np.outer(part.image, [200, 0, 0, 0])
        )
        for part in pair
    ]
    scenes, detections = (part.on_images(np.arange(10)) for part in crowded)
    whole = predicted(detections, detections.scores)
    settings = GuardSettings(**compose_config("relation")["guard"])
    judged = Guard(scenes, whole, whole, settings, seed=0).detector_aps[0]
    assert judged == pytest.approx(average_precision(*pair), abs=1e-3)
    assert judged > average_precision(scenes, detections) + 0.05


def test_the_scale_of_a_folds_network_is_neither_gain_nor_loss(unseen):
    scenes, detections = unseen
    rows = predicted(detections, detections.scores ** (1 + detections.image % 3))
    blend, before = Blend.uncalibrated(np.ones(len(NAMES))), average_precision(*unseen)
    assert average_precision(scenes, rows.rescored(blend, SCORES)) < before - 0.005
    assert average_precision(scenes, rows.reranked(blend, SCORES)) == before


def test_a_network_that_only_remembers_near_copies_is_turned_down(monkeypatch):
    originals = 40
    pair = near_copies(simulated(originals, 2), copies=8)
    truth = dict(zip(map(tuple, pair[1].boxes), knowing(pair), strict=True))

    def remember(config, split, description):
        return split.images % originals

    def recall(trained_on, rows, *_, **__):
        seen = np.isin(rows.image % originals, trained_on)
        known = [truth[tuple(box)] for box in rows.boxes]
        return Prediction(torch.tensor(np.where(seen, known, rows.scores)))

    monkeypatch.setattr(held_out, "train_network", remember)
    monkeypatch.setattr(held_out, "predict", recall)
    card, _, verdict, *_ = guard.fit_guarded(compose_config("relation"), *pair)
    assert (verdict.groups, verdict.scores.gain.change, card.blend) == (originals, 0, None)
    assert card.measured["scores"]["thresholds"] == {"0.25": 0.25, "0.5": 0.5}
    assert KEPT in describe(verdict, Goals())


def test_too_few_groups_keep_the_scores_and_still_give_thresholds():
    scenes, detections = simulated(5, 0)
    card, network, verdict, *_ = guard.fit_guarded(compose_config("relation"), scenes, detections)
    assert describe(verdict, Goals())[0] == "Too little data to measure a gain: 5 images."
    assert TorchModel(card, network).rescore(detections, refine_boxes=True) is detections
    assert card.measured["scores"]["thresholds"] == {"0.25": 0.25, "0.5": 0.5}
    assert 0 < card.keep(detections).sum() < len(detections)
