"""Running an exported file. Never regenerate tests/stored/onnx-1/: later releases must read it.

Its expected scores and boxes are those of the folder that it was exported from, with moved boxes.
"""

import json
import os
import subprocess
import sys
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import numpy as np
import onnx
import pytest

from lightning_ctx import Rescorer, formats
from lightning_ctx.core.errors import InputError
from lightning_ctx.rescoring.exported_model import (
    BLANK_CHECKSUM,
    CARD_KEY,
    CHECKSUM_KEY,
    graph_labels,
)

STORED = Path(__file__).parents[1] / "stored"
FILE = STORED / "onnx-1" / "model.onnx"
ANNOTATIONS, DETECTIONS = STORED / "format-1/annotations.json", STORED / "format-1/detections.npz"
EXPECTED = dict(np.load(STORED / "onnx-1" / "expected.npz"))


@pytest.fixture(scope="module")
def detections():
    return formats.read_pair(ANNOTATIONS, DETECTIONS)[1]


def test_the_stored_file_gives_its_scores_boxes_and_kept_rows(detections):
    rescorer = Rescorer.load(FILE)
    order = np.random.default_rng(0).permutation(len(detections))  # mixes the images' rows
    rescored = rescorer.rescore(detections.take(order), refine_boxes=True)
    assert rescored.scores == pytest.approx(EXPECTED["scores"][order], abs=1e-5)
    assert rescored.boxes == pytest.approx(EXPECTED["boxes"][order], abs=1e-3)
    assert np.array_equal(rescorer.card.keep(rescored, refine_boxes=True), EXPECTED["keep"][order])


def test_an_image_alone_or_among_empty_ones_gives_the_same(detections):
    rescorer, rows = Rescorer.load(FILE), detections.image == 2
    for part in (detections.take(rows), detections.on_images(np.array([2]))):
        found = rescorer.rescore(part, refine_boxes=True)
        assert found.scores == pytest.approx(EXPECTED["scores"][rows], abs=1e-5)
    assert not len(rescorer.rescore(detections.take(slice(0)), refine_boxes=True))


def test_rescore_takes_the_file_without_torch_or_telemetry(tmp_path):
    code = """import atexit, os, sys
atexit.register(lambda: print(os.environ["ORT_DISABLE_TELEMETRY"], "torch" in sys.modules))
from lightning_ctx.cli import main
main()"""
    out = tmp_path / "rescored.npz"
    arguments = [
        "rescore",
        FILE,
        DETECTIONS,
        "--images",
        ANNOTATIONS,
        "--refine-boxes",
        "--out",
        out,
    ]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ORT_")}
    printed = subprocess.check_output([sys.executable, "-c", code, *arguments], env=environment)
    assert printed.split() == [b"1", b"False"]
    assert formats.read_pair(ANNOTATIONS, out)[1].scores == pytest.approx(
        EXPECTED["scores"], abs=1e-5
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "exported with --refine-boxes"),
        ({"refine_boxes": True, "relabel": True}, "cannot change labels"),
    ],
)
def test_what_the_file_cannot_do_is_refused(detections, options, message):
    with pytest.raises(InputError, match=message):
        Rescorer.load(FILE).rescore(detections, **options)


def test_a_class_without_a_live_number_has_a_label_that_no_detector_gives(detections):
    classes = replace(detections.classes.take([0, 1, 2]), detector_ids=(5, -1, -2))
    first, *spare = graph_labels(classes).tolist()
    assert first == 5 and len(set(spare)) == 2 and min(spare) > 2**53


def signed(model):
    """With a right checksum, as another program could write it."""
    (checksum,) = (entry for entry in model.metadata_props if entry.key == CHECKSUM_KEY)
    checksum.value = BLANK_CHECKSUM
    checksum.value = sha256(model.SerializeToString()).hexdigest()
    return model.SerializeToString()


def largest_tensor(model):
    return max(model.graph.initializer, key=lambda tensor: len(tensor.raw_data))


def with_a_changed_weight(model):
    weights = largest_tensor(model)
    weights.raw_data = b"1234" + weights.raw_data[4:]
    return model.SerializeToString()


def without_a_card(model):
    del model.metadata_props[:]
    return model.SerializeToString()


def with_a_newer_card(model):
    (card,) = (entry for entry in model.metadata_props if entry.key == CARD_KEY)
    card.value = json.dumps({"format": 99})
    return signed(model)


def with_external_weights(model):
    weights = largest_tensor(model)
    Path("weights.bin").write_bytes(weights.raw_data)
    onnx.external_data_helper.set_external_data(weights, "weights.bin")
    weights.ClearField("raw_data")
    return signed(model)


def with_a_custom_operator(model):
    model.graph.node[0].domain = "custom"
    model.opset_import.append(onnx.helper.make_opsetid("custom", 1))
    return signed(model)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda model: b"", "not a file that"),
        (without_a_card, "not a file that"),
        (lambda model: model.SerializeToString()[:5000], "cut-off"),
        (lambda model: model.SerializeToString()[:-9], "damaged"),
        (with_a_changed_weight, "has changed since"),
        (with_a_newer_card, "format 99 is unknown"),
        (with_external_weights, "damaged"),
        (with_a_custom_operator, "damaged"),
    ],
)
def test_a_foreign_or_damaged_file_is_refused(tmp_path, monkeypatch, capfd, spoil, message):
    monkeypatch.chdir(tmp_path)
    Path("whole.onnx").write_bytes(signed(onnx.load(FILE)))
    Rescorer.load("whole.onnx")
    Path("spoilt.onnx").write_bytes(spoil(onnx.load(FILE)))
    with pytest.raises(InputError, match=f"^spoilt.onnx: .*{message}"):
        Rescorer.load("spoilt.onnx")
    assert capfd.readouterr() == ("", "")
