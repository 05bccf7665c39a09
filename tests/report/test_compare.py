import csv
import json
import os

import pytest
import yaml

from lightning_ctx.core.errors import InputError
from tests.cli.commands import run


@pytest.fixture
def make_run(tmp_path):
    def make(variant, seed, ap, baseline=0.30, rate=0.1, **results):
        number = len(list(tmp_path.glob("sweep/*")))
        folder = tmp_path / "sweep" / str(number)
        folder.mkdir(parents=True)
        metrics = {"variant": variant, "seed": seed, "test_data": "aaaa1111bbbb"}
        metrics |= {
            "baseline": {"AP": baseline, "moLRP": 0.7},
            "rescored": {"AP": ap, "moLRP": 0.6},
        }
        (folder / "metrics.json").write_text(json.dumps(metrics | results))
        os.utime(folder / "metrics.json", (number, number))
        config = {"seed": seed, "out": str(folder), "recipe": {"rate": rate}}
        config |= {"trainer": {"devices": 1 + seed}, "logger": {"tags": [seed]}}
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        history = f"epoch,train/loss,val/AP,val_detector/AP\n0,1.0,,0.3\n1,0.5,{ap},0.3\n"
        (folder / "history.csv").write_text(history)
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
        ("detector", "", "30.0000", "", "", ""),
        ("relation", "1", "34.0000", "", "4.0000", "-10.0000"),
        ("relation + boxes", "1", "36.0000", "", "6.0000", ""),
        ("mlp", "3", "32.0000", "1.0000", "2.0000", "-10.0000"),
        ("oracle (upper bound)", "1", "50.0000", "", "20.0000", "-10.0000"),
    ]
    assert "32.00 ±1.00" in run("compare", tmp_path / "sweep")


def test_a_change_is_against_the_runs_own_baseline(tmp_path, make_run):
    make_run("relation", 0, 0.34)
    make_run("mlp", 0, 0.33, baseline=0.32)
    assert compared(tmp_path, "variant", "AP", "AP change") == [
        ("detector", "30.0000", ""),
        ("relation", "34.0000", "4.0000"),
        ("detector", "32.0000", ""),
        ("mlp", "33.0000", "1.0000"),
    ]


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
    assert compared(tmp_path, "variant", "seeds", "AP")[1:] == [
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
    assert legend == ["detector", "<script>", "=1+1"]
    assert page.locator("script").count() == 0
    assert compared(tmp_path, "variant")[1] == ("'=1+1",)


@pytest.mark.parametrize(
    "name, content",
    [
        ("metrics.json", '{"variant": "ml'),
        ("metrics.json", '{"AP": 0.3}'),
        ("config.yaml", "a: [b"),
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
