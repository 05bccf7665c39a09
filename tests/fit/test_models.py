"""Every experiment at a small size, through `fit` and `rescore`."""

import json
from dataclasses import replace

import numpy as np
import pytest

from lightning_ctx import Rescorer, formats
from lightning_ctx.core.errors import InputError
from lightning_ctx.fit.verdict import Guard
from lightning_ctx.rescoring.card import Blend
from lightning_ctx.rescoring.inference import predict
from lightning_ctx.rescoring.torch_model import TorchModel
from lightning_ctx.synthetic.scenes import NAMES
from lightning_ctx.training.config import compose_config, experiment_names
from tests.cli.commands import run as command

PUBLIC = (
    *("mlp", "gated_mlp", "pairwise_mlp", "oracle_context", "ablation_spatial", "ablation_scale"),
    *("ablation_binary_ce", "ablation_single_fc", "ablation_mu_sigma", "heatmap_fcn"),
    *("relation", "recurrent", "no_context"),
)
DEPLOYABLE = [name for name in experiment_names() if name != "oracle_context"]
QUICK = ("recipe.epochs=1", "trainer.accelerator=cpu")


def fit(name, files, out, *overrides):
    settings = [f"--set={each}" for each in (*QUICK, "guard.folds=2", *overrides)]
    return command("fit", *files.options, "--model", name, "--out", out, *settings)


def rescore(model, files, *options):
    """The rows before and after."""
    out = model.parent / "rescored.json"
    command(
        "rescore", model, files.detections, "--images", files.annotations, "--out", out, *options
    )
    return [json.loads(path.read_text()) for path in (files.detections, out)]


def changed_fields(before, after):
    pairs = zip(before, after, strict=True)
    return {key for old, new in pairs for key in old | new if old[key] != new[key]}


@pytest.fixture
def trusting_guard(monkeypatch):
    """Sixty images show no gain, and a model that keeps the scores never runs its network."""
    blend = Blend.uncalibrated(np.ones(len(NAMES)))
    measure = Guard.choices

    def trusting(guard):
        return [choice and replace(choice, blend=blend) for choice in measure(guard)]

    monkeypatch.setattr(Guard, "choices", trusting)


def test_a_wrong_name_lists_the_right_ones(coco_files, tmp_path):
    with pytest.raises(InputError) as refusal:
        fit("gated", coco_files, tmp_path / "model")
    assert set(PUBLIC) <= set(str(refusal.value).partition("known: ")[2].split(", "))


@pytest.mark.parametrize("name", DEPLOYABLE)
def test_fit_and_rescore(name, coco_files, tmp_path, trusting_guard):
    assert "On images held out of training" in fit(name, coco_files, tmp_path / "model")
    assert (
        Rescorer.load(tmp_path / "model").card.network == compose_config(name)["model"]["network"]
    )
    before, after = rescore(tmp_path / "model", coco_files)
    assert changed_fields(before, after) == {"score"}
    assert all(0 <= row["score"] <= 1 for row in after)


def test_the_guard_turns_down_a_model_that_loses(coco_files, tmp_path):
    assert "Keep your scores" in fit("heatmap_fcn", coco_files, tmp_path / "model")
    assert not changed_fields(*rescore(tmp_path / "model", coco_files))


def test_the_oracle_cannot_be_fitted(coco_files, tmp_path):
    with pytest.raises(InputError, match="true labels"):
        fit("oracle_context", coco_files, tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_relabel_gives_each_box_its_likeliest_class(coco_files, tmp_path, trusting_guard):
    fit(
        "gated_mlp",
        coco_files,
        tmp_path / "model",
        "recipe.epochs=8",
        "recipe.learning_rate=0.03",
        "recipe.anchor=0",
        "model.network.layers=plain",
    )
    assert changed_fields(*rescore(tmp_path / "model", coco_files)) == {"score"}
    before, after = rescore(tmp_path / "model", coco_files, "--relabel")
    assert changed_fields(before, after) == {"score", "category_id"}

    rescorer = Rescorer.load(tmp_path / "model")
    _, detections = formats.read_pair(coco_files.annotations, coco_files.detections)
    card, network = rescorer.card, rescorer.model.network
    likeliest = predict(network, detections, card.class_scores).best_labels.numpy()
    assert (rescorer.rescore(detections, relabel=True).label == likeliest).all()
    turned_down = TorchModel(replace(card, relabel_blend=None), network)
    assert turned_down.rescore(detections, relabel=True).label is detections.label


def test_relabel_is_refused_by_a_model_that_predicts_no_class(coco_files, tmp_path):
    fit("heatmap_fcn", coco_files, tmp_path / "model", "guard.folds=1000")
    with pytest.raises(InputError, match="cannot change labels"):
        rescore(tmp_path / "model", coco_files, "--relabel")
    assert not (tmp_path / "rescored.json").exists()
