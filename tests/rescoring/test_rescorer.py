"""`Rescorer` in a live pipeline."""

import copy
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from lightning_ctx import Rescorer
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.geometry import to_corners
from lightning_ctx.synthetic.detector import SimulatedDetector
from lightning_ctx.synthetic.scenes import CLASSES, make_scenes
from tests.formats.models import save_random_model
from tests.rescoring.rescorers import THRESHOLDS, random_rescorer, relabelling, with_card

SIZE = (128, 200)  # height, width
EMPTY = {"boxes": torch.empty(0, 4), "scores": torch.empty(0), "labels": torch.empty(0).long()}


@pytest.fixture(scope="module")
def rescorer(tmp_path_factory):
    return random_rescorer(tmp_path_factory.mktemp("live") / "model")


@pytest.fixture(scope="module")
def detections():
    found = SimulatedDetector().detect(make_scenes(4, 0))
    found = found.take(np.lexsort((found.boxes[:, 0], found.image)))  # not by score
    return replace(found, images=replace(found.images, sizes=np.tile(SIZE[::-1], (4, 1)) * 1.0))


def predictions(detections, convert=torch.as_tensor):
    parts = [detections.take(detections.image == image) for image in range(len(detections.images))]
    return [
        {
            "boxes": convert(to_corners(part.boxes).astype(np.float32)),
            "scores": convert(part.scores.astype(np.float32)),
            "labels": convert(part.label + 1),
        }
        for part in parts
    ]


@pytest.mark.parametrize("refine_boxes", [False, True])
@pytest.mark.parametrize("convert", [torch.as_tensor, np.asarray])
def test_a_call_equals_rescoring_the_file(rescorer, detections, convert, refine_boxes):
    given = predictions(detections, convert)
    kept = copy.deepcopy(given)
    results = rescorer(given, [SIZE] * 4, refine_boxes=refine_boxes)
    expected = predictions(rescorer.rescore(detections, refine_boxes), convert)
    for result, wanted, entry, before in zip(results, expected, given, kept, strict=True):
        for key in entry:
            assert (type(result[key]), result[key].dtype) == (type(entry[key]), entry[key].dtype)
            assert np.asarray(result[key]) == pytest.approx(np.asarray(wanted[key]), abs=1e-4)
            assert (entry[key] == before[key]).all()
        assert (result["scores"] != entry["scores"]).all()
        assert bool((result["boxes"] != entry["boxes"]).any()) == refine_boxes


def test_one_image_or_many_with_empty_ones(rescorer, detections):
    image = predictions(detections)[0] | {"masks": "passed on"}
    alone = rescorer(image, SIZE)
    first, second, third = rescorer([EMPTY, image, EMPTY], image_sizes=[SIZE] * 3)
    assert torch.allclose(alone["scores"], second["scores"]) and second["masks"] == "passed on"
    assert first["boxes"].shape == third["boxes"].shape == (0, 4)
    assert rescorer(EMPTY, SIZE, refine_boxes=True)["scores"].shape == (0,)
    assert rescorer([], []) == []
    _, bare = rescorer([image, {"scores": []}], [SIZE] * 2, refine_boxes=True, keep=True)
    assert bare.keys() == {"scores"} and not len(bare["scores"])
    assert rescorer(np.array([]), SIZE).shape == (0, 6)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_comes_back_wider(rescorer, detections, dtype):
    image = predictions(detections)[0]
    image["scores"] = image["scores"].to(dtype).requires_grad_()
    assert rescorer(image, SIZE)["scores"].dtype == torch.float32


def as_table(image):
    return np.column_stack([image["boxes"], image["scores"], image["labels"]]).astype(np.float32)


@pytest.mark.parametrize("convert", [torch.as_tensor, np.asarray])
def test_an_array_gives_what_a_dict_gives(rescorer, detections, convert):
    images = predictions(detections, np.asarray)
    tables = [convert(as_table(image)) for image in images]
    options = {"image_sizes": [SIZE] * 4, "refine_boxes": True, "keep": True}
    results, wanted = rescorer(tables, **options), rescorer(images, **options)
    for result, table, image, same in zip(results, tables, images, wanted, strict=True):
        assert (type(result), result.dtype) == (type(table), table.dtype)
        assert np.array_equal(result, as_table(same))
        assert np.array_equal(table, as_table(image))


def test_keep_drops_rows_under_their_threshold_from_every_field(rescorer, detections):
    image = predictions(detections)[0]
    count = len(image["scores"])
    image |= {"masks": torch.rand(count, 1, 2, 2), "ids": list(range(count)), "note": "x" * count}
    whole, kept = rescorer(image, SIZE), rescorer(image, SIZE, keep=True)
    rows = [
        row for row in range(count) if whole["scores"][row] >= THRESHOLDS[whole["labels"][row] - 1]
    ]
    assert 0 < len(rows) < count
    assert (kept["ids"], kept["note"]) == (rows, image["note"])
    for key in ("boxes", "scores", "labels", "masks"):
        assert torch.equal(kept[key], whole[key][rows])


def test_keep_works_where_scores_are_kept_and_needs_thresholds(rescorer):
    image = {"boxes": [[0, 0, 9, 9]] * 2, "scores": [0.9, 0.1], "labels": [1, 1]}
    plain = with_card(rescorer, blend=None, thresholds=(0.5,) * len(CLASSES))
    kept = plain(image | {"orig_size": np.array(SIZE)}, SIZE, keep=True)
    assert kept["scores"].tolist() == [0.9] and tuple(kept["orig_size"]) == SIZE
    with pytest.raises(InputError, match="no thresholds"):
        with_card(rescorer, blend=None)(image, SIZE, keep=True)


@pytest.mark.parametrize(
    "numbering",
    [{"detector_ids": tuple(range(len(CLASSES)))}, {"fitted_on": "ultralytics from 1"}],
)
def test_labels_are_the_live_detectors_own_numbers(rescorer, detections, numbering):
    from_zero = with_card(rescorer, classes=replace(CLASSES, **numbering))
    image = predictions(detections)[0]
    counted_from_zero = image | {"labels": image["labels"] - 1}
    assert torch.equal(
        from_zero(counted_from_zero, SIZE)["scores"], rescorer(image, SIZE)["scores"]
    )
    table = relabelling(from_zero)(as_table(counted_from_zero), SIZE, relabel=True)
    assert np.array_equal(table[:, 5], image["labels"] % len(CLASSES))


def test_the_default_dtype_and_pickling_change_nothing(rescorer, detections, tmp_path):
    image = predictions(detections)[0]
    wanted = rescorer(image, SIZE, refine_boxes=True)
    folder = save_random_model(tmp_path / "model", CLASSES)
    torch.set_default_dtype(torch.float64)
    try:
        for same in (rescorer, Rescorer.load(folder), pickle.loads(pickle.dumps(rescorer))):
            result = same(image, SIZE, refine_boxes=True)
            assert all(torch.allclose(result[key], wanted[key]) for key in image)
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    ("change", "size", "message"),
    [
        ({"scores": [0.5, np.nan]}, SIZE, "image 1, row 1: the score is nan"),
        ({"scores": [3.0, 0.5]}, SIZE, "row 0: the score 3.0 is outside"),
        ({"scores": None}, SIZE, "image 1: 'scores' is missing"),
        ({"labels": [1, 99]}, SIZE, "image 1: row 1 has the class 99, which is not among"),
        ({"labels": [1, 1.5]}, SIZE, "the class 1.5"),
        ({"labels": ["car", "sun"]}, SIZE, "'labels' must hold numbers"),
        ({"boxes": [[0, 0, 9, 9], [0, 0, 9, np.inf]]}, SIZE, "NaN or infinite"),
        ({"boxes": [[0, 0, 9, 9]]}, SIZE, r"shape \(1, 4\), not \(2, 4\)"),
        ({"boxes": [[0, 0, 9, 9], [1]]}, SIZE, "'boxes' must hold numbers"),
        ({"boxes": [[150, 40, 30, 20], [160, 9, 9, 30]]}, SIZE, "negative size"),
        ({"boxes": [[0.1, 0.2, 0.5, 0.6]] * 2}, SIZE, "from 0 to 1"),
        ({}, SIZE[::-1], "width and height swapped"),
        ({}, (0, 128), "height, width"),
        ({}, (np.nan, 128), "height, width"),
    ],
)
def test_bad_input_is_named(rescorer, change, size, message):
    image = {"boxes": [[150, 40, 180, 60]] * 2, "scores": [0.9, 0.5], "labels": [1, 2]}
    assert len(rescorer(image, SIZE)["scores"]) == 2
    with pytest.raises(InputError, match=message):
        rescorer([EMPTY, image | change], [SIZE, size])


@pytest.mark.parametrize(
    ("given", "size", "message"),
    [
        (np.ones((2, 6)), None, "image_sizes needs"),
        (np.ones((2, 6)), (*SIZE, 3), "image_sizes needs"),
        (np.ones((2, 7)), SIZE, r"shape \(2, 7\), not \(N, 6\)"),
        (np.ones((5001, 6)), SIZE, "the limit of 5,000"),
        (iter([]), SIZE, "cannot rescore a list_iterator"),
    ],
)
def test_a_wrong_call_is_named(rescorer, given, size, message):
    with pytest.raises(InputError, match=message):
        rescorer(given, size)


@pytest.mark.parametrize(
    "box", [[0, 0, 1, 1], [5, 5, 5, 5], [-300, -90, 900, 700], [210, 9, 230, 30]]
)
def test_one_odd_but_honest_box_passes(rescorer, box):
    result = rescorer(np.array([[*box, 0.5, 1]]), SIZE)
    assert result[0, :4].tolist() == box and 0 < result[0, 4] < 1


def test_an_exported_model_in_a_live_call_imports_no_torch():
    pytest.importorskip("onnxruntime")
    code = (
        "import sys, numpy as np; from lightning_ctx import Rescorer;"
        "rescorer = Rescorer.load('tests/stored/onnx-1/model.onnx');"
        "rescorer(np.array([[4, 5, 30, 40, 0.6, 1]]), (128, 128), refine_boxes=True);"
        "assert not {'torch', 'ultralytics', 'supervision'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2], check=True)
