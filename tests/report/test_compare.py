import csv
import json
import os
import re
from dataclasses import replace

import numpy as np
import pytest
import yaml

from lightning_ctx.core.errors import InputError
from lightning_ctx.formats import read_pair
from lightning_ctx.metrics.bootstrap import paired_bootstrap
from lightning_ctx.metrics.changes import measure_changes
from lightning_ctx.metrics.summary import evaluate
from lightning_ctx.report.analysis import analyse
from lightning_ctx.report.details import write_details
from tests.cli.commands import run
from tests.metrics.sets import at_random, favour_first_of_each_cell, grouped, improved

TRUTH, DETECTOR = at_random(0, images=40, names=("=cat", "dog", "<b>car", "unused"), ties=False)
GOOD, PLAIN = improved(TRUTH, DETECTOR), favour_first_of_each_cell(DETECTOR)


@pytest.fixture
def make_run(tmp_path):
    def make(variant, seed, ap, baseline=None, rate=0.1, data=None, **results):
        number = len(list(tmp_path.glob("sweep/*")))
        folder = tmp_path / "sweep" / str(number)
        folder.mkdir(parents=True)
        metrics = {"variant": variant, "seed": seed, "test_data": "aaaa1111bbbb"}
        metrics |= {"simulated": False, "upper_bound": False}
        metrics |= {
            "baseline": baseline or {"AP": 0.30, "moLRP": 0.7},
            "rescored": {"AP": ap, "moLRP": 0.6},
        }
        (folder / "metrics.json").write_text(json.dumps(metrics | results))
        os.utime(folder / "metrics.json", (number, number))
        config = {"seed": seed, "out": str(folder), "recipe": {"rate": rate}, "data": data}
        config |= {"threshold": 0.25} if "F1" in results.get("rescored", {}) else {}
        config |= {"trainer": {"devices": 1 + seed}, "logger": {"tags": [seed]}}
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        history = f"epoch,train/loss,val/AP,val_detector/AP\n0,1.0,,0.3\n1,0.5,{ap},0.3\n"
        (folder / "history.csv").write_text(history)
        return folder

    return make


@pytest.fixture
def measured_run(make_run):
    """A run with the figures and the details of real scorings."""

    def make(variant, rescored, seed=0, truth=TRUTH, detector=DETECTOR, resamples=100, **more):
        scorings = {"baseline": detector, "rescored": rescored, **more}
        figures = {
            key: evaluate(truth, rows, threshold=0.25).figures for key, rows in scorings.items()
        }
        facts = {"chosen_epoch": 1, "data_name": "val.json", "test_images": len(truth.images)}
        folder = make_run(variant, seed, figures["rescored"]["AP"], **figures, **facts)
        write_details(folder, analyse(truth, rescored, detector, resamples=resamples), scorings)
        (folder / "report.html").touch()
        return folder

    return make


def compared(tmp_path, *columns):
    run("compare", tmp_path / "sweep", "--out", tmp_path / "table.csv")
    with (tmp_path / "table.csv").open() as file:
        return [tuple(row[name] for name in columns) for row in csv.DictReader(file)]


def test_a_row_a_variant_with_mean_and_spread_best_first(tmp_path, make_run):
    for seed, ap in enumerate((0.31, 0.32, 0.33)):
        make_run("mlp", seed, ap)
    make_run("oracle", 0, 0.50, upper_bound=True)
    make_run("relation", 0, 0.34, refined={"AP": 0.36})
    assert compared(tmp_path, "variant", "seeds", "AP", "AP sd", "AP change", "moLRP change") == [
        ("relation", "1", "34.0000", "", "4.0000", "-10.0000"),
        ("relation + boxes", "1", "36.0000", "", "6.0000", ""),
        ("mlp", "3", "32.0000", "1.0000", "2.0000", "-10.0000"),
        ("oracle (upper bound)", "1", "50.0000", "", "20.0000", "-10.0000"),
        ("detector", "", "30.0000", "", "", ""),
    ]
    assert "32.00 ±1.00" in run("compare", tmp_path / "sweep")


def test_the_largest_gain_leads_though_another_variant_has_a_stronger_detector(tmp_path, make_run):
    make_run("relation", 0, 0.34)
    make_run("mlp", 0, 0.36, baseline={"AP": 0.35})
    assert compared(tmp_path, "variant", "AP change", "AP", "from", "best") == [
        ("relation", "4.0000", "34.0000", "detector 1", "yes"),
        ("mlp", "1.0000", "36.0000", "detector 2", ""),
        ("detector 1", "", "30.0000", "", ""),
        ("detector 2", "", "35.0000", "", ""),
    ]
    assert re.match(r"Gain on .*\n.*\n.*\nrelation \(best\) +\+4.00", run("compare", tmp_path))


def test_detectors_that_read_alike_share_a_row(tmp_path, make_run):
    make_run("relation", 0, 0.34)
    make_run("mlp", 0, 0.33, baseline={"AP": 0.300001})
    assert compared(tmp_path, "variant") == [("relation",), ("mlp",), ("detector",)]


def test_other_test_data_gets_its_own_tables(tmp_path, make_run):
    make_run("mlp", 0, 0.31)
    make_run("mlp", 1, 0.91, test_data="cccc2222", simulated=True)
    printed = run("compare", tmp_path / "sweep")
    assert "AP on test data aaaa1111" in printed
    assert "AP on simulated test data cccc2222" in printed
    assert [row for row in compared(tmp_path, "variant", "seeds", "test data") if row[1]] == [
        ("mlp", "1", "aaaa1111bbbb"),
        ("mlp", "1", "cccc2222"),
    ]


def test_overrides_make_rows_and_a_repeated_seed_counts_once(tmp_path, make_run):
    make_run("mlp", 0, 0.20)
    make_run("mlp", 0, 0.33)
    make_run("mlp", 0, 0.31, rate=0.5)
    assert compared(tmp_path, "variant", "seeds", "AP")[:-1] == [
        ("mlp recipe.rate=0.1", "1", "33.0000"),
        ("mlp recipe.rate=0.5", "1", "31.0000"),
    ]


def test_the_page_overlays_curves_and_keeps_names_as_text(tmp_path, make_run, open_page):
    for seed in range(2):
        make_run("<script>", seed, 0.31 + seed / 100)
        make_run("=1+1", seed, 0.35)
    run("compare", tmp_path / "sweep", "--out", tmp_path / "page.html")
    page = open_page(tmp_path / "page.html")
    assert page.locator("figcaption").all_inner_texts() == ["Validation AP", "Training loss"]
    legend = page.locator(".legend").first.locator("li").all_inner_texts()
    assert legend == ["detector", "=1+1", "<script>"]
    assert page.locator("script").count() == 0
    assert compared(tmp_path, "variant")[0] == ("'=1+1",)


@pytest.mark.parametrize(
    "name, content",
    [
        ("metrics.json", '{"variant": "ml'),
        ("metrics.json", '{"AP": 0.3}'),
        ("config.yaml", "a: [b"),
        ("details.json", '{"groups": 3'),
        (
            "details.json",
            '{"groups":3,"resamples":1,"draws":"","classes":[],"objects":[],"scorings":{}}',
        ),
        ("history.csv", "epoch,val/AP\n0,high\n"),
        ("history.csv", "val/AP\n0.3\n"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, make_run, name, content):
    (make_run("mlp", 0, 0.31) / name).write_text(content)
    with pytest.raises(InputError, match=name):
        run("compare", tmp_path / "sweep")


def test_folders_without_runs_and_outputs_over_inputs_are_refused(tmp_path, make_run):
    with pytest.raises(InputError, match="no finished run"):
        run("compare", tmp_path)
    folder = make_run("mlp", 0, 0.31)
    with pytest.raises(InputError, match="would replace"):
        run("compare", folder, "--out", folder / "history.csv")


def test_runs_go_together_by_the_content_of_their_training_data(tmp_path, make_run):
    make_run("mlp", 0, 0.31, data={"annotations": "val.json"}, train_data="1111")
    make_run("mlp", 1, 0.33, data={"annotations": "./copy.json"}, train_data="1111")
    assert compared(tmp_path, "variant", "seeds")[:-1] == [("mlp", "2")]
    make_run("mlp", 0, 0.31, data={"annotations": "val.json"}, train_data="2222")
    assert compared(tmp_path, "variant", "seeds")[:-1] == [
        ("mlp trained on 1111", "2"),
        ("mlp trained on 2222", "1"),
    ]


def test_older_runs_go_together_by_their_paths(tmp_path, make_run):
    for seed, path in enumerate(("val.json", "./val.json", "other.json")):
        make_run("mlp", seed, 0.31, data={"annotations": path})
    assert compared(tmp_path, "variant", "seeds")[:-1] == [
        ("mlp trained on val.json", "2"),
        ("mlp trained on other.json", "1"),
    ]


def interval_of(tmp_path, variant, column):
    rows = compared(tmp_path, "variant", column, f"{column} low", f"{column} high")
    return next(
        [cell and float(cell) for cell in cells] for name, *cells in rows if name == variant
    )


def in_points(interval, unit=100):
    return pytest.approx(unit * np.array([interval.change, interval.low, interval.high]), abs=1e-3)


def test_intervals_are_those_of_the_runs_own_detections(tmp_path, measured_run):
    measured_run("good", GOOD, resamples=150)
    measured_run("plain", PLAIN, refined=GOOD)
    between = paired_bootstrap(TRUTH, GOOD, PLAIN, resamples=100)
    assert interval_of(tmp_path, "plain", "against the best") == in_points(between)
    assert interval_of(tmp_path, "plain + boxes", "against the best") == [0, 0, 0]
    changes = measure_changes(TRUTH, DETECTOR, PLAIN, 0.25, resamples=100)
    for name in ("AP", "F1"):
        expected = in_points(changes.intervals.figures[name])
        assert interval_of(tmp_path, "plain", f"{name} change") == expected
    expected = in_points(changes.equal_recall.change, unit=1)
    assert interval_of(tmp_path, "plain", "false alarms at equal recall change") == expected


def test_seeds_that_disagree_widen_the_interval(tmp_path, measured_run):
    for seed, rescored in enumerate((GOOD, DETECTOR)):
        measured_run("uneven", rescored, seed)
        measured_run("even", GOOD, seed)
    assert interval_of(tmp_path, "even", "AP change")[1] > 0
    assert interval_of(tmp_path, "uneven", "AP change")[1] == 0


def test_runs_on_other_resamples_are_not_paired(tmp_path, measured_run):
    measured_run("good", GOOD)
    measured_run("plain", PLAIN)
    measured_run("grouped", PLAIN, truth=grouped(TRUTH, np.arange(40) // 2))
    assert interval_of(tmp_path, "grouped", "against the best")[1:] == ["", ""]
    assert "" not in interval_of(tmp_path, "grouped", "AP change")


def test_an_older_run_compares_with_newer_ones_in_every_format(tmp_path, make_run, measured_run):
    make_run("older", 0, 0.99, baseline={"AP": evaluate(TRUTH, DETECTOR).figures["AP"]})
    measured_run("good", GOOD)
    outputs = [f"--out={tmp_path}/table.{suffix}" for suffix in ("md", "tex", "html")]
    assert "on val.json (40 test images" in run("compare", tmp_path / "sweep", *outputs)
    older, good, detector = compared(tmp_path, "variant", "F1", "AP change low", "AP50 of dog")
    assert older == ("older", "", "", "")
    assert float(good[3]) == pytest.approx(
        100 * evaluate(TRUTH, GOOD).per_class["AP50"][1], abs=1e-3
    )
    assert detector[0] == "detector" and detector[1] and detector[3]
    assert "[sweep/1](sweep/1/report.html)" in (tmp_path / "table.md").read_text("utf-8")
    assert r"\textbf{older (best)}" in (tmp_path / "table.tex").read_text("utf-8")


def test_any_figure_of_each_class_can_be_printed(tmp_path, measured_run):
    measured_run("good", GOOD)
    recalls = (
        evaluate(TRUTH, rows, threshold=0.25).per_class["recall"] for rows in (DETECTOR, GOOD)
    )
    row = " +".join(["dog", *(f"{100 * recall[1]:.2f}" for recall in recalls)])
    assert re.search(row, run("compare", tmp_path, "--per-class", "recall"))
    with pytest.raises(InputError, match="choose from AP50"):
        run("compare", tmp_path, "--per-class", "mAP")


def test_the_page_of_runs_on_real_data(tmp_path, shared, measured_run, open_page):
    folder = shared / "data" / "voc2007"
    truth, detector = read_pair(folder / "annotations.test.json.gz", folder / "ncnn.test.json.gz")
    jitter = np.random.default_rng(0).uniform(0.5, 2, len(detector))
    scorings = {"noise": replace(detector, scores=detector.scores**jitter)}
    for name, rescored in (scorings | {"good": improved(truth, detector)}).items():
        measured_run(name, rescored, truth=truth, detector=detector)
    run("compare", tmp_path / "sweep", "--out", tmp_path / "pages #1" / "page.html")

    page = open_page(tmp_path / "pages #1" / "page.html", 900)
    assert page.inner_text("h2").startswith("On val.json (1,980 test images")
    gain = page.locator("table").first
    assert gain.locator("td:first-child").all_inner_texts() == ["good (best)", "noise"]
    assert (gain.locator(".better").count(), gain.locator(".worse").count()) == (1, 2)
    classes = page.locator("details[open] tbody tr")
    assert classes.count() == classes.locator("td:nth-child(3) .best").count() == 20
    assert page.locator(".scroll").evaluate_all(
        "all => all.every(e => e.scrollWidth <= e.clientWidth)"
    )
    url = page.locator("a").first.evaluate("link => link.href")
    assert url == (tmp_path / "sweep" / "1" / "report.html").as_uri()
