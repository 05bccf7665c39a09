import json
from dataclasses import replace

import numpy as np
import pytest

from lightning_ctx import InputError
from tests.formats import forms
from tests.formats.forms import DETECTION_FORMS, changed, content, save_detections


def opened(files, form, rows=None):
    path = save_detections(form, files.folder, files.coco, files.results if rows is None else rows)
    return files.open(path, classes=forms.save_names(files.folder / "names.txt")), path


def new_scores(source):
    scores = np.random.default_rng(1).random(len(source.detections))
    return replace(source.detections, scores=scores)


@pytest.mark.parametrize("form", DETECTION_FORMS)
def test_new_boxes_and_labels_are_written_in_the_files_own_terms(files, form):
    source, path = opened(files, form)
    rescored = new_scores(source)
    boxes, label = rescored.boxes.copy(), rescored.label.copy()
    boxes[::3] += 0.25
    label[4::10] = (label[4::10] + 1) % 4
    rescored = replace(rescored, boxes=boxes, label=label)
    out = path.with_name(f"new-{path.name}")
    source.write(out, rescored)
    assert content(files.read(None, out)[1]) == content(rescored)


@pytest.mark.parametrize("form", ["results", "full"])
def test_json_keeps_everything_but_the_score(files, form):
    extra = {"segmentation": {"counts": "a\\b"}, "keypoints": [np.nan, -np.inf], "note": "NaN é"}
    rows = changed(files.results[::-1], image_id=str, track=10**30, **extra)
    source, path = opened(files, form, rows)
    rescored = new_scores(source)
    source.write(files.folder / "out.json", rescored)
    expected = [row | {"score": score} for row, score in zip(rows, rescored.scores, strict=True)]
    expected = files.coco | {"annotations": expected} if form == "full" else expected
    assert json.dumps(json.loads((files.folder / "out.json").read_bytes())) == json.dumps(expected)
    assert path.exists()


def test_an_archive_keeps_everything_but_the_score(files):
    more = {"class_scores": np.full((60, 4), 0.1, np.float32), "class_ids": [4, 3, 2, 1], "x": [7]}
    path = forms.save_npz(files.folder / "d.npz", files.results, **more)
    source = files.open(path)
    source.write(files.folder / "out.npz", new_scores(source))
    before, after = np.load(path), np.load(files.folder / "out.npz")
    assert before.files == after.files
    differ = [name for name in before if before[name].tobytes() != after[name].tobytes()]
    assert differ == ["score"]


@pytest.mark.parametrize(("form", "column"), [("yolo", 5), ("devkit", 1)])
def test_text_keeps_every_other_field_as_spelled(files, form, column):
    def fields(folder):
        rows = {p.name: map(str.split, p.read_text().splitlines()) for p in folder.iterdir()}
        return {name: [r[:column] + r[column + 1 :] for r in lines] for name, lines in rows.items()}

    source, path = opened(files, form)
    source.write(files.folder / "out", new_scores(source))
    assert fields(files.folder / "out") == fields(path)


@pytest.mark.parametrize("form", DETECTION_FORMS)
def test_nothing_in_gives_nothing_out(files, form):
    source, path = opened(files, form, [])
    out = path.with_name(f"new-{path.name}")
    source.write(out, source.detections)
    assert len(files.read(None, out)[1]) == 0


@pytest.mark.parametrize("form", DETECTION_FORMS)
def test_the_input_is_never_replaced(files, form):
    source, path = opened(files, form)
    link = path.with_name(f"link-{path.name}")
    link.symlink_to(path)
    for out in path, link, files.folder:
        with pytest.raises(InputError, match="would replace the input"):
            source.write(out, source.detections)


@pytest.mark.parametrize(
    ("form", "name"), [("results", "out.npz"), ("npz", "out.json"), ("yolo", "out.json")]
)
def test_an_output_named_for_another_form(files, form, name):
    source, _ = opened(files, form)
    with pytest.raises(InputError, match="takes the form of"):
        source.write(files.folder / name, source.detections)


def test_only_an_earlier_result_is_replaced(files):
    source, _ = opened(files, "yolo")
    out = files.folder / "out"
    source.write(out, source.detections)
    source.write(out, new_scores(source))
    (out / "notes.md").write_text("mine")
    labels = forms.save_yolo(files.folder / "labels", files.coco, files.coco["annotations"])
    for folder in out, labels:
        before = {path: path.read_bytes() for path in folder.iterdir()}
        with pytest.raises(InputError, match="not an earlier result"):
            source.write(folder, source.detections)
        assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_nan_from_a_model_is_not_written(files):
    source, _ = opened(files, "results")
    with pytest.raises(InputError, match="NaN"):
        source.write(
            files.folder / "out.json", replace(source.detections, scores=np.full(60, np.nan))
        )
    assert not (files.folder / "out.json").exists()


def test_every_row_needs_its_images_size(files):
    with pytest.raises(InputError, match="has no size; give the images with --images"):
        files.open(files.detections, images=None)
    files.results[20]["image_id"] = 99
    with pytest.raises(InputError, match="row 21: image 99 is not in --images"):
        files.open(forms.save(files.folder / "other.json", files.results))


@pytest.mark.parametrize("form", DETECTION_FORMS)
def test_only_kept_rows_are_written_and_a_rerun_replaces_them(files, form):
    source, path = opened(files, form)
    out = path.with_name(f"new-{path.name}")
    rescored = replace(new_scores(source), boxes=source.detections.boxes + 0.5)
    for threshold in 0.8, 2, 0, 0.3:
        keep = rescored.scores >= threshold
        source.write(out, rescored, keep=keep)
        assert content(files.read(None, out)[1]) == content(rescored.take(keep))


def test_an_archives_other_columns_lose_the_same_rows(files):
    more = {"class_scores": np.eye(60, 4), "class_ids": [1, 2, 3, 4], "track": np.arange(60)}
    source = files.open(forms.save_npz(files.folder / "d.npz", files.results, **more))
    source.write(files.folder / "out.npz", source.detections, keep=np.arange(60) % 2 == 1)
    written = np.load(files.folder / "out.npz")
    assert written["track"].tolist() == list(range(1, 60, 2))
    assert np.array_equal(written["class_scores"], np.eye(60, 4)[1::2])


def test_another_detectors_rows_are_not_replaced(files):
    source, _ = opened(files, "yolo")
    others = changed(files.results[::2], bbox=lambda box: [box[0] + 30, *box[1:]])
    folder = forms.save_yolo(files.folder / "other", files.coco, others)
    with pytest.raises(InputError, match="not an earlier result"):
        source.write(folder, source.detections)
