"""What holds for every network: where it starts, its memory, and torch's default dtype."""

from dataclasses import replace
from functools import cache

import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from lightning_ctx import DetectionData, create_module
from lightning_ctx.metrics.bootstrap import average_precision
from lightning_ctx.networks import build_network
from lightning_ctx.rescoring.torch_model import TorchModel
from lightning_ctx.synthetic.detector import SimulatedDetector
from lightning_ctx.synthetic.scenes import make_scenes
from lightning_ctx.training.config import compose_config, experiment_names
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


FROM_SCRATCH = {"recurrent", "heatmap_fcn", "ablation_present_classes"}
NOT_FOR_ONE_DETECTOR = {"fusion", "video", "oracle_context"}


@pytest.mark.parametrize("class_scores", [False, True])
@pytest.mark.parametrize("name", sorted(set(experiment_names()) - NOT_FOR_ONE_DETECTOR))
def test_an_untrained_model_has_the_detectors_ap_unless_it_learns_from_scratch(name, class_scores):
    """On images of a few rows to a few dozen, whose classes often share a box's probability."""
    scenes = make_scenes(40, 0)
    detections = SimulatedDetector(0).detect(scenes)
    module = create_module(name, DetectionData.synthetic(scenes=10))
    model = TorchModel(replace(module.model_card(), class_scores=class_scores), module.network)
    before, after = (
        average_precision(scenes, rows) for rows in (detections, model.rescore(detections, True))
    )
    assert (after == pytest.approx(before, abs=1e-4)) == (name not in FROM_SCRATCH)
