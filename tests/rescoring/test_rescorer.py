"""`Rescorer` in a live pipeline."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

from lightning_ctx import Rescorer
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.geometry import to_corners
from lightning_ctx.rescoring.torch_model import TorchModel
from lightning_ctx.synthetic.detector import SimulatedDetector
from lightning_ctx.synthetic.scenes import CLASSES, make_scenes
from tests.formats.models import save_random_model

SIZE = (128, 200)  # height, width
EMPTY = {"boxes": torch.empty(0, 4), "scores": torch.empty(0), "labels": torch.empty(0).long()}


@pytest.fixture(scope="module")
def rescorer(tmp_path_factory):
    return Rescorer.load(save_random_model(tmp_path_factory.mktemp("live") / "model", CLASSES))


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


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_comes_back_wider(rescorer, detections, dtype):
    image = predictions(detections)[0]
    image["scores"] = image["scores"].to(dtype).requires_grad_()
    assert rescorer(image, SIZE)["scores"].dtype == torch.float32


def test_labels_are_the_detectors_own_numbers(rescorer, detections):
    classes = replace(CLASSES, detector_ids=tuple(range(len(CLASSES))))
    from_zero = Rescorer(
        TorchModel(replace(rescorer.card, classes=classes), rescorer.model.network)
    )
    image = predictions(detections)[0]
    result = from_zero(image | {"labels": image["labels"] - 1}, SIZE)
    assert torch.equal(result["scores"], rescorer(image, SIZE)["scores"])


@pytest.mark.parametrize(
    ("change", "size", "message"),
    [
        ({"scores": [0.5, np.nan]}, SIZE, "image 0, row 1: a score outside 0 to 1"),
        ({"scores": [3.0, 0.5]}, SIZE, "row 0: a score outside"),
        ({"labels": [1, 99]}, SIZE, "not among the model's classes"),
        ({"labels": ["car", "sun"]}, SIZE, "'labels' must hold numbers"),
        ({"boxes": [[0, 0, 9, 9], [0, 0, 9, np.inf]]}, SIZE, "not finite"),
        ({"boxes": [[0, 0, 9, 9]]}, SIZE, r"shape \(1, 4\), not \(2, 4\)"),
        ({"boxes": [[0, 0, 9, 9], [1]]}, SIZE, "'boxes' must hold numbers"),
        ({}, (128,), "height, width"),
        ({}, (0, 128), "height, width"),
    ],
)
def test_bad_input_is_named(rescorer, change, size, message):
    image = {"boxes": [[0, 0, 9, 9]] * 2, "scores": [0.9, 0.5], "labels": [1, 2]}
    assert len(rescorer(image, SIZE)["scores"]) == 2
    with pytest.raises(InputError, match=message):
        rescorer(image | change, size)
