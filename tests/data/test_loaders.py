import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lightning_ctx.core.members import PRESENT, SCORE
from lightning_ctx.data.labelled import LabelledSet, Split
from lightning_ctx.data.loaders import Batching, TrainingBatches
from lightning_ctx.data.splits import assign_folds, hold_out
from lightning_ctx.linking.frames import OWN_SLOT, Video, link_frames
from lightning_ctx.networks.geometry import iou, sides_first
from lightning_ctx.synthetic.detector import SimulatedDetector
from lightning_ctx.synthetic.scenes import make_scenes
from lightning_ctx.synthetic.video import make_video

group_lists = st.lists(st.integers(0, 12), max_size=60).map(lambda more: np.array([0, 1, 2, *more]))


@pytest.fixture(scope="module")
def split():
    scenes = make_scenes(40, 0)
    return Split.whole(LabelledSet.of(scenes, SimulatedDetector().detect(scenes)))


def epoch(split, flip=False, **settings):
    return list(TrainingBatches(split, Batching(**settings), flip=flip))


@pytest.mark.parametrize(("size", "fewest", "steps"), [(16, 1, 3), (16, 8, 8), (16, 99, 40)])
def test_an_epoch_has_every_row_once(split, size, fewest, steps):
    batches = epoch(split, images_per_step=size, fewest_steps=fewest)
    rows = torch.cat([batch.rows[batch.mask] for batch in batches])
    assert len(batches) == steps
    assert sorted(rows.tolist()) == split.rows().tolist()


def test_a_cut_takes_only_the_weakest_rows(split):
    batches, offsets = epoch(split, cut_share=1), split.source.ranked.offsets
    assert sum(batch.lengths.sum() for batch in batches) < 0.8 * len(split.rows())
    for batch in batches:
        assert np.isin(batch.rows[:, 0], offsets).all()
        assert (batch.rows.diff()[batch.mask[:, 1:]] == 1).all()


def test_mirroring_moves_boxes_and_objects_together(split):
    def fit(batch):
        slot = batch.targets.nearest.clamp_min(0)[..., None].expand(-1, -1, 4)
        return iou(sides_first(batch.boxes), sides_first(batch.targets.objects.gather(1, slot)))

    pairs = zip(epoch(split, fewest_steps=1), epoch(split, True, fewest_steps=1), strict=True)
    for plain, flipped in pairs:
        assert 0 < flipped.mirrored.sum() < len(flipped.mirrored)
        assert torch.equal((plain.boxes != flipped.boxes).any(2).any(1), flipped.mirrored)
        assert torch.allclose(fit(plain), fit(flipped), atol=1e-4)
        assert not flipped.boxes[~flipped.mask].any()


@given(groups=group_lists, count=st.integers(0, 70), seed=st.integers(0, 99))
def test_splits_keep_groups_whole(groups, count, seed):
    for parts, expected in ((hold_out(groups, count, seed), 2), (assign_folds(groups, 3, seed), 3)):
        assert len(set(zip(groups, parts, strict=True))) == len(set(groups))
        assert len(set(parts)) == expected


def test_a_cut_takes_the_weak_members_too():
    annotations, rows = make_video(60, 0, SimulatedDetector())
    split = Split.whole(LabelledSet.of(annotations, link_frames(rows, Video(live=True))))
    emptied = 0
    for batch in epoch(split, cut_share=1):
        whole = torch.from_numpy(split.source.ranked.detections.members)[batch.rows]
        for members, before, real in zip(batch.members, whole, batch.mask, strict=True):
            members, before = members[real], before[real]
            stays = members[..., PRESENT] > 0
            assert stays[:, OWN_SLOT].all() and torch.equal(members[stays], before[stays])
            assert not members[~stays].any()
            gone = before[~stays][:, SCORE]
            assert gone.numel() == 0 or gone.max() < members[stays][:, SCORE].min()
            emptied += int(gone.count_nonzero())
    assert emptied > 50
