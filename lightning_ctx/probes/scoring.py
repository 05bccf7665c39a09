"""Show a probe's cases to a model, as the simulated detector would see them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lightning_ctx.core.detections import Array, Detections
from lightning_ctx.core.errors import InputError
from lightning_ctx.core.geometry import from_corners, iou, to_corners
from lightning_ctx.probes.cases import Pair, Probe, ProbeScene
from lightning_ctx.rescoring.rescorer import Rescorer
from lightning_ctx.synthetic.detector import SimulatedDetector
from lightning_ctx.synthetic.scenes import NAMES, SIZE, annotate

DETECTOR_SCORE = 0.5  # of every subject, so the detector's own AUC is one half
PASS_MARK = 0.8


@dataclass(frozen=True)
class ProbeSet:
    """Each side has an image for each pair, and its first rows are the subjects, in that order."""

    pairs: list[Pair]
    right: Detections
    wrong: Detections


@dataclass(frozen=True)
class Outcome:
    pairs: list[Pair]
    right: Array  # (P,) the model's scores
    wrong: Array

    @property
    def auc(self) -> float:
        """How often any right case outscores any wrong one; a tie counts half."""
        wrong = np.sort(self.wrong)
        places = wrong.searchsorted(self.right, "left") + wrong.searchsorted(self.right, "right")
        return float(places.mean() / (2 * len(wrong)))

    @property
    def passed(self) -> bool:
        return self.auc >= PASS_MARK


def build_probe_set(probe: Probe, count: int, seed: int) -> ProbeSet:
    # A stream of its own, so that no seed gives the scenes that a model was trained on.
    random = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(1,)))
    pairs: list[Pair] = []
    boxes, vectors = np.empty((0, 4)), np.empty((0, len(NAMES)))
    while len(pairs) < count:
        drawn = probe.pairs(count - len(pairs), random)
        seen = _subjects_seen([right for right, _ in drawn], int(random.integers(2**32)))
        assert seen.class_scores is not None
        pairs += [drawn[image] for image in seen.image]
        boxes = np.vstack([boxes, seen.boxes])
        vectors = np.vstack([vectors, seen.class_scores * (DETECTOR_SCORE / seen.scores[:, None])])

    right, wrong = ([pair[side] for pair in pairs] for side in (0, 1))
    source, target = (np.array([case.subject[1:] for case in cases]) for cases in (right, wrong))
    errors = (boxes - source) / np.tile(source[:, 2:], 2)  # the detector errs alike on both
    carried = from_corners(to_corners(target + errors * np.tile(target[:, 2:], 2)).clip(0, SIZE))
    wrong_boxes = np.where((source == target).all(axis=1, keepdims=True), boxes, carried)
    detector = SimulatedDetector(seed=int(random.integers(2**32)))
    return ProbeSet(
        pairs,
        _among_others(right, boxes, vectors, detector),
        _among_others(wrong, wrong_boxes, vectors, detector),
    )


def evaluate_probe(rescorer: Rescorer, probe_set: ProbeSet) -> Outcome:
    if rescorer.classes.names != NAMES:
        raise InputError(
            f"the probes need a model trained on the synthetic scenes' classes: {', '.join(NAMES)}"
        )
    right, wrong = (
        rescorer.rescore(side).scores[: len(probe_set.pairs)]
        for side in (probe_set.right, probe_set.wrong)
    )
    return Outcome(probe_set.pairs, right, wrong)


def _subjects_seen(cases: list[ProbeScene], seed: int) -> Detections:
    """One row for each subject that the detector finds and names; duplicates would vouch for it."""
    subjects = annotate([[case.subject] for case in cases])
    seen = SimulatedDetector(seed, duplicates=0, loose=0, background=0).detect(subjects)
    assert seen.class_scores is not None
    named = seen.label == subjects.label[seen.image]
    sure = seen.scores > DETECTOR_SCORE * seen.class_scores.sum(axis=1)  # can have that score
    return seen.take(named & sure & (iou(seen.boxes, subjects.boxes[seen.image]) >= 0.5))


def _among_others(
    cases: list[ProbeScene], boxes: Array, vectors: Array, detector: SimulatedDetector
) -> Detections:
    others = detector.detect(annotate([case.others for case in cases]))
    subjects = {
        "image": np.arange(len(cases)),
        "label": vectors.argmax(axis=1),
        "boxes": boxes,
        "scores": np.full(len(cases), DETECTOR_SCORE),
        "class_scores": vectors.astype(np.float16),
    }
    joined: dict[str, Any] = {
        name: np.concatenate([rows, getattr(others, name)]) for name, rows in subjects.items()
    }
    return replace(others, **joined)
