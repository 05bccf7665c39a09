"""Ultralytics trains on drawn scenes, and its untouched outputs go through `fit` and `rescore`."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sysconfig
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from lightning_ctx import Rescorer
from lightning_ctx.core.detections import Detections, Images
from lightning_ctx.core.geometry import from_corners
from lightning_ctx.synthetic.scenes import NAMES
from tests.cli.commands import run
from tests.toolkits.drawn import HEIGHT, WIDTH, save_data_set, train

DOCS = Path(__file__).parents[2] / "docs"
TEXT = "save_txt=True save_conf=True"
MORE_COMMANDS = f"""
yolo val model=best.pt data=data.yaml {TEXT} name=val-text
lightning-ctx fit --annotations data.yaml --detections runs/detect/val-text/labels --out text-model
yolo val model=best.pt data=new.yaml save_json=True {TEXT} name=val-new
yolo track model=best.pt source=new/images {TEXT}
"""
MODELS = {"fitted on JSON": "model", "fitted on text": "text-model"}


def snippets(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


def run_lines(script):
    # Ultralytics saves elsewhere when it takes itself to be under test.
    signs = ("PYTEST_CURRENT_TEST", "GITHUB_ACTIONS")
    environment = {name: value for name, value in os.environ.items() if name not in signs}
    for line in filter(None, script.replace("\\\n", " ").splitlines()):
        program, *arguments = shlex.split(line, comments=True)
        if program == "yolo":
            yolo = shutil.which(program, path=sysconfig.get_path("scripts"))
            subprocess.run([yolo, *arguments], env=environment, check=True)
        else:
            run(*arguments)


@pytest.fixture(scope="module", autouse=True)
def project(ultralytics, tmp_path_factory):
    """The working directory, after the first commands of docs/formats.md and some more."""
    folder = tmp_path_factory.mktemp("project")
    with chdir(folder):
        save_data_set(folder)
        train(folder).rename("best.pt")
        run_lines(snippets("formats.md", "sh")[0])
        run_lines(MORE_COMMANDS)
        yield


@pytest.fixture(params=MODELS.values(), ids=MODELS)
def model(request):
    return request.param


def json_rows(path):
    """The image, the class from 0, the xywh box and the score of each row."""
    rows = json.loads(path.read_bytes())
    return [(row["image_id"], row["category_id"] - 1, row["bbox"], row["score"]) for row in rows]


def text_rows(folder):
    rows = []
    for file in sorted(folder.glob("*.txt")):
        for line in file.read_text().splitlines():
            number, x, y, width, height, score = map(float, line.split()[:6])
            shares = np.array([x - width / 2, y - height / 2, width, height])
            rows.append((file.stem, int(number), shares * [WIDTH, HEIGHT, WIDTH, HEIGHT], score))
    return rows


def live_rows(results):
    return [
        (image, int(number), from_corners(np.array(corners)), score)
        for image, result in enumerate(results)
        for *corners, score, number in result.boxes.data.tolist()
    ]


def assert_rescored_as_their_classes(model, before, scores):
    """`scores` are the model's for these rows, and would be far off with any class shifted."""
    rescorer = Rescorer.load(model)
    assert rescorer.classes.names == NAMES
    stems, label, boxes, old = map(np.array, zip(*before, strict=True))
    stems, image = np.unique(stems, return_inverse=True)
    images = Images.numbered(np.tile([WIDTH, HEIGHT], (len(stems), 1)))
    rows = Detections(images, rescorer.classes, image, label, boxes, old)
    assert np.abs(rescorer.rescore(rows).scores - scores).max() < 1e-3
    assert np.abs(old - scores).max() > 0.05, "a model that keeps the scores shows nothing"
    for shift in (-1, 1):
        shifted = replace(rows, label=(label + shift) % len(NAMES))
        assert np.abs(rescorer.rescore(shifted).scores - scores).max() > 0.05


@pytest.mark.parametrize(
    "output", ["val-new/predictions.json", "val-new/labels", "predict/labels", "track/labels"]
)
def test_saved_outputs_are_rescored_as_their_classes(model, output, tmp_path):
    source = Path("runs/detect", output)
    run("rescore", model, source, "--images", "new/images", "--out", tmp_path / source.name)
    read = text_rows if source.is_dir() else json_rows
    before, after = read(source), read(tmp_path / source.name)
    assert [row[:2] for row in after] == [row[:2] for row in before]
    assert_rescored_as_their_classes(model, before, np.array([row[-1] for row in after]))


def test_the_documented_commands_raise_ap_on_new_images():
    files = ("--detections", "rescored", "--baseline", "runs/detect/predict/labels")
    figures = json.loads(run("evaluate", "--annotations", "new.yaml", *files, "--json"))
    assert figures["baseline_AP"] > 0.1 and figures["AP_change"] > 0


@pytest.fixture(scope="module")
def results(ultralytics):
    return ultralytics.YOLO("best.pt")("new/images", conf=0.001, verbose=False)


def test_live_results_are_rescored_as_their_classes(model, results, supervision):
    rescorer, sizes = Rescorer.load(model), [(HEIGHT, WIDTH)] * len(results)
    tables = [result.boxes.data for result in results]
    converted = [supervision.Detections.from_ultralytics(result) for result in results]
    for scores in (
        [result.boxes.conf for result in rescorer(results)],
        [table[:, 4] for table in rescorer(tables, sizes)],
        [detections.confidence for detections in rescorer(converted, sizes)],
    ):
        assert_rescored_as_their_classes(model, live_rows(results), np.concatenate(scores))


def test_an_exported_model_keeps_the_same_live_rows(results):
    pytest.importorskip("onnxscript")
    run("export", "model", "--out", "model.onnx")
    folder, exported = (Rescorer.load(path)(results, keep=True) for path in ("model", "model.onnx"))
    assert 0 < len(live_rows(exported)) < len(live_rows(results))
    for one, other in zip(folder, exported, strict=True):
        assert other.boxes.data.numpy() == pytest.approx(one.boxes.data.numpy(), abs=1e-5)


def test_the_documented_tracker_gets_the_new_scores(supervision):
    pytest.importorskip("trackers")
    import cv2

    # The tracker starts a track only from a sure box.
    surest, *_ = max(text_rows(Path("rescored")), key=lambda row: row[-1])
    frame = cv2.imread(f"new/images/{surest}.png")
    video = supervision.VideoInfo(WIDTH, HEIGHT, fps=10)
    with supervision.VideoSink("street.mp4", video) as sink:
        for step in range(6):
            sink.write_frame(np.roll(frame, step, axis=1))
    [example] = [code for code in snippets("python.md", "python") if "tracker" in code]
    names = {}
    exec(example, names)
    tracked, raw = names["tracked"], names["result"].boxes.conf.numpy()
    assert (tracked.tracker_id >= 0).any()
    assert np.isin(tracked.confidence, names["rescored"].boxes.conf).all()
    assert not np.isin(tracked.confidence, raw).all()


def test_the_documented_views_are_fitted_on_and_fused(supervision):
    shutil.copy("new/images/new000.png", "street.png")
    write, fuse = (code for code in snippets("python.md", "python") if "views" in code)
    names = {}
    exec(write, names)
    run_lines(snippets("python.md", "sh")[0])
    exec(fuse, names)
    fused, frame = names["fused"], names["frame"]
    assert np.array_equal(fused.orig_img, frame) and fused.plot().shape == frame.shape

    sources = names["views"].write("new/images", "new-views")
    run("fuse", "views-model", *sources, "--out", "fused.npz")
    files = ("--detections", "fused.npz", "--baseline", sources[0])
    assert (
        json.loads(run("evaluate", "--annotations", "new.yaml", *files, "--json"))["AP_change"] > 0
    )
    saved = np.load("fused.npz")
    scores = np.sort(saved["score"][saved["image_id"] == "new000"])[::-1]
    assert fused.boxes.conf.numpy() == pytest.approx(scores, abs=1e-3)
