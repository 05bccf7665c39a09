"""Rescore a video a frame at a time, from the frames before it."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

from lightning_ctx.core.detections import Detections
from lightning_ctx.core.errors import InputError
from lightning_ctx.linking.past import Past
from lightning_ctx.rescoring.live import LiveBatch
from lightning_ctx.rescoring.live_classes import LiveClasses

if TYPE_CHECKING:
    from lightning_ctx.rescoring.torch_model import TorchModel


class Stream:
    """One camera's frames, in their order. Each camera needs a stream of its own.

    Example:
        stream = Rescorer.load("model").stream(keep=True)
        for frame in frames:
            rows = stream(detector(frame), frame.shape[:2])
    """

    def __init__(
        self, model: TorchModel, classes: LiveClasses, refine_boxes: bool, keep: bool
    ) -> None:
        video = model.card.video
        if video is not None and not video.live:
            raise InputError(
                "the model reads later frames too, so it cannot stream; fit one with --video --live"
            )
        if model.card.fusion is not None:
            raise InputError("the model was fitted on several sources; give each frame to `fuse`")
        self.model, self.classes, self.refine_boxes, self.keep = model, classes, refine_boxes, keep
        self.reset()

    def reset(self) -> None:
        """Forget the frames so far: for a cut, or another video."""
        video = self.model.card.video
        self._past = None if video is None else Past(video)
        self._frame = 0
        self._size: list[list[float]] | None = None

    def __call__(self, prediction: Any, image_size: Any = None, *, dropped: int = 0) -> Any:
        """Rescore the next frame, which may have no rows. One that is refused leaves no trace.

        Args:
            prediction: Any kind that `Rescorer` takes, for one image.
            image_size: Its (height, width). A change of size resets the stream.
            dropped: How many frames were left out since the last call.
        """
        if not isinstance(dropped, Integral) or dropped < 0:
            raise InputError(f"dropped must be a count of frames, not {dropped!r}")
        single = not isinstance(prediction, Sequence)
        images = [prediction] if single else prediction
        if len(images) != 1:
            raise InputError(
                f"a stream takes one frame a call, not a list of {len(images)}; "
                "for a frame without rows, give an empty array"
            )
        card = self.model.card
        batch = LiveBatch(images, image_size, self.classes, card.class_scores)
        rescored = self._rescored(batch.detections, int(dropped))
        kept = card.keep(rescored, self.refine_boxes) if self.keep else None
        results = list(batch.updated(rescored, kept))
        return results[0] if single else results

    def _rescored(self, given: Detections, dropped: int) -> Detections:
        model, card, size = self.model, self.model.card, given.images.sizes.tolist()
        if size != self._size:
            self.reset()
            self._size = size
        if card.video is None or self._past is None:
            return model.rescore(given, self.refine_boxes, relabel=False)
        self._frame += 1 + dropped
        if not len(given) or card.blend_for(self.refine_boxes) is None:
            return given
        shown = given.reaching(card.floor)
        linked, continuity = self._past.link(
            self._frame, given if shown.all() else given.take(shown)
        )
        continuous = continuity >= card.video.least_continuity
        rescored = model.rescore_rows(linked, self.refine_boxes) if continuous[0] else linked
        return model.with_rescored(given, rescored, continuous, self.refine_boxes)
