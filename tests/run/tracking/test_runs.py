import csv
import json
from statistics import fmean

import numpy as np
import pytest
import yaml
from PIL import Image, ImageColor

from lightning_ctx.synthetic.drawing import SKY
from tests.cli.commands import run as command
from tests.run.jobs import run as start_run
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
    for run in runs:
        for name in ("train/loss", "val/loss", "val/AP", "val/F1", "val_detector/AP"):
            logged = [(row["epoch"], row[name]) for row in run.history if name in row]
            assert len(logged) == 2
            assert logged == [(row["epoch"], row[name]) for row in history(run)]


def test_the_dashboards_groups_hold_seeds_and_nothing_else(runs, tmp_path, read_run):
    groups = {(run.config["name"], run.config["variant_on_data"]) for run in runs}
    assert len(groups) == len({group for _, group in groups}) == len(VARIANTS)
    for seed in (0, 1):
        start_run("logger=offline", f"data.seed={seed}", f"out={tmp_path}/{seed}").succeed()
    assert len({read_run(tmp_path / seed).config["variant_on_data"] for seed in "01"}) == 2


def test_the_gallery_shows_the_scenes(runs):
    for name in runs[0].summary["results/images.filenames"]:
        pixels = np.asarray(Image.open(runs[0].file.parent / "files" / name), float)
        assert (np.abs(pixels - ImageColor.getrgb(SKY)).max(axis=2) < 8).mean() > 0.1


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
