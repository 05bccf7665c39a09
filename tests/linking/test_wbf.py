import numpy as np
import pytest

from lightning_ctx.core.geometry import to_corners
from lightning_ctx.linking.wbf import WeightedBoxesFusion
from lightning_ctx.synthetic.detector import SimulatedDetector
from lightning_ctx.synthetic.scenes import SIZE, make_scenes


@pytest.mark.filterwarnings("ignore:X2|Y2")
@pytest.mark.parametrize(("weights", "iou"), [((1, 1), 0.55), ((1, 0.3, 0.6), 0.4), ((2, 1), 0.8)])
def test_it_equals_the_package(weights, iou):
    package = pytest.importorskip("ensemble_boxes").weighted_boxes_fusion
    scenes = make_scenes(12, 0)
    sources = [SimulatedDetector(seed, duplicates=2).detect(scenes) for seed in range(len(weights))]
    sources[0] = sources[0].take(sources[0].image != 3)
    fused = WeightedBoxesFusion(weights, iou).fuse(sources)
    assert len(fused) < sum(map(len, sources))
    for image in range(len(scenes.images)):
        given = [rows.take(rows.image == image) for rows in sources]
        columns = [(to_corners(rows.boxes) / SIZE, rows.scores, rows.label) for rows in given]
        corners, scores, labels = package(*zip(*columns, strict=True), weights, iou)
        ours = fused.take(fused.image == image)
        theirs = np.column_stack([corners * SIZE, scores.clip(max=1) * 100, labels])
        found = np.column_stack([to_corners(ours.boxes), ours.scores * 100, ours.label])
        assert len(found) == len(theirs)
        assert np.abs(found[:, None] - theirs).max(axis=2).min(axis=0).max() < 1e-3


def test_sources_without_rows_give_none():
    nothing = SimulatedDetector().detect(make_scenes(2, 0)).take(slice(0))
    assert len(WeightedBoxesFusion((1, 1), 0.5).fuse([nothing, nothing])) == 0
