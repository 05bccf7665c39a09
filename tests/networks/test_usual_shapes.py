"""How `relation` compares a box with the objects of its class."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from lightning_ctx.core.geometry import to_corners
from lightning_ctx.networks.relation_classes import LEAST_SPREAD, PSEUDO_OBJECTS, UsualShapes
from lightning_ctx.networks.relation_features import Layout, stacked
from lightning_ctx.synthetic.scenes import NAMES, SIZE, make_scenes

CAR, SUN = NAMES.index("car"), NAMES.index("sun")


def adapted(scenes):
    shapes = UsualShapes(len(NAMES))
    shapes.adapt(scenes)
    return shapes.eval()


def traits_of(boxes):
    left, top, right, bottom = to_corners(boxes).clip(0, SIZE).T
    width, height = np.maximum(right - left, 1), np.maximum(bottom - top, 1)
    share, height_in_image = np.sqrt(width * height) / SIZE, (top + bottom) / 2 / SIZE
    return np.column_stack([np.log(share), np.log(width / height), height_in_image])


def test_each_class_has_its_own_mean_and_spread_drawn_toward_all():
    scenes = make_scenes(60, 0)
    scenes = scenes.take(scenes.label != SUN)
    shapes, every = adapted(scenes), traits_of(scenes.boxes)
    for label in range(len(NAMES)):
        own = every[scenes.label == label]
        count = len(own) + PSEUDO_OBJECTS
        mean = (own.sum(0) + PSEUDO_OBJECTS * every.mean(0)) / count
        variance = (((own - mean) ** 2).sum(0) + PSEUDO_OBJECTS * every.var(0)) / count
        assert shapes.means[:, label].numpy() == pytest.approx(mean, abs=1e-5)
        assert shapes.spreads[:, label].numpy() == pytest.approx(variance**0.5 + LEAST_SPREAD)


def test_a_car_is_usual_as_a_car_and_far_from_a_sun_at_any_image_size():
    scenes = make_scenes(200, 0)
    shapes, cars = adapted(scenes), to_corners(scenes.boxes[scenes.label == CAR])

    def distances(label, zoom=1):
        boxes = torch.tensor(cars * zoom).float()[None]
        layout = Layout.of_boxes(boxes, boxes[..., 0] * 0, torch.full((1, 2), SIZE * zoom))
        return (
            shapes(layout, torch.full((1, len(cars)), label))["distance_from_class"].mean().item()
        )

    assert distances(CAR) < 0.2 and distances(SUN) > 1
    assert distances(CAR, zoom=5.0) == pytest.approx(distances(CAR), abs=1e-4)


def test_training_hides_all_of_a_rows_shape_or_none_for_half_of_the_rows():
    scenes = make_scenes(200, 0)
    shapes, boxes = adapted(scenes), torch.tensor(to_corners(scenes.boxes)).float()[None]
    layout = Layout.of_boxes(boxes, boxes[..., 0] * 0, torch.full((1, 2), float(SIZE)))
    labels = torch.tensor(scenes.label).long()[None]
    whole = stacked(shapes(layout, labels))
    torch.manual_seed(0)
    in_training = stacked(shapes.train()(layout, labels))
    hidden = (in_training == 0).all(0)
    assert torch.equal(in_training, whole * ~hidden) and whole.any(0).all()
    assert hidden.float().mean() == pytest.approx(0.5, abs=0.05)


def test_annotations_of_crowds_alone_leave_finite_values():
    scenes = make_scenes(3, 0)
    shapes = adapted(replace(scenes, crowd=np.ones(len(scenes), bool)))
    assert shapes.means.isfinite().all() and (shapes.spreads > 0).all()
