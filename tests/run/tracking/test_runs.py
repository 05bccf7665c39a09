import csv
import json
from statistics import fmean

import pytest
import yaml

from tests.cli.commands import run as command
from tests.run.tracking.conftest import VARIANTS


def metrics(run):
    return json.loads((run.folder / "metrics.json").read_text())


def history(run):
    with (run.folder / "history.csv").open() as file:
        rows = list(csv.DictReader(file))
    return [{name: float(value) for name, value in row.items() if value} for row in rows]


def test_each_job_is_its_own_run_grouped_and_tagged_by_variant(runs):
    assert len({run.header["run_id"] for run in runs}) == 9
    jobs = {(run.header["run_group"], run.config["seed"]) for run in runs}
    assert jobs == {(variant, seed) for variant in VARIANTS for seed in range(3)}
    for run in runs:
        assert {run.header["run_group"], "simulated"} <= set(run.header["tags"])
        config = yaml.safe_load((run.folder / "config.yaml").read_text())
        assert {key: run.config[key] for key in config} == config
        assert run.records("exit")[0]["exit_code"] == 0


def test_the_series_are_those_of_the_plain_file(runs):
    names = ["train/loss", "val/loss", "val/AP", "val/moLRP", "val_detector/AP"]
    for run in runs:
        logged = [[row[name] for name in names] for row in run.history if "epoch" in row]
        assert len(logged) == 2
        assert logged == [[row[name] for name in names] for row in history(run)]


def test_summaries_have_the_same_names_and_the_test_figures(runs):
    names = [{name for name in run.summary if not name.startswith("gate/")} for run in runs]
    assert all(each == names[0] for each in names)
    for run in runs:
        old, new = (metrics(run)[side]["AP"] for side in ("baseline", "rescored"))
        assert (run.summary["test/AP"], run.summary["test_detector/AP"]) == (new, old)
        assert run.summary["gain/AP"] == pytest.approx(new - old)


def test_tables_images_and_the_model_are_logged(runs):
    run = runs[0]
    for key, column, figure in (("per_class", "AP", "AP"), ("pr_curves", "C50", "AP50")):
        table = run.file_of(f"results/{key}")
        for suffix, side in (("", "rescored"), ("_detector", "baseline")):
            values = [row[table["columns"].index(column + suffix)] for row in table["data"]]
            assert fmean(values) == pytest.approx(metrics(run)[side][figure])
    layers = run.summary["results/images.all_boxes"]
    assert layers and all(set(layer) == {"truth", "before", "after"} for layer in layers)
    (model,) = [each for each in run.records("artifact") if each["type"] == "model"]
    files = {entry["path"] for entry in model["manifest"]["contents"]}
    assert files == {path.name for path in (run.folder / "model").iterdir()}


def test_compare_gives_the_sweeps_table(sweep, runs, tmp_path):
    command("compare", sweep, "--out", tmp_path / "table.csv")
    with (tmp_path / "table.csv").open() as file:
        rows = {row["variant"]: row for row in csv.DictReader(file)}
    assert set(rows) == {"detector", *VARIANTS}
    for variant in VARIANTS:
        gains = [run.summary["gain/AP"] for run in runs if run.summary["variant"] == variant]
        assert rows[variant]["seeds"] == "3"
        assert float(rows[variant]["AP change"]) == pytest.approx(100 * fmean(gains), abs=1e-4)
