from dataclasses import replace

import numpy as np
import pytest

from lightning_ctx.report.analysis import analyse
from lightning_ctx.report.cases import Case
from lightning_ctx.report.influence import measure_influences
from tests.metrics.sets import at_random, by_hand

BOX, FAR = (0, 0, 10, 10), (500, 500, 10, 10)
OBJECTS = [(0, "cat", BOX), (1, "dog", BOX)]


def galleries(before, after):
    extra = [(3, "car", FAR, 0.01)]  # so that both sides have the same images
    truth, old = by_hand(OBJECTS, before + extra)
    analysis = analyse(truth, by_hand(OBJECTS, after + extra)[1], old, resamples=1)
    return {name: gallery.cases for name, gallery in analysis.galleries.items()}


def test_swapped_scores_correct_remove_and_make_wrong():
    rows = [(0, "cat", BOX), (2, "cat", FAR), (1, "dog", BOX), (3, "dog", FAR)]
    before = [(*row, score) for row, score in zip(rows, (0.2, 0.9, 0.9, 0.2), strict=True)]
    after = [(*row, score) for row, score in zip(rows, (0.9, 0.2, 0.2, 0.9), strict=True)]
    assert galleries(before, after) == {
        "corrected": [Case(image=0, label=0, before=0, after=0)],
        "removed": [Case(2, 0, 1, 1)],
        "made wrong": [Case(1, 1, 2, 2), Case(3, 1, 3, 3)],
    }


def test_the_sides_may_differ_in_labels_boxes_and_order():
    before = [(0, "dog", BOX, 0.9), (1, "dog", BOX, 0.5)]
    after = [(1, "dog", (1, 0, 10, 10), 0.8), (0, "cat", BOX, 0.7)]
    assert galleries(before, after) == {
        "corrected": [Case(1, 1, 1, 0), Case(0, 0, -1, 1)],
        "removed": [Case(0, 1, 0, -1)],
        "made wrong": [],
    }


@pytest.mark.parametrize("seed", range(5))
def test_a_new_scale_of_scores_changes_no_case(seed):
    truth, before = at_random(seed)
    analysis = analyse(truth, replace(before, scores=before.scores**3 / 2), before, resamples=1)
    assert [gallery.total for gallery in analysis.galleries.values()] == [0, 0, 0]


def test_leaving_neighbours_out_recovers_a_known_rule():
    calls = []

    def dogs_help_and_cars_hurt(rows):
        calls.append(rows)
        effect = np.array([0.0, 0.2, -0.5])[rows.label] * rows.scores
        context = np.bincount(rows.image, effect, len(rows.images))[rows.image]
        return replace(rows, scores=rows.scores + context - effect)

    rows = [(0, "cat", BOX, 0.5), (1, "car", BOX, 1.0), (0, "dog", FAR, 0.5), (0, "car", FAR, 0.4)]
    _, detections = by_hand([], [*rows, (0, "cat", FAR, 0.9)])
    influences = measure_influences(detections, [0, 1], dogs_help_and_cars_hurt)
    assert [each.row for each in influences[0]] == [3, 2]
    assert [each.effect for each in influences[0]] == pytest.approx([-0.2, 0.1])
    assert influences[1] == []
    assert len(calls) == 1
