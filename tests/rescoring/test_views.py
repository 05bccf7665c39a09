"""`Views` with a detector that finds the red pixels, so every view must give the same box."""

import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from lightning_ctx import InputError, Views
from lightning_ctx.core.geometry import to_corners
from lightning_ctx.formats import live_numbers, read_pair

WIDTH, HEIGHT, RED, NUMBER = 101, 60, (255, 0, 0), 3
CORNERS = [70, 10, 95, 50]


def picture(corners=CORNERS):
    drawn = Image.new("RGB", (WIDTH, HEIGHT))
    drawn.paste(RED, corners)
    return drawn


def find_red(image):
    pixels = np.asarray(image).astype(int)
    assert pixels.shape == (HEIGHT, WIDTH, 3)
    y, x = np.nonzero(pixels[..., 0] - pixels[..., 1] > 127)
    if not len(x):
        return np.empty((0, 6))
    share = len(x) / (WIDTH * HEIGHT)
    return np.array([[x.min(), y.min(), x.max() + 1, y.max() + 1, share, NUMBER]])


@pytest.mark.parametrize("convert", [Image.Image.copy, np.array])
def test_boxes_are_mapped_back_and_the_detector_gets_the_given_kind(convert):
    image, seen = convert(picture()), []

    def detector(shown):
        assert type(shown) is type(image)
        seen.append(find_red(shown)[0])
        return [{"boxes": seen[-1][None, :4], "scores": seen[-1][4:5], "labels": [NUMBER]}]

    plain, mirrored, shrunk = Views(detector, scales=[0.5])(image)
    assert np.array(seen)[:, 0] == pytest.approx([70, 6, 35], abs=1)
    assert plain["boxes"].tolist() == mirrored["boxes"].tolist() == [CORNERS]
    assert shrunk["boxes"][0] == pytest.approx(CORNERS, abs=1)
    assert shrunk["scores"][0] == seen[2][4] and shrunk["labels"].tolist() == [NUMBER]


def test_a_box_on_the_padding_ends_at_the_images_edge():
    whole = np.array([[0, 0, WIDTH, HEIGHT, 0.5, 0]])
    _, shrunk = Views(lambda image: whole, mirror=False)(np.zeros((HEIGHT, WIDTH), np.uint8))
    assert shrunk.tolist() == whole.tolist()


@pytest.mark.parametrize("read", [None, lambda path: np.array(Image.open(path))])
def test_the_written_files_join_their_annotations(tmp_path, read):
    images, objects = [], []
    for number in range(12):
        left, name = 5 * number, f"{number}.png"
        picture([left, 10, left + 30 * (number > 0), 50]).save(tmp_path / name)
        images.append({"id": 50 - number, "file_name": name, "width": WIDTH, "height": HEIGHT})
        box = {"bbox": [left, 10, 30, 40], "category_id": NUMBER}
        objects.append({"id": number + 1, "image_id": 50 - number, **box})
    document = {"images": images, "annotations": objects[1:]}
    document["categories"] = [{"id": NUMBER, "name": "red"}]
    (tmp_path / "val.json").write_text(json.dumps(document))

    paths = Views(find_red).write(tmp_path, tmp_path / "views", read)
    assert [path.name for path in paths] == ["plain.npz", "mirrored.npz", "scale-0.75.npz"]
    for path in paths:
        annotations, rows = read_pair(tmp_path / "val.json", path)
        found, true = (to_corners(each.boxes[each.image.argsort()]) for each in (rows, annotations))
        assert found == pytest.approx(true, abs=1)
        assert live_numbers(rows.classes) == (NUMBER,)


def test_bad_input_is_refused_by_its_cause(tmp_path):
    with pytest.raises(InputError, match="at most 1"):
        Views(find_red, scales=[640])
    with pytest.raises(InputError, match="uint8 array"):
        Views(find_red)(np.zeros((3, HEIGHT, WIDTH), np.uint8))
    with pytest.raises(InputError, match="holds no images"):
        Views(find_red).write(tmp_path, tmp_path / "views")
    picture().save(tmp_path / "one.png")
    with pytest.raises(InputError, match=r"one\.png: .* NoneType"):
        Views(lambda image: None).write(tmp_path, tmp_path / "views")
    assert not (tmp_path / "views").exists()


def test_it_needs_no_torch():
    code = "import sys; from lightning_ctx import Views; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
