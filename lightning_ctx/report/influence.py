"""Which neighbours moved a score most, measured by rescoring the image without each."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from lightning_ctx.core.detections import Array, Detections
from lightning_ctx.core.geometry import iou
from lightning_ctx.report.cases import Case

Rescore = Callable[[Detections], Detections]  # keeps rows and order

SUREST, NEAREST = 10, 6  # the neighbours tried: trying all would cost the square of their number
SHOWN = 3
SMALLEST_EFFECT = 0.005
SAME_SCORE = 1e-3  # allows for a file that rounds scores, and for another device's arithmetic
IMAGES_CHECKED = 50


@dataclass(frozen=True)
class Influence:
    row: int  # the neighbour
    effect: float  # the score with it, less the score without it


def made_the_scores(rescore: Rescore, baseline: Detections, detections: Detections) -> bool:
    """Whether the model gives every score of a spread of images. Rows may have been dropped."""
    with_rows = np.flatnonzero(detections.counts())
    images = with_rows[:: len(with_rows) // IMAGES_CHECKED + 1]
    made, given = rescore(baseline.on_images(images)), detections.on_images(images)
    for image in range(len(images)):
        ours, theirs = made.scores[made.image == image], given.scores[given.image == image]
        if not (np.abs(theirs[:, None] - ours) <= SAME_SCORE).any(axis=1).all():
            return False
    return True


def explain_cases(
    cases: list[Case], baseline: Detections, detections: Detections, rescore: Rescore
) -> dict[Case, list[Influence]]:
    """The strongest neighbours of the cases whose new score is the one that the model gives."""
    cases = [case for case in cases if case.before >= 0 and case.after >= 0]
    if not cases:
        return {}
    scores, influences = measure_influences(baseline, sorted({c.before for c in cases}), rescore)
    return {
        case: influences[case.before]
        for case in cases
        if abs(scores[case.before] - detections.scores[case.after]) <= SAME_SCORE
    }


def measure_influences(
    detections: Detections, rows: list[int], rescore: Rescore
) -> tuple[dict[int, float], dict[int, list[Influence]]]:
    """For each of `rows`, its new score and its strongest neighbours. Each trial is one image."""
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
    return {row: scores[row, -1] for row in rows}, influences


def _candidates(detections: Detections, row: int, others: Array) -> list[int]:
    by_score = others[np.argsort(-detections.scores[others], kind="stable")]
    rest = by_score[SUREST:]
    closeness = iou(detections.boxes[rest], detections.boxes[row]) * detections.scores[rest]
    nearest = rest[np.argsort(-closeness, kind="stable")[:NEAREST]]
    return [*by_score[:SUREST].tolist(), *nearest.tolist()]
