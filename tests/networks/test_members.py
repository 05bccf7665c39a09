"""What `relation` does with a row's members."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from lightning_ctx.core.members import FIELDS, OFFSETS, PRESENT, SCORE
from lightning_ctx.networks import build_network, relation_members
from lightning_ctx.networks.relation_members import member_features, without_motion
from lightning_ctx.training.config import compose_config
from tests.networks.images import CLASSES, batch_of, random_images

TIMES = (0, -1, -2, -5, 1, 3)


def random_members(*shape):
    generator = torch.Generator().manual_seed(0)
    members = torch.rand(*shape, len(TIMES), FIELDS, generator=generator)
    members[..., OFFSETS] -= 0.5
    members[..., PRESENT] = (members[..., PRESENT] > 0.3).float()
    members[..., 0, OFFSETS] = 0
    return members * members[..., PRESENT, None]


def test_the_velocity_is_that_of_a_weighted_line(monkeypatch):
    monkeypatch.setattr(relation_members, "VELOCITY_RIDGE", 1e-9)
    members, times = random_members(1, 30), np.array(TIMES)
    velocities, rest = without_motion(members, torch.tensor(TIMES).float()[:, None])
    for row, velocity, residuals in zip(members[0].numpy(), velocities[0], rest[0], strict=True):
        if (present := row[:, PRESENT] > 0).sum() > 1:
            weights = np.exp(-np.abs(times[present]) / relation_members.VELOCITY_MEMORY) ** 0.5
            slope, _ = np.polyfit(times[present], row[present, OFFSETS], 1, w=weights)
            assert velocity[0].numpy() == pytest.approx(slope, abs=1e-4)
            expected = (row[:, OFFSETS] - slope * times[:, None]) * present[:, None]
            assert residuals.numpy() == pytest.approx(expected, abs=1e-3)


def test_each_feature_of_a_member_and_of_an_empty_slot():
    members = torch.tensor([[1, 0.8, 0.1, 0, -0.05, 0], [0.0] * FIELDS])
    expected = {
        "present": [1],
        "score": [1.6],
        "logit": [np.log(4) / 3],
        "side_offsets": np.tanh([0.8, 0, -0.4, 0]),
        "side_distances": np.tanh([0.8, 0, 0.4, 0]),
        "agreement": [2 * np.exp(-0.6)],
    }
    features = member_features(members, members[:, OFFSETS])
    assert list(features) == list(expected)
    for name, (filled, empty) in features.items():
        assert filled.tolist() == pytest.approx(expected[name], abs=1e-3) and not empty.any()


@pytest.mark.parametrize("times", [(), TIMES])
def test_untrained_it_keeps_the_boxes_and_once_trained_follows_a_member(times):
    settings = compose_config("relation")["model"]["network"]
    network = build_network(CLASSES, **settings, members=len(TIMES), times=times).eval()
    network.objects_within_image.fill_(False)
    batch = batch_of([[((1, 1, 5, 7), [0.5, 0, 0], 0)], *random_images(0, 1)])
    batch.members = torch.zeros(2, 1, len(TIMES), FIELDS)
    neighbours = [TIMES.index(-1), TIMES.index(1)]  # both lie a hundredth of a box to the right
    batch.members[:, :, neighbours] = torch.tensor([1, 0.5, 0.01, 0, 0.01, 0])
    assert batch.members[0, 0, 1, SCORE] == 0.5 and not network.predict(batch).shifts.any()
    network.members.weigh.bias.data.fill_(0.5)
    assert_close(
        network.predict(batch).shifts[0, 0], torch.tensor([0.04, 0, 0.04, 0]), atol=1e-4, rtol=0
    )
