"""A paired bootstrap of COCO AP.

Matching never looks past one image, so it is done once. A resample only weights each image by the
number of times that it was drawn.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from lightning_ctx.core.detections import Annotations, Array, Detections, Images
from lightning_ctx.metrics.matching import IOU_THRESHOLDS, MAX_PER_IMAGE_AND_CLASS
from lightning_ctx.metrics.packed import PackedCounts
from lightning_ctx.metrics.ranking import RECALLS, rank_by_class, ratio

# Five groups all move one way by chance 6% of the time, so they can show nothing at 95%.
FEWEST_GROUPS = 6
FEWEST_RESAMPLES = 100  # with fewer, the ends of a 95% interval rest on one or two of them
CELLS_AT_ONCE = 1 << 19  # resamples x rows: small enough to stay in the processor's cache


@dataclass(frozen=True)
class Interval:
    """A figure's change with its percentile interval, whose ends are NaN where it has none."""

    change: float
    low: float
    high: float

    @property
    def has_ends(self) -> bool:
        return not np.isnan(self.low)

    @classmethod
    def around(cls, change: float, resampled: Array, level: float = 0.95) -> Interval:
        """From the change on the whole set and (R,) the change on each resample."""
        defined = resampled[~np.isnan(resampled)]
        tails = [(1 - level) / 2, (1 + level) / 2]
        if not len(defined):
            return cls(float(change), np.nan, np.nan)
        # Infinite changes cannot be interpolated between.
        method: Literal["linear", "nearest"] = "linear" if np.isfinite(defined).all() else "nearest"
        low, high = np.quantile(defined, tails, method=method)
        return cls(float(change), float(low), float(high))

    @classmethod
    def paired(cls, changes: Array, groups: int, level: float = 0.95) -> Interval:
        """From (1 + R,) changes, the whole set's first, which rest on so many groups of images."""
        enough = groups >= FEWEST_GROUPS and len(changes) > FEWEST_RESAMPLES
        usable = enough or not np.nan_to_num(changes).any()
        return cls.around(changes[0], changes[1:] if usable else changes[:0], level)


@dataclass(frozen=True)
class Intervals:
    figures: dict[str, Interval]
    per_class: dict[str, list[Interval]]
    before: dict[str, Array]  # (1 + R,) each of the figures, on the whole set and each resample
    after: dict[str, Array]

    def __or__(self, other: Intervals) -> Intervals:
        return Intervals(
            self.figures | other.figures,
            self.per_class | other.per_class,
            self.before | other.before,
            self.after | other.after,
        )


def paired_bootstrap(
    annotations: Annotations,
    before: Detections,
    after: Detections,
    *,
    resamples: int = 1000,
    seed: int = 0,
    level: float = 0.95,
    limit: int | None = MAX_PER_IMAGE_AND_CLASS,
) -> Interval:
    """The change in AP, with both sides evaluated on the same draws of whole groups of images."""
    return paired_intervals(annotations, before, after, resamples, seed, level, limit).figures["AP"]


def paired_intervals(
    annotations: Annotations,
    before: Detections,
    after: Detections,
    resamples: int = 1000,
    seed: int = 0,
    level: float = 0.95,
    limit: int | None = MAX_PER_IMAGE_AND_CLASS,
) -> Intervals:
    """As `paired_bootstrap`, also for AP50, AP75 and each class."""
    counts = whole_and_resamples(annotations.images, resamples, seed)
    old_areas, old_classes = _resampled(annotations, before, counts, limit)
    new_areas, new_classes = _resampled(annotations, after, counts, limit)
    old, new = (
        {"AP": areas.mean(axis=1), "AP50": areas[:, 0], "AP75": areas[:, 5]}
        for areas in (old_areas, new_areas)
    )
    groups = count_groups(annotations.images)
    figures = {name: Interval.paired(new[name] - old[name], groups, level) for name in old}
    classes = zip((new_classes - old_classes).T, groups_per_class(annotations), strict=True)
    per_class = {"AP": [Interval.paired(changes, count, level) for changes, count in classes]}
    return Intervals(figures, per_class, old, new)


def count_groups(images: Images) -> int:
    return len(np.unique(images.groups))


def groups_per_class(annotations: Annotations) -> Array:
    """(C,) the number of groups of images that hold an object of each class."""
    objects = annotations.take(~annotations.crowd)
    labels, _ = np.unique([objects.label, objects.images.groups[objects.image]], axis=1)
    return np.bincount(labels, minlength=len(annotations.classes))


def each_once(images: Images) -> Array:
    """(1, I) the image counts of the whole set."""
    return np.ones((1, len(images)), np.int16)


def whole_and_resamples(images: Images, resamples: int, seed: int) -> Array:
    """(1 + R, I) the image counts of the whole set, then those of each resample."""
    return np.vstack([each_once(images), resample_counts(images, resamples, seed)])


def resample_counts(images: Images, resamples: int, seed: int) -> Array:
    """(R, I) int16: how often each image is drawn, when groups are drawn with replacement."""
    groups, group = np.unique(images.groups, return_inverse=True)
    random = np.random.default_rng(seed)
    counts = np.empty((resamples, len(images)), np.int16)
    for resample in counts:
        drawn = random.integers(len(groups), size=len(groups))
        resample[:] = np.bincount(drawn, minlength=len(groups))[group]
    return counts


def average_precision(
    annotations: Annotations, detections: Detections, limit: int | None = MAX_PER_IMAGE_AND_CLASS
) -> float:
    """COCO AP alone, of the best `limit` rows of each image and class; NaN without objects."""
    return float(resampled_ap(annotations, detections, each_once(annotations.images), limit)[0])


def resampled_ap(
    annotations: Annotations,
    detections: Detections,
    counts: Array,
    limit: int | None = MAX_PER_IMAGE_AND_CLASS,
) -> Array:
    """(R,) COCO AP on each row of (R, I) image counts; NaN where a resample has no object."""
    return _resampled(annotations, detections, counts, limit)[0].mean(axis=1)


def _resampled(
    annotations: Annotations, detections: Detections, counts: Array, limit: int | None
) -> tuple[Array, Array]:
    """Each resample's AP at each threshold (R, T), and for each class (R, C)."""
    packed = PackedCounts.of(counts, np.maximum(detections.counts(), annotations.counts()))
    totals = np.zeros((len(packed.words) * packed.lanes, len(IOU_THRESHOLDS)))
    per_class = np.full((len(totals), len(annotations.classes)), np.nan)
    for ranking in rank_by_class(annotations, detections, limit=limit):
        object_images = annotations.image[(annotations.label == ranking.label) & ~annotations.crowd]
        # Nothing below the last hit bears on the curve.
        depth = int(np.flatnonzero(ranking.hit.any(axis=1)).max(initial=-1)) + 1
        row_images = detections.image[ranking.rows[:depth]]
        columns = zip(ranking.hit[:depth].T, ranking.ignored[:depth].T, strict=True)
        marks = [_Marks.of(hit, ignored) for hit, ignored in columns]
        step = max(1, CELLS_AT_ONCE // max(depth, ranking.objects) // packed.lanes)
        for start in range(0, len(packed.words), step):
            some = packed.part(start, start + step)
            part = slice(start * packed.lanes, (start + step) * packed.lanes)
            drawn = some.words.take(object_images, axis=1).sum(axis=1, keepdims=True)
            objects = some.unpacked(drawn)[:, 0]
            areas = _areas(some, row_images, objects, marks)
            totals[part] += areas
            per_class[part, ranking.label] = np.where(objects > 0, areas.mean(axis=1), np.nan)
    totals, per_class = totals[: len(counts)], per_class[: len(counts)]
    return ratio(totals, np.sum(~np.isnan(per_class), axis=1, keepdims=True)), per_class


@dataclass(frozen=True)
class _Marks:
    """Places in one class's ranking at one IoU threshold.

    Precision rises along a run of hits under any weights, so it is needed only where a run ends.
    """

    hits: Array
    ignored: Array
    hits_to_end: Array  # (1 + runs,) 0, then the number of hits down to each run's end
    ignored_to_end: Array  # (1 + runs,)
    rows_to_end: Array  # (1 + runs,)

    @classmethod
    def of(cls, hit: Array, ignored: Array) -> _Marks:
        hits, skipped = np.flatnonzero(hit), np.flatnonzero(ignored)
        skipped_before = np.searchsorted(skipped, hits)
        ends = np.flatnonzero(np.diff(hits - skipped_before, append=np.inf) > 1)
        to_ends = (ends + 1, skipped_before[ends], hits[ends] + 1)
        return cls(hits, skipped, *(np.append(0, column) for column in to_ends))


def _areas(counts: PackedCounts, row_images: Array, objects: Array, marks: list[_Marks]) -> Array:
    """(R, T) one class's AP, from its rows' images (n,) and the objects drawn (R,)."""
    weights = counts.words.take(row_images, axis=1)
    ranked = _running_sum(weights)
    reached, starts = _recalls_reached(objects)
    areas = np.zeros((len(objects), len(marks)))
    for area, mark in zip(areas.T, marks, strict=True):
        found = _running_sum(weights.take(mark.hits, axis=1)).take(mark.hits_to_end, axis=1)
        counted = ranked.take(mark.rows_to_end, axis=1)
        if len(mark.ignored):
            skipped = _running_sum(weights.take(mark.ignored, axis=1))
            counted -= skipped.take(mark.ignored_to_end, axis=1)
        found, counted = counts.unpacked(found), counts.unpacked(counted)
        precision = found / np.maximum(counted, 1)
        # Floats that are not negative sort as their bits do, and integer maxima are faster.
        from_last = precision.view(np.int64)[:, ::-1]
        np.maximum.accumulate(from_last, axis=1, out=from_last)
        recalls_added = np.diff(reached.take(found + starts), axis=1)
        area[:] = np.einsum("rh,rh->r", precision[:, 1:], recalls_added)
    return areas / len(RECALLS)


def _recalls_reached(objects: Array) -> tuple[Array, Array]:
    """A table and (R, 1) starts in it: k hits reach table[start + k] of COCO's recalls."""
    sizes, size = np.unique(np.maximum(objects, 1), return_inverse=True)
    sizes, length = sizes[:, None], sizes[-1] + 1
    # The fewest hits for each recall, corrected to agree with COCO's comparison of floats.
    fewest = np.round(RECALLS * sizes).astype(np.int64)
    fewest = np.maximum(fewest + (fewest / sizes < RECALLS), 1)
    spans = np.diff(fewest, prepend=0, append=length)  # (sizes, 102)
    levels = np.arange(len(RECALLS) + 1, dtype=np.int8)
    return np.repeat(np.tile(levels, len(sizes)), spans.ravel()), size[:, None] * length


def _running_sum(weights: Array) -> Array:
    """(W, 1 + n): column k is the sum of the first k weights."""
    sums = np.zeros((len(weights), 1 + weights.shape[1]), np.int64)
    np.cumsum(weights, axis=1, out=sums[:, 1:])
    return sums
