"""Train in folds, so that every image is rescored by a network that never saw it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from lightning_ctx.core.detections import Array, Detections
from lightning_ctx.core.settings import Config
from lightning_ctx.data.labelled import LabelledSet, Split
from lightning_ctx.networks.base import Network, Prediction
from lightning_ctx.rescoring.blend import Blender
from lightning_ctx.rescoring.card import Blend, ModelCard
from lightning_ctx.rescoring.inference import blended, predict
from lightning_ctx.training.trainer import train_network


class Mode(NamedTuple):
    """The options of `rescore`. Each mode is measured, and gets a blend, by itself."""

    refine_boxes: bool = False
    relabel: bool = False


SCORES, BOXES, LABELS = Mode(), Mode(refine_boxes=True), Mode(relabel=True)


@dataclass(frozen=True)
class Predicted:
    """The rows of input that was cut at a score, with what networks predict given only those."""

    cut: float
    detections: Detections
    prediction: Prediction
    image_folds: Array  # (I,) whose network predicted
    detector: Detections  # what is to be beaten at this cut; for fusion, not these rows
    fused: bool  # whether the rows are a plain average of sources

    @classmethod
    def by(
        cls,
        networks: list[Network],
        card: ModelCard,
        rows: Detections,
        detector: Detections,
        folds: Array,
        cut: float,
    ) -> Self:
        """`folds` (I,) has the network for each image."""
        places = [np.flatnonzero(folds[rows.image] == fold) for fold in range(len(networks))]
        parts = [
            predict(network, rows.take(its), card.class_scores, image_sides=card.image_sides)
            for network, its in zip(networks, places, strict=True)
        ]
        prediction = Prediction.joined(parts, places, len(rows))
        return cls(
            cut, replace(rows, class_scores=None), prediction, folds, detector, bool(card.fusion)
        )

    @property
    def folds(self) -> Array:
        """(N,)"""
        return self.image_folds[self.detections.image]

    def take(self, mask: Array) -> Self:
        rows = np.flatnonzero(mask)
        return replace(
            self, detections=self.detections.take(rows), prediction=self.prediction.take(rows)
        )

    def of_fold(self, fold: int) -> Self:
        detector = self.detector.take(self.image_folds[self.detector.image] == fold)
        return replace(self.take(self.folds == fold), detector=detector)

    def rescored(self, blend: Blend, mode: Mode) -> Detections:
        return blended(self.detections, self.prediction, Blender(blend, *mode))

    def reranked(self, blend: Blend, mode: Mode) -> Detections:
        """The new order within each fold and class, in the places that the detector gave those.

        Each fold's network has a scale of its own. Pooling their scores would measure how those
        differ, which the one network that is shipped does not suffer from.
        """
        after = self.rescored(blend, mode)
        # Rows that change their class cannot keep to its places.
        cell, places = self._places(self.folds) if mode.relabel else self._places_in_classes
        scores = np.empty(len(after))
        scores[np.lexsort((-after.scores, cell))] = places
        return replace(after, scores=scores)

    @cached_property
    def _places_in_classes(self) -> tuple[Array, Array]:
        return self._places(self.folds * len(self.detections.classes) + self.detections.label)

    def _places(self, cell: Array) -> tuple[Array, Array]:
        """`cell`, and the detector's places from 1 to 0, sorted by cell and then best first."""
        order = np.argsort(-self.detections.scores, kind="stable")
        return cell, np.linspace(1, 0, len(order))[np.argsort(cell[order], kind="stable")]


def train_folds(config: Config, labelled: LabelledSet, folds: Array) -> list[Network]:
    """For each fold, a network trained on the others. `folds` (I,) is -1 for images of none."""
    count = folds.max() + 1
    return [
        train_network(
            config,
            Split(labelled, np.flatnonzero((folds != fold) & (folds >= 0))),
            f"Training fold {fold + 1} of {count}",
        )
        for fold in range(count)
    ]
