"""`Rescorer` on the real packages' objects, against the same rows as a plain array."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from lightning_ctx import InputError, Views
from lightning_ctx.core.geometry import to_corners
from lightning_ctx.linking.frames import Video
from lightning_ctx.synthetic.detector import SimulatedDetector
from lightning_ctx.synthetic.scenes import CLASSES, NAMES, make_scenes
from tests.rescoring.linked import fusion_of, linked_rescorer, two_sources
from tests.rescoring.rescorers import THRESHOLDS, random_rescorer, relabelling, with_card

SIZE = (128, 200)
# A detector that lists the classes backwards, and spells them otherwise.
OWN_NAMES = dict(enumerate(name.upper() for name in reversed(NAMES)))
FOUND = SimulatedDetector().detect(make_scenes(1, 0))
OWN_NUMBERS = len(NAMES) - 1 - FOUND.label
TABLE = np.column_stack([to_corners(FOUND.boxes), FOUND.scores, FOUND.label + 1]).astype("f4")
TRACKS = np.arange(len(TABLE)) + 100


@pytest.fixture(scope="module")
def rescorer(tmp_path_factory):
    return random_rescorer(tmp_path_factory.mktemp("live") / "model")


def expected(rescorer, keep):
    """The rows that remain, and their new values."""
    table = rescorer(TABLE, SIZE, refine_boxes=True)
    reached = table[:, 4] >= np.array(THRESHOLDS)[FOUND.label]
    assert reached.any() and not reached.all()
    rows = np.flatnonzero(reached) if keep else np.arange(len(table))
    return rows, table[rows]


@pytest.fixture
def result(ultralytics):
    from ultralytics.engine.results import Results

    torch.manual_seed(0)
    boxes = np.column_stack([TABLE[:, :4], TRACKS, TABLE[:, 4], OWN_NUMBERS])
    return Results(
        np.zeros((*SIZE, 3), np.uint8),
        path="frame.png",
        names=OWN_NAMES,
        boxes=torch.tensor(boxes, dtype=torch.float32),
        masks=torch.randint(2, (len(TABLE), *SIZE), dtype=torch.uint8),
        keypoints=torch.rand(len(TABLE), 17, 3),
    )


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize("form", ["cpu", "numpy"])
def test_results_join_by_name_and_keep_their_fields(rescorer, result, form, keep):
    given = getattr(result, form)()
    before = np.array(given.boxes.xywhn.tolist())  # which the object caches
    new = rescorer(given, refine_boxes=True, keep=keep)
    rows, table = expected(rescorer, keep)
    assert (type(new), type(new.boxes.data)) == (type(given), type(given.boxes.data))
    assert np.array_equal(new.boxes.xyxy, table[:, :4])
    assert np.array_equal(new.boxes.conf, table[:, 4])
    assert np.array_equal(new.boxes.cls, OWN_NUMBERS[rows])
    assert np.array_equal(new.boxes.id, TRACKS[rows])
    assert np.array_equal(new.masks.data, given.masks.data[rows])
    assert np.array_equal(new.keypoints.data, given.keypoints.data[rows])
    assert not np.allclose(new.boxes.xywhn, before[rows])
    assert (new.path, new.names, new.plot().shape) == ("frame.png", OWN_NAMES, (*SIZE, 3))
    assert np.array_equal(given.boxes.xyxy, TABLE[:, :4]) and len(given.masks) == len(TABLE)
    assert np.array_equal(given.boxes.conf, TABLE[:, 4])


def test_a_list_of_results_may_hold_empty_ones(rescorer, result):
    empty, full = rescorer([result[:0], result], keep=True)
    assert len(empty) == 0
    assert torch.allclose(full.boxes.data, rescorer(result, SIZE, keep=True).boxes.data)


def test_results_that_do_not_fit_are_named(rescorer, result):
    with pytest.raises(InputError, match=r"its \(height, width\) is \(128, 200\)"):
        rescorer(result, SIZE[::-1])
    with pytest.raises(InputError, match="no upright boxes"):
        rescorer(result.new())
    result.names = OWN_NAMES | {int(OWN_NUMBERS[0]): "zebra"}
    with pytest.raises(InputError, match=r"row 0 has the class . \('zebra'\)"):
        rescorer(result)


def test_relabelled_results_use_their_own_numbers(rescorer, result):
    new = relabelling(rescorer)(result, relabel=True)
    names = [new.names[number].lower() for number in new.boxes.cls.tolist()]
    assert names == [NAMES[(label + 1) % len(NAMES)] for label in FOUND.label]


@pytest.fixture
def detections(supervision):
    return supervision.Detections(
        xyxy=TABLE[:, :4].copy(),
        confidence=TABLE[:, 4].copy(),
        class_id=OWN_NUMBERS.copy(),
        mask=np.random.default_rng(0).random((len(TABLE), *SIZE)) > 0.5,
        tracker_id=TRACKS.copy(),
        data={"class_name": np.array([OWN_NAMES[n] for n in OWN_NUMBERS]), "age": TRACKS.tolist()},
        metadata={"camera": 3},
    )


@pytest.mark.parametrize("keep", [False, True])
def test_detections_join_by_name_and_keep_their_fields(rescorer, detections, keep):
    new = rescorer(detections, image_sizes=SIZE, refine_boxes=True, keep=keep)
    rows, table = expected(rescorer, keep)
    assert new == replace(detections[rows], xyxy=table[:, :4], confidence=table[:, 4])
    new["added"] = rows
    assert "added" not in detections.data
    assert np.array_equal(np.column_stack([detections.xyxy, detections.confidence]), TABLE[:, :5])


def test_detections_without_names_go_by_number(rescorer, detections, supervision):
    unnamed = replace(detections, class_id=FOUND.label + 1, data={})
    assert np.array_equal(rescorer(unnamed, SIZE).confidence, rescorer(TABLE, SIZE)[:, 4])
    assert len(rescorer(supervision.Detections.empty(), SIZE, keep=True)) == 0
    with pytest.raises(InputError, match="'confidence' is missing"):
        rescorer(replace(detections, confidence=None), SIZE)


def test_relabelled_detections_get_names_and_never_a_guessed_number(rescorer, detections):
    backwards = replace(CLASSES, detector_ids=tuple(reversed(OWN_NAMES)))
    new = relabelling(with_card(rescorer, classes=backwards))(detections[:1], SIZE, relabel=True)
    number = (OWN_NUMBERS[0] - 1) % len(NAMES)
    assert (new.class_id[0], new["class_name"][0].upper()) == (number, OWN_NAMES[number])
    with pytest.raises(InputError, match="its number is unknown"):
        relabelling(rescorer)(detections[:1], SIZE, relabel=True)


@pytest.mark.parametrize("kind", ["ultralytics", "supervision"])
def test_fused_rows_come_back_as_the_best_sources_kind_and_classes(result, supervision, kind):
    rescorer = linked_rescorer(2, fusion=fusion_of(two_sources(1, 0)))
    other = np.vstack([TABLE[1:] + np.array([1, 0, 1, 0, 0, 0]), [[1, 1, 9, 9, 0.5, 2]]])
    table = rescorer.fuse([TABLE, other], SIZE)
    numbers = len(NAMES) - table[:, 5]
    if kind == "ultralytics":
        fused = rescorer.fuse([result, other])
        assert fused.names == OWN_NAMES and fused.plot().shape == (*SIZE, 3)
        assert fused.masks is fused.keypoints is fused.boxes.id is None
        fused = supervision.Detections.from_ultralytics(fused)
        assert np.array_equal(fused.class_id, numbers)
    else:
        fused = rescorer.fuse([supervision.Detections.from_ultralytics(result), other], SIZE)
        assert fused.mask is fused.tracker_id is None and len(fused[:2]) == 2
    assert len(fused) > len(TABLE) and len(result.masks) == len(TABLE)
    assert np.array_equal(fused.xyxy, table[:, :4]) and np.array_equal(
        fused.confidence, table[:, 4]
    )
    assert np.char.upper(fused["class_name"]).tolist() == [OWN_NAMES[n] for n in numbers]


def test_a_stream_takes_results_and_views_take_detections(result, supervision):
    video = Video(live=True)
    rescorer = linked_rescorer(len(video.steps), video.steps, video=video)
    of_results, of_tables = rescorer.stream(), rescorer.stream()
    for _ in range(3):
        assert np.array_equal(of_results([result])[0].boxes.conf, of_tables(TABLE, SIZE)[:, 4])

    found = supervision.Detections(TABLE[:, :4], confidence=TABLE[:, 4], class_id=FOUND.label)
    _, mirrored = Views(lambda image: found, scales=())(result.orig_img)
    assert mirrored.xyxy[:, 0] == pytest.approx(SIZE[1] - TABLE[:, 2]) and not mirrored.data
