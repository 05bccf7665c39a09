"""Which neighbours moved a score most, measured by rescoring the image without each."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from lightning_ctx.core.detections import Array, Detections
from lightning_ctx.core.geometry import iou

Rescore = Callable[[Detections], Detections]  # keeps rows, order and labels

SUREST, NEAREST = 10, 6  # the neighbours tried: trying all would cost the square of their number
SHOWN = 3
SMALLEST_EFFECT = 0.005


@dataclass(frozen=True)
class Influence:
    row: int  # the neighbour
    effect: float  # the score with it, less the score without it


def measure_influences(
    detections: Detections, rows: list[int], rescore: Rescore
) -> dict[int, list[Influence]]:
    """For each of `rows`, its strongest neighbours. Every trial is an image of one batch."""
    trials: list[tuple[int, int]] = []  # the row in question, and the one left out or -1
    members = []
    for row in rows:
        scene = np.flatnonzero(detections.image == detections.image[row])
        for left_out in [-1, *_candidates(detections, row, scene[scene != row])]:
            trials.append((row, left_out))
            members.append(scene[scene != left_out])

    subjects = np.array([row for row, _ in trials])
    source = np.concatenate(members)
    trial = np.repeat(np.arange(len(trials)), [len(scene) for scene in members])
    images = detections.images.take(detections.image[subjects])
    rescored = rescore(replace(detections.take(source), images=images, image=trial))
    scores = dict(zip(trials, rescored.scores[source == subjects[trial]].tolist(), strict=True))

    effects = {(row, other): scores[row, -1] - score for (row, other), score in scores.items()}
    influences: dict[int, list[Influence]] = {row: [] for row in rows}
    for (row, other), effect in sorted(effects.items(), key=lambda item: -abs(item[1])):
        if abs(effect) >= SMALLEST_EFFECT and len(influences[row]) < SHOWN:
            influences[row].append(Influence(other, effect))
    return influences


def _candidates(detections: Detections, row: int, others: Array) -> list[int]:
    by_score = others[np.argsort(-detections.scores[others], kind="stable")]
    rest = by_score[SUREST:]
    closeness = iou(detections.boxes[rest], detections.boxes[row]) * detections.scores[rest]
    nearest = rest[np.argsort(-closeness, kind="stable")[:NEAREST]]
    return [*by_score[:SUREST].tolist(), *nearest.tolist()]
