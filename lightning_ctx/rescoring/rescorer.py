"""Load a saved model and apply it, to whole sets or in a live pipeline."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, overload

import torch

from lightning_ctx.core.detections import Classes, Detections
from lightning_ctx.rescoring.live import ImagePredictions, from_predictions, to_predictions
from lightning_ctx.rescoring.saved_model import ModelCard, load_model
from lightning_ctx.rescoring.torch_model import TorchModel


class Rescorer:
    def __init__(self, model: TorchModel) -> None:
        self.model = model

    @classmethod
    def load(cls, path: str | Path, device: str | torch.device = "cpu") -> Rescorer:
        card, network = load_model(Path(path))
        return cls(TorchModel(card, network.to(device)))

    @property
    def card(self) -> ModelCard:
        return self.model.card

    @property
    def classes(self) -> Classes:
        return self.card.classes

    def rescore(
        self, detections: Detections, refine_boxes: bool = False, relabel: bool = False
    ) -> Detections:
        """The same rows in the same order, with new scores; new boxes or labels only if asked."""
        return self.model.rescore(detections, refine_boxes, relabel)

    @overload
    def __call__(
        self, predictions: ImagePredictions, image_sizes: Any, **options: bool
    ) -> dict[str, Any]: ...

    @overload
    def __call__(
        self, predictions: Sequence[ImagePredictions], image_sizes: Any, **options: bool
    ) -> list[dict[str, Any]]: ...

    def __call__(self, predictions: Any, image_sizes: Any, **options: bool) -> Any:
        """Rescore one image's dict, or a list of them, in torchvision's convention.

        A dict has `boxes` (xyxy pixels), `scores`, `labels` (category ids as the detector numbers
        them) and perhaps `class_scores`, as torch tensors or NumPy arrays. `image_sizes` has a
        (height, width) for each. Options are `refine_boxes` and `relabel`. New dicts come back,
        of the same kind, order and device; the input is not changed.
        """
        single = not isinstance(predictions, Sequence)
        images = [predictions] if single else predictions
        before = from_predictions(images, image_sizes, self.classes, self.card.class_scores)
        results = to_predictions(images, before, self.rescore(before, **options))
        return results[0] if single else results
