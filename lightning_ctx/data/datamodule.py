"""The LightningDataModule: splits of cached sets, served as batches."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import LightningDataModule

from lightning_ctx.batch import Batch
from lightning_ctx.core.data_settings import DataSettings
from lightning_ctx.core.detections import Classes
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.settings import validated
from lightning_ctx.data.labelled import Linking, Split
from lightning_ctx.data.loaders import Batching, EvaluationBatches, Shard, TrainingBatches
from lightning_ctx.data.seen import without_seen
from lightning_ctx.data.sources import load_sets
from lightning_ctx.data.splits import split_images
from lightning_ctx.rescoring.inference import batch_scale


class DetectionData(LightningDataModule):
    """A detector's outputs and their labels, split into training, validation and test images.

    It serves a `Batch` at a time to any LightningModule, on any number of processes. A module may
    say how it wants them with an attribute `batching`, a `Batching`.

    Example:
        data = DetectionData.from_files("val.json", "results.json", val_share=0.1)
        batch = next(iter(data.train_dataloader()))
        print(batch.boxes.shape, batch.targets.hits.shape)
    """

    def __init__(
        self,
        train: Split,
        val: Split | None = None,
        test: Split | None = None,
        flip: bool = True,
        simulated: bool = False,
    ) -> None:
        super().__init__()
        if not train.lengths().any():
            raise InputError("there are no detections to learn from")
        self.train, self.val, self.test = train, val, test
        self.flip, self.simulated = flip, simulated
        self._training_batches: TrainingBatches | None = None
        self._first_step = 0

    @classmethod
    def from_files(
        cls, annotations: str | Path, detections: str | Path | Sequence[str | Path], **settings: Any
    ) -> DetectionData:
        """From files in any form. Several `detections` are fused. Keywords: see `DataSettings`."""
        settings |= {"annotations": annotations, "detections": detections}
        return cls._from_keywords(settings)

    @classmethod
    def synthetic(cls, scenes: int = 5000, **settings: Any) -> DetectionData:
        """Generated scenes, seen by a simulated detector. Keywords are as in `from_files`."""
        # People stand left of cars, so a mirrored scene would break the rules.
        defaults = {"scenes": scenes, "flip": False, "detector": {"seed": 0}}
        return cls._from_keywords(defaults | settings)

    @classmethod
    def _from_keywords(cls, settings: dict[str, Any]) -> DetectionData:
        plain = {name: _plain(value) for name, value in settings.items()}
        return cls.from_settings(validated(DataSettings, plain, "data"))

    @classmethod
    def from_settings(cls, settings: DataSettings) -> DetectionData:
        main, test_set = load_sets(settings)
        parts = split_images(main.annotations.images.groups, settings)
        train, val, test = (Split(main, images) for images in parts)
        if test_set is not None:
            test = Split.whole(test_set)
        return cls(train, val, test, settings.flip, settings.simulated)

    @property
    def classes(self) -> Classes:
        return self.train.source.annotations.classes

    @property
    def linking(self) -> Linking:
        return self.train.source.linking

    def setup(self, stage: str) -> None:
        if stage == "fit":
            self._training_batches, self._first_step = None, 0

    def train_dataloader(self) -> TrainingBatches:
        overfitting = getattr(self.trainer, "overfit_batches", 0) > 0
        step = self.state_dict()["step"]
        self._training_batches = TrainingBatches(
            self.train, self._batching(), self._shard(), self.flip, step, overfitting
        )
        return self._training_batches

    def val_dataloader(self) -> EvaluationBatches:
        return self._evaluation_batches(self.val)

    def test_dataloader(self) -> EvaluationBatches:
        """Without the images that the module has trained on, where it keeps `seen_images`."""
        seen = self._of_module("seen_images")
        if self.test is None or seen is None:
            return self._evaluation_batches(self.test)
        return self._evaluation_batches(without_seen(self.test, seen))

    def predict_dataloader(self) -> EvaluationBatches:
        return self._evaluation_batches(self.test)

    def transfer_batch_to_device(
        self, batch: Batch, device: torch.device, dataloader_idx: int
    ) -> Batch:
        return batch.to(device, non_blocking=True)

    # Lightning makes the loader to count the schedule's steps, and after that restores it no more.
    def state_dict(self) -> dict[str, Any]:
        batches = self._training_batches
        return {"step": self._first_step if batches is None else batches.step}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._training_batches, self._first_step = None, state_dict["step"]

    def _evaluation_batches(self, split: Split | None) -> EvaluationBatches:
        if split is None:
            raise InputError("this DetectionData was made without images for that stage")
        scale = batch_scale(self.trainer.strategy.root_device) if self.trainer else 1
        return EvaluationBatches(split, self._batching(), self._shard(), scale)

    def _of_module(self, attribute: str) -> Any:
        return getattr(self.trainer and self.trainer.lightning_module, attribute, None)

    def _batching(self) -> Batching:
        return self._of_module("batching") or Batching()

    def _shard(self) -> Shard:
        return Shard(self.trainer.global_rank, self.trainer.world_size) if self.trainer else Shard()


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value
