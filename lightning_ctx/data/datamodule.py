"""The LightningDataModule: splits of cached sets, served as batches for one network."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningDataModule

from lightning_ctx.batch import Batch
from lightning_ctx.core.errors import InputError
from lightning_ctx.data.labelled import Split
from lightning_ctx.data.loaders import EvaluationBatches, Reading, TrainingBatches
from lightning_ctx.data.sources import DataSettings, load_sets
from lightning_ctx.data.splits import hold_out
from lightning_ctx.modules import RescoringModule
from lightning_ctx.networks import Network
from lightning_ctx.rescoring.inference import batch_scale


class DetectionData(LightningDataModule):
    def __init__(
        self, train: Split, val: Split | None, test: Split | None, flip: bool, seed: int
    ) -> None:
        super().__init__()
        if not train.lengths().any():
            raise InputError("there are no detections to learn from")
        self.train, self.val, self.test, self.flip, self.seed = train, val, test, flip, seed
        self._batches: TrainingBatches | None = None
        self._first_step = 0

    @classmethod
    def from_settings(cls, settings: DataSettings, seed: int) -> DetectionData:
        """The splits follow `data.seed`, not the run's, so that all seeds share one test set."""
        main, test_set = load_sets(settings)
        if test_set is None:
            rest, test = _cut(Split.whole(main), settings.test_share, settings)
        else:
            rest, test = Split.whole(main), Split.whole(test_set)
        train, val = _cut(rest, settings.val_share, settings)
        return cls(train, val, test, settings.flip, seed)

    def serves_vectors(self, network: Network) -> bool:
        """Whether this network's batches carry class vectors."""
        if not network.reads_class_scores or not self.train.source.has_class_scores:
            return False
        if self.test is not None and not self.test.source.has_class_scores:
            raise InputError("data.detections has class vectors, and data.test_detections has none")
        return True

    def fingerprint(self) -> str:
        splits = (self.train, self.val, self.test)
        return "".join(split.source.key + split.fingerprint() for split in splits if split)

    def one_image(self, network: Network) -> Batch:
        """A batch of the first training image that has detections."""
        lengths = self.train.lengths(network.top)
        first = np.flatnonzero(lengths)[:1]
        vectors = self.serves_vectors(network)
        return self.train.source.batch(self.train.images[first], lengths[first], vectors)

    def transfer_batch_to_device(self, batch: Batch, device: torch.device, _: int) -> Batch:
        return batch.to(device, non_blocking=True)

    # Lightning makes the loader to count the schedule's steps, and after that restores it no more.
    def state_dict(self) -> dict[str, Any]:
        return {"step": self._batches.step if self._batches else 0}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._first_step = state_dict["step"]

    def train_dataloader(self) -> TrainingBatches:
        module, reading = self._reading()
        self._batches = TrainingBatches(
            self.train, reading, module.recipe, self.flip, self.seed, self._first_step
        )
        return self._batches

    def val_dataloader(self) -> EvaluationBatches:
        return self._evaluation_batches(self.val)

    def test_dataloader(self) -> EvaluationBatches:
        return self._evaluation_batches(self.test)

    def _evaluation_batches(self, split: Split | None) -> EvaluationBatches:
        assert split is not None
        module, reading = self._reading()
        scale = batch_scale(module.trainer.strategy.root_device)
        return EvaluationBatches(split, reading, module.network.images_at_once, scale)

    def _reading(self) -> tuple[RescoringModule, Reading]:
        assert self.trainer is not None
        module, trainer = self.trainer.lightning_module, self.trainer
        assert isinstance(module, RescoringModule)
        vectors = self.serves_vectors(module.network)
        return module, Reading(module.network.top, vectors, trainer.global_rank, trainer.world_size)


def _cut(split: Split, share: float, settings: DataSettings) -> tuple[Split, Split]:
    groups = split.source.annotations.images.groups[split.images]
    if len(np.unique(groups)) < 2:
        raise InputError("too few images, or groups of images, to hold some out")
    count = min(round(share * len(groups)), settings.most_held_out)
    held = hold_out(groups, count, settings.seed)
    return Split(split.source, split.images[~held]), Split(split.source, split.images[held])
