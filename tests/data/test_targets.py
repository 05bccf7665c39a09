import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightning_ctx.core.detections import Annotations, Classes, Detections, Images
from lightning_ctx.data.targets import IGNORED, make_targets

CLASSES = Classes((1, 2), ("a", "b"), (None, None))
BACKGROUND = len(CLASSES)
IMAGES = Images.numbered(np.full((2, 2), 10))

# So coarse a grid that identical boxes, touching edges and IoUs of just 0.4 and 0.5 are common.
boxes = st.tuples(*[st.integers(0, 2)] * 2, *[st.integers(1, 5)] * 2)
rows = st.tuples(st.integers(0, 1), st.integers(0, 1), boxes)  # image, label, xywh
object_lists = st.lists(st.tuples(rows, st.sampled_from([False, False, True])), max_size=8)


def targets(objects, detections):
    def columns(some):
        image, label = (np.array([row[place] for row in some], np.int64) for place in (0, 1))
        return IMAGES, CLASSES, image, label, np.array([r[2] for r in some], float).reshape(-1, 4)

    *common, xywh = columns([row for row, _ in objects])
    crowd = np.array([crowd for _, crowd in objects], bool)
    annotations = Annotations(*common, xywh, xywh[:, 2:].prod(1), crowd)
    scores = np.linspace(0.9, 0.1, len(detections))
    return make_targets(annotations, Detections(*columns(detections), scores))


def cells(box):
    x, y, width, height = box
    return {(x + i, y + j) for i in range(width) for j in range(height)}


def overlap(detection, target, crowd=False):
    ours, theirs = cells(detection[2]), cells(target[2])
    same_image = detection[0] == target[0]
    return same_image * len(ours & theirs) / len(ours if crowd else ours | theirs)


@pytest.mark.parametrize(
    ("width", "label"), [(10, 1), (5, 1), (4.99, IGNORED), (4, IGNORED), (3.99, BACKGROUND)]
)
def test_the_thesis_thresholds(width, label):
    found = targets([((0, 1, (0, 0, 10, 10)), False)], [(0, 0, (0, 0, width, 10))])
    assert found["labels"].tolist() == [label]


@given(object_lists, st.lists(rows, min_size=1, max_size=8))
def test_labels_equal_a_loop(objects, detections):
    objects = sorted(objects)
    for detection, label in zip(detections, targets(objects, detections)["labels"], strict=True):
        fits = [(overlap(detection, row), row[1]) for row, crowd in objects if not crowd]
        best = max((fit for fit, _ in fits), default=0)
        crowds = [row for row, crowd in objects if crowd and row[1] == detection[1]]
        if best >= 0.5:
            assert label in {name for fit, name in fits if fit == best}
        elif best >= 0.4 or any(overlap(detection, row, crowd=True) >= 0.5 for row in crowds):
            assert label == IGNORED
        else:
            assert label == BACKGROUND


@given(object_lists, st.lists(rows, min_size=1, max_size=8))
def test_nearest_objects_and_best_first_matches_equal_a_loop(objects, detections):
    found = targets(sorted(objects), detections)
    objects = [row for row, crowd in sorted(objects) if not crowd]
    fit = np.zeros((len(detections), len(objects)))
    for i, j in np.ndindex(fit.shape):
        fit[i, j] = overlap(detections[i], objects[j]) * (detections[i][1] == objects[j][1])

    for detection, fits, slot in zip(detections, fit, found["nearest"], strict=True):
        on_image = fits[[row[0] == detection[0] for row in objects]]
        assert slot == -1 if fits.max(initial=0) < 0.3 else on_image[slot] == fits.max()

    matched = np.zeros(len(detections))
    while fit.max(initial=0) >= 0.5:
        i, j = np.unravel_index(fit.argmax(), fit.shape)
        matched[i], fit[i], fit[:, j] = fit[i, j], 0, 0
    np.testing.assert_allclose(found["matched_iou"], matched, rtol=1e-6)


def test_hits_go_to_the_best_score_and_crowds_carry_no_loss():
    objects = [((0, 0, (0, 0, 10, 10)), False), ((1, 0, (0, 0, 10, 10)), True)]
    detections = [(0, 0, (0, 0, 7.2, 10)), (0, 0, (0, 0, 10, 10)), (1, 0, (0, 0, 2, 2))]
    hits = targets(objects, detections)["hits"].tolist()
    assert hits == [[1] * 5 + [0] * 5, [0] * 5 + [1] * 5, [-1] * 10]
