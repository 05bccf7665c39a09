"""What a sweep's runs log, and what reads it. One file, so that one worker runs the sweep."""

import csv
import json
from statistics import fmean

import numpy as np
import pytest
import yaml
from hydra import compose, initialize_config_dir
from PIL import Image, ImageColor

from lightning_ctx.synthetic.drawing import SKY
from lightning_ctx.training.config import CONFIG_ROOT
from tests.cli.commands import run as command
from tests.run.jobs import run as start_run
from tests.run.tracking.conftest import VARIANTS

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:wandb_workspaces")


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


def test_every_panel_names_what_every_run_logs(runs):
    pytest.importorskip("wandb_workspaces")
    from lightning_ctx.run.tracking.dashboard import build_dashboard

    view = build_dashboard("entity", "project")
    assert view._to_model().spec.model_dump_json()  # what `save` would send
    panels = [panel for section in view.sections for panel in section.panels]
    assert len(panels) > 10
    for run in runs:
        for panel in panels:
            match type(panel).__name__:
                case "BarPlot":
                    names, logged = panel.metrics, run.summary
                case "LinePlot":
                    names, logged = (
                        [panel.x, *panel.y],
                        [name for row in run.history for name in row],
                    )
                case "CustomChart":
                    table = run.file_of(panel.query["summaryTable"]["tableKey"])
                    names, logged = panel.chart_fields.values(), table["columns"]
                case "WeavePanelSummaryTable":
                    names, logged = [f"{panel.table_name}.nrows"], run.summary
                case "MediaBrowser":
                    names, logged = [f"{key}.filenames" for key in panel.media_keys], run.summary
                case other:
                    pytest.fail(f"no check for a {other}")
            assert names and set(names) <= set(logged), panel
        assert [key.name in run.config for key in view.runset_settings.groupby] == [True]
        pinned = [name.partition("summary:")[2] for name in view.runset_settings.pinned_columns]
        assert set(filter(None, pinned)) <= set(run.summary)


def test_a_dry_run_lists_the_sections():
    pytest.importorskip("wandb_workspaces")
    assert "Training: 5 panels" in command("dashboard", "--entity", "entity", "--dry-run")


def test_the_sweep_file_names_real_settings_and_a_logged_metric(runs):
    sweep = yaml.safe_load((CONFIG_ROOT / "wandb_sweep.yaml").read_text())
    assert sweep["metric"]["name"] in runs[0].summary
    overrides = [word for word in sweep["command"] if "=" in word]
    overrides += [f"{name}=1" for name in sweep["parameters"]]
    with initialize_config_dir(str(CONFIG_ROOT), version_base="1.3"):
        assert compose("config", overrides).logger.mode == "online"
