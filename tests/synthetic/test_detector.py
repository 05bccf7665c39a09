from dataclasses import replace

import numpy as np
import pytest

from lightning_ctx import formats
from lightning_ctx.core.geometry import overlaps, to_corners
from lightning_ctx.metrics.summary import evaluate
from lightning_ctx.synthetic import detector
from lightning_ctx.synthetic.detector import SimulatedDetector
from lightning_ctx.synthetic.scenes import NAMES, SIZE, annotate, make_scenes
from lightning_ctx.training.config import compose_config

CAR = ("car", 60, 90, 30, 16)


@pytest.fixture(scope="module")
def scenes():
    return make_scenes(300, 0)


def test_rows_are_valid_and_follow_from_the_seed(scenes):
    found, again, other = (SimulatedDetector(seed, keep=15).detect(scenes) for seed in (0, 0, 1))
    assert found.scores.tolist() == again.scores.tolist() != other.scores.tolist()
    assert found.counts().max() == 15
    corners = to_corners(found.boxes)
    assert corners.min() >= 0 and corners.max() <= SIZE + 0.011 and found.boxes[:, 2:].min() >= 1
    assert found.class_scores.shape == (len(found), len(NAMES))
    assert 0 < found.scores.min() < found.scores.max() < 1
    own = found.class_scores[np.arange(len(found)), found.label]
    assert (own == found.class_scores.max(1)).all()
    np.testing.assert_allclose(own, found.scores, atol=1e-3)


def test_it_makes_every_kind_of_error():
    cars = annotate([[CAR]] * 1000)
    found = SimulatedDetector().detect(cars)
    _, fit = overlaps(found, cars, 0.01, same_class=False).best(len(found))
    on_car = found.take(fit >= 0.5)
    assert (on_car.counts() == 0).sum() > 10 and (on_car.counts() > 1).sum() > 100
    assert ((fit > 0.1) & (fit < 0.5)).sum() > 100 and (fit == 0).sum() > 1000
    labels = np.bincount(on_car.label, minlength=len(NAMES))
    assert [NAMES[label] for label in np.argsort(-labels)[:2]] == ["car", "truck"]


def test_errors_depend_on_size_and_not_on_neighbours():
    def mean_score(*scene):
        found = SimulatedDetector(duplicates=0, loose=0, background=0).detect(
            annotate([scene] * 3000)
        )
        return found.scores[found.boxes[:, 0] > 45].mean()

    alone = mean_score(CAR)
    for neighbour in ("person", "airplane"):
        assert mean_score(CAR, (neighbour, 20, 86, 10, 20)) == pytest.approx(alone, abs=0.02)
    assert mean_score(("car", 60, 90, 12, 6)) < alone - 0.05


def test_parts_join_up_over_the_right_images(scenes, monkeypatch):
    monkeypatch.setattr(detector, "IMAGES_AT_ONCE", 70)
    exact = SimulatedDetector(jitter=0, duplicates=0, loose=0, background=0).detect(scenes)
    assert exact.image.max() == 299
    assert overlaps(exact, scenes, 0.1, same_class=False).best(len(exact))[1].min() > 0.99


def test_crowds_and_empty_images_give_no_rows(scenes):
    crowds = replace(scenes, crowd=np.ones(len(scenes), bool))
    assert not len(SimulatedDetector().detect(crowds))
    assert not len(SimulatedDetector().detect(annotate([[], []])))


def test_its_settings_for_coco_give_about_retinanets_ap(shared):
    layouts = formats.read_annotations(shared / "data/coco/train2017-layouts.json.gz")
    layouts = layouts.on_images(np.arange(0, len(layouts.images), 60))
    settings = compose_config("mlp", ["data=simulated"])["data"]["detector"]
    found = SimulatedDetector(**settings).detect(layouts)
    assert np.median(found.counts()) == 100
    assert evaluate(layouts, found).figures["AP"] == pytest.approx(0.347, abs=0.02)
