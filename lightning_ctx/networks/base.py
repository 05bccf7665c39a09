"""What every network offers to training and to `Rescorer`."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from lightning_ctx.batch import Batch
from lightning_ctx.core.detections import Annotations, Array

NETWORKS: dict[str, type[Network]] = {}
PAPERS_TOP = 100


@dataclass
class Prediction:
    """A network's output: (B, N, ...) for a batch, or (N, ...) for rows. What it lacks is None.

    Example:
        prediction = network.predict(batch)
        scores = prediction.take(batch.mask.numpy()).scores  # one for each real row, on the CPU
    """

    scores: Tensor  # (B, N) for each row's own class and box
    class_scores: Tensor | None = None  # (B, N, C), from networks that can change a label
    shifts: Tensor | None = None  # (B, N, 4) pixels to add to the corners
    moved_scores: Tensor | None = None  # (B, N) for the shifted boxes
    best_scores: Tensor | None = None  # (N,) all that `take` keeps of `class_scores`
    best_labels: Tensor | None = None  # (N,)

    def take(self, rows: Array) -> Prediction:
        """Some rows, by mask or index, on the CPU."""
        columns = self._columns()
        if self.class_scores is not None:
            columns["best_scores"], columns["best_labels"] = columns.pop("class_scores").max(-1)
        # NumPy indexes a few rows several times as fast as torch does.
        taken = {name: column.numpy(force=True)[rows] for name, column in columns.items()}
        return Prediction(**{name: torch.from_numpy(column) for name, column in taken.items()})

    @classmethod
    def joined(cls, parts: list[Prediction], rows: list[Array], count: int) -> Prediction:
        """`count` rows, with each part at its `rows` and zeros elsewhere."""
        columns = {"scores": np.zeros(count, np.float32)}
        for part, places in zip(parts, rows, strict=True):
            for name, column in part._columns().items():
                values = column.numpy()
                if name not in columns:
                    columns[name] = np.zeros((count, *values.shape[1:]), values.dtype)
                columns[name][places] = values
        return cls(**{name: torch.from_numpy(column) for name, column in columns.items()})

    def _columns(self) -> dict[str, Tensor]:
        return {name: column for name, column in vars(self).items() if column is not None}


class Network(nn.Module):
    """`forward(batch)` gives what the loss needs, and `read` turns that into a `Prediction`."""

    top: ClassVar[int | None] = PAPERS_TOP  # rows an image in experiments; None for all
    images_at_once: ClassVar[int] = 1024  # the most images in one batch of inference
    reads_class_scores = False
    needs_labels = False  # an upper bound, which cannot be deployed

    def __init_subclass__(cls, key: str | None = None) -> None:
        super().__init_subclass__()
        if key is not None:
            NETWORKS[key] = cls

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.classes = classes

    def adapt(self, annotations: Annotations) -> None:
        """Set buffers from the training annotations, before training starts."""

    def read(self, output: Any, batch: Batch) -> Prediction:
        raise NotImplementedError

    def predict(self, batch: Batch) -> Prediction:
        return self.read(self(batch), batch)

    def class_parameters(self) -> list[nn.Parameter]:
        """Weights that belong to single classes, and so learn from few examples."""
        return []

    def per_class_figures(self) -> dict[str, Tensor]:
        """Learned values to log each epoch: (C,) each, or (C + 1,) with background last."""
        return {}
