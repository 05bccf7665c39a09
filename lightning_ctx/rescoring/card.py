"""What a saved model knows besides its weights. Plain data, which loads without torch."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np

from lightning_ctx.core.detections import Array, Classes, Detections
from lightning_ctx.core.errors import InputError
from lightning_ctx.linking.frames import Video
from lightning_ctx.linking.sources import Fusion

FORMAT = 2

PerClass = tuple[float, ...]


@dataclass(frozen=True)
class Scale:
    """A rising map for each class, from blended logits back to the detector's own scale.

    There is one for each score at which the input may have been cut. An image takes that of the
    highest cut that all of its rows reach, and its scores become `cut + (1 - cut) * sigmoid(y)`.
    `y` is linear between the values in `logits`, which stand at `start`, `start + step` and so on.
    """

    cuts: tuple[float, ...]  # (S,) ascending
    start: float
    step: float
    logits: tuple[tuple[tuple[float, ...], ...], ...]  # (S, C, K)
    every_class: bool = False  # else a class of weight 0 keeps its scores


@dataclass(frozen=True)
class Blend:
    """For each class: slope * (weight * network + (1 - weight) * detector) + bias, all logits.

    That goes through `scale` if there is one, else through a sigmoid. Both rise, so only the
    weight bears on a class's ranking.
    """

    weights: PerClass
    slopes: PerClass
    biases: PerClass
    scale: Scale | None = None
    under_floor: float = 1.0  # multiplies the scores under the card's `floor`
    thresholds: PerClass | None = None  # the least new score that is kept
    fills_gaps: bool = False  # whether rows added in a track's gaps were shown to gain

    @classmethod
    def uncalibrated(cls, weights: Array) -> Self:
        return cls(tuple(weights.tolist()), (1.0,) * len(weights), (0.0,) * len(weights))


@dataclass(frozen=True)
class ModelCard:
    """The content of `model.json`.

    Example:
        card = ModelCard.unguarded({"key": "mlp", "hidden": 64}, classes, class_scores=False)
        save_model(Path("model"), card, network)
    """

    network: dict[str, Any]  # its key and settings
    classes: Classes
    class_scores: bool  # whether the network was trained on class vectors, and so needs them
    blend: Blend | None  # None keeps the detector's scores
    moved_blend: Blend | None  # None keeps the detector's boxes
    simulated: bool = False
    measured: dict[str, Any] | None = None  # what `fit` measured on held-out images
    relabel_blend: Blend | None = None  # None keeps the detector's labels
    thresholds: PerClass | None = None  # the least score that is kept, where no blend applies
    floor: float = 0.0  # the network was fitted on no weaker row, so it is shown none
    image_sides: tuple[float, float] | None = None  # the usual range of sqrt(width * height)
    weights_sha256: str | None = None
    fusion: Fusion | None = None  # for a model of several sources
    video: Video | None = None  # for a model of frames

    def __post_init__(self) -> None:
        columns: list[Any] = [self.thresholds]
        for blend in filter(None, (self.blend, self.moved_blend, self.relabel_blend)):
            columns += [blend.weights, blend.slopes, blend.biases, blend.thresholds]
            if blend.scale is not None:
                cuts, _, knots = np.shape(blend.scale.logits)
                if cuts != len(blend.scale.cuts) or knots < 2:
                    raise ValueError("a scale needs two or more logits for each cut")
                columns += blend.scale.logits
        if any(column is not None and len(column) != len(self.classes) for column in columns):
            raise ValueError("blends and thresholds need a value for each class")

    @classmethod
    def unguarded(
        cls, network: dict[str, Any], classes: Classes, class_scores: bool, simulated: bool = False
    ) -> Self:
        """The card that passes on whatever the network predicts, as an experiment evaluates it."""
        blend = Blend.uncalibrated(np.ones(len(classes)))
        return cls(network, classes, class_scores, blend, blend, simulated, relabel_blend=blend)

    def blend_for(self, refine_boxes: bool = False, relabel: bool = False) -> Blend | None:
        """The blend that these options select; None if they leave the detections as they are."""
        if relabel and self.relabel_blend is not None:
            return self.relabel_blend
        if refine_boxes and self.moved_blend is not None:
            return self.moved_blend
        return self.blend

    def thresholds_for(self, refine_boxes: bool = False, relabel: bool = False) -> PerClass | None:
        """Each class's threshold on the scores that these options give; None if it has none."""
        return (self.blend_for(refine_boxes, relabel) or self).thresholds

    def keep(
        self, rescored: Detections, refine_boxes: bool = False, relabel: bool = False
    ) -> Array:
        """(N,) bool: which rows, rescored with these options, reach their class's threshold."""
        thresholds = self.thresholds_for(refine_boxes, relabel)
        if thresholds is None:
            raise InputError("this model has no thresholds to keep rows by; `fit` it again")
        return (
            rescored.scores.astype(np.float32) >= np.array(thresholds, np.float32)[rescored.label]
        )

    def to_json(self) -> bytes:
        return msgspec.json.encode({"format": FORMAT, **msgspec.to_builtins(self)})

    @classmethod
    def from_json(cls, text: bytes | str, source: Path) -> Self:
        """`source` is the file or folder to name in an error."""
        try:
            content = msgspec.json.decode(text, type=dict)
            check_format(source, "model", content.get("format"), FORMAT)
            card = msgspec.convert(content, cls)
        except msgspec.DecodeError as error:
            raise damaged(source, error) from error
        # Format 1 had one blend for scores and labels.
        return replace(card, relabel_blend=card.blend) if content["format"] == 1 else card


def check_format(path: Path, kind: str, found: Any, newest: int) -> None:
    if found not in range(1, newest + 1):
        raise InputError(
            f"{path}: {kind} format {found!r} is unknown; this lightning-ctx reads formats up to "
            f"{newest}. If a newer release wrote it, upgrade."
        )


def damaged(source: Path, cause: Exception | str) -> InputError:
    return InputError(f"{source}: the saved model is damaged: {' '.join(str(cause).split())[:200]}")
