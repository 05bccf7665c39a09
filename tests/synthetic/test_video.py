import numpy as np

from lightning_ctx.core.geometry import to_corners
from lightning_ctx.synthetic.detector import SimulatedDetector
from lightning_ctx.synthetic.scenes import SIZE, make_scenes
from lightning_ctx.synthetic.video import CLIP_FRAMES, make_video


def test_clips_begin_with_the_scenes_and_move_on_within_the_image():
    objects, rows = make_video(12 * CLIP_FRAMES + 3, 0, SimulatedDetector())
    assert np.bincount(objects.images.groups).tolist() == [CLIP_FRAMES] * 12 + [3]
    first, second = (objects.on_images(np.flatnonzero(objects.images.frames == n)) for n in (0, 1))
    assert np.allclose(first.boxes, make_scenes(13, 0).boxes, atol=0.01)
    assert 0.1 < np.abs(second.boxes - first.boxes)[:, 0].mean() < 2
    for boxes in (objects.boxes, rows.boxes):
        assert boxes[:, 2:].min() > 0 and boxes.min() >= 0 and to_corners(boxes).max() < SIZE + 0.02


def test_the_detectors_seed_changes_only_its_rows():
    (objects, rows), (same, others) = (make_video(30, 0, SimulatedDetector(n)) for n in (0, 1))
    assert np.array_equal(objects.boxes, same.boxes)
    assert not np.array_equal(rows.scores, others.scores)
    assert np.array_equal(rows.scores, make_video(30, 0, SimulatedDetector(0))[1].scores)
