"""Precision, recall, F1 and false alarms an image, for the rows at or above a score threshold.

A hit is COCO's match at IoU 0.5, with no limit on an image's rows. Rows take objects best first,
so those under a threshold never change what becomes of the others, and one matching serves every
threshold and every resample.
"""

from dataclasses import dataclass

import numpy as np

from lightning_ctx.core.detections import Annotations, Array, Detections
from lightning_ctx.metrics.bootstrap import (
    CELLS_AT_ONCE,
    Interval,
    Intervals,
    count_groups,
    each_once,
    groups_per_class,
    whole_and_resamples,
)
from lightning_ctx.metrics.matching import match
from lightning_ctx.metrics.ranking import AT_50, ratio

USUAL_THRESHOLD = 0.25
THRESHOLD_FIGURES = ("precision", "recall", "F1", "false_alarms")
AT_EQUAL_RECALL = "false_alarms_at_equal_recall"

Threshold = float | Array  # one for all classes, or (C,)


@dataclass(frozen=True)
class Tally:
    """Counts on each of R resamples of the images."""

    hits: Array  # (R, C)
    false_positives: Array  # (R, C)
    objects: Array  # (R, C)
    images: Array  # (R, 1)

    def per_class(self) -> dict[str, Array]:
        """(R, C) for each of `THRESHOLD_FIGURES`; NaN where undefined."""
        kept = self.hits + self.false_positives
        return {
            "precision": ratio(self.hits, kept),
            "recall": ratio(self.hits, self.objects),
            "F1": ratio(2 * self.hits, kept + self.objects),
            "false_alarms": ratio(self.false_positives, self.images),
        }

    def pooled(self) -> dict[str, Array]:
        """(R,) for each of `THRESHOLD_FIGURES`, with the counts of all classes added up."""
        by_class = (self.hits, self.false_positives, self.objects)
        hits, false_positives, objects = (part.sum(axis=1, keepdims=True) for part in by_class)
        figures = Tally(hits, false_positives, objects, self.images).per_class()
        return {name: values[:, 0] for name, values in figures.items()}


@dataclass(frozen=True)
class Outcomes:
    """The hits and false positives of all classes, best first. Rows on crowds are neither.

    >>> outcomes = Outcomes.of(annotations, detections)
    >>> outcomes.pooled(0.25)["F1"], outcomes.per_class(0.25)["recall"]
    """

    annotations: Annotations
    image: Array  # (n,)
    label: Array  # (n,)
    scores: Array  # (n,) descending
    hit: Array  # (n,) bool

    @classmethod
    def of(cls, annotations: Annotations, detections: Detections) -> Outcomes:
        matches = match(annotations, detections, AT_50, limit=None)
        rows = np.flatnonzero(~matches.ignored[:, 0])
        rows = rows[np.argsort(-detections.scores[rows], kind="stable")]
        image, label, scores = detections.image, detections.label, detections.scores
        return cls(annotations, image[rows], label[rows], scores[rows], matches.hit[rows, 0])

    def pooled(self, threshold: Threshold) -> dict[str, float]:
        figures = self.tally(threshold, each_once(self.annotations.images)).pooled()
        return {name: float(values[0]) for name, values in figures.items()}

    def per_class(self, threshold: Threshold) -> dict[str, Array]:
        """(C,) for each figure."""
        figures = self.tally(threshold, each_once(self.annotations.images)).per_class()
        return {name: values[0] for name, values in figures.items()}

    def tally(self, threshold: Threshold, counts: Array) -> Tally:
        """On each row of (R, I) image counts."""
        truth, classes = self.annotations, len(self.annotations.classes)
        kept = self.scores >= np.broadcast_to(threshold, classes)[self.label]
        hit, wrong, real = kept & self.hit, kept & ~self.hit, ~truth.crowd
        return Tally(
            hits=_drawn_by_class(counts, self.image[hit], self.label[hit], classes),
            false_positives=_drawn_by_class(counts, self.image[wrong], self.label[wrong], classes),
            objects=_drawn_by_class(counts, truth.image[real], truth.label[real], classes),
            images=counts.sum(axis=1, keepdims=True),
        )

    def threshold_to_find(self, hits: Array, counts: Array) -> Array:
        """(R,) the highest threshold that keeps (R,) `hits`; infinite for none, NaN if none can."""
        hit_images = self.image[self.hit]
        last = np.empty(len(counts), np.int64)
        step = max(1, CELLS_AT_ONCE // max(1, len(hit_images)))
        for start in range(0, len(counts), step):
            part = slice(start, start + step)
            found = counts[part].take(hit_images, axis=1).cumsum(axis=1, dtype=np.int32)
            last[part] = (found < hits[part, None]).sum(axis=1)
        return np.where(hits > 0, np.append(self.scores[self.hit], np.nan)[last], np.inf)

    def false_alarms_to_find(self, hits: Array, counts: Array) -> Array:
        """(R,) the fewest false alarms an image at which one threshold keeps (R,) `hits`."""
        thresholds = self.threshold_to_find(hits, counts)
        images = self.image[~self.hit]
        depths = np.searchsorted(-self.scores[~self.hit], -thresholds, side="right")
        false_positives = np.full(len(counts), np.nan)
        # Resamples are taken from the shallowest cut to the deepest, so each row is added once.
        on_image, added = np.zeros(counts.shape[1], np.int64), 0
        reachable = np.flatnonzero(~np.isnan(thresholds))
        for resample in reachable[np.argsort(depths[reachable])]:
            np.add.at(on_image, images[added : depths[resample]], 1)
            added = depths[resample]
            false_positives[resample] = counts[resample] @ on_image
        return ratio(false_positives, counts.sum(axis=1))


@dataclass(frozen=True)
class EqualRecall:
    """Both sides, each cut at the highest threshold that reaches the recall which `before` has.

    Cutting both in the same way makes the change exactly 0 between equal rankings.
    """

    recall: float
    before: float  # false alarms an image
    after: float  # NaN if no threshold reaches the recall
    threshold: float  # at which `after` reaches it
    change: Interval


@dataclass(frozen=True)
class ThresholdChanges:
    intervals: Intervals  # of `THRESHOLD_FIGURES`, pooled and by class, and `AT_EQUAL_RECALL`
    equal_recall: EqualRecall


def paired_changes(
    before: Outcomes,
    after: Outcomes,
    threshold: Threshold,
    after_threshold: Threshold | None = None,
    *,
    resamples: int = 1000,
    seed: int = 0,
    level: float = 0.95,
) -> ThresholdChanges:
    """From `before` at `threshold` to `after`, both on the same draws of whole groups of images."""
    truth = before.annotations
    counts = whole_and_resamples(truth.images, resamples, seed)
    old = before.tally(threshold, counts)
    new = after.tally(threshold if after_threshold is None else after_threshold, counts)
    groups, class_groups = count_groups(truth.images), groups_per_class(truth)

    old_classes, new_classes, per_class = old.per_class(), new.per_class(), {}
    for name in THRESHOLD_FIGURES:
        # Any image can hold a false alarm, while the other figures rest on the class's objects.
        shown_by = np.full_like(class_groups, groups) if name == "false_alarms" else class_groups
        changes = zip((new_classes[name] - old_classes[name]).T, shown_by, strict=True)
        per_class[name] = [Interval.paired(change, count, level) for change, count in changes]

    hits = old.hits.sum(axis=1)
    old_alarms, new_alarms = (side.false_alarms_to_find(hits, counts) for side in (before, after))
    old_figures = old.pooled() | {AT_EQUAL_RECALL: old_alarms}
    new_figures = new.pooled() | {AT_EQUAL_RECALL: new_alarms}
    figures = {
        name: Interval.paired(change_in(name, old_figures[name], new_figures[name]), groups, level)
        for name in old_figures
    }
    equal_recall = EqualRecall(
        recall=float(old_figures["recall"][0]),
        before=float(old_alarms[0]),
        after=float(new_alarms[0]),
        threshold=float(after.threshold_to_find(hits[:1], counts[:1])[0]),
        change=figures[AT_EQUAL_RECALL],
    )
    return ThresholdChanges(Intervals(figures, per_class, old_figures, new_figures), equal_recall)


def change_in(figure: str, before: Array, after: Array) -> Array:
    """A side that falls short of the recall is infinitely worse: leaving it out would hide that."""
    falls_short = np.isnan(after) & (figure == AT_EQUAL_RECALL)
    return np.where(falls_short, np.inf, after - before)


def _drawn_by_class(counts: Array, image: Array, label: Array, classes: int) -> Array:
    """(R, C) how many of the given rows each resample holds."""
    cells, rows = np.unique(label * counts.shape[1] + image, return_counts=True)
    cell_label, cell_image = np.divmod(cells, counts.shape[1])
    edges = np.searchsorted(cell_label, np.arange(classes + 1))
    drawn = np.zeros((len(counts), classes), np.int64)
    for each in np.unique(cell_label):
        part = slice(edges[each], edges[each + 1])
        drawn[:, each] = np.einsum("ri,i->r", counts.take(cell_image[part], axis=1), rows[part])
    return drawn
