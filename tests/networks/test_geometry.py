from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask

from lightning_ctx.core.geometry import from_corners
from lightning_ctx.networks.geometry import REGIONS, SPATIAL_REGIONS, iou, regions, sides_first
from tests.networks.images import boxes, regions_by_definition

box_lists = st.lists(boxes, min_size=1, max_size=6)


def named_regions(queries, context):
    spatial, scale = regions(torch.tensor([queries]).float(), torch.tensor([context]).float())
    codes = zip(spatial.flatten().tolist(), scale.flatten().tolist(), strict=True)
    return [(REGIONS[place], REGIONS[SPATIAL_REGIONS + size]) for place, size in codes]


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ((10, 0, 20, 9), ("upper", "equidimensional")),
        ((50, 21, 52, 23), ("lower", "smaller")),
        ((30, 0, 60, 30), ("middle", "bigger")),
        ((10, 0, 20, 10), ("middle", "equidimensional")),  # touches the top edge
        ((20, 10, 30, 20), ("middle", "equidimensional")),  # touches the right edge
        ((19, 19, 29, 34), ("overlapping", "equidimensional")),  # 1.5 times the area
        ((10, 10, 20, 20), ("inside", "equidimensional")),  # the same box
        ((10, 10, 12, 20), ("inside", "smaller")),
        ((10, 10, 20, 26), ("outside", "bigger")),
    ],
)
def test_cases_worked_out_on_paper(other, expected):
    assert named_regions([(10, 10, 20, 20)], [other]) == [expected]


@given(box_lists, box_lists)
def test_regions_equal_their_definition(queries, context):
    expected = [regions_by_definition(*pair) for pair in product(queries, context)]
    assert named_regions(queries, context) == expected


def test_every_pair_of_boxes_on_a_small_grid():
    every = [box for box in product(range(4), repeat=4) if box[0] <= box[2] and box[1] <= box[3]]
    found = named_regions(every, every)
    assert found == [regions_by_definition(*pair) for pair in product(every, every)]
    assert {name for names in found for name in names} == set(REGIONS)


@given(box_lists, box_lists)
def test_iou_equals_pycocotools(first, second):
    ours, theirs = (sides_first(torch.tensor(each).float()) for each in (first, second))
    xywh = [from_corners(np.array(each, float)) for each in (first, second)]
    expected = mask.iou(*xywh, [0] * len(second))
    np.testing.assert_allclose(iou(ours[..., None], theirs[:, None]), expected, atol=1e-6)
