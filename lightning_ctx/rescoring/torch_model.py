"""A saved model that torch runs."""

from itertools import product

import torch

from lightning_ctx.core.detections import Detections
from lightning_ctx.core.errors import InputError
from lightning_ctx.networks import Network
from lightning_ctx.networks.thesis import Classifier
from lightning_ctx.rescoring.blend import Blender
from lightning_ctx.rescoring.card import ModelCard
from lightning_ctx.rescoring.inference import blended, predict


class TorchModel:
    def __init__(self, card: ModelCard, network: Network) -> None:
        self.card, self.network = card, network.eval()
        choices = product((False, True), repeat=2)
        self._blenders = {options: Blender.of(card, *options) for options in choices}

    @torch.inference_mode()
    def rescore(
        self, detections: Detections, refine_boxes: bool = False, relabel: bool = False
    ) -> Detections:
        card, blender = self.card, self._blenders[bool(refine_boxes), bool(relabel)]
        if relabel and not isinstance(self.network, Classifier):
            raise InputError(f"the model {card.network['key']!r} cannot change labels")
        if blender is None or not len(detections):
            return detections
        if card.class_scores and detections.class_scores is None:
            raise InputError(
                "the model was fitted on class vectors, and these detections have none: "
                "give it class_scores, or fit it on detections without them"
            )
        prediction = predict(
            self.network, detections, card.class_scores, card.floor, card.image_sides
        )
        return blended(detections, prediction, blender)
