"""Every experiment at a small size, through training, `fit` and `rescore`."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest

from lightning_ctx import Rescorer, formats, report
from lightning_ctx.core.errors import InputError
from lightning_ctx.fit.verdict import Verdict
from lightning_ctx.rescoring.blend import Blend
from lightning_ctx.run.experiment import run_experiment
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


def run(name, out, *overrides):
    small = ["data.scenes=40", "logger=none", "report.resamples=5", f"out={out}"]
    run_experiment(compose_config(name, [*QUICK, *small, *overrides]))
    return json.loads((out / "metrics.json").read_text())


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
def no_report(monkeypatch):
    """The report takes most of a small run's time."""
    monkeypatch.setattr(report, "write_report", lambda *_, **__: None)
    monkeypatch.setattr("lightning_ctx.run.tracking.Tracker.log_results", lambda *_: None)


@pytest.fixture
def trusting_guard(monkeypatch):
    """Sixty images show no gain, and a model that keeps the scores never runs its network."""
    blend = Blend.uncalibrated(np.ones(len(NAMES)))
    monkeypatch.setattr(Verdict, "blends", lambda _: (blend, None))


def test_a_wrong_name_lists_the_right_ones(coco_files, tmp_path):
    with pytest.raises(InputError) as refusal:
        fit("gated", coco_files, tmp_path / "model")
    assert set(PUBLIC) <= set(str(refusal.value).partition("known: ")[2].split(", "))


@pytest.mark.parametrize("data", ["synthetic", "files"])
@pytest.mark.parametrize("name", experiment_names())
def test_an_experiment_runs(name, data, coco_files, tmp_path, no_report, capsys):
    metrics = run(name, tmp_path, *coco_files.overrides * (data == "files"))
    oracle, printed = name == "oracle_context", capsys.readouterr().out
    assert metrics["simulated"] == ("SIMULATED" in printed) == (data == "synthetic")
    assert metrics["upper_bound"] == ("UPPER BOUND" in printed) == oracle
    assert (tmp_path / "model").exists() != oracle
    assert metrics["baseline"]["AP"] > 0.3 and metrics["rescored"]["VOC_mAP"] > 0
    assert metrics["rescored"] != metrics["baseline"]

    config = compose_config(name)["model"]["network"]
    assert ("input_maps" in metrics) == (config["key"] == "heatmap_fcn")
    with (tmp_path / "history.csv").open() as file:
        (row,) = csv.DictReader(file)
    gates = {key[5:]: float(value) for key, value in row.items() if key.startswith("gate/")}
    assert list(gates) == [*NAMES, "(background)"] * (config["key"] == "gated_mlp")
    assert all(0 < gate < 1 and gate != 0.5 for gate in gates.values())


def test_the_thesis_recipe_runs(tmp_path, no_report):
    run("gated_mlp", tmp_path, "recipe=thesis")
    with (tmp_path / "history.csv").open() as file:
        assert next(csv.DictReader(file))["step"] == "27"  # one for each training image


def test_the_heatmap_model_runs_on_chosen_classes(coco_files, tmp_path):
    run("heatmap_fcn", tmp_path, *coco_files.overrides, "data.only_classes=[person,car]")
    assert Rescorer.load(tmp_path / "model").classes.names == ("car", "person")
    assert (tmp_path / "report.html").exists()


def test_the_reports_trials_give_the_runs_scores_and_move_with_a_neighbour(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(report, "write_report", lambda *given, **more: calls.append((given, more)))
    monkeypatch.setattr("lightning_ctx.run.tracking.Tracker.log_results", lambda *_: None)
    run("gated_mlp", tmp_path, "recipe.images_per_step=2")
    (((*_, rescored, baseline), options),) = calls

    def by_pair(found):
        keys = zip(found.image, found.label, map(tuple, found.boxes), strict=True)
        return dict(zip(keys, found.scores, strict=True))

    tested, tried = by_pair(rescored), by_pair(options["rescore"](baseline))
    common = sorted(tested.keys() & tried.keys())
    assert len(common) > 100
    assert [tried[key] for key in common] == pytest.approx([tested[k] for k in common], abs=1e-5)

    fewer = baseline.take(np.arange(len(baseline)) != baseline.scores.argmax())
    moved = {k[0] for k, score in by_pair(options["rescore"](fewer)).items() if score != tried[k]}
    assert moved == {baseline.image[baseline.scores.argmax()]}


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
    fit("gated_mlp", coco_files, tmp_path / "model", "recipe.epochs=8", "recipe.learning_rate=0.03")
    _, kept = rescore(tmp_path / "model", coco_files)
    before, after = rescore(tmp_path / "model", coco_files, "--relabel")
    assert changed_fields(before, after) == {"score", "category_id"}
    for old, new in zip(kept, after, strict=True):
        relabelled = old["category_id"] != new["category_id"]
        assert new["score"] > old["score"] if relabelled else new["score"] == old["score"]

    rescorer = Rescorer.load(tmp_path / "model")
    _, detections = formats.read_pair(coco_files.annotations, coco_files.detections)
    rescorer.model.card = replace(rescorer.card, blend=None)  # as when the guard says no
    assert (rescorer.rescore(detections, relabel=True).label == detections.label).all()


def test_relabel_is_refused_by_a_model_that_predicts_no_class(coco_files, tmp_path):
    fit("heatmap_fcn", coco_files, tmp_path / "model", "guard.folds=1000")
    with pytest.raises(InputError, match="cannot change labels"):
        rescore(tmp_path / "model", coco_files, "--relabel")
    assert not (tmp_path / "rescored.json").exists()
