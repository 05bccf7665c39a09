from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightning_ctx.metrics.error_types import COSTS, CURVES, KINDS, analyse_errors
from lightning_ctx.metrics.summary import evaluate
from tests.metrics.sets import ANIMALS_AND_CAR, at_random, by_hand

BOX, FAR = (0, 0, 10, 10), (500, 500, 10, 10)


def kinds(errors):
    return [KINDS[kind] for kind in errors.kind]


def only_cats(classes=ANIMALS_AND_CAR):
    """Four cats. The cat detections, best first, are each kind of error and then a tight hit."""
    objects = [(image, "cat", BOX) for image in range(4)] + [(4, "dog", BOX), (5, "car", BOX)]
    found = [
        (0, "cat", FAR, 0.9),
        (5, "cat", BOX, 0.8),
        (4, "cat", BOX, 0.7),
        (1, "cat", (0, 0, 10, 3), 0.6),
        (2, "cat", (0, 0, 10, 6), 0.5),
        (0, "cat", BOX, 0.4),
    ]
    return by_hand(objects, found, classes)


def test_kinds_and_shares_on_paper():
    errors = analyse_errors(*only_cats())
    assert kinds(errors) == ["background", "other", "similar", "localisation", "correct", "correct"]
    assert errors.top.tolist() == [True] * 4 + [False] * 2
    assert errors.shares().tolist() == [0, 0.25, 0, 0.25, 0.25, 0.25]
    assert errors.cut[0] == 0.6
    assert errors.rank.tolist() == list(range(1, len(errors.rank) + 1))


def test_the_seven_curves_on_paper():
    # Each curve is flat: its last hit has the best precision. Dog and car add two curves of zeros.
    precision_and_last_recall = {
        "C75": (1 / 6, 25),
        "C50": (2 / 6, 50),
        "Loc": (3 / 6, 75),
        "Sim": (3 / 5, 75),
        "Oth": (3 / 4, 75),
        "BG": (1, 75),
    }
    curves = dict(zip(CURVES, analyse_errors(*only_cats()).curves, strict=True))
    for name, (precision, last) in precision_and_last_recall.items():
        assert 3 * curves[name] == pytest.approx([precision] * (last + 1) + [0] * (100 - last)), (
            name
        )
    assert (curves["FN"] == 1).all()


def test_without_supercategories_nothing_is_similar():
    errors = analyse_errors(*only_cats(replace(ANIMALS_AND_CAR, supercategories=(None,) * 3)))
    assert kinds(errors)[1:3] == ["other", "other"]
    np.testing.assert_array_equal(*errors.curves[[CURVES.index("Sim"), CURVES.index("Loc")]])


def test_a_duplicate_is_a_kind_of_its_own_that_loc_does_not_forgive():
    found = [(0, "cat", BOX, 0.9), (0, "cat", BOX, 0.8), (1, "cat", BOX, 0.7)]
    errors = analyse_errors(*by_hand([(0, "cat", BOX), (1, "cat", BOX)], found))
    assert kinds(errors) == ["correct", "duplicate", "correct"]
    assert errors.curves[CURVES.index("Loc")] == pytest.approx([1] * 51 + [2 / 3] * 50)


def test_its_own_class_comes_before_a_similar_one():
    objects = [(0, "cat", (0, 0, 10, 2)), (0, "dog", BOX), (0, "car", BOX)]
    assert kinds(analyse_errors(*by_hand(objects, [(0, "cat", BOX, 0.9)]))) == ["localisation"]
    assert kinds(analyse_errors(*by_hand(objects[1:], [(0, "cat", BOX, 0.9)]))) == ["similar"]


def test_a_box_on_a_crowd_takes_no_place_in_the_top():
    objects = [(0, "cat", BOX), (0, "cat", (400, 400, 300, 300), "crowd")]
    errors = analyse_errors(*by_hand(objects, [(0, "cat", FAR, 0.9), (0, "cat", BOX, 0.1)]))
    assert errors.shares().tolist() == [1, 0, 0, 0, 0, 0]


@given(st.integers(0, 10**6))
def test_c50_and_c75_are_ap50_and_ap75_and_forgiving_never_costs(seed):
    pair = at_random(seed)
    curves, figures = analyse_errors(*pair).curves, evaluate(*pair).figures
    assert curves[:2].mean(axis=1) == pytest.approx([figures["AP75"], figures["AP50"]])
    assert (np.diff(curves[2:], axis=0) >= 0).all()


def ap50(truth, detections):
    return evaluate(truth, detections).figures["AP50"]


@given(st.integers(0, 10**6))
def test_a_false_positives_cost_is_the_gain_from_deleting_its_kind(seed):
    truth, detections = at_random(seed)
    errors = analyse_errors(truth, detections)
    for kind in ("duplicate", "similar", "other", "background"):
        without = detections.take(errors.kind != KINDS.index(kind))
        gain = ap50(truth, without) - ap50(truth, detections)
        assert errors.costs[kind] == pytest.approx(gain, abs=1e-12)
    assert min(errors.costs.values()) >= 0


def test_the_costs_of_loose_boxes_and_misses_are_the_gains_from_mending_them():
    cats, loose = [(image, "cat", BOX) for image in range(4)], (0, 0, 10, 3)
    hit, on_found = (0, "cat", BOX, 0.5), (0, "cat", loose, 0.9)
    found = [on_found, (1, "cat", loose, 0.8), (1, "cat", loose, 0.7), hit]
    now, costs = ap50(*by_hand(cats, found)), analyse_errors(*by_hand(cats, found)).costs
    tightened = ap50(*by_hand(cats, [(1, "cat", BOX, 0.8), hit]))
    without_the_unseen = ap50(*by_hand(cats[:2], found))
    expected = {"localisation": tightened - now, "missed": without_the_unseen - now}
    assert costs == pytest.approx(dict.fromkeys(COSTS, 0) | expected)


def test_with_no_detections_everything_is_missed():
    truth, detections = at_random(0)
    costs = analyse_errors(truth, detections.take(slice(0))).costs
    assert costs == dict.fromkeys(COSTS, 0) | {"missed": 1}
