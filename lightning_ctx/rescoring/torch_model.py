"""A saved model that torch runs."""

from dataclasses import replace

import numpy as np

from lightning_ctx.core.detections import Detections
from lightning_ctx.core.errors import InputError
from lightning_ctx.networks import Network
from lightning_ctx.networks.thesis import Classifier
from lightning_ctx.rescoring.inference import predict
from lightning_ctx.rescoring.saved_model import ModelCard


class TorchModel:
    def __init__(self, card: ModelCard, network: Network) -> None:
        self.card, self.network = card, network.eval()

    def rescore(
        self, detections: Detections, refine_boxes: bool = False, relabel: bool = False
    ) -> Detections:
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
        opinions = predict(self.network, detections, self.card.class_scores)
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
