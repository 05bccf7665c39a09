"""The LightningModule that all variants share. A subclass adds a loss."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import msgspec
import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.utilities import rank_zero_only
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.optim import Optimizer

from lightning_ctx.batch import Batch, Targets
from lightning_ctx.callbacks.epoch_loss import EpochLoss
from lightning_ctx.callbacks.evaluator import DetectionEvaluator
from lightning_ctx.callbacks.process_group import leave_group_at_exit
from lightning_ctx.core.detections import Annotations, Array, Classes
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.run_files import AVERAGE, BASELINE, FILLED, REFINED, RESCORED
from lightning_ctx.core.settings import Config, Settings
from lightning_ctx.data.datamodule import DetectionData
from lightning_ctx.data.decoding import decode_batch, split_by_image
from lightning_ctx.data.labelled import Linking
from lightning_ctx.data.loaders import Batching
from lightning_ctx.data.seen import keys_of
from lightning_ctx.modules.optimization import build_optimizer, build_scheduler
from lightning_ctx.networks import build_network
from lightning_ctx.networks.base import Prediction
from lightning_ctx.rescoring.card import ModelCard
from lightning_ctx.rescoring.saved_model import save_model

MODULES: dict[str, type[RescoringModule]] = {}
# Pure half precision would round the boxes themselves to several pixels.
PRECISIONS = ("32-true", "bf16-mixed", "16-mixed")
OTHER_LINKING = (
    "other sources or frames than those of this data; give its own data settings, and new images "
    "as test_annotations and test_detections"
)


@dataclass(frozen=True)
class NoSettings(Settings):
    pass


class RescoringModule(LightningModule):
    """A network, its loss and its optimiser. `create_module` makes one for an experiment's name.

    Every argument is a plain value, so checkpoints load with `weights_only=True`.

    Example:
        module = create_module("gated_mlp", data)
        Trainer(max_epochs=4).fit(module, data)
        module.save_model("model")
    """

    loss_settings: ClassVar[type] = NoSettings  # the dataclass that `model.loss` must fit

    def __init_subclass__(cls, key: str | None = None) -> None:
        super().__init_subclass__()
        if key is not None:
            MODULES[key] = cls

    def __init__(
        self,
        classes: Config,  # the fields of `Classes`
        network: Config,  # its `key` and arguments
        loss: Config,  # the fields of `loss_settings`
        optimizer: Config,
        scheduler: Config,
        batches: Config,  # fields of `Batching`
        seed: int = 0,
        class_scores: bool = False,  # whether the network is given class vectors
        simulated: bool = False,  # whether it learns from the simulated detector
        class_decay: float = 0.0,  # the weight decay of `Network.class_parameters`
        linking: Config | None = None,  # the fields of `Linking`
        gradient_clip: float = 0.0,  # as in `Recipe`
    ) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.classes = msgspec.convert(classes, Classes)
        self.linking = msgspec.convert(linking or {}, Linking)
        with seeded(seed, torch.device("cpu")):
            self.network = build_network(len(self.classes), **network)
        self.seen_images = np.empty(0, np.int64)  # see data/seen.py

    @property
    def batching(self) -> Batching:
        return Batching(
            **self.hparams["batches"],
            top=self.network.top,
            images_at_once=self.network.images_at_once,
            class_scores=self.hparams["class_scores"],
            seed=self.hparams["seed"],
        )

    def adapt(self, annotations: Annotations) -> None:
        """Take what is needed from the training annotations, before training starts."""
        self.network.adapt(annotations)

    def loss(self, output: Any, batch: Batch, targets: Targets) -> Tensor:
        """Summed over the batch's rows, not averaged: `Batch.share` scales it."""
        raise NotImplementedError

    def scorings(self, output: Any, batch: Batch) -> dict[str, Prediction]:
        """What is evaluated, by `Scoring.key`: the detector, the network, and whatever applies."""
        prediction = self.network.read(output, batch)
        given = AVERAGE if self.linking.fusion else BASELINE  # the data has the best source's rows
        scorings = {
            given.key: Prediction(batch.scores),
            RESCORED.key: Prediction(prediction.scores, prediction.class_scores),
        }
        if prediction.moved_scores is not None:
            scorings[REFINED.key] = Prediction(prediction.moved_scores, shifts=prediction.shifts)
            if self.linking.video and not self.linking.video.live:
                scorings[FILLED.key] = scorings[REFINED.key]
        return scorings

    def forward(self, batch: Batch) -> Prediction:
        return self.network.predict(batch)

    def forward_with_loss(self, batch: Batch) -> tuple[Any, Tensor]:
        assert batch.targets is not None
        output = self.network(batch)
        return output, self.loss(output, batch, batch.targets) * batch.share

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        # Dropout follows from the step, so a resumed run draws what an unbroken one would.
        accumulated = batch_idx % self.trainer.accumulate_grad_batches
        seed = hash((self.hparams["seed"], self.global_step, self.global_rank)) + accumulated
        with seeded(seed, self.device):
            _, loss = self.forward_with_loss(batch)
        if self.loggers:
            self.log("train/loss_step", loss, prog_bar=True)
            self.log("train/lr", self.trainer.optimizers[0].param_groups[0]["lr"])
        return loss

    def validation_step(self, batch: Batch, batch_idx: int) -> dict[str, Any]:
        """`DetectionEvaluator` gathers these from all processes, and logs the loss, AP and LRP."""
        output, loss = self.forward_with_loss(batch)
        return {"loss": loss, "scorings": self.scorings(output, batch)}

    def test_step(self, batch: Batch, batch_idx: int) -> dict[str, Any]:
        return self.validation_step(batch, batch_idx)

    def predict_step(self, batch: Batch, batch_idx: int) -> list[dict[str, Any]]:
        """For each image its `image_id`, `boxes` (xyxy), `scores` and `labels` (category ids)."""
        loader: Any = self.trainer.predict_dataloaders
        detections, _ = decode_batch(Prediction(self(batch).scores), batch, loader.split)
        return split_by_image(detections)

    def configure_callbacks(self) -> list[Callback]:
        """Each of ours, unless the Trainer was given one with other settings."""
        given = self.trainer.callbacks  # type: ignore[attr-defined]
        wanted = (EpochLoss, DetectionEvaluator)
        return [kind() for kind in wanted if not any(isinstance(each, kind) for each in given)]

    def configure_optimizers(self) -> OptimizerLRScheduler:
        # Lightning cannot clip a fused optimiser's gradients in mixed precision.
        clips = self.trainer.gradient_clip_val or self.hparams["gradient_clip"]
        fused = not clips or self.trainer.precision == "32-true"
        optimizer = build_optimizer(self.hparams["optimizer"], self.parameter_groups(), fused)
        steps = self.trainer.estimated_stepping_batches
        scheduler = build_scheduler(self.hparams["scheduler"], optimizer, steps)
        return {"optimizer": optimizer, "lr_scheduler": scheduler}

    def configure_gradient_clipping(
        self,
        optimizer: Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        longest = self.hparams["gradient_clip"] if gradient_clip_val is None else gradient_clip_val
        self.clip_gradients(optimizer, longest, gradient_clip_algorithm)

    def parameter_groups(self) -> list[Config]:
        """Matrices, with the optimiser's weight decay; biases, with none; per-class weights."""
        of_classes = self.network.class_parameters()
        shared = [weight for weight in self.parameters() if weight not in set(of_classes)]
        return [
            {"params": [weight for weight in shared if weight.dim() > 1]},
            {"params": [weight for weight in shared if weight.dim() <= 1], "weight_decay": 0.0},
            {"params": of_classes, "weight_decay": self.hparams["class_decay"]},
        ]

    def setup(self, stage: str) -> None:
        check_precision(self.trainer)
        if self.trainer.world_size > 1:
            leave_group_at_exit()
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        if not isinstance(data, DetectionData):
            return
        if data.classes.names != self.classes.names:
            raise InputError("the module was made for other classes than those of this data")
        if not self.linking.reads_like(data.linking):
            raise InputError(f"the module was made for {OTHER_LINKING}")
        if stage == "fit":
            self.note_seen(keys_of(*filter(None, (data.train, data.val))))

    def note_seen(self, keys: Array) -> None:
        self.seen_images = np.union1d(self.seen_images, keys)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["seen_images"] = torch.from_numpy(self.seen_images)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if "seen_images" in checkpoint:
            self.note_seen(checkpoint["seen_images"].cpu().numpy())

    def model_card(self) -> ModelCard:
        """Of the network as it is, without the guard that `fit` puts around it."""
        hparams = self.hparams
        card = ModelCard.unguarded(
            hparams["network"], self.classes, hparams["class_scores"], hparams["simulated"]
        )
        if self.linking.video and not self.linking.video.live and card.blend:
            blend = replace(card.blend, fills_gaps=True)
            card = replace(card, blend=blend, moved_blend=blend, relabel_blend=blend)
        return replace(card, fusion=self.linking.fusion, video=self.linking.video)

    def save_model(self, folder: str | Path) -> None:
        """Write the folder that `Rescorer` and `rescore` load. Under DDP the first process does."""
        if self.network.needs_labels:
            raise InputError("this network reads the true labels, so it cannot be deployed")
        # Not `self.global_rank`: a module just loaded from a checkpoint has no Trainer to ask.
        rank_zero_only(save_model)(Path(folder), self.model_card(), self.network)


def check_precision(trainer: Trainer) -> None:
    if trainer.precision not in PRECISIONS:
        raise InputError(f"precision {trainer.precision}: choose from {', '.join(PRECISIONS)}")


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Draw from this seed, and leave the global random state as it was."""
    on_gpu = device.type == "cuda"
    generator = torch.cuda.default_generators[device.index] if on_gpu else torch.default_generator
    state = generator.get_state()
    generator.manual_seed(seed)
    try:
        yield
    finally:
        generator.set_state(state)
