"""Boxes that do not go with their labels, on scenes whose layouts differ as real ones do."""

import numpy as np
import pytest

from lightning_ctx import InputError
from tests.formats import forms
from tests.formats.forms import changed

WIDTH, HEIGHT = 1280, 720


@pytest.fixture
def scenes(files):
    files.coco, files.results = scattered(seed=0)
    files.resave()
    return files


def scattered(seed, images=60):
    random = np.random.default_rng(seed)
    coco, _ = forms.make_scene(images)
    coco["images"] = changed(coco["images"], width=WIDTH, height=HEIGHT)
    results = []
    for row in coco["annotations"]:
        row["bbox"] = random.uniform((0, 0, 60, 60), (1000, 450, 250, 250)).round(1).tolist()
        near = (row["bbox"] + random.uniform(0, 5, 4)).tolist()
        results.append(row | {"bbox": near, "score": random.uniform(0.1, 1)})
    return coco, results


def scaled(x_scale, y_scale, top=0):
    return lambda b: [b[0] * x_scale, b[1] * y_scale + top, b[2] * x_scale, b[3] * y_scale]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"bbox": scaled(640 / WIDTH, 640 / HEIGHT)}, "640 x 640, not scaled back"),
        ({"bbox": scaled(0.5, 0.5, top=140)}, "640 x 640, letterboxed"),
        ({"bbox": scaled(2, 2)}, "twice the size"),
        ({"bbox": lambda b: [b[1], b[0], b[3], b[2]]}, r"\[y, x, height, width\]"),
        ({"image_id": lambda id: id + 1}, "ids off by one"),
        ({"image_id": lambda id: id - 1}, "ids off by one"),
    ],
)
def test_the_likely_cause_is_named(scenes, change, cause):
    with pytest.raises(InputError, match=rf"detections\.json, row \d+: .*{cause}"):
        scenes.read(None, changed(scenes.results, **change))


@pytest.mark.parametrize("side", ["labels", "detections"])
def test_yolo_boxes_from_the_top_left(scenes, side):
    rows = {"labels": scenes.coco["annotations"], "detections": scenes.results}
    rows[side] = changed(rows[side], bbox=lambda b: [b[0] - b[2] / 2, b[1] - b[3] / 2, *b[2:]])
    folders = [forms.save_yolo(scenes.folder / name, scenes.coco, rows[name]) for name in rows]
    with pytest.raises(InputError, match="from the top left"):
        scenes.read(*folders, images=scenes.annotations)


@pytest.mark.parametrize("seed", range(1, 6))
def test_another_split_with_the_same_names(scenes, seed):
    with pytest.raises(InputError, match=r"by chance.*another split"):
        scenes.read(None, scattered(seed)[1])


@pytest.mark.parametrize("seed", range(1, 6))
def test_a_weak_detector_is_read(scenes, seed):
    """One box in six is right, and its score does not tell which."""
    rows = [
        right if number % 6 == 0 else wrong
        for number, (right, wrong) in enumerate(
            zip(scenes.results, scattered(seed)[1], strict=True)
        )
    ]
    assert len(scenes.read(None, rows)[1]) == len(rows)


def test_a_fixed_camera_where_chance_finds_as_much(scenes):
    still = scenes.coco["annotations"][:4]
    objects = [row | {"image_id": id} for id in range(1, 61) for row in still]
    found = [row | {"score": 0.9} for row in objects[::4]]
    stray = [row | {"bbox": [600, 5, 9, 9 + n], "score": 0.5} for row in found for n in range(2)]
    assert len(scenes.read(scenes.coco | {"annotations": objects}, found + stray)[1]) == 180


def test_a_cut_at_a_quarter_gets_a_line_on_weak_detections(scenes, capsys):
    scenes.read()
    assert "conf=0.001" not in capsys.readouterr().err
    scenes.read(None, [row for row in scenes.results if row["score"] >= 0.25])
    assert "conf=0.001" in capsys.readouterr().err
