"""`relation`, its control `no_context` and the peer `recurrent`."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lightning_ctx.batch import Ranked
from lightning_ctx.core.detections import Classes, Detections, Images
from lightning_ctx.core.geometry import from_corners
from lightning_ctx.modules.matching import first_to_reach
from lightning_ctx.networks import build_network
from lightning_ctx.rescoring.inference import predict
from lightning_ctx.training.config import compose_config
from tests.networks.images import CLASSES, SIDE, image_lists, random_images

NAMES = Classes((1, 2, 3), ("a", "b", "c"), (None,) * CLASSES)


def untrained(name):
    torch.manual_seed(0)
    return build_network(CLASSES, **compose_config(name)["model"]["network"]).eval()


@pytest.fixture(scope="module")
def networks():
    """With random weights throughout: untrained, the head ignores all that comes before it."""
    built = {name: untrained(name) for name in ("relation", "no_context", "recurrent")}
    for name in ("relation", "no_context"):
        for weights in built[name].parameters():
            torch.nn.init.normal_(weights, std=0.1)
    return built


def detections_of(images):
    corners, vectors, _ = map(np.array, zip(*(row for rows in images for row in rows), strict=True))
    image = np.repeat(np.arange(len(images)), [len(rows) for rows in images])
    frames = Images.numbered(np.full((len(images), 2), SIDE))
    boxes = from_corners(corners.astype(float))
    return Detections(frames, NAMES, image, vectors.argmax(1), boxes, vectors.max(1))


def batch_of(detections):
    ranked = Ranked.of(detections.take(detections.ranking()))
    images = np.arange(len(detections.images))
    return ranked.batch(images, ranked.lengths(images), class_scores=False)


def by_content(detections, prediction):
    """Identical rows may swap their answers, as one of them has to rank first."""
    keys = np.column_stack([detections.boxes, detections.label, detections.scores])
    table = np.column_stack([keys, prediction.scores])
    return table[np.lexsort(table.T[::-1])]


@pytest.mark.parametrize("name", ["relation", "no_context", "recurrent"])
@given(images=image_lists, random=st.randoms())
def test_padding_and_row_order_change_no_score(networks, name, images, random):
    together = detections_of(images)
    prediction = predict(networks[name], together, False)
    assert prediction.scores.isfinite().all()
    for number, rows in enumerate(images):
        alone, mine = detections_of([random.sample(rows, len(rows))]), together.image == number
        assert by_content(alone, predict(networks[name], alone, False)) == pytest.approx(
            by_content(together.take(mine), prediction.take(mine)), abs=1e-5
        )


@pytest.mark.parametrize("name", ["relation", "no_context"])
def test_only_relation_reads_the_other_rows(networks, name):
    (image,) = random_images(0, 6)
    among, alone = (
        predict(networks[name], detections_of([rows]), False) for rows in (image, image[:1])
    )
    for answer in ("scores", "shifts", "moved_scores"):
        same = np.allclose(getattr(among, answer)[0], getattr(alone, answer)[0], atol=1e-6)
        assert same == (name == "no_context")


def test_an_untrained_network_keeps_the_ranking_and_the_boxes():
    detections = detections_of(random_images(1, 9, 4))
    prediction = predict(untrained("relation"), detections, False)
    order = np.argsort(detections.scores, kind="stable")
    rises = np.diff(prediction.scores[order]) > 1e-7
    assert rises.tolist() == (np.diff(detections.scores[order]) > 0).tolist()
    assert not prediction.shifts.any()


def test_mirroring_reverses_the_sideways_drift_alone():
    network, batch = untrained("relation"), batch_of(detections_of(random_images(2, 3, 3)))
    network.objects_within_image.fill_(False)
    with torch.no_grad():
        network.head.bias[-2] = 1.5
        batch = replace(batch, mirrored=torch.tensor([False, True]))
        shifts = network.read(network(batch), batch).shifts
    assert shifts.tolist() == [[[1.5, 0, 1.5, 0]] * 3, [[-1.5, 0, -1.5, 0]] * 3]


def test_only_the_best_ranked_row_to_reach_an_object_hits():
    slot = torch.tensor([[0, 0, 1, 0]])
    reaches = torch.tensor([[[True, True, True, True]], [[False, True, False, True]]])
    assert first_to_reach(reaches, slot, objects=2)[:, 0].tolist() == [
        [True, False, True, False],
        [False, True, False, False],
    ]
