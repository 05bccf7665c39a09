"""Overlaps and the thesis's nine regions, for batches of corner boxes on any device.

Only elementwise operations are used, so mixed precision leaves all of this in float32.
"""

import torch
from torch import Tensor

REGIONS = (
    "upper",
    "lower",
    "middle",
    "overlapping",
    "inside",
    "outside",
    "bigger",
    "smaller",
    "equidimensional",
)
SPATIAL_REGIONS, SCALE_REGIONS = 6, 3
SCALE_MARGIN = 1.5  # the ratio of areas past which a box is bigger or smaller


def area(sides: Tensor) -> Tensor:
    """Boxes with their sides first: (4, ...) gives (...)."""
    return (sides[2] - sides[0]).clamp_min(0) * (sides[3] - sides[1]).clamp_min(0)


def intersection(sides: Tensor, others: Tensor) -> Tensor:
    extent = torch.minimum(sides[2:], others[2:]).sub_(torch.maximum(sides[:2], others[:2]))
    width, height = extent.relu_()
    return width * height


def iou(sides: Tensor, others: Tensor) -> Tensor:
    shared = intersection(sides, others)
    return shared / (area(sides) + area(others) - shared).clamp_min(1e-9)


def sides_first(boxes: Tensor) -> Tensor:
    return boxes.movedim(-1, 0).contiguous()


def regions(queries: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
    """Where each context box lies from each query: (B, N, 4) and (B, M, 4) give two (B, N, M).

    The first indexes the six spatial regions, the second the three of scale.
    """
    query, other = sides_first(queries)[..., None], sides_first(context)[..., None, :]
    inside = torch.minimum(other[:2] - query[:2], query[2:] - other[2:]).amin(0) >= 0
    outside = torch.minimum(query[:2] - other[:2], other[2:] - query[2:]).amin(0) >= 0
    spatial = torch.full_like(inside, REGIONS.index("middle"), dtype=torch.uint8)
    for name, holds in (  # a later test overrules an earlier one
        ("lower", other[1] > query[3]),
        ("upper", other[3] < query[1]),
        ("overlapping", intersection(query, other) > 0),
        ("outside", outside),
        ("inside", inside),
    ):
        spatial += holds * (REGIONS.index(name) - spatial)
    bigger = area(other) > SCALE_MARGIN * area(query)
    smaller = SCALE_MARGIN * area(other) < area(query)
    return spatial, 2 - 2 * bigger.to(torch.uint8) - smaller.to(torch.uint8)


def one_hot_regions(queries: Tensor, context: Tensor) -> Tensor:
    """(B, N, M, 9): a 1 for each pair's spatial region, and a 1 for its region of scale."""
    spatial, scale = regions(queries, context)
    one_hot = torch.eye(len(REGIONS), dtype=queries.dtype, device=queries.device)
    combinations = (one_hot[:SPATIAL_REGIONS, None] + one_hot[SPATIAL_REGIONS:]).flatten(0, 1)
    combination = (spatial * SCALE_REGIONS + scale).flatten().int()
    return combinations.index_select(0, combination).view(*spatial.shape, -1)
