"""What every network offers to training and to `Rescorer`."""

from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor, nn

from lightning_ctx.batch import Batch
from lightning_ctx.core.detections import Annotations

NETWORKS: dict[str, type["Network"]] = {}
PAPERS_TOP = 100


@dataclass
class Prediction:
    scores: Tensor  # (B, N) for each row's own class and box
    class_scores: Tensor | None = None  # (B, N, C), from networks that can change a label
    shifts: Tensor | None = None  # (B, N, 4) pixels to add to the corners
    moved_scores: Tensor | None = None  # (B, N) for the shifted boxes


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

    def class_parameters(self) -> list[nn.Parameter]:
        """Weights that belong to single classes, and so learn from few examples."""
        return []

    def per_class_figures(self) -> dict[str, Tensor]:
        """Learned values to log each epoch: (C,) each, or (C + 1,) with background last."""
        return {}
