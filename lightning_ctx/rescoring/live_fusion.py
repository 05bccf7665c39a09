"""From each source's live predictions to `Detections` on the same images, and back."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

from lightning_ctx.core.detections import Detections
from lightning_ctx.core.errors import InputError
from lightning_ctx.linking.sources import Fusion
from lightning_ctx.rescoring.live import LiveBatch
from lightning_ctx.rescoring.live_classes import LiveClasses


class LiveSources:
    def __init__(self, fusion: Fusion) -> None:
        self.fusion = fusion
        self.classes = [LiveClasses(source.classes) for source in fusion.sources]

    def read(self, sources: Sequence[Sequence[Any]], image_sizes: Any) -> list[LiveBatch]:
        """A batch for each source's list of images. There are none if the lists are empty."""
        counts = [len(images) for images in sources]
        if min(counts) != max(counts):
            raise InputError(
                f"the sources have {counts} images; give each the same ones, with an empty "
                "prediction where it found nothing"
            )
        if not counts[0]:
            return []
        if image_sizes is None:
            own = ([getattr(image, "orig_shape", None) for image in images] for images in sources)
            image_sizes = next((sizes for sizes in own if None not in sizes), None)
        batches = []
        for slot, (images, classes) in enumerate(zip(sources, self.classes, strict=True)):
            try:
                batches.append(LiveBatch(images, image_sizes, classes, class_scores=False))
            except InputError as error:
                fitted = self.fusion.sources[slot].name
                raise InputError(f"source {slot} (fitted on {fitted}), {error}") from None
        for first, second in combinations(range(len(sources)), 2):
            if sources[first][0] is sources[second][0] and batches[first].images[0].scores.size:
                raise InputError(f"source {first} and source {second} are the same object")
        return batches

    def results(self, batches: Sequence[LiveBatch], fused: Detections) -> list[Any]:
        """Each image's rows, best first, in the best source's kind of object and numbering."""
        return list(batches[self.fusion.best].rebuilt(fused.take(fused.ranking())))
