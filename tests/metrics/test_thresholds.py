from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lightning_ctx.formats import read_pair
from lightning_ctx.metrics.bootstrap import Interval, each_once, resample_counts
from lightning_ctx.metrics.thresholds import THRESHOLD_FIGURES, Outcomes, paired_changes
from tests.metrics.sets import at_random, by_hand, copied, grouped, improved, run_pycocotools

BOX, FAR = (0, 0, 10, 10), (500, 500, 10, 10)


def counted_by_pycocotools(truth, kept):
    """(3, C) hits, false positives and objects, from its own matches of the kept rows alone."""
    evaluator = run_pycocotools(truth, kept, maxDets=[1, 10, 10**6])
    counts = np.zeros((3, len(truth.classes)))
    for cell in (cell for cell in evaluator.evalImgs if cell and cell["aRng"] == [0, 1e10]):
        matched, counted = cell["dtMatches"][0] > 0, ~cell["dtIgnore"][0].astype(bool)
        found = [sum(matched & counted), sum(~matched & counted), sum(cell["gtIgnore"] == 0)]
        counts[:, cell["category_id"] - 1] += found
    return counts


def figures_of(hits, false_positives, objects, images):
    with np.errstate(invalid="ignore"):
        precision, recall = hits / (hits + false_positives), hits / objects
        f1 = hits / (hits + (false_positives + objects - hits) / 2)
    return np.array([precision, recall, f1, false_positives / images])


def assert_as_pycocotools(truth, detections, threshold):
    cuts = np.broadcast_to(threshold, len(truth.classes))[detections.label]
    counts = counted_by_pycocotools(truth, detections.take(detections.scores >= cuts))
    outcomes, images = Outcomes.of(truth, detections), len(truth.images)
    pooled, per_class = outcomes.pooled(threshold), outcomes.per_class(threshold)
    np.testing.assert_allclose(list(pooled.values()), figures_of(*counts.sum(axis=1), images))
    np.testing.assert_allclose(list(per_class.values()), figures_of(*counts, images))


@given(st.integers(0, 10**6), st.sampled_from([0, 0.3, 0.5, np.array([0.2, 0.8, 0.5, 0])]))
def test_the_figures_are_those_of_pycocotools_matches(seed, threshold):
    assert_as_pycocotools(*at_random(seed, images=5, per_image=10), threshold)


def test_rows_past_a_hundred_count():
    truth, detections = at_random(0, images=1, names=("a", "b"), per_image=80)
    assert truth.crowd.any() and np.sum((detections.label == 0) & (detections.scores >= 0.1)) > 100
    assert_as_pycocotools(truth, detections, 0.1)


def test_the_figures_on_real_detections_with_crowds(shared):
    folder = shared / "data" / "kitti"
    truth, detections = read_pair(
        folder / "annotations.test.json.gz", folder / "frustum.test.json.gz"
    )
    assert truth.crowd.any()
    assert_as_pycocotools(
        truth.on_images(np.arange(400)), detections.on_images(np.arange(400)), 0.25
    )


def test_a_case_worked_on_paper():
    objects = [(0, "cat", BOX), (1, "cat", BOX), (1, "cat", (400, 400, 300, 300), "crowd")]
    found = [(0, "cat", BOX, 0.9), (0, "car", FAR, 0.5), (1, "cat", FAR, 0.9), (1, "cat", BOX, 0.4)]
    outcomes = Outcomes.of(*by_hand(objects, found))
    assert outcomes.pooled(0.5) == dict.fromkeys(THRESHOLD_FIGURES, 0.5)
    assert outcomes.per_class(0.5)["false_alarms"].tolist() == [0, 0, 0.5]
    assert list(outcomes.pooled(1).values()) == pytest.approx([np.nan, 0, 0, 0], nan_ok=True)


@settings(max_examples=20)
@given(st.integers(0, 10**6))
def test_a_resample_counts_as_its_images_written_out(seed):
    truth, detections = at_random(seed)
    counts = resample_counts(truth.images, 4, seed)
    outcomes = Outcomes.of(truth, detections)
    figures = outcomes.tally(0.4, counts).pooled()
    wanted = np.array([0, 3, 12, 10**3])
    alarms = outcomes.false_alarms_to_find(wanted, counts)
    for resample, drawn in enumerate(counts):
        written = Outcomes.of(copied(truth, drawn), copied(detections, drawn))
        assert {name: values[resample] for name, values in figures.items()} == written.pooled(0.4)
        cuts = [written.tally(cut, each_once(truth.images)) for cut in {2, *written.scores}]
        enough = [cut.false_positives.sum() for cut in cuts if cut.hits.sum() >= wanted[resample]]
        assert alarms[resample] == pytest.approx(min(enough, default=np.nan) / 12, nan_ok=True)


def test_the_ends_are_quantiles_of_the_paired_changes():
    truth, rows = at_random(0, images=40)
    before, after = Outcomes.of(truth, rows), Outcomes.of(truth, improved(truth, rows))
    changes = paired_changes(before, after, 0.5, 0.4, resamples=100, seed=3, level=0.8)
    counts = resample_counts(truth.images, 100, seed=3)
    old, new = before.tally(0.5, counts), after.tally(0.4, counts)
    for name in THRESHOLD_FIGURES:
        pooled, first = changes.intervals.figures[name], changes.intervals.per_class[name][0]
        assert pooled.change == after.pooled(0.4)[name] - before.pooled(0.5)[name]
        expected = np.quantile(new.pooled()[name] - old.pooled()[name], [0.1, 0.9])
        assert [pooled.low, pooled.high] == pytest.approx(expected)
        expected = np.quantile((new.per_class()[name] - old.per_class()[name])[:, 0], [0.1, 0.9])
        assert [first.low, first.high] == pytest.approx(expected)
    equal = changes.equal_recall
    assert after.pooled(equal.threshold)["recall"] >= equal.recall == before.pooled(0.5)["recall"]
    assert after.pooled(equal.threshold)["false_alarms"] == equal.after
    assert equal.change.low < equal.after - equal.before < equal.change.high < 0


def test_another_scale_changes_nothing_at_equal_recall():
    truth, rows = at_random(0, images=40, ties=False)
    before, after = (
        Outcomes.of(truth, rows),
        Outcomes.of(truth, replace(rows, scores=rows.scores**2)),
    )
    changes = paired_changes(before, after, 0.5, resamples=100)
    assert changes.intervals.figures["recall"].high < 0
    assert changes.equal_recall.change == Interval(0, 0, 0)


def test_a_recall_out_of_reach_is_a_loss():
    truth, rows = at_random(0, images=40)
    before, after = Outcomes.of(truth, rows), Outcomes.of(truth, rows.take(slice(20)))
    equal = paired_changes(before, after, 0.5, resamples=100).equal_recall
    assert np.isnan([equal.after, equal.threshold]).all()
    assert equal.change.low > 0


def test_too_few_groups_give_no_interval():
    truth, rows = at_random(0, images=40)
    truth = grouped(truth, np.arange(40) % 5)
    changes = paired_changes(
        Outcomes.of(truth, rows), Outcomes.of(truth, improved(truth, rows)), 0.5
    )
    assert changes.equal_recall.change.change < 0
    assert not changes.equal_recall.change.has_ends
    assert not changes.intervals.figures["F1"].has_ends
