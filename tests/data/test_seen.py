"""No test counts an image that the network trained on."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from lightning_ctx import InputError
from lightning_ctx.data.labelled import LabelledSet, Split
from lightning_ctx.data.seen import keys_of, without_seen
from lightning_ctx.synthetic.detector import SimulatedDetector
from lightning_ctx.synthetic.scenes import make_scenes
from tests.run.jobs import run

SCENES = make_scenes(200, 0)
FIRST_HALF = np.arange(100)


def labelled(scenes=SCENES, detector_seed=0, **image_fields):
    found = SimulatedDetector(detector_seed).detect(scenes)
    images = replace(scenes.images, **image_fields)
    return LabelledSet.of(replace(scenes, images=images), replace(found, images=images))


def left(source):
    seen = keys_of(Split(labelled(), FIRST_HALF))
    return without_seen(Split.whole(source), seen).images.tolist()


def test_an_image_is_known_under_another_detector_name_or_rounding():
    assert left(labelled(detector_seed=1)) == list(range(100, 200))
    assert left(labelled(ids=SCENES.images.ids + 1000)) == list(range(100, 200))
    assert left(labelled(replace(SCENES, boxes=SCENES.boxes + 1e-6))) == list(range(100, 200))


def test_other_images_under_the_same_names_stay():
    assert left(labelled(make_scenes(200, 1))) == list(range(200))


def test_a_seen_image_takes_its_group_along():
    assert left(labelled(groups=np.arange(200) // 30)) == list(range(120, 200))
    with pytest.raises(InputError, match="every test image"):
        left(labelled(groups=np.arange(200) % 50))


@pytest.fixture(scope="module")
def trained(coco_files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    run(*coco_files.overrides, f"out={folder}").succeed()
    return folder


def images_tested(folder):
    return json.loads((folder / "metrics.json").read_text())["test_images"]


def test_a_checkpoint_is_tested_only_on_images_that_are_new_to_it(trained, coco_files, tmp_path):
    as_test_files = [each.replace("data.", "data.test_") for each in coco_files.overrides[1:]]
    testing = (*coco_files.overrides, *as_test_files)
    output = run(*testing, f"checkpoint={trained}", f"out={tmp_path}/all").succeed().output
    assert "Left out 48 of 60 test images" in output
    assert images_tested(tmp_path / "all") == images_tested(trained) == 12
    run(*testing, f"out={tmp_path}/anew").fail("every test image")


def test_a_checkpoint_of_the_first_release_needs_its_own_split(trained, coco_files, tmp_path):
    checkpoint = torch.load(trained / "checkpoints/last.ckpt", weights_only=True)
    del checkpoint["seen_images"]
    torch.save(checkpoint, tmp_path / "old.ckpt")
    testing = (*coco_files.overrides, f"checkpoint={tmp_path}/old.ckpt")
    run(*testing, "data.seed=1", f"out={tmp_path}/other").fail("split the images otherwise")
    run(*testing, f"out={tmp_path}/same").succeed()
    assert images_tested(tmp_path / "same") == 12
