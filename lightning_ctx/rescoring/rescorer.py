"""Load a saved model and apply it, to whole sets or in a live pipeline."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, cast

from lightning_ctx.core.detections import Classes, Detections
from lightning_ctx.core.errors import InputError, say
from lightning_ctx.linking.recognition import Recogniser, check_count
from lightning_ctx.rescoring.card import ModelCard
from lightning_ctx.rescoring.live import LiveBatch
from lightning_ctx.rescoring.live_classes import LiveClasses
from lightning_ctx.rescoring.live_fusion import LiveSources
from lightning_ctx.rescoring.stream import Stream

if TYPE_CHECKING:
    import torch

    from lightning_ctx.rescoring.torch_model import TorchModel


class Model(Protocol):
    card: ModelCard

    def rescore(self, detections: Detections, refine_boxes: bool, relabel: bool) -> Detections: ...


class Rescorer:
    """Gives a detector's boxes new scores, from the other boxes in their image.

    Example:
        rescorer = Rescorer.load("model")  # or "model.onnx"
        result = rescorer(yolo(frame, conf=0.01)[0], keep=True)
        rows = rescorer(np.array([[48, 240, 195, 371, 0.91, 0]]), image_sizes=(500, 353))
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self._live_classes = LiveClasses(model.card.classes)
        if model.card.fusion is not None:
            self._recogniser = Recogniser(model.card.fusion)
            self._live_sources = LiveSources(model.card.fusion)

    @classmethod
    def load(cls, path: str | Path, device: str | torch.device = "cpu") -> Rescorer:
        """Load the folder that `fit` saved, or, without torch, the file that `export` wrote."""
        path = Path(path)
        if path.suffix.lower() == ".onnx" and not path.is_dir():
            from lightning_ctx.rescoring.exported_model import ExportedModel

            if str(device) != "cpu":
                raise InputError(f"{path}: runs on the CPU; for {device}, load the model's folder")
            return cls(ExportedModel.load(path))

        from lightning_ctx.rescoring.saved_model import load_model
        from lightning_ctx.rescoring.torch_model import TorchModel

        card, network = load_model(path)
        return cls(TorchModel(card, network.to(device)))

    @property
    def card(self) -> ModelCard:
        return self.model.card

    @property
    def classes(self) -> Classes:
        return self.card.classes

    def rescore(
        self,
        detections: Detections,
        refine_boxes: bool = False,
        relabel: bool = False,
        fill_gaps: bool = False,
    ) -> Detections:
        """The same rows in the same order, with new scores; new boxes or labels only if asked.

        With `fill_gaps`, the rows that a video model adds follow them.
        """
        if not fill_gaps:
            return self.model.rescore(detections, refine_boxes, relabel)
        if self.card.video is None:
            raise InputError("only a model that was fitted with --video can fill gaps")
        if relabel:
            raise InputError("a video model cannot change labels")
        return self._torch_model.rescore_video(detections, refine_boxes, fill_gaps)

    def fuse_detections(
        self, sources: Sequence[Detections], names: Sequence[str] | None = None
    ) -> Detections:
        """One set of boxes, from sources on the same images. `names` are their paths.

        Sources that are evidently not the fitted ones, in their order, are refused.
        """
        check_count(self.card.fusion, len(sources))
        self._recogniser.check(sources, names)
        return self._torch_model.fuse(sources)

    @property
    def _torch_model(self) -> TorchModel:
        """`export` refuses the models that link rows, so torch runs them all."""
        return cast("TorchModel", self.model)

    def __call__(
        self,
        predictions: Any,
        image_sizes: Any = None,
        *,
        refine_boxes: bool = False,
        relabel: bool = False,
        keep: bool = False,
    ) -> Any:
        """Rescore one image's predictions, or a list of them. The input is not changed.

        Args:
            predictions: Ultralytics' `Results`, supervision's `Detections`, an N x 6 array or
                tensor (x1, y1, x2, y2, score, class), or a dict of `boxes`, `scores` and `labels`.
                Boxes are xyxy in pixels.
            image_sizes: A (height, width) for each image. `Results` have their own.
            refine_boxes: Also move each box to where the model puts it.
            relabel: Let a model that predicts classes change the labels.
            keep: Drop the rows under the model's thresholds, from every field that has rows.

        Returns:
            New objects of the same kind, on the same device, with their rows in the same order.
        """
        single = not isinstance(predictions, Sequence)
        images = [predictions] if single else predictions
        if not images:
            return []
        batch = LiveBatch(images, image_sizes, self._live_classes, self.card.class_scores)
        if self.card.video is None:
            card, rescored = self.card, self.rescore(batch.detections, refine_boxes, relabel)
        else:
            card, rescored = self._card_for_stills, batch.detections
        kept = card.keep(rescored, refine_boxes, relabel) if keep else None
        results = list(batch.updated(rescored, kept))
        return results[0] if single else results

    @cached_property
    def _card_for_stills(self) -> ModelCard:
        """A video model knows nothing of images without neighbours. It says so once."""
        say("the model was fitted on video, so stills keep their scores; for frames, use `stream`")
        return replace(self.card, blend=None, moved_blend=None, relabel_blend=None)

    def fuse(self, sources: Sequence[Any], image_sizes: Any = None, *, keep: bool = False) -> Any:
        """Fuse several detectors' predictions, for one image or a list of them.

        Args:
            sources: For each source, in the order of fitting, what a call of this object takes.
            image_sizes: A (height, width) for each image, unless a source's `Results` have them.
            keep: Drop the rows under the model's thresholds.

        Returns:
            The kind of object that the best source gave, with its class numbers and the fused
            rows, best first. Masks, keypoints and other fields of its rows are left out.
        """
        if not isinstance(sources, Sequence):
            raise InputError("`fuse` takes a list, with each source's predictions")
        fusion = check_count(self.card.fusion, len(sources))
        lists = [each if isinstance(each, Sequence) else [each] for each in sources]
        batches = self._live_sources.read(lists, image_sizes)
        if not batches:
            return []
        fused = self.fuse_detections([batch.detections for batch in batches])
        if keep:
            fused = fused.take(self.card.keep(fused, refine_boxes=True))
        results = self._live_sources.results(batches, fused)
        return results if isinstance(sources[fusion.best], Sequence) else results[0]

    def stream(self, refine_boxes: bool = False, keep: bool = False) -> Stream:
        """A callable for one camera's frames."""
        return Stream(self._torch_model, self._live_classes, refine_boxes, keep)
