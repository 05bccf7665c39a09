from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lightning_ctx.metrics.matching import match
from tests.metrics.sets import at_random, by_hand, run_pycocotools


def assert_as_pycocotools(truth, detections):
    found = np.full((len(detections), 10), -1)
    ignored = np.ones((len(detections), 10), bool)  # what it leaves out is past the limit
    for cell in run_pycocotools(truth, detections).evalImgs:
        if cell and cell["aRng"] == [0, 1e10]:
            rows = np.array(cell["dtIds"], int) - 1
            ignored[rows] = cell["dtIgnore"].T
            found[rows] = np.where(cell["dtIgnore"], 0, cell["dtMatches"]).T - 1
    matches = match(truth, detections)
    np.testing.assert_array_equal(matches.object, found)
    np.testing.assert_array_equal(matches.ignored, ignored)
    np.testing.assert_array_equal(matches.hit, found >= 0)


@given(st.integers(0, 10**6))
def test_every_row_fares_as_in_pycocotools(seed):
    assert_as_pycocotools(*at_random(seed, images=3, per_image=12))


def test_rows_past_a_hundred_in_a_class_are_ignored():
    truth, detections = at_random(0, images=1, names=("a", "b"), per_image=60)
    assert np.sum(detections.label == 0) > 100
    assert_as_pycocotools(truth, detections)
    assert match(truth, detections, limit=None).hit.sum() > match(truth, detections).hit.sum()


def test_boxes_of_no_or_negative_size_fare_as_in_pycocotools():
    truth, detections = at_random(1)
    boxes = detections.boxes.copy()
    boxes[::3, 2] *= -1
    boxes[::4, 3] *= -1
    boxes[::7, 3] = 0
    assert_as_pycocotools(truth, replace(detections, boxes=boxes))


def test_a_hit_carries_its_iou_and_a_duplicate_none():
    box = (0, 0, 10, 10)
    pair = by_hand([(0, "cat", box)], [(0, "cat", box, 0.1), (0, "cat", (0, 0, 10, 6), 0.9)])
    assert match(*pair).iou.tolist() == [0.0, 0.6]
