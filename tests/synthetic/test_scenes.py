import numpy as np
import pytest
from PIL import ImageColor

from lightning_ctx.synthetic.drawing import GROUND, SKY, foot, picture, visible_horizon
from lightning_ctx.synthetic.scenes import NAMES, SIZE, draw_scene, make_scenes


@pytest.fixture(scope="module")
def scenes():
    random = np.random.default_rng(0)
    return [draw_scene(random) for _ in range(400)]


def named(scene, *names):
    return [item for item in scene if item[0] in names]


def test_scenes_have_2_to_15_objects_inside_the_frame(scenes):
    assert all(2 <= len(scene) <= 15 for scene in scenes)
    boxes = np.array([item[1:] for scene in scenes for item in scene])
    assert (boxes >= 0).all() and (boxes[:, :2] + boxes[:, 2:] <= SIZE).all()
    assert {item[0] for scene in scenes for item in scene} == set(NAMES)


def test_each_class_keeps_to_its_side_of_the_horizon(scenes):
    for scene in scenes:
        assert all(foot(sun) <= SIZE / 5 for sun in named(scene, "sun"))
        if (horizon := visible_horizon(scene)) is not None:
            assert SIZE / 3 <= horizon <= SIZE * 2 / 3 + 3
            assert all(foot(item) < horizon for item in named(scene, "cloud", "airplane"))
            assert all(foot(item) <= horizon + 3 for item in named(scene, "tree", "building"))
            assert all(foot(item) > horizon + 3 for item in named(scene, "car", "truck", "person"))


def test_a_person_stands_just_left_of_each_car(scenes):
    for scene in scenes:
        cars, people = named(scene, "car"), named(scene, "person")
        for car, person in zip(cars, people, strict=True):
            assert 1 <= car[1] - person[1] - person[3] <= 4
            assert foot(car) == pytest.approx(foot(person))


def test_towns_and_airfields_never_mix(scenes):
    towns = [bool(named(scene, "building", "car")) for scene in scenes]
    assert towns == [not named(scene, "airplane", "truck") for scene in scenes]
    assert 0.4 < np.mean(towns) < 0.6


@pytest.mark.parametrize("name", ["car", "truck", "person"])
def test_size_grows_toward_the_bottom(scenes, name):
    items = [item for scene in scenes for item in named(scene, name)]
    assert np.corrcoef([foot(item) for item in items], [item[3] for item in items])[0, 1] > 0.9


def test_the_seed_decides_the_scenes():
    first, again, other = (make_scenes(20, seed).boxes.tolist() for seed in (0, 0, 1))
    assert first == again != other


@pytest.mark.parametrize("name", NAMES)
def test_a_drawing_fills_its_box_and_stays_inside(name):
    pixels = np.asarray(picture([(name, 40, 50, 30, 20)], zoom=2))
    backdrop = np.array([ImageColor.getrgb(colour) for colour in (SKY, GROUND)])
    down, across = np.nonzero((pixels[:, :, None] != backdrop).any(3).all(2))
    corners = [across.min(), down.min(), across.max(), down.max()]
    assert pixels.shape == (2 * SIZE, 2 * SIZE, 3)
    np.testing.assert_allclose(corners, [80, 100, 140, 140], atol=1)
