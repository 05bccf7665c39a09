"""A stream gives what `rescore` gives with the same live model."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from lightning_ctx import InputError
from lightning_ctx.core.detections import Detections, Images
from lightning_ctx.linking.continuity import continuity
from lightning_ctx.linking.frames import Video, link_frames
from lightning_ctx.synthetic.scenes import CLASSES
from tests.rescoring.linked import SIZE, fusion_of, linked_rescorer, tables, two_sources
from tests.rescoring.rescorers import random_rescorer, with_card

LIVE = Video(live=True, least_continuity=0.3)
OBJECTS, FLOOR = 8, 0.1


@pytest.fixture(scope="module")
def rescorer():
    return linked_rescorer(len(LIVE.steps), LIVE.steps, video=LIVE, floor=FLOOR)


def video(seed, length=60):
    """Drifting objects, with missed rows, tied scores, and empty and dropped frames."""
    random = np.random.default_rng(seed)
    steps = random.choice([1, 2, 5, 30], length, p=[0.88, 0.06, 0.03, 0.03])
    frames = np.cumsum(steps) - steps[0]
    seen = (random.random((length, OBJECTS)) < 0.8) & (random.random((length, 1)) < 0.9)
    image, item = np.nonzero(seen)
    start = random.uniform([20, 20, 15, 15], [60, 60, 40, 40], (OBJECTS, 4))
    drift = random.uniform(-0.2, 0.2, (OBJECTS, 4)) * [1, 1, 0, 0]
    boxes = start[item] + drift[item] * frames[image, None] + random.normal(0, 0.5, (len(item), 4))
    images = Images.numbered(np.tile(SIZE, (length, 1)))
    images = replace(images, groups=np.zeros(length, np.int64), frames=frames)
    scores = random.random(len(item)).round(1) * (image % 20 != 9)  # some frames under the floor
    return Detections(images, CLASSES, image, item % 2, (boxes * 8).round() / 8, scores)


def streamed(stream, rows):
    dropped = np.diff(rows.images.frames, prepend=-1) - 1
    return [stream(t, SIZE, dropped=n) for t, n in zip(tables(rows), dropped, strict=True)]


def assert_alike(found, expected):
    assert list(map(len, found)) == list(map(len, expected))
    assert np.vstack(found) == pytest.approx(np.vstack(expected), abs=1e-4)


@pytest.mark.parametrize(("seed", "refine_boxes"), [(0, False), (1, True), (2, True)])
def test_a_stream_equals_rescoring_the_whole_video(rescorer, seed, refine_boxes):
    rows = video(seed)
    continuous = continuity(link_frames(rows, LIVE), LIVE) >= LIVE.least_continuity
    assert 0.5 < continuous.mean() < 1 and not rows.counts().all()
    expected = rescorer.rescore(rows, refine_boxes)
    assert np.mean(expected.scores != rows.scores) > 0.5
    assert_alike(streamed(rescorer.stream(refine_boxes), rows), tables(expected))
    kept = expected.take(rescorer.card.keep(expected, refine_boxes))
    assert_alike(streamed(rescorer.stream(refine_boxes, keep=True), rows), tables(kept))


def test_no_later_frame_changes_an_earlier_answer(rescorer):
    rows = video(3)
    whole = tables(rescorer.rescore(rows, refine_boxes=True))
    for length in (1, 7, 31):
        start = rescorer.rescore(rows.on_images(np.arange(length)), refine_boxes=True)
        assert_alike(tables(start), whole[:length])


def test_cameras_on_one_model_do_not_mix(rescorer):
    cameras, streams = (
        [tables(video(seed, 15)) for seed in (0, 1)],
        [rescorer.stream() for _ in "ab"],
    )
    mixed = [
        [stream(table, SIZE) for stream, table in zip(streams, frame, strict=True)]
        for frame in zip(*cameras, strict=True)
    ]
    alone = rescorer.stream()
    assert_alike([second for _, second in mixed], [alone(table, SIZE) for table in cameras[1]])


def test_a_reset_or_another_size_starts_afresh_and_a_refused_frame_leaves_no_trace(rescorer):
    frames, larger = tables(video(1, 10)), (200, 200)

    def run(stream, size=SIZE):
        return np.vstack([stream(table, size) for table in frames])

    stream, first = rescorer.stream(), run(rescorer.stream())
    run(stream)
    twin = pickle.loads(pickle.dumps(stream))
    with pytest.raises(InputError, match="image 0"):
        stream(np.full((1, 6), np.nan), larger, dropped=3)
    going_on = run(stream)
    assert np.array_equal(going_on, run(twin)) and not np.allclose(going_on, first)
    stream.reset()
    assert np.array_equal(run(stream), first)
    assert np.array_equal(run(stream, larger), run(rescorer.stream(), larger))


def test_its_state_does_not_grow(rescorer):
    """Boxes jump about, so that nearly every row starts a track."""
    stream, random, sizes = rescorer.stream(), np.random.default_rng(0), []
    for _ in range(300):
        corner = random.uniform(0, 120, (5, 2))
        stream(np.column_stack([corner, corner + 3, np.full(5, 0.5), np.ones(5)]), SIZE)
        sizes.append(len(pickle.dumps(stream._past)))
    assert max(sizes[50:]) < 1.05 * max(sizes[:50])


def test_a_plain_model_streams_as_it_is_called(tmp_path):
    plain = random_rescorer(tmp_path / "model")
    stream = plain.stream(refine_boxes=True, keep=True)
    for table in tables(video(0, 5)):
        expected = plain(table, SIZE, refine_boxes=True, keep=True)
        assert np.array_equal(stream([table], SIZE)[0], expected)


def test_a_video_model_leaves_stills_as_they_are_and_says_so_once(rescorer, capsys):
    rescorer, stills = with_card(rescorer), tables(video(0, 3))
    for _ in range(2):
        assert np.array_equal(np.vstack(rescorer(stills, [SIZE] * 3)), np.vstack(stills))
    assert capsys.readouterr().err.count("use `stream`") == 1


def test_what_cannot_stream_is_refused_by_its_cause(rescorer):
    with pytest.raises(InputError, match="--live"):
        with_card(rescorer, video=Video(live=False)).stream()
    with pytest.raises(InputError, match="`fuse`"):
        with_card(rescorer, video=None, fusion=fusion_of(two_sources(2, 0))).stream()
    table = tables(video(0, 1))[0]
    with pytest.raises(InputError, match="one frame a call"):
        rescorer.stream()([table, table], SIZE)
    for dropped in (-1, 0.5):
        with pytest.raises(InputError, match="a count of frames"):
            rescorer.stream()(table, SIZE, dropped=dropped)
