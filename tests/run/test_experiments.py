"""Every experiment at a small size, as a run."""

import csv
import json

import numpy as np
import pytest

from lightning_ctx import Rescorer, report
from lightning_ctx.run.experiment import run_experiment
from lightning_ctx.synthetic.scenes import NAMES
from lightning_ctx.training.config import compose_config, experiment_names

QUICK = ("recipe.epochs=1", "trainer.accelerator=cpu")


def run(name, out, *overrides):
    small = ["data.scenes=40", "logger=none", "report.resamples=5", f"out={out}"]
    run_experiment(compose_config(name, [*QUICK, *small, *overrides]))
    return json.loads((out / "metrics.json").read_text())


@pytest.fixture
def no_report(monkeypatch):
    """The report takes most of a small run's time."""
    monkeypatch.setattr(report, "write_report", lambda *_, **__: None)
    monkeypatch.setattr("lightning_ctx.run.results.write_details", lambda *_: None)


@pytest.mark.parametrize("data", ["synthetic", "files"])
@pytest.mark.parametrize("name", experiment_names())
def test_an_experiment_runs(
    name, data, coco_files, several_files, video_files, tmp_path, no_report, capsys
):
    files = {"fusion": several_files, "video": video_files}.get(name, coco_files)
    metrics = run(name, tmp_path, *files.overrides * (data == "files"))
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
    monkeypatch.setattr("lightning_ctx.run.results.write_details", lambda *_: None)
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
