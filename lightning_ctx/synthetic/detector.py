"""A simulated detector. Its errors depend on an object's class and size, never on its neighbours.

Each object may give a main box, a duplicate and loose boxes, and each image gets background hits.
A box has a hidden evidence, lower for small objects, hard classes and poor fits. Its class vector
is the sigmoid of that evidence times a softmax in which classes of one supercategory compete.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lightning_ctx.core.bounds import Count, NonNegative, Positive
from lightning_ctx.core.detections import (
    IMAGES_AT_ONCE,
    Annotations,
    Array,
    Detections,
    ranks_in_runs,
)
from lightning_ctx.core.geometry import from_corners, iou, to_corners
from lightning_ctx.core.logits import sigmoid
from lightning_ctx.core.settings import Settings


@dataclass(frozen=True)
class SimulatedDetector(Settings):
    """Makes noisy detections from true objects: `SimulatedDetector(seed=0).detect(scenes)`."""

    seed: Count = 0
    evidence: float = 1.0  # mean logit of a main box on an object of usual size
    jitter: NonNegative = 0.05  # spread of a main box's sides, in box sizes
    margin: NonNegative = 3.0  # mean logit of the true class over a like one
    duplicates: NonNegative = 0.3  # for each object
    loose: NonNegative = 0.6  # for each object
    background: NonNegative = 12.0  # for each image
    background_evidence: float = -2.5
    keep: Positive = 100  # the best rows of each image

    def detect(self, annotations: Annotations) -> Detections:
        parts = [part for _, part in self.detect_in_parts(annotations)]
        starts = range(0, len(annotations.images), IMAGES_AT_ONCE)
        image = np.concatenate([p.image + start for p, start in zip(parts, starts, strict=True)])
        columns = [
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("label", "boxes", "scores", "class_scores")
        ]
        return Detections(annotations.images, annotations.classes, image, *columns)

    def detect_in_parts(self, annotations: Annotations) -> Iterator[tuple[Annotations, Detections]]:
        """Runs of consecutive images, so that a large set's vectors are never all in memory."""
        objects = annotations.take(~annotations.crowd)
        for start in range(0, len(annotations.images), IMAGES_AT_ONCE):
            stop = min(start + IMAGES_AT_ONCE, len(annotations.images))
            part = annotations.on_images(np.arange(start, stop))
            random = np.random.default_rng([self.seed, start])
            yield part, self._detect(part.take(~part.crowd), objects, random)

    def _detect(
        self, objects: Annotations, whole_set: Annotations, random: np.random.Generator
    ) -> Detections:
        found = [
            self._on_objects(objects, random, copies, jitter, evidence)
            for copies, jitter, evidence in (
                (None, self.jitter, self.evidence),
                (self.duplicates, 2 * self.jitter, self.evidence - 2),
                (self.loose, 0.25, self.evidence - 2),
            )
        ]
        found.append(self._on_background(objects, whole_set, random))
        image, seen, boxes, evidence = (np.concatenate(c) for c in zip(*found, strict=True))
        limits = np.tile(objects.images.sizes[image], 2)
        boxes = from_corners(to_corners(boxes).clip(0, limits)).round(2)

        rows = np.flatnonzero((boxes[:, 2:] >= 1).all(axis=1))
        rows = rows[np.lexsort((-evidence[rows], image[rows]))]
        rows = rows[ranks_in_runs(image[rows]) < self.keep]
        vectors = self._class_probabilities(objects, seen[rows], random)
        vectors *= sigmoid(evidence[rows]).astype(np.float32)[:, None]
        label, scores = vectors.argmax(axis=1), vectors.max(axis=1).astype(np.float64)
        columns = (image[rows], label, boxes[rows], scores, vectors.astype(np.float16))
        return Detections(objects.images, objects.classes, *columns)

    def _on_objects(
        self,
        objects: Annotations,
        random: np.random.Generator,
        copies: float | None,
        jitter: float,
        evidence: float,
    ) -> tuple[Array, Array, Array, Array]:
        if copies is not None:
            counts = random.poisson(copies, len(objects))
            objects = objects.take(np.repeat(np.arange(len(objects)), counts))
        share = objects.boxes[:, 2:].prod(axis=1) / objects.images.sizes[objects.image].prod(axis=1)
        size = np.log(np.sqrt(share).clip(0.01, 0.5) / 0.15)  # 0 for an object of usual size
        hardness = np.random.default_rng(0).normal(0, 0.4, len(objects.classes))[objects.label]

        spread = jitter * np.exp(-0.3 * size + random.normal(0, 0.3, len(objects)))
        noise = random.normal(size=(len(objects), 4)) * spread[:, None]
        boxes = from_corners(to_corners(objects.boxes) + noise * np.tile(objects.boxes[:, 2:], 2))
        fit = 3 * (iou(boxes, objects.boxes) - 0.8)
        strength = evidence + 0.8 * size - hardness + fit + random.normal(0, 1.2, len(objects))
        noticed = random.random(len(objects)) < sigmoid(3 + size - hardness)
        return objects.image[noticed], objects.label[noticed], boxes[noticed], strength[noticed]

    def _on_background(
        self, objects: Annotations, whole_set: Annotations, random: np.random.Generator
    ) -> tuple[Array, Array, Array, Array]:
        """Boxes anywhere, with the class and shape of an object drawn from the whole set."""
        counts = random.poisson(self.background if len(whole_set) else 0, len(objects.images))
        image = np.repeat(np.arange(len(counts)), counts)
        like = whole_set.take(random.integers(max(len(whole_set), 1), size=len(image)))
        limits = objects.images.sizes[image]
        shape = like.boxes[:, 2:] / like.images.sizes[like.image] * limits
        shape = np.minimum(shape * np.exp(random.normal(0, 0.2, (len(image), 1))), limits)
        boxes = np.hstack([random.random((len(image), 2)) * (limits - shape), shape])
        return image, like.label, boxes, random.normal(self.background_evidence, 1.4, len(image))

    def _class_probabilities(
        self, objects: Annotations, seen: Array, random: np.random.Generator
    ) -> Array:
        groups = np.array([name or "" for name in objects.classes.supercategories])
        means = np.where(groups[:, None] == groups, 0, -3).astype(np.float32)
        np.fill_diagonal(means, self.margin)
        logits = random.standard_normal((len(seen), len(groups)), np.float32)
        logits *= 1.5
        logits += means[seen]
        np.exp(logits, out=logits)
        return logits / logits.sum(axis=1, keepdims=True)
