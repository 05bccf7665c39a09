import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from lightning_ctx.core.errors import InputError
from lightning_ctx.metrics.error_types import COSTS
from lightning_ctx.metrics.flicker import measure_flicker
from lightning_ctx.report import write_report
from lightning_ctx.synthetic.detector import SimulatedDetector
from lightning_ctx.synthetic.video import make_video
from tests.cli.commands import run
from tests.metrics.sets import at_random, favour_first_of_each_cell, improved, write_files

AWKWARD = ("<script>alert(1)</script>", "=1+1", '"><img src=x>', "$\\frac{$ 猫", "{{ 7 * 7 }}")
HISTORY = [
    {"epoch": epoch, "train/loss": 1 / (1 + epoch), "val/loss": None, "val/AP": 0.1 * epoch}
    for epoch in range(3)
]


@pytest.fixture(scope="module")
def eighty_classes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    names = (*AWKWARD, *(f"class number {label}" for label in range(76)))
    truth, before = at_random(0, images=60, names=names, per_image=14, ties=False)
    for image in truth.images.ids[:30]:
        Image.new("RGB", (240, 240), "tan").save(folder / f"{image}.png")
    write_report(
        folder / "report.html",
        truth,
        favour_first_of_each_cell(before),
        before,
        title="</title><script>alert(2)</script>",
        simulated=True,
        upper_bound=True,
        image_dir=folder,
        history=HISTORY,
        rescore=favour_first_of_each_cell,
        resamples=100,
    )
    return folder / "report.html"


def test_the_page_opens_with_the_verdict_and_shows_every_part(open_page, eighty_classes):
    page = open_page(eighty_classes)
    header = page.inner_text("header")
    assert re.search(r"noise\s+[+-]\d+\.\d\d AP \(95% interval [+-]", header)
    assert "Simulated data" in header and "Upper bound" in header
    sections = [
        "At a threshold",
        "Figures",
        "Errors",
        "Calibration",
        "Training",
        "Cases",
        "Classes",
    ]
    assert page.locator("h2").all_inner_texts() == sections
    assert page.locator("img").count() == 6
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.locator(".card").count() == 24
    assert page.locator(".card use").count() > 0
    assert page.locator(".card .neighbour").count() > 0


def test_names_stay_text(open_page, eighty_classes):
    page = open_page(eighty_classes)
    assert page.locator("script").count() == 0
    assert page.title() == "</title><script>alert(2)</script>"
    assert set(AWKWARD) < set(page.locator("#classes td:first-child").all_text_contents())


@pytest.mark.parametrize("width", [1280, 900, 420])
def test_eighty_classes_are_readable(open_page, eighty_classes, width):
    page = open_page(eighty_classes, width)
    page.click("summary")
    assert page.locator("#classes table").first.locator("tbody tr").count() == 80
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    cramped = """cells => cells.filter(cell => cell.scrollWidth > cell.clientWidth + 1
        || cell.clientHeight > 80 || parseFloat(getComputedStyle(cell).fontSize) < 12)
        .map(cell => cell.innerText)"""
    assert page.locator("td, th").evaluate_all(cramped) == []


def test_at_900_pixels_each_table_of_classes_keeps_its_header_and_last_column(
    open_page, eighty_classes
):
    page = open_page(eighty_classes, 900)
    page.click("summary")
    for table in page.locator("#classes table").all():
        row = table.locator("tbody tr").nth(60)
        row.evaluate("row => row.scrollIntoView({block: 'center'})")
        last = row.locator("td").last.bounding_box()
        assert last["x"] + last["width"] <= 900
        assert table.locator("thead").bounding_box()["y"] == pytest.approx(0, abs=1)


def test_a_click_enlarges_a_picture_and_another_puts_it_back(open_page, eighty_classes):
    page = open_page(eighty_classes, 900)
    picture = page.locator("#lost svg").first
    small = picture.bounding_box()["width"]
    picture.click()
    assert picture.bounding_box()["width"] == 900 > 2 * small
    picture.click()
    assert picture.bounding_box()["width"] == small


def test_colour_means_that_an_interval_leaves_out_zero(open_page, eighty_classes):
    changes = (
        open_page(eighty_classes)
        .locator("td span:first-child:not([style])")
        .evaluate_all(
            "spans => spans.map(span => [span.className, span.nextElementSibling?.innerText ?? ''])"
        )
    )
    coloured = 0
    for colour, interval in changes:
        low, high = map(float, interval.strip("[]").split(",")) if interval else (-1, 1)
        if low * high:  # an end that is written as zero can be on either side of it
            assert bool(colour) == (low * high > 0)
        coloured += bool(colour)
    assert 0 < coloured < len(changes)


def test_the_largest_cost_is_named_and_every_case_has_its_reason(open_page, eighty_classes):
    page = open_page(eighty_classes)
    rows = [row.split("\t") for row in page.locator("#costs tbody tr").all_inner_texts()]
    assert {row[0] for row in rows} == set(COSTS)
    kind, _, _, cost, *_ = max(rows, key=lambda row: float(row[3]))
    assert kind == "other"
    assert f"Boxes on other classes cost the most: {cost} AP50" in page.inner_text("#errors")
    for gallery in ("corrected", "lost", "removed", "added"):
        assert page.locator(f"#{gallery} .card .reason").count() == 6


def verdict(path):
    return re.search("<h1.*?>(.*?)</h1>", path.read_text("utf-8"))[1]


def test_each_verdict(tmp_path):
    truth, plain = at_random(0, images=40)
    better = improved(truth, plain)
    one_image_better = replace(
        plain, scores=np.where(plain.image == 0, better.scores, plain.scores)
    )
    one_video = replace(truth, images=replace(truth.images, groups=np.zeros(40, np.int64)))
    for expected, arguments in {
        "AP rose by more than noise": (truth, better, plain),
        "AP fell by more than noise": (truth, plain.take(slice(0)), plain),
        "AP did not change": (truth, plain, plain),
        "The change in AP is within noise": (truth, one_image_better, plain),
        "Too few independent images to tell a change from noise": (one_video, better, plain),
        "AP 0.00": (truth, plain.take(slice(0))),
        "AP -": (truth.take(slice(0)), plain),
        "There are no objects, so there is no AP": (truth.take(slice(0)), better, plain),
    }.items():
        write_report(tmp_path / "report.html", *arguments, title="", resamples=100)
        assert verdict(tmp_path / "report.html") == expected
        assert not re.search(r"[>\"= +](nan|inf)\b", (tmp_path / "report.html").read_text("utf-8"))


@pytest.fixture
def files(tmp_path):
    truth, before = at_random(0, ties=False)
    return write_files(tmp_path, truth, before, favour_first_of_each_cell(before))


def test_the_command_survives_broken_pictures(tmp_path, files):
    (tmp_path / "images").mkdir()
    for image in range(1, 13):
        (tmp_path / "images" / f"{image}.png").write_text("no picture")
    out = tmp_path / "report.html"
    printed = run("report", *files, "--images", tmp_path / "images", "--out", out)
    assert printed.startswith(verdict(out))
    assert 'class="canvas"' in out.read_text("utf-8")
    assert run("report", *files, "--images", "240x240", "--out", out) == printed


def test_the_command_refuses_bad_options_and_writes_nothing(tmp_path, files):
    before, out = {path: path.read_bytes() for path in tmp_path.iterdir()}, tmp_path / "report.html"
    for message, arguments in {
        "would replace the input": [*files, "--out", files[3]],
        "must end in": [*files, "--out", tmp_path / "report.pdf"],
        "no such file": [*files, "--out", out, "--images", tmp_path / "missing"],
        "from 0 to 1": [*files, "--out", out, "--threshold", 25],
        "needs --baseline": [*files[:2], *files[4:], "--out", out, "--model", tmp_path / "model"],
    }.items():
        with pytest.raises(InputError, match=message):
            run("report", *arguments)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_command_takes_only_the_model_that_made_the_scores(tmp_path):
    stored = Path(__file__).parents[1] / "stored" / "format-1"
    annotations, baseline = stored / "annotations.json", stored / "detections.npz"
    files = ["--annotations", annotations, "--baseline", baseline, "--out", tmp_path / "page.html"]
    for options in ([], ["--refine-boxes"]):
        rescored = tmp_path / f"rescored-{len(options)}.npz"
        run("rescore", stored / "relation", baseline, "--out", rescored, *options)
        run("report", *files, "--detections", rescored, "--model", stored / "relation")
        with pytest.raises(InputError, match="did not make the scores"):
            run("report", *files, "--detections", rescored, "--model", stored / "recurrent")


def test_flicker_is_shown_for_frames_alone(open_page, eighty_classes, tmp_path):
    truth, before = make_video(60, 0, SimulatedDetector())
    after = replace(before, scores=np.sqrt(before.scores))
    write_report(tmp_path / "video.html", truth, after, before, title="", resamples=2)
    rows = open_page(tmp_path / "video.html").locator("#flicker tbody tr").all_inner_texts()
    for row, name, side in zip(rows, ("before", "after"), (before, after), strict=True):
        flicker = measure_flicker(truth, side, 0.25)
        assert row.split()[:3] == [name, f"{100 * flicker.rate:.2f}", str(flicker.changes)]
    assert 'id="flicker"' not in eighty_classes.read_text()
