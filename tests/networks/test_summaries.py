import numpy as np
import torch
from hypothesis import example, given

from lightning_ctx.networks.base import PAPERS_TOP
from lightning_ctx.networks.summaries import _max_of_bags
from lightning_ctx.networks.thesis import Mlp
from tests.networks.images import (
    CLASSES,
    batch_of,
    image_lists,
    random_images,
    summaries_by_definition,
)

BOX = ((1, 1, 4, 4), [0.5, 0.25, 0.0], 0)


def blocks(images, **settings):
    """(B, N, 1 + R, C)"""
    return Mlp(CLASSES, 0, **settings).features(batch_of(images)).unflatten(2, (-1, CLASSES))


@given(image_lists)
@example([[BOX]])
@example([[BOX], [BOX, BOX, BOX]])
@example([[((0, 0, 0, 0), [1.0, 0.0, 0.0], 0)], [BOX, BOX]])  # a real box where padding lies
def test_summaries_equal_a_loop(images):
    for image, found in zip(images, blocks(images), strict=True):
        vectors = [vector for _, vector, _ in image]
        for row, own in enumerate(vectors):
            expected = summaries_by_definition(image, row, vectors)
            np.testing.assert_array_equal(found[row], [own, *expected])


@given(image_lists)
def test_the_oracle_summarises_true_labels_and_never_a_rows_own(images):
    for image, found in zip(images, blocks(images, oracle=True), strict=True):
        truth = [np.arange(CLASSES) == label for *_, label in image]
        for row, (_, own, _) in enumerate(image):
            expected = summaries_by_definition(image, row, truth)
            np.testing.assert_array_equal(found[row], [own, *expected])


def test_rows_past_the_hundredth_are_scored_but_are_not_context():
    (image,) = random_images(0, PAPERS_TOP + 3)
    image[-2] = (image[-2][0], [2.0] * CLASSES, 0)  # would be the maximum of its regions
    (found,) = blocks([image])
    context = [vector for _, vector, _ in image[:PAPERS_TOP]]
    for row in (0, PAPERS_TOP - 1, PAPERS_TOP + 2):
        np.testing.assert_array_equal(found[row, 1:], summaries_by_definition(image, row, context))


def test_a_detection_with_one_score_is_a_vector_with_one_entry():
    batch = batch_of([[BOX, ((0, 5, 2, 7), [0.25, 0.0, 0.75], 0)]])
    batch.class_scores = None
    found = Mlp(CLASSES, 0, regions=["scale"]).features(batch)[0, 0].view(4, CLASSES)
    assert found.tolist() == [[0.5, 0, 0], [0, 0, 0], [0, 0, 0.75], [0, 0, 0]]


def test_the_reduction_for_gpus_equals_that_for_cpus(monkeypatch):
    torch.manual_seed(0)
    table, members = torch.rand(6, CLASSES), torch.tensor([0, 2, 5, 1, 3, 4, 2])
    offsets = torch.tensor([0, 0, 3, 3, 4, 7, 7])
    on_cpu = _max_of_bags(table, members, offsets)
    monkeypatch.setattr(torch.Tensor, "device", torch.device("meta"))
    monkeypatch.delattr(torch.sparse, "mm")
    assert torch.equal(_max_of_bags(table, members, offsets), on_cpu)
