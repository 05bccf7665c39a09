from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from torch.testing import assert_close

from lightning_ctx.core.errors import InputError
from lightning_ctx.networks import build_network
from lightning_ctx.networks.heatmap import FRAME, HeatmapFcn, Heatmaps, spot_extents
from lightning_ctx.training.config import compose_config
from tests.networks.images import CLASSES, SIDE, batch_of, image_lists, random_images
from tests.networks.losses import module_around

GRID, SAMPLES = 16, 200  # the reference takes this many points along each cell's side


def small_network(flatten_scores=0.0):
    torch.manual_seed(0)
    return HeatmapFcn(CLASSES, GRID, (4, 4), flatten_scores).eval()


def profiles(corners):
    """Sampled along x and y: each cell's share of the rectangle, and its mean of the Gaussian."""
    low, high = np.reshape(corners, (2, 2, 1)) * FRAME / SIDE
    points = (np.arange(GRID * SAMPLES) + 0.5) * FRAME / (GRID * SAMPLES)
    sigmas = (points - (low + high) / 2) / np.sqrt(np.maximum(high - low, 1) / 2)
    inside = abs(sigmas) <= 1
    for values in (inside, inside * np.exp(-(sigmas**2) / 2)):
        across, down = values.reshape(2, GRID, SAMPLES).mean(2)
        yield np.outer(down, across)


def with_objects(batch, corners, labels):
    objects = {"objects": torch.tensor(corners).float(), "object_labels": torch.tensor(labels)}
    return replace(batch, targets=replace(batch.targets, **objects))


@given(image_lists)
def test_input_maps_equal_sampled_gaussians(images):
    for image, found in zip(images, small_network().input_maps(batch_of(images)), strict=True):
        maps = np.zeros((CLASSES, GRID, GRID))
        for corners, vector, _ in image:
            maps[np.argmax(vector)] += max(vector) * list(profiles(corners))[1]
        maps /= maps.max((1, 2), keepdims=True).clip(1e-12)
        np.testing.assert_allclose(found, maps, atol=0.04)


@given(image_lists)
def test_the_contextual_score_is_the_mean_over_the_rectangle(images):
    batch, network = batch_of(images), small_network()
    logits = torch.randn(len(images), CLASSES, GRID, GRID)
    scores = network.read(Heatmaps(None, logits), batch).scores
    for image, maps, found in zip(images, logits.sigmoid().numpy(), scores, strict=True):
        for row, (corners, vector, _) in enumerate(image):
            expected = np.average(maps[np.argmax(vector)], weights=next(profiles(corners)))
            assert found[row] == pytest.approx(expected, abs=0.005)


@given(image_lists)
def test_padding_and_row_order_change_no_score(images):
    network = small_network().requires_grad_(False)

    def scores(some):
        return network.read(network(batch_of(some)), batch_of(some)).scores

    for image, found in zip(images, scores([*images, *random_images(0, 9)]), strict=False):
        assert_close(scores([image[::-1]])[0].flip(0), found[: len(image)], atol=1e-4, rtol=1e-3)


def test_a_spots_extent_follows_its_box_and_not_its_score():
    network = HeatmapFcn(CLASSES, 64, (4,), 0.0).eval()

    def extent(side, score):
        strongest = ((0, 0, 1, 1), [1.0, 0, 0], 0)
        box = ((5 - side, 5 - side, 5 + side, 5 + side), [score, 0, 0], 0)
        return spot_extents(network.input_maps(batch_of([[strongest, box]])))[0, CLASSES, 20, 20]

    assert extent(0.5, 1.0) < extent(0.75, 1.0) < extent(1, 1.0)
    assert_close(extent(0.75, 0.125), extent(0.75, 1.0))


def test_scores_are_flattened_in_training_only():
    images = [
        [((0, 0, 2, 2), [1.0, 0, 0], 0), ((6, 6, 8, 8), [0.125, 0, 0], 0)],
        *random_images(0, 4),
    ]
    network, batch = small_network(flatten_scores=1.0), batch_of(images)
    plain = small_network().train().input_maps(batch)
    assert torch.equal(network.input_maps(batch), plain)
    flattened = network.train().input_maps(batch)
    assert torch.equal(flattened > 0, plain > 0)  # padding stays out
    assert flattened[0, 0, 14, 14] > plain[0, 0, 14, 14] > 0


def module(name):
    return module_around(name, small_network())


@pytest.mark.parametrize(
    ("name", "counted"), [("heatmap_fcn", [0, 1, 2]), ("ablation_present_classes", [1])]
)
def test_the_papers_loss_never_pushes_an_absent_class_down(name, counted):
    corners = (2, 2, 7, 8)
    batch = with_objects(batch_of(random_images(0, 3)), [[corners] * 2 + [(0,) * 4]], [[1, 1, -1]])
    goal = np.zeros((CLASSES, GRID, GRID))
    goal[1] = (2 * next(profiles(corners))).clip(max=1)
    logits = torch.randn(1, CLASSES, GRID, GRID, requires_grad=True)
    module(name).loss(Heatmaps(None, logits), batch, batch.targets).backward()
    # The gradient of binary cross-entropy is the probability less the target.
    expected = np.zeros_like(goal)
    expected[counted] = (logits.detach().sigmoid()[0].numpy() - goal)[counted]
    np.testing.assert_allclose(logits.grad[0], expected, atol=0.02)


def test_the_baseline_is_the_same_score_on_the_input_maps():
    heatmap, batch = module("heatmap_fcn"), batch_of(random_images(0, 6, 2))
    inputs = heatmap.network.input_maps(batch)
    scorings = heatmap.scorings(Heatmaps(inputs, inputs.logit()), batch)
    assert_close(scorings["input_maps"].scores, scorings["rescored"].scores)
    assert torch.equal(scorings["baseline"].scores, batch.scores)


@pytest.mark.parametrize(
    "setting", [{"grid": 20}, {"grid": 0}, {"widths": []}, {"flatten_scores": 2}]
)
def test_a_setting_that_cannot_work_is_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        build_network(CLASSES, **compose_config("heatmap_fcn")["model"]["network"] | setting)
