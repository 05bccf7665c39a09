import csv
import json
import re
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from benchmarks.sets import SETS
from lightning_ctx.cli import app
from lightning_ctx.core.errors import InputError
from lightning_ctx.metrics.summary import FIGURES
from tests.cli.commands import run
from tests.metrics.sets import at_random, favour_first_of_each_cell, run_pycocotools, write_files

NAMES = ("<script>", "=1+1", "[red]a_b|\x1b[2J\n\\input{x} 5%", "@SUM(A1)", "unused")
TRUTH, BEFORE = at_random(0, images=20, names=NAMES)
AFTER = favour_first_of_each_cell(BEFORE)


@pytest.fixture
def files(tmp_path):
    return write_files(tmp_path, TRUTH, BEFORE, AFTER)


def test_json_is_one_flat_object_and_needs_no_heavy_library(files):
    command = [sys.executable, "-X", "importtime", "-m", "lightning_ctx", "evaluate", "--json"]
    done = subprocess.run([*command, *files[:2], *files[4:]], capture_output=True, text=True)
    figures = json.loads(done.stdout)
    assert tuple(figures) == FIGURES
    assert figures["AP"] == pytest.approx(run_pycocotools(TRUTH, AFTER).stats[0])
    imported = set(re.findall(r"\| +(\w+)$", done.stderr, re.MULTILINE))
    assert "hotcoco" in imported
    assert not imported & {"torch", "matplotlib", "wandb", "jinja2", "pycocotools"}


@pytest.mark.parametrize("name", SETS)
def test_json_agrees_with_the_reference_on_real_sets(shared, name):
    data = shared / "data"
    pair = ["--annotations", (data / name).parent / "annotations.test.json.gz"]
    pair += ["--detections", data / f"{name}.test.json.gz"]
    figures = json.loads(run("evaluate", *pair, "--json"))
    expected = json.loads((data / "reference.json").read_text())[name]
    assert len(expected) == 16
    assert {key: figures[key] for key in expected} == pytest.approx(expected, abs=1e-6)


def test_a_baseline_adds_the_change_and_its_interval(files):
    result = json.loads(run("evaluate", *files, "--json", "--per-class"))
    assert result["AP_change"] == pytest.approx(result["AP"] - result["baseline_AP"])
    assert result["AP_change_low"] < result["AP_change"] < result["AP_change_high"]
    assert [record["class"] for record in result["per_class"]] == list(NAMES[:-1])
    low, high = (100 * result[f"AP_change_{end}"] for end in ("low", "high"))
    assert f"(95% interval {low:+.2f} to {high:+.2f})" in run("evaluate", *files)


def test_names_stay_text_in_the_terminal(files):
    printed = run("evaluate", *files, "--per-class")
    assert "[red]a_b| [2J \\input{x} 5%" in printed
    assert "\x1b" not in printed


def test_a_pipe_that_is_not_utf8_gets_the_table(files):
    arguments = ["evaluate", *files, "--per-class"]
    result = CliRunner(charset="cp1252").invoke(app, arguments, catch_exceptions=False)
    assert "lower is better" in result.stdout


def written(files, path):
    run("evaluate", *files, "--out", path)
    return path.read_text("utf-8")


def test_names_stay_text_in_csv_and_numbers_stay_numbers(files, tmp_path):
    rows = list(csv.DictReader(written(files, tmp_path / "classes.csv").splitlines()))
    assert [rows[index]["class"] for index in (0, 1, 3)] == ["<script>", "'=1+1", "'@SUM(A1)"]
    mean = sum(float(row["AP"]) for row in rows) / len(rows)
    assert mean == pytest.approx(100 * run_pycocotools(TRUTH, AFTER).stats[0], abs=1e-4)
    assert min(float(row["oLRP change"]) for row in rows) < 0


def test_names_stay_text_in_latex(files, tmp_path):
    names = [line.split(" & ")[0] for line in written(files, tmp_path / "c.tex").splitlines()]
    assert r"\textless{}script\textgreater{}" in names
    assert "=1+1" in names
    assert r"{[}red{]}a\_b\textbar{} {[}2J \textbackslash{}input\{x\} 5\%" in names


def test_names_stay_text_in_markdown(files, tmp_path):
    from markdown_it import MarkdownIt

    page = MarkdownIt().enable("table").render(written(files, tmp_path / "classes.md"))
    names = re.findall('<td style="text-align:left">(.*)</td>', page)
    assert names == ["&lt;script&gt;", "=1+1", "[red]a_b| [2J \\input{x} 5%", "@SUM(A1)"]


def test_an_unknown_table_format_is_refused(files, tmp_path):
    with pytest.raises(InputError, match=r"\.md, \.csv, \.tex"):
        run("evaluate", *files, "--out", tmp_path / "classes.xlsx")
