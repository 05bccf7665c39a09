import csv
import json
import re
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from typer.testing import CliRunner

from lightning_ctx.cli import app
from lightning_ctx.core.errors import InputError
from lightning_ctx.metrics.summary import FIGURES
from lightning_ctx.metrics.thresholds import THRESHOLD_FIGURES, Outcomes
from lightning_ctx.report import wording
from tests.cli.commands import run
from tests.metrics.sets import (
    a_shelf,
    at_random,
    by_hand,
    favour_first_of_each_cell,
    run_pycocotools,
    write_files,
)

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


def test_json_agrees_with_the_reference_on_real_sets(shared):
    data = shared / "data"
    reference = json.loads((data / "reference.json").read_text())
    assert [len(expected) for expected in reference.values()] == [16] * 6
    for name, expected in reference.items():
        pair = ["--annotations", (data / name).parent / "annotations.test.json.gz"]
        pair += ["--detections", data / f"{name}.test.json.gz"]
        figures = json.loads(run("evaluate", *pair, "--json"))
        assert {key: figures[key] for key in expected} == pytest.approx(expected, abs=1e-6), name
        assert "AP_uncapped" not in figures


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


def test_a_threshold_adds_its_figures_and_their_changes(files):
    result = json.loads(run("evaluate", *files, "--json", "--per-class", "--threshold", 0.3))
    old, new = (Outcomes.of(TRUTH, rows).pooled(0.3) for rows in (BEFORE, AFTER))
    for name in THRESHOLD_FIGURES:
        assert (result[f"baseline_{name}"], result[name]) == (old[name], new[name])
        low, high = result[f"{name}_change_low"], result[f"{name}_change_high"]
        assert low < result[f"{name}_change"] == new[name] - old[name] < high
    records = result["per_class"]
    assert records[-1]["objects"] == 0 < records[-1]["false_alarms"]
    for name in ("false_alarms", "false_alarms_change"):
        assert sum(record[name] for record in records) == pytest.approx(result[name])

    printed = run("evaluate", *files, "--per-class", "--threshold", 0.3)
    assert re.search(
        rf"false alarms ↓ +{old['false_alarms']:.3f} +{new['false_alarms']:.3f}", printed
    )
    before, after = (result[f"{side}false_alarms_at_equal_recall"] for side in ("baseline_", ""))
    assert f"from {before:.3f} to {after:.3f} an image" in printed


def test_a_threshold_of_zero_counts_every_row(files):
    assert json.loads(run("evaluate", *files, "--json", "--threshold", 0))["recall"] > 0.5


def test_a_recall_out_of_reach_is_said_and_the_json_stays_json(tmp_path):
    files = [*write_files(tmp_path, TRUTH, BEFORE, AFTER.take(slice(30))), "--threshold", 0.1]
    assert "No threshold reaches the baseline's recall" in run("evaluate", *files)
    result = json.loads(run("evaluate", *files, "--json"), parse_constant=pytest.fail)
    assert result["false_alarms_at_equal_recall"] is None


def test_a_cap_that_binds_is_said_with_the_uncapped_ap(tmp_path, files):
    assert "cap" not in run("evaluate", *files)
    truth, perfect = a_shelf(300)
    files = write_files(tmp_path, truth, perfect, perfect)
    files = [*files[:2], *files[4:]]
    printed = run("evaluate", *files)
    assert re.search(r"^AP +33.66", printed, re.MULTILINE)
    assert "The cap of 100" in printed and "AP is 100.00" in printed
    result = json.loads(run("evaluate", *files, "--json", "--threshold", 0.5))
    assert (result["AP"], result["AP_uncapped"], result["recall"]) == pytest.approx(
        (34 / 101, 1, 1)
    )

    result = json.loads(run("evaluate", *files, "--json", "--max-detections", 300))
    assert [result[name] for name in ("AP", "AR300", "VOC_mAP", "moLRP")] == [1, 1, 1, 0]
    assert "AP_uncapped" not in result
    assert "AP is 100.00" in run("report", *files, "--out", tmp_path / "report.html")


def test_too_few_resamples_claim_nothing(files):
    printed = run("evaluate", *files, "--resamples", 1, "--threshold", 0.3)
    assert "Too few resamples" in printed
    assert not re.search(r"more than noise|fall|rise|\[[+-]", printed)


@given(st.floats(0, 1))
def test_a_printed_threshold_keeps_its_own_detection_and_little_more(score):
    printed = float(wording.threshold(score))
    assert 0 <= score - printed <= min(0.001, score / 10, (1 - score) / 9)


def test_the_printed_best_threshold_keeps_the_hit_that_defines_it(tmp_path):
    box = (0, 0, 10, 10)
    truth, found = by_hand([(0, "cat", box)], [(0, "cat", box, 0.87659)])
    files = write_files(tmp_path, truth, replace(found, scores=found.scores / 2), found)
    best = re.search(r"^cat .* (\S+)$", run("evaluate", *files, "--per-class"), re.MULTILINE)[1]
    assert json.loads(run("evaluate", *files, "--json", "--threshold", best))["recall"] == 1


@pytest.mark.parametrize("command, name", [("evaluate", "table.csv"), ("report", "page.html")])
def test_an_output_that_is_one_of_the_pictures_is_refused(files, tmp_path, command, name):
    picture = tmp_path / "images" / "1.png"
    picture.parent.mkdir()
    Image.new("RGB", (240, 240)).save(picture)
    content = picture.read_bytes()
    (tmp_path / name).hardlink_to(picture)
    for out in (picture, tmp_path / name):
        with pytest.raises(InputError, match="would replace"):
            run(command, *files, "--images", picture.parent, "--out", out)
    assert picture.read_bytes() == content
