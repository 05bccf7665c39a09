import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lightning_ctx.core.errors import InputError
from lightning_ctx.metrics.bootstrap import average_precision
from lightning_ctx.metrics.matching import match
from lightning_ctx.metrics.summary import AP_FIGURES, AR_FIGURES, evaluate
from tests.metrics.sets import at_random, by_hand, run_pycocotools

seeds = st.integers(0, 10**6)


@settings(max_examples=15)
@given(seeds)
def test_both_backends_give_the_figures_of_a_pycocotools_script(seed):
    truth, detections = at_random(seed)
    expected = [None if value < 0 else value for value in run_pycocotools(truth, detections).stats]
    for backend in ("hotcoco", "pycocotools"):
        figures = evaluate(truth, detections, backend).figures
        assert [figures[name] for name in (*AP_FIGURES, *AR_FIGURES)] == pytest.approx(expected)


def outcomes(truth, detections, label):
    """(score, hit, IoU) of a class's counted rows, best first."""
    matches = match(truth, detections)
    rows = np.flatnonzero((detections.label == label) & ~matches.ignored[:, 0])
    rows = sorted(rows, key=lambda row: (-detections.scores[row], detections.image[row]))
    return [(detections.scores[row], matches.hit[row, 0], matches.iou[row]) for row in rows]


@given(seeds)
def test_lrp_is_the_first_minimum_over_all_prefixes(seed):
    truth, detections = at_random(seed)
    per_class = evaluate(truth, detections).per_class
    for label in np.flatnonzero(truth.objects_per_class()):
        objects, best = truth.objects_per_class()[label], None
        tp = fp = loose = 0
        for score, hit, iou in outcomes(truth, detections, label):
            tp, fp, loose = tp + hit, fp + (not hit), loose + hit * (1 - iou)
            error = (loose / 0.5 + fp + (objects - tp)) / (objects + fp)
            if tp and (best is None or error < best[0]):
                best = (error, loose / tp, fp / (tp + fp), 1 - tp / objects, score)
        names = ("oLRP", "oLRP_loc", "oLRP_fp", "oLRP_fn", "threshold")
        expected = best or (1, np.nan, np.nan, 1, np.nan)
        assert [per_class[name][label] for name in names] == pytest.approx(expected, nan_ok=True)


@given(seeds)
def test_laece_follows_its_definition(seed):
    truth, detections = at_random(seed)
    edges, errors = np.linspace(0, 1, 26), []
    for label in np.flatnonzero(truth.objects_per_class()):
        rows, error = outcomes(truth, detections, label), 0.0
        for low, high in zip([-1, *edges[1:-1]], edges[1:], strict=True):
            inside = [row for row in rows if low < row[0] <= high]
            if inside:
                ious = [iou for _, hit, iou in inside if hit]
                quality = len(ious) / len(inside) * np.mean(ious or [0])
                error += len(inside) / len(rows) * abs(np.mean([r[0] for r in inside]) - quality)
        errors += [error] * bool(rows)
    assert evaluate(truth, detections).figures["LaECE"] == pytest.approx(np.mean(errors))


def test_a_case_worked_on_paper():
    box, far = (0, 0, 10, 10), (500, 500, 10, 10)
    objects = [(0, "cat", box), (1, "cat", box), (2, "cat", box), (0, "dog", box)]
    found = [(0, "cat", (0, 0, 10, 8), 0.9), (0, "cat", far, 0.7), (1, "cat", box, 0.5)]
    evaluation = evaluate(*by_hand(objects, found))
    cat, dog, car = (
        {name: values[label] for name, values in evaluation.per_class.items()} for label in range(3)
    )
    # Hit, miss, hit of three cats. LRP after each: 2.4 / 3, 3.4 / 4 and 2.4 / 4.
    assert (cat["oLRP"], cat["oLRP_loc"], cat["threshold"]) == pytest.approx((0.6, 0.1, 0.5))
    assert cat["VOC_AP"] == pytest.approx((1 + 2 / 3) / 3)
    assert cat["LaECE"] == pytest.approx((0.1 + 0.7 + 0.5) / 3)
    assert (dog["AP"], dog["oLRP"], dog["oLRP_fn"]) == (0, 1, 1)
    assert np.isnan(list(car.values())).all()
    assert evaluation.figures["moLRP"] == pytest.approx(0.8)
    assert evaluation.figures["moLRP_loc"] == pytest.approx(0.1)


@pytest.mark.parametrize("backend", ["hotcoco", "pycocotools"])
def test_no_detections_score_zero_and_no_objects_are_undefined(backend):
    truth, detections = at_random(0)
    figures = evaluate(truth, detections.take(slice(0)), backend).figures
    assert (figures["AP"], figures["moLRP"], figures["LaECE"]) == (0, 1, None)
    assert set(evaluate(truth.take(slice(0)), detections, backend).figures.values()) == {None}


def test_an_unknown_backend_is_refused():
    with pytest.raises(InputError, match="hotcoco, pycocotools"):
        evaluate(*at_random(0), backend="lvis")


@pytest.mark.parametrize("backend", ["hotcoco", "pycocotools"])
@pytest.mark.parametrize("limit", [5, 150, 10**30, None])
def test_another_limit_is_pycocotools_max_dets(backend, limit):
    truth, detections = at_random(0, images=1, names=("a", "b"), per_image=80, ties=False)
    tables = run_pycocotools(truth, detections, maxDets=[1, 2, limit or 10**6]).eval
    evaluation = evaluate(truth, detections, backend, limit=limit)
    usual = evaluate(truth, detections, backend).figures
    assert evaluation.figures["AP"] == pytest.approx(tables["precision"][:, :, 0, 0, 2].mean())
    assert evaluation.figures["AP"] == pytest.approx(average_precision(truth, detections, limit))
    assert evaluation.figures["AP"] != usual["AP"]
    assert evaluation.figures["AR100"] == usual["AR100"]
    if limit:
        assert evaluation.figures[f"AR{limit}"] == pytest.approx(
            tables["recall"][:, 0, 0, 2].mean()
        )


@pytest.mark.parametrize("threshold", [-0.1, 25, float("nan")])
def test_a_threshold_that_is_no_score_is_refused(threshold):
    with pytest.raises(InputError, match="from 0 to 1"):
        evaluate(*at_random(0), threshold=threshold)


def test_the_uncapped_ap_is_given_only_where_the_cap_changes_it():
    truth, detections = at_random(0, images=1, per_image=120)
    detections = detections.take((detections.label != 1) | (detections.scores > 0.5))
    assert (np.bincount(detections.label) > 100).tolist() == [True, False, True, False]
    everything = evaluate(truth, detections, limit=None)
    assert evaluate(truth, detections).uncapped_ap == pytest.approx(everything.figures["AP"])
    assert everything.uncapped_ap is None
