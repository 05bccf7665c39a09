"""Gather each scoring of the validation or test images from all processes."""

from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer

from lightning_ctx.core.detections import Detections
from lightning_ctx.data.labelled import Split
from lightning_ctx.metrics.wrappers import DetectionMetrics
from lightning_ctx.modules.base import Scored
from lightning_ctx.rescoring.inference import shifted


class Gathering(Callback):
    """After each pass, holds its `loss` and its `detections` under each scoring's name."""

    def __init__(self, val: Split, test: Split) -> None:
        self.val, self.test = val, test
        self.loss, self.detections = 0.0, dict[str, Detections]()

    def on_validation_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.split = self.test if trainer.testing else self.val
        self.metrics: dict[str, DetectionMetrics] = {}
        self.summed_loss = torch.zeros((), device=pl_module.device)

    def on_validation_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any, **__: Any
    ) -> None:
        self.summed_loss += outputs["loss"]
        for name, scored in outputs["scorings"].items():
            if name not in self.metrics:
                self.metrics[name] = DetectionMetrics(self.split.annotations).to(pl_module.device)
            self.metrics[name].update(*self._columns(scored))

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.loss = float(trainer.strategy.reduce(self.summed_loss, reduce_op="sum"))
        self.detections = {name: metric.gather() for name, metric in self.metrics.items()}
        self.metrics = {}

    on_test_epoch_start = on_validation_epoch_start
    on_test_batch_end = on_validation_batch_end
    on_test_epoch_end = on_validation_epoch_end

    def _columns(self, scored: Scored) -> list[torch.Tensor]:
        # Boxes come from the cache, in float64: a batch's float32 would move IoUs over thresholds.
        rows = scored.rows[scored.kept].cpu().numpy()
        source = self.split.detections(rows)
        boxes = source.boxes
        if scored.shifts is not None:
            boxes = shifted(boxes, scored.shifts[scored.kept].cpu().numpy())
        order = self.split.source.file_order[rows]
        labels, scores = scored.labels[scored.kept].cpu(), scored.scores[scored.kept].cpu()
        return [torch.as_tensor(c) for c in (source.image, labels, boxes, scores, order)]
