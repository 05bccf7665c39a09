"""Load a saved model and apply it, to whole sets or in a live pipeline."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, overload

import numpy as np
import torch

from lightning_ctx.detections import Classes, Detections
from lightning_ctx.errors import InputError
from lightning_ctx.inference import consult
from lightning_ctx.live import ImagePredictions, from_predictions, to_predictions
from lightning_ctx.networks import Network
from lightning_ctx.networks.thesis import Classifier
from lightning_ctx.saved_model import ModelCard, load_model


class Rescorer:
    def __init__(self, card: ModelCard, network: Network) -> None:
        self.card, self.network = card, network.eval()

    @classmethod
    def load(cls, path: str | Path, device: str | torch.device = "cpu") -> Rescorer:
        card, network = load_model(Path(path))
        return cls(card, network.to(device))

    @property
    def classes(self) -> Classes:
        return self.card.classes

    def rescore(
        self, detections: Detections, refine_boxes: bool = False, relabel: bool = False
    ) -> Detections:
        """The same rows in the same order, with new scores; new boxes or labels only if asked."""
        if relabel and not isinstance(self.network, Classifier):
            raise InputError(f"the model {self.card.network['key']!r} cannot change labels")
        move = refine_boxes and self.card.moved_blend is not None
        blend = self.card.moved_blend if move else self.card.blend
        if blend is None or not len(detections):
            return detections
        if self.card.class_scores and detections.class_scores is None:
            raise InputError(
                "the model was fitted on class vectors, and these detections have none: "
                "give it class_scores, or fit it on detections without them"
            )
        opinions = consult(self.network, detections, self.card.class_scores)
        if relabel:
            assert opinions.best_label is not None and opinions.best_score is not None
            weights = np.array(blend.weights)
            change = (weights[detections.label] > 0) & (weights[opinions.best_label] > 0)
            scores = np.where(change, opinions.best_score, opinions.scores)
            label = np.where(change, opinions.best_label, detections.label)
            detections, opinions = (
                replace(detections, label=label),
                replace(opinions, scores=scores),
            )
        return opinions.applied(detections, blend, move)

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
