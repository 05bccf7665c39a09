"""Training speed of the thesis's models, on one thread: python -m benchmarks.thesis_speed

Images have 100 detections and 80 classes. Times are this process's CPU seconds.
"""

import time
from itertools import islice

import torch
from pytorch_lightning import Callback

from benchmarks.experiments import layout_data
from benchmarks.measuring import print_markdown
from lightning_ctx.data.datamodule import DetectionData
from lightning_ctx.data.loaders import TrainingBatches
from lightning_ctx.networks.base import PAPERS_TOP
from lightning_ctx.networks.geometry import one_hot_regions
from lightning_ctx.networks.summaries import is_context
from lightning_ctx.training.config import compose_config
from lightning_ctx.training.factory import build_module
from lightning_ctx.training.settings import run_settings
from lightning_ctx.training.trainer import build_trainer

IMAGES, EPOCHS = 2000, 3
READY_BATCHES = 20


def plain_pairwise(network, batch):
    """Equation 3 as it is written: the whole MLP on every pair's joined inputs."""
    vectors = batch.class_vectors(network.classes)
    inputs = [
        *torch.broadcast_tensors(vectors[:, :, None], vectors[:, None]),
        one_hot_regions(batch.boxes, batch.boxes),
    ]
    hidden = network.middle(network.first(torch.cat(inputs, dim=3)).relu_()).relu_()
    counted = is_context(batch.mask, PAPERS_TOP).float()
    summed = (counted[:, :, None] @ network.last(hidden))[:, :, 0]
    return summed / counted.sum(2, keepdim=True).clamp_min(1)


class Bare:
    """An experiment's network with its optimiser, and batches that are ready in memory."""

    def __init__(self, name, batches):
        self.overrides = [*layout_data(IMAGES), "trainer.accelerator=cpu"]
        self.overrides += ["model.network.layers=plain"] * (name == "pairwise_mlp")
        config = compose_config(name, self.overrides)
        self.data = data = DetectionData.from_settings(run_settings(config).data)
        self.module, self.training_images = build_module(config, data), len(data.train.images)
        self.network = self.module.network
        self.optimizer = torch.optim.AdamW(self.network.parameters(), fused=True)
        loader = TrainingBatches(data.train, self.module.batching)
        self.batches = list(islice(loader, batches))

    def speed(self, forward, learn=True):
        """Images a second."""
        start = time.process_time()
        for batch in self.batches:
            with torch.set_grad_enabled(learn):
                logits = forward(batch)
            if learn:
                self.optimizer.zero_grad()
                (self.module.loss(logits, batch, batch.targets) * batch.share).backward()
                self.optimizer.step()
        return sum(len(batch.mask) for batch in self.batches) / (time.process_time() - start)


class Race(Callback):
    """Times each epoch of a run, and the bare network just after it, under the same load."""

    def __init__(self, bare):
        self.bare, self.speeds = bare, []
        self.features = {id(batch): bare.network.features(batch) for batch in bare.batches}

    def on_train_epoch_start(self, *_):
        self.start = time.process_time()

    def on_train_batch_end(self, *_):
        self.end = time.process_time()

    def on_train_epoch_end(self, *_):
        bare = self.bare
        layers = bare.speed(lambda batch: bare.network.logits(self.features[id(batch)]))
        run = bare.training_images / (self.end - self.start)
        self.speeds.append((run, bare.speed(bare.network), layers))


def gated_speeds():
    bare = Bare("gated_mlp", READY_BATCHES)
    race = Race(bare)

    config = compose_config("gated_mlp", [*bare.overrides, f"recipe.epochs={EPOCHS}"])
    build_trainer(config, [race]).fit(build_module(config, bare.data), bare.data)
    return torch.tensor(race.speeds).median(0).values.tolist()


def main():
    torch.set_num_threads(1)
    run, network, layers = gated_speeds()
    rows = [
        ["under the Trainer", f"{run:.0f}", ""],
        ["the bare network on ready batches", f"{network:.0f}", f"{run / network:.0%}"],
        ["its layers alone, on ready summaries", f"{layers:.0f}", f"{run / layers:.0%}"],
    ]
    print_markdown("Training `gated_mlp`", ["", "images a second", "the Trainer reaches"], rows)

    bare, rows = Bare("pairwise_mlp", 2), []
    forms = (bare.network, lambda batch: plain_pairwise(bare.network, batch))
    for title, learn in (("training", True), ("scoring", False)):
        turns = [[bare.speed(form, learn) for form in forms] for _ in range(3)]
        factored, plain = torch.tensor(turns).median(0).values.tolist()
        rows.append([title, f"{factored:.0f}", f"{plain:.0f}", f"{factored / plain:.1f}"])
    header = ["", "factored", "plain", "times as fast"]
    print_markdown("`pairwise_mlp`, images a second", header, rows)


if __name__ == "__main__":
    main()
