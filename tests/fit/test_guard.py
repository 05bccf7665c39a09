"""`fit`: what it trusts, what it turns down, and what it says."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from lightning_ctx.cli.fit import describe
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.logits import logit, sigmoid
from lightning_ctx.data.labelled import LabelledSet
from lightning_ctx.fit import guard
from lightning_ctx.fit.verdict import Guard, GuardSettings, HeldOut
from lightning_ctx.metrics.bootstrap import average_precision
from lightning_ctx.metrics.matching import match
from lightning_ctx.metrics.summary import evaluate
from lightning_ctx.networks.base import Prediction
from lightning_ctx.rescoring.card import Blend
from lightning_ctx.rescoring.torch_model import TorchModel
from lightning_ctx.synthetic.detector import SimulatedDetector
from lightning_ctx.synthetic.scenes import NAMES, make_scenes
from lightning_ctx.training.config import compose_config
from tests.cli.commands import run

QUICK = ["trainer.accelerator=cpu", "data.flip=false", "recipe.epochs=3"]
SUN = NAMES.index("sun")


def simulated(count, seed):
    scenes = make_scenes(count, seed)
    return scenes, replace(SimulatedDetector(seed).detect(scenes), class_scores=None)


@pytest.fixture(scope="module")
def fitted():
    """With no sun among the objects."""
    scenes, detections = simulated(400, 0)
    config = compose_config("relation", QUICK)
    card, network, verdict = guard.fit_guarded(config, scenes.take(scenes.label != SUN), detections)
    return TorchModel(card, network), verdict


@pytest.fixture(scope="module")
def unseen():
    return simulated(300, 1)


def predicted(scores):
    return Prediction(torch.tensor(scores))


def verdict_on(data, scores, cut_scores=None):
    annotations, detections = data
    settings, folds = GuardSettings(**compose_config("relation")["guard"]), detections.image % 3
    strong = detections.scores >= settings.cut
    cut_opinions = predicted((scores if cut_scores is None else cut_scores)[strong])
    cut = HeldOut(detections.take(strong), cut_opinions, folds[strong])
    whole = HeldOut(detections, predicted(scores), folds)
    return Guard(annotations, whole, cut, settings, seed=0).verdict()


def test_the_measured_gain_holds_on_new_images(fitted, unseen):
    (rescorer, verdict), (scenes, detections) = fitted, unseen
    scenes = scenes.take(scenes.label != SUN)
    before = evaluate(scenes, detections).figures
    for choice, move in ((verdict.scores, False), (verdict.boxes, True)):
        after = evaluate(scenes, rescorer.rescore(detections, refine_boxes=move)).figures
        assert after["AP"] - before["AP"] > choice.gain.change / 2 > 0.005
        assert after["LaECE"] < before["LaECE"]


def test_a_class_with_no_example_keeps_its_ranking_and_boxes(fitted, unseen):
    before = unseen[1]
    after, suns = fitted[0].rescore(before, refine_boxes=True), before.label == SUN
    assert (np.argsort(after.scores[suns]) == np.argsort(before.scores[suns])).all()
    assert (after.boxes[suns] == before.boxes[suns]).all()
    assert (after.boxes[~suns] != before.boxes[~suns]).any()


def test_the_new_thresholds_keep_as_many_rows(fitted, unseen):
    (rescorer, verdict), before = fitted, unseen[1]
    after = rescorer.rescore(before)
    assert list(rescorer.card.measured["scores"]["thresholds"]) == ["0.25", "0.5"]
    for old, new in verdict.scores.thresholds.items():
        kept = (before.scores >= float(old)).sum()
        assert (after.scores >= new).sum() == pytest.approx(kept, rel=0.05)
        assert f"{old} becomes {new:.3f}" in "".join(describe(verdict))


def test_noise_is_turned_down(unseen):
    noise = np.random.default_rng(0).normal(0, 0.5, len(unseen[1]))
    verdict = verdict_on(unseen, sigmoid(logit(unseen[1].scores) + noise))
    assert verdict.blends() == (None, None)
    assert "Keep your scores" in describe(verdict)[-1]


def test_a_gain_is_turned_down_if_it_harms_cut_input(unseen):
    knowing = 0.01 + 0.98 * match(*unseen).hit.mean(axis=1)
    assert verdict_on(unseen, knowing).scores.blend is not None
    verdict = verdict_on(unseen, knowing, cut_scores=1 - knowing)
    assert verdict.scores.gain.low > 0 and verdict.scores.blend is None
    assert "once weak rows were cut away" in describe(verdict)[-2]


def test_the_scale_of_a_folds_network_is_neither_gain_nor_loss(unseen):
    scenes, detections = unseen
    folds = detections.image % 3
    held_out = HeldOut(detections, predicted(detections.scores ** (1 + folds)), folds)
    blend, before = Blend.uncalibrated(np.ones(len(NAMES))), average_precision(*unseen)
    assert average_precision(scenes, held_out.rescored(blend, False)) < before - 0.005
    assert average_precision(scenes, held_out.reranked(blend, False)) == before


def test_no_network_is_judged_on_a_group_that_it_trained_on(monkeypatch):
    scenes, detections = simulated(60, 2)
    videos = replace(scenes.images, groups=np.arange(60) // 5)
    labelled = LabelledSet.of(replace(scenes, images=videos), replace(detections, images=videos))

    def remember(config, split, description):
        return split.annotations.images.groups

    def recognise(trained_on, part, vectors):
        return predicted(np.isin(part.images.groups[part.image], trained_on) + len(trained_on))

    monkeypatch.setattr(guard, "train_network", remember)
    monkeypatch.setattr(guard, "predict", recognise)
    whole, cut = guard.out_of_fold(compose_config("relation"), labelled, vectors=False)
    assert set(whole.prediction.scores.tolist()) == set(cut.prediction.scores.tolist()) == {40}
    assert (len(whole.detections), cut.detections.scores.min() >= 0.25) == (len(detections), True)


def test_too_few_groups_keep_the_scores():
    scenes, detections = simulated(5, 0)
    card, network, verdict = guard.fit_guarded(compose_config("relation"), scenes, detections)
    assert describe(verdict)[0] == "Too little data to measure a gain: 5 images."
    assert TorchModel(card, network).rescore(detections, refine_boxes=True) is detections


def test_one_seed_gives_one_model(coco_files, tmp_path):
    def fit(name, seed):
        options = [f"--set={each}" for each in (*QUICK, "recipe.epochs=1")]
        run("fit", *coco_files.options, "--out", tmp_path / name, "--seed", seed, *options)
        return json.loads((tmp_path / name / "model.json").read_text())

    assert fit("first", 0) == fit("again", 0) != fit("other", 1)


@pytest.mark.parametrize(
    "setting", ["guard.folds=1", "guard.weights=[]", "guard.level=2", "model.network.width=wide"]
)
def test_a_bad_setting_is_named_and_leaves_nothing(coco_files, tmp_path, setting):
    with pytest.raises(InputError, match=setting.partition("=")[0]):
        run("fit", *coco_files.options, "--out", tmp_path / "model", "--set", setting)
    assert not list(tmp_path.iterdir())


def test_a_folder_of_other_files_is_not_replaced(coco_files, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not a saved model"):
        run("fit", *coco_files.options, "--out", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
