"""Log AP and LRP, from the detections of all processes."""

from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule, Trainer

from lightning_ctx.batch import Batch
from lightning_ctx.callbacks.epoch_loss import check_finite, log_exactly
from lightning_ctx.core.detections import Detections
from lightning_ctx.core.run_files import BASELINE, FILLED, RESCORED, SCORINGS, Figures
from lightning_ctx.data.decoding import decode_batch
from lightning_ctx.data.labelled import Split
from lightning_ctx.data.loaders import EvaluationBatches
from lightning_ctx.metrics.summary import evaluate
from lightning_ctx.metrics.thresholds import USUAL_THRESHOLD
from lightning_ctx.metrics.wrappers import DetectionMetrics


class DetectionEvaluator(Callback):
    """Logs val/loss, val/AP, val/moLRP and the other figures, with the detector's beside them.

    Detections are gathered and scored as one set, so the figures are the same on any number of
    processes. A `RescoringModule` brings one along; give the Trainer your own for other settings.
    It serves any module whose steps return {"loss": ..., "scorings": {"rescored": Prediction}}.

    Example:
        evaluator = DetectionEvaluator(backend="pycocotools", threshold=0.5)
        Trainer(callbacks=[evaluator]).test(module, data)
        rescored = evaluator.detections["rescored"]
    """

    # Of the latest pass. The two dicts are by `Scoring.key`.
    split: Split
    detections: dict[str, Detections]
    figures: dict[str, Figures]
    logged: Figures  # by logged name; None for what is undefined, and so not logged

    def __init__(self, backend: str = "hotcoco", threshold: float = USUAL_THRESHOLD) -> None:
        self.backend, self.threshold = backend, threshold

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self.figures = {}

    def on_validation_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        loader = trainer.test_dataloaders if trainer.testing else trainer.val_dataloaders
        if not isinstance(loader, EvaluationBatches):
            raise TypeError("DetectionEvaluator needs one loader, from a DetectionData")
        self.split, self._batches_left = loader.split, len(loader)
        self._metrics: dict[str, DetectionMetrics] = {}
        self._loss_and_share = torch.zeros(2, device=pl_module.device)

    def on_validation_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Batch,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        self._batches_left -= 1
        self._loss_and_share += torch.stack([outputs["loss"], batch.mask.sum() * batch.share])
        for key, prediction in outputs["scorings"].items():
            if not self._is_wanted(key, trainer):
                continue
            if key not in self._metrics:
                self._metrics[key] = DetectionMetrics(self.split.annotations).to(pl_module.device)
            found, rows = decode_batch(prediction, batch, self.split, fill_gaps=key == FILLED.key)
            order = self.split.source.file_order[rows]
            columns = (found.image, found.label, found.boxes, found.scores, order)
            self._metrics[key].update(*map(torch.as_tensor, columns))

    def _is_wanted(self, key: str, trainer: Trainer) -> bool:
        """Validation stays cheap: it scores the network, and the detector only once."""
        if trainer.sanity_checking:
            return False
        return trainer.testing or key == RESCORED.key or (key == BASELINE.key and not self.figures)

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.sanity_checking:
            return
        loss, share = trainer.strategy.reduce(self._loss_and_share, reduce_op="sum").tolist()
        check_finite(loss)
        self.detections = {key: metric.gather() for key, metric in self._metrics.items()}
        self._metrics = {}
        if self._batches_left:
            self._narrow_to_scored_images()
        for key, rows in self.split.source.rivals.items():
            if self._is_wanted(key, trainer):
                self.detections[key] = rows.on_images(self.split.images)
        for key, detections in self.detections.items():
            result = evaluate(
                self.split.annotations, detections, self.backend, threshold=self.threshold
            )
            self.figures[key] = result.figures

        stage = "test" if trainer.testing else "val"
        self.logged = {f"{stage}/loss": loss / share if self._batches_left and share else loss}
        for scoring in SCORINGS:
            figures = self.figures.get(scoring.key, {})
            self.logged |= {f"{stage}{scoring.suffix}/{name}": figures[name] for name in figures}
        log_exactly(pl_module, self.logged)

    def _narrow_to_scored_images(self) -> None:
        """After `limit_val_batches` and the like, objects on the other images are not misses."""
        scored = np.unique(np.concatenate([rows.image for rows in self.detections.values()]))
        self.split = Split(self.split.source, self.split.images[scored])
        self.detections = {key: rows.on_images(scored) for key, rows in self.detections.items()}

    on_test_epoch_start = on_validation_epoch_start
    on_test_batch_end = on_validation_batch_end
    on_test_epoch_end = on_validation_epoch_end
