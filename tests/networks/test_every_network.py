"""What holds for every network: memory that grows with the rows, and torch's default dtype."""

from functools import cache

import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from lightning_ctx.networks import build_network
from lightning_ctx.training.config import compose_config
from tests.networks.images import CLASSES, batch_of, random_images

NAMES = ["relation", "mlp", "gated_mlp", "pairwise_mlp", "heatmap_fcn", "recurrent"]
SMALLER = {"recurrent": {"width": 8}, "heatmap_fcn": {"grid": 16}}


@cache
def settings(name):
    return compose_config(name)["model"]["network"] | SMALLER.get(name, {})


class LargestTensor(TorchDispatchMode):
    elements = 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        results = operation(*arguments, **options or {})
        for result in results if isinstance(results, tuple | list) else [results]:
            if isinstance(result, torch.Tensor) and result.layout == torch.strided:
                self.elements = max(self.elements, result.numel())
        return results


@pytest.mark.parametrize("name", NAMES)
def test_twice_the_rows_need_no_more_than_twice_the_memory(name):
    network, largest = build_network(CLASSES, **settings(name)).eval(), []
    for rows in (400, 800):
        batch = batch_of(random_images(0, rows))
        with torch.no_grad(), LargestTensor() as seen:
            network.read(network(batch), batch)
        largest.append(seen.elements)
    assert 0 < largest[1] <= 2 * largest[0]


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_a_default_dtype_of_float64_changes_nothing(name, training):
    batch, usual = batch_of(random_images(0, 5, 3)), build_network(CLASSES, **settings(name))
    expected = usual.eval().read(usual(batch), batch)
    torch.set_default_dtype(torch.float64)
    try:
        network = build_network(CLASSES, **settings(name)).train(training)
        network.load_state_dict(usual.state_dict())
        found = network.read(network(batch), batch)
    finally:
        torch.set_default_dtype(torch.float32)
    assert found.scores.dtype == torch.float32
    if not training:
        assert_close(vars(found), vars(expected))
