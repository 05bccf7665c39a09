from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightning_ctx.metrics.error_types import CORRECT
from lightning_ctx.report import cases
from lightning_ctx.report.analysis import analyse
from lightning_ctx.report.cards import make_card
from lightning_ctx.report.cases import Case
from lightning_ctx.report.influence import explain_rows, made_the_scores
from tests.metrics.sets import at_random, by_hand, favour_first_of_each_cell

BOX, FAR = (0, 0, 10, 10), (500, 500, 10, 10)
OBJECTS = [(0, "cat", BOX), (1, "dog", BOX)]


def galleries(before, after):
    extra = [(3, "car", FAR, 0.01)]  # so that both sides have the same images
    truth, old = by_hand(OBJECTS, before + extra)
    analysis = analyse(truth, by_hand(OBJECTS, after + extra)[1], old, resamples=1)
    return {name: gallery.cases for name, gallery in analysis.galleries.items()}


def test_swapped_scores_fill_each_gallery():
    rows = [(0, "cat", BOX), (2, "cat", FAR), (1, "dog", BOX), (3, "dog", FAR)]
    before = [(*row, score) for row, score in zip(rows, (0.2, 0.9, 0.9, 0.2), strict=True)]
    after = [(*row, score) for row, score in zip(rows, (0.9, 0.2, 0.2, 0.9), strict=True)]
    assert galleries(before, after) == {
        "corrected": [Case(image=0, label=0, before=0, after=0)],
        "removed": [Case(2, 0, 1, 1)],
        "lost": [Case(1, 1, 2, 2)],
        "added": [Case(3, 1, 3, 3)],
    }


def test_the_sides_may_differ_in_labels_boxes_and_order():
    before = [(0, "dog", BOX, 0.9), (1, "dog", BOX, 0.5)]
    after = [(1, "dog", (1, 0, 10, 10), 0.8), (0, "cat", BOX, 0.7)]
    assert galleries(before, after) == {
        "corrected": [Case(1, 1, 1, 0), Case(0, 0, -1, 1)],
        "removed": [Case(0, 1, 0, -1)],
        "lost": [],
        "added": [],
    }


@pytest.mark.parametrize("seed", range(5))
def test_a_new_scale_of_scores_changes_no_case(seed):
    truth, before = at_random(seed)
    analysis = analyse(truth, replace(before, scores=before.scores**3 / 2), before, resamples=1)
    assert [gallery.total for gallery in analysis.galleries.values()] == [0, 0, 0, 0]


def test_leaving_neighbours_out_recovers_a_known_rule():
    calls = []

    def dogs_help_and_cars_hurt(rows):
        calls.append(rows)
        effect = np.array([0.0, 0.2, -0.5])[rows.label] * rows.scores
        context = np.bincount(rows.image, effect, len(rows.images))[rows.image]
        return replace(rows, scores=rows.scores + context - effect)

    rows = [(0, "cat", BOX, 0.5), (1, "car", BOX, 1.0), (0, "dog", FAR, 0.5), (0, "car", FAR, 0.4)]
    _, detections = by_hand([], [*rows, (0, "cat", FAR, 0.9)])
    cat, car = explain_rows(detections, [0, 1], dogs_help_and_cars_hurt)
    assert [each.row for each in cat.strongest] == [3, 2]
    assert [each.effect for each in cat.strongest] == pytest.approx([-0.2, 0.1])
    assert (cat.score, cat.alone) == pytest.approx((0.4, 0.5))
    assert (car.score, car.alone, car.strongest) == (1, 1, [])
    assert len(calls) == 1


@given(st.integers(0, 10**6), st.booleans())
def test_the_counts_add_up_and_each_case_is_what_its_gallery_says(seed, another_detector):
    truth, before = at_random(seed, ties=False)
    random = np.random.default_rng(seed)
    moves = random.uniform(1, 4, before.boxes.shape) * another_detector
    after = replace(before, scores=random.random(len(before)), boxes=before.boxes + moves)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cases, "CASES_PER_GALLERY", 100)
        analysis = analyse(truth, after, before, resamples=1)
    old, new, found = analysis.before.errors, analysis.after.errors, analysis.galleries
    change = (new.counts - old.counts).sum(axis=0)
    assert found["corrected"].total - found["lost"].total == change[CORRECT]
    assert found["added"].total - found["removed"].total == change.sum() - change[CORRECT]

    for name, gallery in found.items():
        for case in gallery.cases:
            ends = [(old, case.before), (new, case.after)]
            (own, row), (other, twin) = ends if name in ("lost", "removed") else ends[::-1]
            assert own.top[row] and (own.kind[row] == CORRECT) == (name in ("corrected", "lost"))
            if another_detector and twin >= 0:
                assert not other.top[twin]
                assert other.kind[twin] != CORRECT or other.object[twin] == own.object[row]
            assert make_card(analysis, case).reason.endswith(".")


def reasons(rescore, claimed=None):
    """A cat rises past a false one, and only the true cat has a dog beside it."""
    rows = [(0, "cat", BOX, 0.4), (0, "dog", FAR, 0.9), (1, "cat", FAR, 0.5)]
    truth, before = by_hand([(0, "cat", BOX), (0, "dog", FAR)], rows)
    analysis = analyse(truth, rescore(before), before, rescore=claimed, resamples=1)
    (found,), (removed,) = (analysis.galleries[name].cases for name in ("corrected", "removed"))
    return make_card(analysis, found).reason, make_card(analysis, removed).reason


def dogs_help_cats(rows, by=0.3):
    dogs = np.bincount(rows.image, rows.label == 1, len(rows.images))[rows.image]
    return replace(rows, scores=rows.scores + by * dogs * (rows.label == 0))


def test_a_sentence_says_why_a_box_moved():
    found, removed = reasons(dogs_help_cats, dogs_help_cats)
    assert found == (
        "It entered the top N because of the higher-scored dog (1) in the same image: "
        "without that it would score 0.400, not 0.700, and the cut is 0.700."
    )
    assert "score still at 0.500" in removed and "overtook it" in removed
    assert "from 0.400 to 0.700" in reasons(dogs_help_cats)[0]


@pytest.mark.parametrize(
    "by_itself, cause",
    [(0, "the other boxes together: alone in the image it would score 0.400"), (0.2, "box itself")],
)
def test_where_no_one_neighbour_decides_the_box_is_tried_alone(by_itself, cause):
    def any_dog_helps_true_cats(rows):
        dogs = np.bincount(rows.image, rows.label == 1, len(rows.images))[rows.image] > 0
        true_cat = (rows.boxes == BOX).all(axis=1)
        return replace(rows, scores=rows.scores + true_cat * (by_itself + 0.2 * dogs))

    rows = [(0, "cat", BOX, 0.4), (0, "dog", FAR, 0.9), (0, "dog", FAR, 0.8)]
    rows += [(1, "cat", FAR, 0.5), (1, "cat", (0, 0, 10, 11), 0.55)]
    truth, before = by_hand([(0, "cat", BOX), (1, "cat", (0, 0, 10, 11))], rows)
    after = any_dog_helps_true_cats(before)
    analysis = analyse(truth, after, before, rescore=any_dog_helps_true_cats, resamples=1)
    assert cause in make_card(analysis, analysis.galleries["corrected"].cases[0]).reason


def test_a_box_that_only_one_side_has_is_set_against_what_the_other_has_there():
    truth, before = by_hand(OBJECTS, [(0, "dog", BOX, 0.9)])
    analysis = analyse(truth, by_hand(OBJECTS, [(0, "cat", BOX, 0.7)])[1], before, resamples=1)
    card = make_card(analysis, analysis.galleries["removed"].cases[0])
    assert card.reason == "The box is gone: now the box in its place is cat 0.700 (correct)."


def test_scores_that_the_model_did_not_make_are_not_explained():
    assert reasons(dogs_help_cats, lambda rows: dogs_help_cats(rows, 0.2)) == reasons(
        dogs_help_cats
    )


def test_a_models_scores_are_known_when_sorted_rounded_and_thinned():
    _, before = at_random(0, images=120, ties=False)
    after = favour_first_of_each_cell(before)
    saved = replace(after, scores=after.scores.round(3)).take(np.argsort(after.scores)[200:])
    assert made_the_scores(favour_first_of_each_cell, before, saved)
    assert not made_the_scores(favour_first_of_each_cell, before, before)
