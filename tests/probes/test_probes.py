import json
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

from lightning_ctx.core.errors import InputError
from lightning_ctx.probes.cases import AIRFIELD, PROBES, TOWN
from lightning_ctx.probes.scoring import DETECTOR_SCORE, Outcome, build_probe_set, evaluate_probe
from lightning_ctx.synthetic.scenes import CLASSES, NAMES, SHAPES, SIZE, depth_scale
from tests.cli.commands import run as command
from tests.formats.models import save_random_model

PAIRS = 60


@cache
def probe_set(name):
    return build_probe_set(PROBES[name], PAIRS, seed=0)


def judge(rule):
    """A model that knows one rule: `rule(name, box, neighbours)` gives each subject's score."""

    def rescore(found):
        scores = found.scores.copy()
        for row in range(PAIRS):
            others = (found.image == row) & (np.arange(len(found)) != row)
            scores[row] = rule(NAMES[found.label[row]], found.boxes[row], found.take(others))
        return replace(found, scores=scores)

    return SimpleNamespace(classes=CLASSES, rescore=rescore)


def of_class(found, *names):
    return found.take(np.isin(found.label, [NAMES.index(name) for name in names]))


def knows_place(name, box, _):
    height = (box[1] + box[3] / 2) / SIZE
    return height < 2 / 3 if SHAPES[name][0] == "sky" else height > 1 / 3


def knows_cars(name, box, others):
    cars = of_class(others, "car", "truck")
    gaps = np.hypot(cars.boxes[:, 0] - box[0] - box[2], cars.boxes[:, 1] - box[1])
    return cars.scores[gaps < 9].sum()


def knows_depth(name, box, _):
    return -abs(np.log(box[2] / (SHAPES[name][1] * depth_scale(box[1] + box[3]))))


def knows_company(name, _, others):
    town, airfield = (of_class(others, *kind).scores.sum() for kind in (TOWN, AIRFIELD))
    return town - airfield if name in TOWN else airfield - town


RULES = dict(zip(PROBES, [knows_place, knows_cars, knows_depth, knows_company], strict=True))


@pytest.mark.parametrize("name", PROBES)
def test_a_probe_is_passed_by_its_own_rule_and_by_no_other(name):
    passed = [
        key for key, rule in RULES.items() if evaluate_probe(judge(rule), probe_set(name)).passed
    ]
    # On the ground, a box that is out of place has the wrong size for that place as well.
    assert name in passed and set(passed) <= {name, "size_and_depth" * (name == "out_of_place")}


@pytest.mark.parametrize("name", PROBES)
def test_the_detector_cannot_tell_the_cases_apart(name):
    right, wrong = (
        side.take(slice(PAIRS)) for side in (probe_set(name).right, probe_set(name).wrong)
    )
    assert right.image.tolist() == wrong.image.tolist() == list(range(PAIRS))
    assert {*right.scores, *wrong.scores} == {DETECTOR_SCORE}
    assert np.array_equal(right.class_scores, wrong.class_scores)
    assert [NAMES[label] for label in right.label] == [
        a.subject[0] for a, _ in probe_set(name).pairs
    ]
    needs_neighbours = name in ("person_and_car", "co_occurrence")
    assert np.array_equal(right.boxes, wrong.boxes) == needs_neighbours


def test_size_alone_does_not_pass_the_probe_of_depth():
    assert (
        0.35
        < evaluate_probe(judge(lambda _, box, __: box[2]), probe_set("size_and_depth")).auc
        < 0.65
    )


def test_the_number_of_neighbours_does_not_pass_the_probe_of_co_occurrence():
    pairs = PROBES["co_occurrence"].pairs(300, np.random.default_rng(0))
    right, wrong = np.array([[len(case.others) for case in pair] for pair in pairs]).T
    assert Outcome(pairs, right, wrong).auc == pytest.approx(0.5, abs=0.07)


def test_auc_equals_scikit_learn_with_ties():
    right, wrong = np.random.default_rng(0).integers([[1], [0]], 6, (2, 50))
    expected = roc_auc_score([1] * 50 + [0] * 50, [*right, *wrong])
    assert Outcome([], right, wrong).auc == pytest.approx(expected)


def test_the_command_writes_a_number_and_a_plot_for_each_probe(tmp_path):
    model, out = save_random_model(tmp_path / "model", CLASSES), tmp_path / "out"
    printed = command("probe", model, "--out", out, "--pairs", 8)
    figures = json.loads((out / "probes.json").read_text())
    assert list(figures) == list(PROBES)
    for (name, row), line in zip(figures.items(), printed.splitlines(), strict=True):
        assert line.split()[:3] == [name, "AUC", f"{row['AUC']:.3f}"]
        assert Image.open(out / f"{name}.png").width > 1000


@pytest.mark.parametrize(
    ("classes", "out", "message"),
    [(CLASSES.take([0, 1]), "out", "synthetic scenes' classes"), (CLASSES, "model/x", "--out")],
)
def test_the_command_refuses_and_writes_nothing(classes, out, message, tmp_path):
    model = save_random_model(tmp_path / "model", classes)
    with pytest.raises(InputError, match=message):
        command("probe", model, "--out", tmp_path / out, "--pairs", 2)
    assert not (tmp_path / out).exists()
