"""From pictures to rows, by the model's own preprocessing and post-processing."""

import inspect
from collections.abc import Iterator
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import xxhash

from lightning_ctx.core.detections import Array
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.geometry import from_centres
from lightning_ctx.detect.loading import load, trained_classes
from lightning_ctx.rescoring.views import View, upright

Inputs = Any  # transformers' BatchFeature: `pixel_values`, and perhaps `pixel_mask`


@dataclass(frozen=True)
class Settings:
    """All that decides the result, besides the model and the images."""

    short_side: int | None = None  # None: as the model was trained
    long_side: int | None = None
    min_score: float = 0.002
    max_detections: int = 100
    view: View = field(default_factory=View)


class Rows(NamedTuple):
    """One image's detections, best first."""

    boxes: Array  # (N, 4) xywh in shares of the view's size
    label: Array  # (N,) position in the detector's classes
    scores: Array  # (N,)
    class_scores: Array  # (N, C) float16


class Detector:
    """A model that predicts a set of boxes, as the DETR family does.

    >>> detector = Detector("facebook/detr-resnet-50", Settings())
    >>> [rows] = detector(detector.prepare([Path("street.jpg")]))
    """

    def __init__(self, name: str, settings: Settings, device: str | None = None) -> None:
        self.settings = settings
        self.processor, self.model = load(name)
        self.size = _size(self.processor, settings)
        self.classes = trained_classes(self.model.config.id2label)
        self._reads_mask: bool | None = None  # found out on the first padded image
        try:
            self.model.to(device or torch.accelerator.current_accelerator(True) or "cpu")
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"cannot use the device {device!r}: {error}") from None

    def fingerprint(self) -> str:
        setup = (astuple(self.settings), self.processor, self.model.config)
        digest = xxhash.xxh3_128(repr(setup).encode())
        for tensor in self.model.state_dict().values():
            digest.update(tensor.cpu().numpy().tobytes())
        return digest.hexdigest()

    def prepare(self, paths: list[Path]) -> Inputs:
        """The model's inputs for pictures of one size."""
        shown = [self.settings.view.of(upright(path)) for path in paths]
        try:
            return self.processor(images=shown, size=self.size, return_tensors="pt")
        except (ValueError, RuntimeError) as error:
            raise InputError(f"{paths[0]}: cannot be resized for the model ({error})") from None

    @torch.inference_mode()
    def __call__(self, inputs: Inputs) -> list[Rows]:
        output = self.model(**inputs.to(self.model.device))
        has_background = output.logits.shape[-1] > self.model.config.num_labels
        vectors = output.logits.softmax(-1) if has_background else output.logits.sigmoid()
        vectors = vectors[..., list(self.classes.ids)].half().cpu().numpy()  # (B, queries, C)
        boxes = output.pred_boxes.cpu().double().numpy() * self._frame(inputs, output)
        results = []
        for image, (query, number, scores) in enumerate(self._post_process(output)):
            rows = np.argsort(-scores, kind="stable")
            rows = rows[np.isin(number[rows], self.classes.ids)][: self.settings.max_detections]
            rows = rows[scores[rows] >= self.settings.min_score]
            results.append(
                Rows(
                    boxes=from_centres(boxes[image, query[rows]]),
                    label=np.searchsorted(self.classes.ids, number[rows]),
                    scores=scores[rows].astype(np.float64),
                    class_scores=vectors[image, query[rows]],
                )
            )
        return results

    def _post_process(self, output: Any) -> Iterator[tuple[Array, Array, Array]]:
        """For each image, the query, class number and score of the rows that the library picks.

        The library does not say which query a row came from, and the class vector needs that.
        So it gets boxes whose left edge is their query's number.
        """
        numbered = torch.zeros_like(output.pred_boxes)
        numbered[..., 0] = torch.arange(numbered.shape[1])
        post_process = self.processor.post_process_object_detection
        options = {"threshold": -1}
        if "top_k" in inspect.signature(post_process).parameters:
            options["top_k"] = self.settings.max_detections
        for rows in post_process(replace(output, pred_boxes=numbered), **options):
            query = rows["boxes"][:, 0].long()
            yield query.cpu().numpy(), rows["labels"].cpu().numpy(), rows["scores"].cpu().numpy()

    def _frame(self, inputs: Inputs, output: Any) -> Array:
        """(4,) the size of the frame that boxes are shares of, over the image's own size.

        A model that reads the pixel mask looks past the padding. One that does not, such as
        RT-DETR or YOLOS, takes it for part of the image.
        """
        mask = inputs.get("pixel_mask")
        if mask is None or mask.all():
            return np.ones(4)
        if self._reads_mask is None:
            unmasked = self.model(pixel_values=inputs.pixel_values)
            self._reads_mask = not torch.allclose(unmasked.pred_boxes, output.pred_boxes)
        if self._reads_mask:
            return np.ones(4)
        filled = [mask[0, 0].double().mean().item(), mask[0, :, 0].double().mean().item()]
        return 1 / np.tile(filled, 2)


def _size(processor: Any, settings: Settings) -> dict[str, int]:
    size = {key: value for key, value in dict(processor.size).items() if value}
    if not (settings.short_side or settings.long_side):
        return size
    if "shortest_edge" not in size:
        raise InputError(f"this model takes images of one size, {size}: leave out the sides")
    asked = {"shortest_edge": settings.short_side, "longest_edge": settings.long_side}
    return size | {key: value for key, value in asked.items() if value}
