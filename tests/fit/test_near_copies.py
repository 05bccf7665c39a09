"""Near copies are grouped without a flag, and unrelated images are not."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from lightning_ctx import formats
from lightning_ctx.formats.groups import find_groups
from lightning_ctx.formats.near_copies import group_near_copies
from lightning_ctx.formats.table import ImageEntry
from lightning_ctx.synthetic.scenes import make_scenes
from tests.fit.scenes import near_copies, with_groups


def partition(groups):
    first = {}
    return [first.setdefault(group, len(first)) for group in np.asarray(groups).tolist()]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("a_jpg.rf.0f3c.jpg b_jpg.rf.77aa.jpg a_jpg.rf.9be1.jpg a.png", [0, 1, 0, 0]),
        (" ".join(f"v{n % 6}_mp4-{n:04}_jpg.rf.1a.jpg" for n in range(8)), [*range(6), 0, 1]),
        ("v_mp4-0001_jpg.rf.1a.jpg v_mp4-0002_jpg.rf.2b.jpg v_mp4-0001_jpg.rf.3c.jpg", [0, 1, 0]),
        ("a.jpg a_aug1.jpg aug/a_aug_2.jpg a_flip.jpg a_rot90_hflip.jpg b.jpg", [0] * 5 + [1]),
        ("a_1.jpg a_2.jpg carrot.jpg car.jpg day/1.jpg night/1.jpg", range(6)),
        ("2019_aug_01.jpg 2019_aug_02.jpg 2019_aug_03.jpg", range(3)),
        ("day/1.jpg night/1.jpg 2.jpg 2_copy.jpg", [0, 1, 2, 2]),
    ],
)
def test_names_mark_copies(names, expected):
    images = [ImageEntry(place, name) for place, name in enumerate(names.split())]
    assert partition(find_groups(Path("val.json"), images, None)) == list(expected)


@pytest.mark.parametrize(("jitter", "mirror"), [(0, False), (0.01, True), (0.02, False)])
def test_layouts_mark_copies(jitter, mirror):
    (scenes,) = near_copies([make_scenes(100, 0)], 8, jitter, mirror)
    images, common = group_near_copies(scenes)
    assert common and partition(images.groups) == list(range(100)) * 8


@pytest.mark.parametrize("count", [1, 2, 30, 2000])
def test_unrelated_scenes_stay_apart(count):
    scenes = make_scenes(count, count)
    assert group_near_copies(scenes) == (scenes.images, False)


def test_a_layout_that_every_image_shares_is_no_evidence():
    """As when a fixed camera inspects one kind of part."""
    (parts,) = near_copies([make_scenes(1, 3)], 300, jitter=0.02)
    assert group_near_copies(parts) == (parts.images, False)


def test_images_without_usable_boxes_stay_apart():
    scenes = make_scenes(50, 0)
    for boxes in (0 * scenes.boxes, np.tile([0.0, 0, 128, 128], (len(scenes), 1))):
        assert group_near_copies(replace(scenes, boxes=boxes)) == (scenes.images, False)


def test_two_videos_stay_apart():
    (videos,) = with_groups(near_copies([make_scenes(50, 0)], 2), np.arange(100) // 50)
    assert group_near_copies(videos) == (videos.images, False)


@pytest.mark.parametrize("name", ["voc2007", "coco", "kitti"])
def test_real_sets_of_unrelated_pictures_or_named_videos_are_left_alone(shared, name):
    annotations = formats.read_annotations(shared / "data" / name / "annotations.fit.json.gz")
    assert group_near_copies(annotations) == (annotations.images, False)


def test_kitti_without_its_drives_is_seen_to_be_related(shared):
    annotations = formats.read_annotations(shared / "data/kitti/annotations.fit.json.gz")
    (frames,) = with_groups([annotations], np.arange(len(annotations.images)))
    assert group_near_copies(frames)[1]
