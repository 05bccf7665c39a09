"""The forms through the commands themselves."""

import json
import sys

import numpy as np
import pytest

from lightning_ctx.cli import main
from tests.cli.commands import run
from tests.formats import forms
from tests.formats.forms import DETECTION_FORMS, Files, changed, save_detections
from tests.formats.models import save_random_model


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    files = Files(tmp_path_factory.mktemp("model"))
    return save_random_model(files.folder / "model", files.read()[1].classes)


def rescored(files, model, path, *options):
    out = path.with_name(f"new-{path.name}")
    names = forms.save_names(files.folder / "names.txt")
    given = ["--images", files.annotations, "--classes", names, "--out", out]
    run("rescore", model, path, *given, *options)
    return files.read(None, out)[1]


def in_order(rows):
    order = np.lexsort((*rows.boxes.round(1).T, rows.label, rows.image))
    return np.column_stack([rows.image, rows.label, rows.boxes, rows.scores])[order]


@pytest.mark.parametrize("options", [[], ["--refine-boxes"]])
def test_every_form_is_rescored_alike(files, model, options):
    clean = in_order(rescored(files, model, files.detections, *options))
    same = (clean == in_order(files.read()[1])).all(axis=0)
    assert same[2:].tolist() == [not options] * 4 + [False]
    for form in DETECTION_FORMS:
        path = save_detections(form, files.folder, files.coco, files.results)
        assert in_order(rescored(files, model, path, *options)) == pytest.approx(clean, abs=1e-3)


def test_ties_extreme_scores_and_odd_boxes_give_no_nan(files, model):
    rows = changed(files.results, score=round)
    odd = [-20, -10, 900, 900], [30, 30, 0, 0], [30, 30, 0, 0], [40, 170, 20, -6]
    for row, box in zip(rows, odd, strict=False):
        row["bbox"] = box
    result = rescored(files, model, forms.save(files.detections, rows), "--refine-boxes")
    assert len(result) == len(rows)
    assert np.isfinite(result.boxes).all() and np.isfinite(result.scores).all()


@pytest.mark.parametrize("count", [300, 1000])
def test_every_row_of_a_crowded_image_is_rescored(files, model, count):
    random = np.random.default_rng(0)
    boxes, scores = random.uniform(5, 80, (count, 4)).tolist(), random.random(count)
    pairs = zip(boxes, scores, strict=True)
    rows = [files.results[0] | {"bbox": box, "score": score} for box, score in pairs]
    result = rescored(files, model, forms.save(files.detections, rows))
    assert result.boxes.tolist() == boxes
    assert (result.scores != scores).all()
    assert len(set(result.scores)) > 0.99 * count


def refusal(monkeypatch, *arguments):
    """The one line that the command exits with, at status 1."""
    monkeypatch.setattr(sys, "argv", ["lightning-ctx", *map(str, arguments)])
    with pytest.raises(SystemExit) as stop:
        main()
    assert stop.value.code.startswith("error: ") and "\n" not in stop.value.code
    return stop.value.code


def test_an_empty_list(files, model, monkeypatch):
    empty, out = forms.save(files.detections, []), files.folder / "out"
    pair = ["--annotations", files.annotations, "--detections", empty]
    assert json.loads(run("evaluate", *pair, "--json"))["AP"] == 0
    run("rescore", model, empty, "--out", out.with_suffix(".json"))
    assert out.with_suffix(".json").read_text() == "[]"
    assert "no detections" in refusal(monkeypatch, "fit", *pair, "--out", out)
    assert not out.exists()


@pytest.mark.parametrize("command", ["fit", "rescore", "evaluate", "report"])
def test_a_bad_file_gives_one_line_and_no_output(files, model, monkeypatch, command):
    path, text = files.folder / "bad.json", files.detections.read_text()
    pair = ["--annotations", files.annotations, "--detections", path]
    out = {"fit": "model", "rescore": "out.json", "evaluate": "out.csv", "report": "out.html"}
    given = [model, path, "--images", files.annotations] if command == "rescore" else pair
    for cause, content in {
        "no such file": None,
        "cut off": text[:-40],
        "swapped": files.annotations.read_text("utf-8"),
        "row 1: the score is nan": json.dumps(changed(files.results, score=np.nan)),
        "row 1: class 99": json.dumps([files.results[0] | {"category_id": 99}, *files.results]),
    }.items():
        if content:
            path.write_text(content, "utf-8")
        before = set(files.folder.iterdir())
        message = refusal(monkeypatch, command, *given, "--out", files.folder / out[command])
        assert str(path) in message and cause in message
        assert set(files.folder.iterdir()) == before


def test_one_size_or_a_list_for_images(files, model):
    files.coco["images"] = changed(files.coco["images"], width=320, height=240)
    labels = forms.save_yolo(files.folder / "labels", files.coco, files.coco["annotations"])
    files.resave()
    evaluate = ["evaluate", "--json", "--detections", files.detections, "--annotations"]
    expected = json.loads(run(*evaluate, files.annotations))["AP"]
    assert json.loads(run(*evaluate, labels, "--images", "320x240"))["AP"] == pytest.approx(
        expected
    )
    pictures = forms.save_pictures(files.folder / "pictures", files.coco).iterdir()
    outputs = set()
    for images in "320x240", forms.save_names(files.folder / "all.txt", pictures):
        out = files.folder / "out.json"
        run("rescore", model, files.detections, "--images", images, "--out", out)
        outputs.add(out.read_text())
    assert len(outputs) == 1
