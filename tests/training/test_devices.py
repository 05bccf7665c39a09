"""The GPU path: on a GPU where there is one, and what a CPU can show of it."""

from contextlib import nullcontext

import pytest
import torch
from pytorch_lightning import Callback
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from lightning_ctx.training.trainer import build_trainer
from tests.run.jobs import QUICK, ROOT, figures, run, start, succeed
from tests.training.steps import EXPERIMENTS, small_experiment

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


def module_and_batch(name):
    _, module, data = small_experiment(name)
    split, vectors = data.train, module.batching.class_scores
    return module, split.source.batch(split.images, split.lengths(module.network.top), vectors)


def tensors_in(values):
    return [value for value in tree_leaves(values) if isinstance(value, torch.Tensor)]


class HostTraffic(TorchDispatchMode):
    """Lists operations that mix the host's arrays with the device's.

    The meta device holds no values, so there an operation that reads one back raises as well.
    """

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        result = operation(*arguments, **options or {})
        arrays = [each for each in tensors_in([arguments, options, result]) if each.dim()]
        # A packed sequence's lengths belong on the host, and never leave it.
        if len({each.device for each in arrays}) > 1 and "_pack_padded" not in str(operation):
            self.found.append(str(operation))
        return result


class CoarseGeometry(TorchDispatchMode):
    """Lists operations on boxes, or on what follows from them, in bfloat16 and before any layer."""

    def __init__(self, weights, boxes):
        super().__init__()
        self.learned, self.geometric = ({id(t): t for t in group} for group in (weights, boxes))
        self.found, self.lowered = [], 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        result = operation(*arguments, **options or {})
        inputs = tensors_in([arguments, options])
        outputs = {id(each): each for each in tensors_in(result)}
        low = any(each.dtype == torch.bfloat16 for each in inputs)
        if any(id(each) in self.learned for each in inputs):
            self.learned |= outputs
            self.lowered += low
        elif any(id(each) in self.geometric for each in inputs):
            self.geometric |= outputs
            copies = operation.overloadpacket.__name__ in ("clone", "_unsafe_view")
            self.found += [str(operation)] * (low and not copies and not operation.is_view)
        return result


def test_the_watchers_see_the_faults_they_look_for():
    boxes = torch.ones(4, 4)
    with torch.autocast("cpu", torch.bfloat16), CoarseGeometry([], [boxes]) as coarse:
        boxes @ boxes
    with HostTraffic() as traffic:
        on_device = boxes.to("meta")
    assert coarse.found and traffic.found
    with pytest.raises(RuntimeError):
        on_device.sum().item()


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_a_step_stays_on_the_device(name, monkeypatch):
    module, batch = module_and_batch(name)
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # meta has none
    module, batch = module.to("meta"), batch.to("meta")
    with HostTraffic() as traffic:
        module.forward_with_loss(batch)[1].backward()
        module.validation_step(batch, 0)
    assert traffic.found == []
    assert all(weight.grad is not None for weight in module.parameters())


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_mixed_precision_keeps_boxes_and_overlaps_in_float32(name):
    module, batch = module_and_batch(name)
    with torch.no_grad():
        exact = module.eval().validation_step(batch, 0)
        coarse = CoarseGeometry(module.parameters(), [batch.boxes, batch.targets.objects])
        with torch.autocast("cpu", torch.bfloat16), coarse:
            mixed = module.validation_step(batch, 0)
    assert coarse.lowered and coarse.found == []
    torch.testing.assert_close(mixed["loss"], exact["loss"], rtol=0.02, atol=0)
    for key, scored in mixed["scorings"].items():
        assert scored.scores.dtype == torch.float32
        # bfloat16 would round these scenes' corners to half a pixel.
        torch.testing.assert_close(scored.shifts, exact["scorings"][key].shifts, rtol=0, atol=0.02)


class NoWaiting(Callback):
    """On a GPU, a step after the first raises if it waits for the device."""

    def on_train_batch_start(self, trainer, module, *_):
        if module.device.type == "cuda" and trainer.global_step:
            torch.cuda.set_sync_debug_mode("error")

    def on_exception(self, trainer, module, *_):
        if module.device.type == "cuda":
            torch.cuda.set_sync_debug_mode("default")

    on_train_batch_end = on_exception


@pytest.mark.parametrize("name", EXPERIMENTS)
@pytest.mark.parametrize(
    ("accelerator", "precision"),
    [
        ("cpu", "bf16-mixed"),
        *(pytest.param("cuda", p, marks=needs_gpu) for p in ("32-true", "bf16-mixed", "16-mixed")),
    ],
)
def test_training_lowers_the_loss(name, accelerator, precision):
    trainer = (f"trainer.accelerator={accelerator}", f"trainer.precision={precision}")
    steps = 10 if accelerator == "cpu" else 30  # loss scaling skips the first steps of 16-mixed
    recipe = (f"recipe.epochs={steps}", "recipe.cut_share=0", "recipe.learning_rate=1e-3")
    config, trained, data = small_experiment(name, *trainer, *recipe)
    build_trainer(config, [NoWaiting()], limit_val_batches=0).fit(trained, data)
    untrained, batch = module_and_batch(name)
    before, after = (m.cpu().eval().validation_step(batch, 0)["loss"] for m in (untrained, trained))
    assert after < before


@needs_gpu
@pytest.mark.parametrize("name", EXPERIMENTS)
def test_a_checkpoint_from_a_gpu_gives_its_figures_on_the_cpu(name, tmp_path):
    run(f"experiment={name}", "trainer.accelerator=cuda", f"out={tmp_path}/gpu").succeed()
    run(f"experiment={name}", f"checkpoint={tmp_path}/gpu", f"out={tmp_path}/cpu").succeed()
    on_gpu, on_cpu = (figures(tmp_path / place)["rescored"]["AP"] for place in ("gpu", "cpu"))
    assert on_gpu == pytest.approx(on_cpu, abs=0.005)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="fewer than two GPUs")
def test_two_gpus_train_one_run(tmp_path):
    trainer = ("trainer=ddp", "trainer.accelerator=cuda", "trainer.devices=2")
    succeed(start(ROOT / "run.py", *QUICK, *trainer, folder=tmp_path))
    (folder,) = tmp_path.glob("runs/*")
    assert figures(folder)["rescored"]["AP"] > 0
