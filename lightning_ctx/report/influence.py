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


@dataclass(frozen=True)
class Explanation:
    score: float  # that the model gives the box
    alone: float  # and gives it without any neighbour
    strongest: list[Influence]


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
) -> dict[Case, Explanation]:
    """For the cases whose new score is the one that the model gives."""
    cases = [case for case in cases if case.before >= 0 and case.after >= 0]
    found = explain_rows(baseline, [case.before for case in cases], rescore) if cases else []
    return {
        case: explanation
        for case, explanation in zip(cases, found, strict=True)
        if abs(explanation.score - detections.scores[case.after]) <= SAME_SCORE
    }


def explain_rows(detections: Detections, rows: list[int], rescore: Rescore) -> list[Explanation]:
    """Rescore each row's image whole, with the row alone, and without each of some neighbours."""
    neighbours, subjects, trials = [], [], []
    for row in rows:
        scene = np.flatnonzero(detections.image == detections.image[row])
        neighbours.append(_candidates(detections, row, scene[scene != row]))
        own = [scene, np.array([row]), *(scene[scene != other] for other in neighbours[-1])]
        trials += own
        subjects += [row] * len(own)

    # Every trial is one image of one batch.
    source = np.concatenate(trials)
    trial = np.repeat(np.arange(len(trials)), [len(scene) for scene in trials])
    images = detections.images.take(detections.image[subjects])
    rescored = rescore(replace(detections.take(source), images=images, image=trial))
    scores = iter(rescored.scores[source == np.array(subjects)[trial]].tolist())

    explanations = []
    for others in neighbours:
        whole, alone = next(scores), next(scores)
        influences = [Influence(other, whole - next(scores)) for other in others]
        notable = [each for each in influences if abs(each.effect) >= SMALLEST_EFFECT]
        notable.sort(key=lambda each: -abs(each.effect))
        explanations.append(Explanation(whole, alone, notable[:SHOWN]))
    return explanations


def _candidates(detections: Detections, row: int, others: Array) -> list[int]:
    by_score = others[np.argsort(-detections.scores[others], kind="stable")]
    rest = by_score[SUREST:]
    closeness = iou(detections.boxes[rest], detections.boxes[row]) * detections.scores[rest]
    nearest = rest[np.argsort(-closeness, kind="stable")[:NEAREST]]
    return [*by_score[:SUREST].tolist(), *nearest.tolist()]
