"""A saved model that torch runs."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import torch

from lightning_ctx.core.detections import Array, Detections
from lightning_ctx.core.errors import InputError
from lightning_ctx.linking.continuity import continuity
from lightning_ctx.linking.frames import is_added, link_frames
from lightning_ctx.linking.recognition import check_count
from lightning_ctx.linking.sources import link_sources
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

    def rescore(
        self, detections: Detections, refine_boxes: bool = False, relabel: bool = False
    ) -> Detections:
        card = self.card
        if relabel and not isinstance(self.network, Classifier):
            raise InputError(f"the model {card.network['key']!r} cannot change labels")
        if card.fusion is not None:
            count = len(card.fusion.sources)
            raise InputError(f"the model was fitted on {count} sources; give them all to `fuse`")
        if card.video is not None:
            return self.rescore_video(detections, refine_boxes)
        return self.rescore_rows(detections, refine_boxes, relabel)

    def fuse(self, sources: Sequence[Detections]) -> Detections:
        """One set of boxes. The sources are in the order of fitting, and on the same images."""
        card, fusion = self.card, check_count(self.card.fusion, len(sources))
        if card.blend_for(refine_boxes=True) is None:
            return replace(sources[fusion.best], classes=card.classes, class_scores=None)
        linked = replace(link_sources(sources, fusion), classes=card.classes)
        return replace(self.rescore_rows(linked, refine_boxes=True), members=None)

    def rescore_video(
        self, detections: Detections, refine_boxes: bool = False, fill_gaps: bool = False
    ) -> Detections:
        """The same rows in their order. Added rows follow them, if asked for and shown to gain."""
        card, blend = self.card, self.card.blend_for(refine_boxes)
        if card.video is None:
            raise InputError("the model was not fitted with --video, so it knows no tracks")
        if detections.images.frames is None:
            raise InputError("the model was fitted on video, and these images have no order")
        if blend is None or not len(detections):
            return detections
        linked = link_frames(detections.take(detections.reaching(card.floor)), card.video)
        continuous = continuity(linked, card.video) >= card.video.least_continuity
        rescored = self.rescore_rows(linked, refine_boxes)
        result = self.with_rescored(detections, rescored, continuous, refine_boxes)
        if not (fill_gaps and blend.fills_gaps):
            return result
        trusted = np.array(blend.weights)[rescored.label] > 0
        added = rescored.take(is_added(rescored) & continuous[rescored.image] & trusted)
        return replace(result, class_scores=None).followed_by(added)

    def with_rescored(
        self, given: Detections, rescored: Detections, continuous: Array, refine_boxes: bool
    ) -> Detections:
        """`given`, with the new values on the frames that are `continuous` (I,).

        `rescored` begins with those of the given rows that reach the card's floor.
        """
        blend, shown = self.card.blend_for(refine_boxes), given.reaching(self.card.floor)
        assert blend is not None
        rows = np.flatnonzero(shown)
        changed = np.flatnonzero(continuous[given.image[rows]])
        scores, boxes = np.where(shown, given.scores, given.scores * blend.under_floor), given.boxes
        scores[rows[changed]] = rescored.scores[changed]
        if refine_boxes and blend is self.card.moved_blend:
            boxes = boxes.copy()
            boxes[rows[changed]] = rescored.boxes[changed]
        return replace(given, scores=scores, boxes=boxes)

    @torch.inference_mode()
    def rescore_rows(
        self, detections: Detections, refine_boxes: bool = False, relabel: bool = False
    ) -> Detections:
        """The network and the blend, on rows that have their members if the network reads any."""
        card, blender = self.card, self._blenders[bool(refine_boxes), bool(relabel)]
        if blender is None or not len(detections):
            return detections
        if card.class_scores and detections.class_scores is None:
            raise InputError(
                "the model was fitted on class vectors, and these detections have none: "
                "give it class_scores, or fit it on detections without them"
            )
        prediction = predict(
            self.network, detections, card.class_scores, blender.floor, card.image_sides
        )
        return blended(detections, prediction, blender)
