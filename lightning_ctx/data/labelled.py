"""A set of ranked detections with its annotations and targets, and parts of one."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import xxhash

from lightning_ctx.batch import Batch, Padding, Ranked, Targets
from lightning_ctx.core.detections import (
    IMAGES_AT_ONCE,
    Annotations,
    Array,
    Detections,
    expand_ranges,
)
from lightning_ctx.core.geometry import to_corners
from lightning_ctx.data.targets import make_targets
from lightning_ctx.linking.frames import Video, is_added
from lightning_ctx.linking.sources import Fusion
from lightning_ctx.linking.wbf import WeightedBoxesFusion


@dataclass(frozen=True)
class Linking:
    """How an experiment's rows got their members. All None for one detector on stills."""

    fusion: Fusion | None = None
    wbf: WeightedBoxesFusion | None = None  # the baseline beside it
    video: Video | None = None
    stretched: bool = False  # the test is on stretches of the videos that are trained on

    def reads_like(self, other: Linking) -> bool:
        """Whether a network that was trained on the one's rows can be given the other's."""
        ours, theirs = self._numbers(), other._numbers()
        return len(ours) == len(theirs) and np.allclose(ours, theirs, atol=1e-3)

    def _numbers(self) -> list[float]:
        if self.fusion is None:
            return list(self.video.steps) if self.video else []
        return [n for each in self.fusion.sources for n in (each.weight, each.slope, each.bias)]


@dataclass(frozen=True, eq=False)
class LabelledSet:
    annotations: Annotations  # grouped by image
    ranked: Ranked
    targets: dict[str, Array]
    file_order: Array  # (N,) sorts each image's rows as in their file; COCO breaks ties by it
    key: str = ""  # for the files and settings that a cached set was made from
    linking: Linking = Linking()
    # Rows that are evaluated beside the network's, by `Scoring.key`: the best source's, and WBF's.
    rivals: dict[str, Detections] = field(default_factory=dict)

    @property
    def has_class_scores(self) -> bool:
        return self.ranked.detections.class_scores is not None

    @classmethod
    def of(cls, annotations: Annotations, detections: Detections) -> LabelledSet:
        annotations = annotations.take(np.argsort(annotations.image, kind="stable"))
        order = detections.ranking()
        ranked = detections.take(order)
        return cls(annotations, Ranked.of(ranked), make_targets(annotations, ranked), order)

    @cached_property
    def _objects(self) -> tuple[Annotations, Array]:
        objects = self.annotations.take(~self.annotations.crowd)
        return objects, np.append(0, np.cumsum(objects.counts()))

    def batch(self, images: Array, lengths: Array, class_scores: bool) -> Batch:
        batch = self.ranked.batch(images, lengths, class_scores)
        rows = Padding.of(self.ranked.offsets[images], lengths)
        objects, offsets = self._objects
        slots = Padding.of(offsets[images], offsets[images + 1] - offsets[images])
        batch.targets = Targets(
            labels=rows.take(self.targets["labels"], np.int64, blank=-1),
            hits=rows.take(self.targets["hits"], np.int8, blank=-1),
            nearest=rows.take(self.targets["nearest"], np.int64, blank=-1),
            matched_iou=rows.take(self.targets["matched_iou"], np.float32),
            objects=slots.fill(to_corners(objects.boxes[slots.rows]), np.float32),
            object_labels=slots.take(objects.label, np.int64, blank=-1),
        )
        return batch


@dataclass(frozen=True, eq=False)
class Split:
    source: LabelledSet
    images: Array  # ascending positions in the source

    @classmethod
    def whole(cls, source: LabelledSet) -> Split:
        return cls(source, np.arange(len(source.annotations.images)))

    @cached_property
    def annotations(self) -> Annotations:
        return self.source.annotations.on_images(self.images)

    def lengths(self, top: int | None = None) -> Array:
        return self.source.ranked.lengths(self.images, top)

    def rows(self, top: int | None = None) -> Array:
        return expand_ranges(self.source.ranked.offsets[self.images], self.lengths(top))

    def detections(self, rows: Array, class_scores: bool = False) -> Detections:
        """Rows of the source, on this split's images."""
        source = self.source.ranked.detections
        part = (source if class_scores else replace(source, class_scores=None)).take(rows)
        image = np.searchsorted(self.images, part.image)
        return replace(part, images=self.annotations.images, image=image)

    @cached_property
    def fingerprint(self) -> str:
        """Equal for splits with the same objects and detections, whatever files they came from."""
        objects, state = self.annotations, xxhash.xxh3_64()
        source, given = self.source.ranked.detections, self.rows()
        if self.source.linking.video:  # so that runs with and without added rows can be compared
            given = given[~is_added(source)[given]]
        lengths = np.bincount(source.image[given], minlength=len(source.images))[self.images]
        for column in (objects.image, objects.label, objects.boxes, objects.crowd, lengths):
            state.update(column.tobytes())
        for rows in np.array_split(given, len(self.images) // IMAGES_AT_ONCE + 1):
            for column in (source.label, source.boxes, source.scores):
                state.update(column.take(rows, axis=0).tobytes())
        return state.hexdigest()
