"""Reading then writing loses nothing, and mangled input gives a message, never a traceback."""

import contextlib
import json
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightning_ctx import InputError, formats
from tests.formats import forms
from tests.formats.forms import DETECTION_FORMS, Files, save_detections

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

ROWS = st.lists(
    st.fixed_dictionaries(
        {
            "image_id": st.integers(1, 12),
            "category_id": st.integers(1, 4),
            "bbox": st.tuples(*[st.floats(-20, 100)] * 2, *[st.floats(3, 60)] * 2).map(list),
            "score": st.floats(0, 1),
        }
    ),
    max_size=12,
    unique_by=lambda row: row["score"],  # text counts a repeated line once
)
TOKENS = [b"", b"nan", b"-inf", b"1e999", b"-1", b"9" * 30, b"null", b'"', b"[", b"{", b",", b"\n"]
TOKENS += [b" ", b"\0", b"\xff", b"<", b"&", b": ", b"*a", b"1e308"]
VALUES = [None, True, -1, 0, 0.5, 1e308, 10**30, float("nan"), "", "x", "1", [], [[]], {}]


@pytest.mark.parametrize("form", DETECTION_FORMS)
@given(rows=ROWS, seed=st.integers(0, 9))
def test_reading_then_writing_loses_nothing(form, rows, seed):
    with tempfile.TemporaryDirectory() as folder:
        files = Files(Path(folder))
        path = save_detections(form, files.folder, files.coco, rows)
        model = files.read()[1].classes
        model = replace(model, detector_ids=(0, 1, 2, 3)) if form == "yolo" else model
        source = formats.open_for_rescoring(path, model, images=files.annotations)
        assert sorted(source.detections.scores) == sorted(row["score"] for row in rows)
        scores = np.random.default_rng(seed).random(len(rows)) ** 40
        out = path.with_name(f"new-{path.name}")
        source.write(out, replace(source.detections, scores=scores))
        again = formats.open_for_rescoring(out, model, images=files.annotations).detections
        assert np.array_equal(again.scores, scores)
        for column in "image", "label", "boxes":
            assert np.array_equal(getattr(again, column), getattr(source.detections, column))


def read_or_refuse(files, annotations, detections):
    """Whatever is accepted is sound. Anything but InputError fails the test."""
    with contextlib.suppress(InputError):
        for rows in files.read(annotations, detections):
            assert np.isfinite(rows.boxes).all()
            assert (rows.images.sizes > 0).all()
            assert (rows.label >= 0).all()
        assert ((rows.scores >= 0) & (rows.scores <= 1)).all()
    if detections:
        with contextlib.suppress(InputError):
            source = files.open(detections)
            source.write(detections.with_name(f"new-{detections.name}"), source.detections)


def sample(files, form):
    """Paths to read as annotations and detections, and the file among them to mangle."""
    if form in DETECTION_FORMS:
        path = save_detections(form, files.folder, files.coco, files.results)
        return None, path, min(path.iterdir()) if path.is_dir() else path
    if form == "coco":
        path = forms.save(files.folder / "other.json", files.coco)
        return path, None, path
    if form == "xml":
        folder = forms.save_voc(files.folder / "xml", files.coco)
        return folder, None, folder / "000001.xml"
    pictures = forms.save_pictures(files.folder / "images", files.coco)
    labels = forms.save_yolo(files.folder / "labels", files.coco, files.coco["annotations"])
    data = forms.save_names(files.folder / "data.yaml", ["val: images", "names: [a, b, c, d]"])
    targets = {"yaml": data, "labels": labels / "000001.txt", "picture": pictures / "000001.jpg"}
    return data, None, targets[form]


@pytest.mark.parametrize("form", [*DETECTION_FORMS, "coco", "xml", "yaml", "labels", "picture"])
def test_mangled_bytes(files, form):
    annotations, detections, target = sample(files, form)
    clean, random = target.read_bytes(), np.random.default_rng(0)
    for _ in range(120):
        start = random.integers(len(clean))
        token = TOKENS[random.integers(len(TOKENS))] if random.random() < 0.7 else random.bytes(2)
        cut = random.choice([0, 1, len(token), 8, len(clean)], p=[0.2, 0.2, 0.35, 0.2, 0.05])
        target.write_bytes(clean[:start] + token + clean[start + cut :])
        read_or_refuse(files, annotations, detections)


@pytest.mark.parametrize("member", ["images", "categories", "annotations"])
def test_any_value_in_any_field(files, member):
    path = files.folder / "other.json"
    for rows, role in (files.coco["annotations"], (path, None)), (files.results, (None, path)):
        clean = files.coco | {"annotations": rows}
        first, *rest = clean[member]
        for value in VALUES:
            edits = [[first | {key: value}, *rest] for key in [*first, "file_name", "video_id"]]
            for edit in value, [value, *rest], *edits:
                path.write_text(json.dumps(clean | {member: edit}))
                read_or_refuse(files, *role)
