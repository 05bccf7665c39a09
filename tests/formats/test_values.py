import numpy as np
import pytest

from lightning_ctx import InputError, formats
from lightning_ctx.core.geometry import from_corners, to_corners
from lightning_ctx.formats.values import check_boxes
from tests.formats import forms
from tests.formats.forms import changed

SIZE = np.array([[1280.0, 720.0]])
GRID = np.array([[x, y, 60.0, 90.0] for x in range(50, 1200, 200) for y in (100, 500)])


def check(boxes, sizes=SIZE, given_as="xyxy"):
    boxes = np.array(boxes, float)
    check_boxes(boxes, np.zeros(len(boxes), int), sizes, "row {}".format, given_as)


@pytest.mark.parametrize(
    ("boxes", "sizes", "cause"),
    [
        (GRID, SIZE / 2, "contradict the image sizes"),
        (GRID, SIZE[:, ::-1], "width and height swapped"),
        (GRID / np.tile(SIZE, 2), SIZE, "from 0 to 1"),
        (from_corners(GRID), SIZE, r"\[50.0, 100.0, 60.0, 90.0\] has a negative size"),
    ],
)
def test_live_boxes_that_contradict_their_image(boxes, sizes, cause):
    with pytest.raises(InputError, match=cause):
        check(boxes, sizes)


@pytest.mark.parametrize("given_as", ["xywh", "xyxy"])
def test_honest_boxes_pass(given_as):
    far_past = [[1200, 600, 400, 900], [-300, -200, 350, 900], [1270, 10, 500, 80]]
    darknet = [[100, 900, 50, -180], [0, 50, -30, 40]]
    drifted = [[1400, 10, 50, 50], [1500, 10, 50, 50], [-200, 10, 50, 50]]
    for boxes in GRID, far_past, darknet, drifted:
        check(boxes, given_as=given_as)
        for box in boxes:
            check([box], given_as=given_as)
    with pytest.raises(InputError, match="xyxy"):
        check(to_corners(GRID), given_as="xywh")


@pytest.mark.parametrize("wrong", ["half", "swapped", "another image's"])
def test_rescoring_with_sizes_that_the_boxes_contradict(files, wrong):
    wide = {image["id"]: 1 + 3 * (image["id"] % 2) for image in files.coco["images"]}
    for image in files.coco["images"]:
        image["width"] *= wide[image["id"]]
    for row in files.results:
        row["bbox"] = [row["bbox"][0] * wide[row["image_id"]], *row["bbox"][1:]]
    model, path = files.read()[1].classes, forms.save(files.folder / "new.json", files.results)
    right = files.coco["images"]
    images = {
        "half": changed(right, width=lambda n: n // 2, height=lambda n: n // 2),
        "swapped": [one | {"width": one["height"], "height": one["width"]} for one in right],
        "another image's": [one | {"width": right[one["id"] % 12]["width"]} for one in right],
    }[wrong]
    pictures = forms.save_pictures(files.folder / "pictures", {"images": images})
    with pytest.raises(InputError, match=r"new\.json, row \d+: the boxes contradict"):
        formats.open_for_rescoring(path, model, images=pictures)
