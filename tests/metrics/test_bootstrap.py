from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lightning_ctx.metrics import bootstrap
from lightning_ctx.metrics.bootstrap import (
    Interval,
    average_precision,
    paired_bootstrap,
    paired_intervals,
    resample_counts,
    resampled_ap,
)
from lightning_ctx.metrics.ranking import RECALLS
from lightning_ctx.metrics.summary import evaluate
from tests.metrics.sets import a_shelf, at_random, copied, grouped, improved, run_pycocotools


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.sampled_from([1, 8]))
def test_a_resamples_ap_is_that_of_pycocotools_on_the_resample(seed, per_image):
    truth, detections = at_random(seed, per_image=per_image, ties=False)
    counts = resample_counts(truth.images, 2, seed)
    expected = [run_pycocotools(copied(truth, c), copied(detections, c)).stats[0] for c in counts]
    assert resampled_ap(truth, detections, counts) == pytest.approx(expected, abs=1e-12)


@given(st.integers(0, 10**6))
def test_plain_ap_is_the_evaluators_with_tied_scores_too(seed):
    pair = at_random(seed)
    assert average_precision(*pair) == pytest.approx(evaluate(*pair).figures["AP"], abs=1e-12)


def test_working_in_pieces_changes_nothing(monkeypatch):
    truth, detections = at_random(0)
    counts = resample_counts(truth.images, 7, 0)
    whole = resampled_ap(truth, detections, counts)
    monkeypatch.setattr(bootstrap, "CELLS_AT_ONCE", 100)
    assert resampled_ap(truth, detections, counts) == pytest.approx(whole)


@pytest.mark.parametrize("images", [2, 30])
def test_a_file_against_itself_gives_zero(images):
    truth, detections = at_random(0, images)
    assert paired_bootstrap(truth, detections, detections) == Interval(0, 0, 0)


def test_the_ends_are_quantiles_of_the_paired_changes():
    truth, before = at_random(0, images=40)
    after = improved(truth, before).take(slice(10, None))
    counts = resample_counts(truth.images, 100, seed=3)
    changes = resampled_ap(truth, after, counts) - resampled_ap(truth, before, counts)
    interval = paired_bootstrap(truth, before, after, resamples=100, seed=3, level=0.8)
    assert [interval.low, interval.high] == pytest.approx(np.quantile(changes, [0.1, 0.9]))
    assert 0 < interval.low < interval.change < interval.high


def test_each_figure_and_class_has_its_own_change():
    truth, before = at_random(0, images=40)
    after = improved(truth, before)
    intervals = paired_intervals(truth, before, after, resamples=20)
    old, new = evaluate(truth, before), evaluate(truth, after)
    for name in ("AP", "AP50", "AP75"):
        change = new.figures[name] - old.figures[name]
        assert intervals.figures[name].change == pytest.approx(change)
    changes = [interval.change for interval in intervals.per_class["AP"]]
    assert changes == pytest.approx(new.per_class["AP"] - old.per_class["AP"], nan_ok=True)


def test_noise_is_rarely_called_a_change():
    called = 0
    for seed in range(60):
        truth, detections = at_random(seed, images=60, ties=False)
        draws = np.random.default_rng([seed, 1]).random((2, len(detections)))
        sides = [replace(detections, scores=scores) for scores in draws]
        interval = paired_bootstrap(truth, *sides, resamples=200)
        called += interval.low > 0 or interval.high < 0
    assert called <= 7  # 3 are expected


def test_groups_are_drawn_whole():
    truth = grouped(at_random(0, images=6)[0], [-5, 2**60, -5, 7, 7, 7])
    counts = resample_counts(truth.images, 50, 0)
    assert (counts[:, [0, 3, 3]] == counts[:, [2, 4, 5]]).all()
    assert (counts[:, [0, 1, 3]].sum(axis=1) == 3).all()
    assert len(np.unique(counts, axis=0)) > 5


def test_too_few_groups_give_a_change_but_no_interval():
    truth, before = at_random(0, images=40)
    after = improved(truth, before)
    intervals = paired_intervals(grouped(truth, np.arange(40) % 5), before, after)
    assert intervals.figures["AP"].change > 0
    assert not any(each.has_ends for each in [intervals.figures["AP"], *intervals.per_class["AP"]])
    assert paired_bootstrap(grouped(truth, np.arange(40) % 6), before, after).has_ends


def test_too_few_resamples_give_a_change_but_no_interval():
    truth, before = at_random(0, images=40)
    after = improved(truth, before)
    few, enough = (paired_bootstrap(truth, before, after, resamples=count) for count in (99, 100))
    assert few.change == enough.change > 0
    assert enough.has_ends and not few.has_ends


def test_without_a_limit_every_row_counts():
    truth, perfect = a_shelf()
    assert average_precision(truth, perfect) == pytest.approx(34 / 101)
    assert average_precision(truth, perfect, limit=None) == 1
    half = perfect.take(slice(150))
    assert paired_bootstrap(truth, half, perfect).change == 0
    assert paired_bootstrap(truth, half, perfect, limit=None).change == pytest.approx(50 / 101)


def test_the_recalls_reached_are_cocos_for_any_number_of_objects():
    objects = np.arange(1, 1200)
    table, starts = bootstrap._recalls_reached(objects)
    for count, (start,) in zip(objects, starts, strict=True):
        expected = np.searchsorted(RECALLS, np.arange(1, count + 1) / count, side="right")
        assert table[start : start + count + 1].tolist() == [0, *expected]
