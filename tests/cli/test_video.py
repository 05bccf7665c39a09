"""`rescore` with a video model, on every form."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from lightning_ctx import formats
from lightning_ctx.core.errors import InputError
from lightning_ctx.linking.frames import Video
from lightning_ctx.rescoring.card import Blend
from tests.cli.commands import run, said
from tests.formats.forms import DETECTION_FORMS, as_ultralytics, content, save, save_detections
from tests.formats.models import save_random_model
from tests.formats.videos import MISSED, labelled_every, make_videos, save_mot

COCO, RESULTS = make_videos()
FILLING = replace(Blend.uncalibrated(np.ones(2)), fills_gaps=True)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("video")
    truth = formats.read_annotations(save(home / "truth.json", COCO))
    for name, live, blend in (
        ("model", False, FILLING),
        ("live", True, replace(FILLING, fills_gaps=False)),
        ("no-gain", False, replace(FILLING, fills_gaps=False)),
    ):
        video = Video(live, least_continuity=0.3)
        fields = {"video": video, "blend": blend, "moved_blend": None, "relabel_blend": None}
        save_random_model(home / name, truth.classes, members=len(video.steps), **fields)
    results = save(home / "results.json", RESULTS)
    run("rescore", home / "model", results, *options(home, home / "filled.json"), "--fill-gaps")
    return home


def options(home, out):
    return "--images", home / "truth.json", "--out", out


def read(home, path):
    return formats.read_pair(home / "truth.json", path)[1]


def assert_close(one, other):
    def numbers(rows):
        return [[*box, score] for _, _, box, score in content(rows)]

    assert np.array_equal(one.counts(), other.counts())
    np.testing.assert_allclose(numbers(one), numbers(other), atol=1e-4)


def test_the_rows_stay_and_added_ones_are_marked(home, tmp_path):
    run("rescore", home / "model", home / "results.json", *options(home, tmp_path / "same.json"))
    same, filled = (
        json.loads(p.read_text()) for p in (tmp_path / "same.json", home / "filled.json")
    )
    assert [row["bbox"] for row in same] == [row["bbox"] for row in RESULTS] and same != RESULTS
    added = filled[len(same) :]
    assert filled[: len(same)] == same and all(row["added"] is True for row in added)
    assert sorted(row["image_id"] for row in added) == [MISSED] * 3 + [30 + MISSED] * 3


@pytest.mark.parametrize("form", [*DETECTION_FORMS, "ultralytics", "mot"])
def test_every_form_gets_the_same_added_rows(home, tmp_path, form):
    if form == "mot":
        source = save_mot(tmp_path / "mot", COCO, RESULTS)
    elif form == "ultralytics":
        source = save(tmp_path / "predictions.json", as_ultralytics(COCO, RESULTS, file_names=True))
    else:
        source = save_detections(form, tmp_path, COCO, RESULTS)
    for empty in source.glob(f"*_{MISSED}.txt") if source.is_dir() else ():
        empty.unlink()
    out = tmp_path / f"out-{source.name}"
    for _ in range(2):  # an earlier result may be replaced
        run("rescore", home / "model", source, *options(home, out), "--fill-gaps")
    assert_close(read(home, out), read(home, home / "filled.json"))
    if form == "npz":
        assert np.load(out)["added"].tolist() == [False] * len(RESULTS) + [True] * 6
    elif form == "mot":
        rows = np.loadtxt(out / "day/det/det.txt", delimiter=",")
        assert (
            rows[rows[:, 1] == -2, 0].tolist() == [MISSED] * 3 and (np.diff(rows[:, 0]) >= 0).all()
        )
    elif source.is_dir():
        assert sum(map(len, json.loads((out / "added.json").read_text()).values())) == 6


def test_the_text_of_yolo_predict_needs_only_a_size(home, tmp_path):
    source = save_detections("yolo", tmp_path, COCO, RESULTS)
    for empty in source.glob(f"*_{MISSED}.txt"):
        empty.unlink()
    out = tmp_path / "out"
    run("rescore", home / "model", source, "--images=400x300", "--fill-gaps", "--out", out)
    assert_close(read(home, out), read(home, home / "filled.json"))
    assert json.loads((out / "added.json").read_text())[f"day_{MISSED}.txt"] == [1, 2, 3]


@pytest.mark.parametrize(("model", "reason"), [("live", "a live model"), ("no-gain", "no gain")])
def test_it_says_why_no_gap_is_filled(home, tmp_path, model, reason):
    out = tmp_path / "out.json"
    notes = said("rescore", home / model, home / "results.json", *options(home, out), "--fill-gaps")
    assert reason in notes and "frames stay" not in notes and len(read(home, out)) == len(RESULTS)


@pytest.mark.parametrize("images", ["truth.json", "400x300"])
def test_no_rows_give_no_rows(home, tmp_path, images, monkeypatch):
    monkeypatch.chdir(home)
    out = tmp_path / "out.json"
    run(
        "rescore",
        "model",
        save(tmp_path / "none.json", []),
        "--images",
        images,
        "--fill-gaps",
        "--out",
        out,
    )
    assert out.read_text() == "[]"


def test_stills_keep_their_scores(home, tmp_path):
    out = tmp_path / "out.json"
    command = "rescore", home / "model", home / "results.json", "--fill-gaps", "--out", out
    assert "have no order" in said(*command, "--images=400x300")
    assert json.loads(out.read_text()) == RESULTS
    shuffled = [
        image | {"video_id": 0, "frame_id": 2 * (7 * image["frame_id"] % 30) + image["video_id"]}
        for image in COCO["images"]
    ]
    stills = save(tmp_path / "stills.json", {"images": shuffled})
    assert "58 of 58 frames stay as they are" in said(*command, "--images", stills)
    assert json.loads(out.read_text()) == RESULTS


def test_evaluate_counts_only_the_labelled_frames(home, tmp_path):
    def figures(annotations, *more):
        paths = (
            "--annotations",
            save(tmp_path / "a.json", annotations),
            "--detections",
            home / "filled.json",
        )
        return "evaluate", *paths, "--json", *more

    sparse = labelled_every(3, COCO, listing_all=True)
    assert run(*figures(sparse, "--video")) == run(*figures(labelled_every(3, COCO)))
    assert "seem unlabelled; give --video" in said(*figures(sparse))


def test_a_report_on_frames_shows_flicker(home, tmp_path):
    command = "report", "--annotations", home / "truth.json", "--out", tmp_path / "report.html"
    command += "--detections", home / "filled.json", "--baseline", home / "results.json"
    run(*command, "--resamples=2")
    assert "Flicker" in (tmp_path / "report.html").read_text()
    with pytest.raises(InputError, match="leave out --model"):
        run(*command, "--model", home / "model")


def test_fit_on_sparse_labels_gives_a_video_model_and_a_report(tmp_path):
    coco, results = make_videos(frames=20, names="abcde")
    paths = (
        save(tmp_path / "a.json", labelled_every(2, coco, True)),
        save(tmp_path / "d.json", results),
    )
    notes = said(
        *("fit", "--annotations", paths[0], "--detections", paths[1], "--video", "--live"),
        *("--out", tmp_path / "model", "--report", tmp_path / "report.html"),
        *("--set", "recipe.epochs=1", "--set", "report.resamples=2"),
    )
    assert "100 frames of 5 videos, 50 of them labelled" in notes
    assert json.loads((tmp_path / "model/model.json").read_text())["video"]["live"]
    assert (tmp_path / "report.html").is_file()


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["--live"], "give --video --live"),
        (["--video", "--detections=other.json"], "--video takes one source"),
        (["--video", "--model=mlp"], "only relation"),
        (["--detections=b.json", *["--classes=names.txt"] * 3], "given 3 times"),
    ],
)
def test_senseless_options_are_refused(more, cause):
    with pytest.raises(InputError, match=cause):
        run("fit", "--annotations=a.json", "--detections=d.json", "--out", Path("model"), *more)
