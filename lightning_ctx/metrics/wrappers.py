"""torchmetrics Metrics over the NumPy cores. Processes share detections, never averaged figures."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from lightning_ctx.core.detections import Annotations, Detections
from lightning_ctx.metrics.summary import evaluate

ROW_WIDTH = 8


class DetectionMetrics(Metric):
    """The twelve COCO figures, moLRP with its parts, LaECE, and per-class AP, LRP and thresholds.

    `compute` gives each figure by its name in `evaluate --json`, NaN where undefined, and each
    per-class figure as `<name>_per_class`. A score `threshold` adds the figures at that threshold.

    >>> metric = DetectionMetrics(annotations, threshold=0.25)
    >>> metric.update(image, label, boxes, scores)
    >>> metric.compute()["F1"]
    """

    is_differentiable = False
    full_state_update = False
    rows: list[Tensor]

    def __init__(
        self,
        annotations: Annotations,
        backend: str = "hotcoco",
        threshold: float | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.annotations, self.backend, self.threshold = annotations, backend, threshold
        self.add_state("rows", default=[], dist_reduce_fx="cat")
        self.set_dtype(torch.float64)  # what a process without rows sends must match the others

    def update(
        self,
        image: Tensor,
        label: Tensor,
        boxes: Tensor,
        scores: Tensor,
        order: Tensor | None = None,
    ) -> None:
        """Add rows: positions in the annotations' images and classes, xywh boxes and scores.

        `order` ranks an image's tied scores; without it they stay in the order of arrival.
        """
        order = torch.zeros_like(image) if order is None else order
        columns = [column.detach().double() for column in (image, label, boxes, scores, order)]
        self.rows.append(torch.column_stack(columns).flatten().to(self.device))

    def gather(self) -> Detections:
        """The rows of all processes. Every process must call it."""
        with self.sync_context():
            return self._detections()

    def compute(self) -> dict[str, Tensor]:
        result = evaluate(self.annotations, self._detections(), self.backend, self.threshold)
        figures = {name: np.nan if v is None else v for name, v in result.figures.items()}
        per_class = {f"{name}_per_class": values for name, values in result.per_class.items()}
        return {
            name: torch.tensor(value, dtype=torch.float64)
            for name, value in {**figures, **per_class}.items()
        }

    def _detections(self) -> Detections:
        flat = dim_zero_cat(self.rows).cpu().numpy() if len(self.rows) else np.empty(0)
        rows = flat.reshape(-1, ROW_WIDTH)
        rows = rows[np.lexsort((rows[:, 1], rows[:, 7], rows[:, 0]))]
        image, label = rows[:, :2].T.astype(np.int64)
        source = self.annotations
        return Detections(source.images, source.classes, image, label, rows[:, 2:6], rows[:, 6])
