from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from lightning_ctx.core.detections import Detections
from lightning_ctx.core.geometry import iou
from lightning_ctx.metrics.flicker import Flicker, measure_flicker
from lightning_ctx.synthetic.detector import SimulatedDetector
from lightning_ctx.synthetic.scenes import make_scenes
from lightning_ctx.synthetic.video import make_video


def slow_flicker(truth, rows, threshold):
    def objects(image, label):
        return np.flatnonzero((truth.image == image) & (truth.label == label) & ~truth.crowd)

    detected = set()
    for row in np.argsort(-rows.scores)[: np.count_nonzero(rows.scores >= threshold)]:
        free = set(objects(rows.image[row], rows.label[row])) - detected
        overlap, best = max(
            [(0, -1), *((iou(rows.boxes[row], truth.boxes[[o]])[0], o) for o in free)]
        )
        if overlap >= 0.5:
            detected.add(best)

    seen, images = [], truth.images
    for first, second in product(range(len(images)), repeat=2):
        same_video = images.groups[first] == images.groups[second]
        if not same_video or images.frames[second] != images.frames[first] + 1:
            continue
        for label in range(len(truth.classes)):
            pairs = product(objects(first, label), objects(second, label))
            left = [(iou(truth.boxes[[a]], truth.boxes[b])[0], a, b) for a, b in pairs]
            while left and max(left)[0] >= 0.3:
                _, a, b = max(left)
                seen.append((a in detected) + (b in detected))
                left = [pair for pair in left if pair[1] != a and pair[2] != b]
    return Flicker(len(seen), seen.count(2), seen.count(1))


@pytest.mark.parametrize("seed", range(3))
def test_it_equals_a_slow_loop(seed):
    random = np.random.default_rng(seed)
    truth, rows = make_video(70, seed, SimulatedDetector(seed))
    truth = replace(truth, crowd=random.random(len(truth)) < 0.1)
    labelled = np.flatnonzero(random.random(70) < 0.8)
    truth, rows = truth.on_images(labelled), rows.on_images(labelled)
    found = measure_flicker(truth, rows, 0.3)
    assert found == slow_flicker(truth, rows, 0.3) and found.steady > found.changes > 0


def test_steady_boxes_do_not_flicker_and_those_of_every_other_frame_always_do():
    truth, _ = make_video(40, 0, SimulatedDetector())
    columns = truth.image, truth.label, truth.boxes, np.ones(len(truth))
    exact = Detections(truth.images, truth.classes, *columns)
    assert measure_flicker(truth, exact, 0.5).rate == 0
    assert measure_flicker(truth, exact.take(exact.image % 2 == 0), 0.5).rate == 1
    assert measure_flicker(truth, exact.take(slice(0)), 0.5).rate is None


def test_there_is_none_without_consecutive_frames():
    scenes, every_other = make_scenes(5, 0), np.arange(0, 40, 2)
    assert measure_flicker(scenes, SimulatedDetector().detect(scenes), 0.25) is None
    truth, rows = make_video(40, 0, SimulatedDetector())
    assert measure_flicker(truth.on_images(every_other), rows.on_images(every_other), 0.25) is None
