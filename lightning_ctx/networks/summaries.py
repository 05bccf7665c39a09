"""Region summaries: for each detection and region, the best score of each class in it."""

import warnings

import torch
from torch import Tensor
from torch.nn import functional

warnings.filterwarnings("ignore", message="Sparse CSR tensor support is in beta")


def is_context(mask: Tensor, top: int) -> Tensor:
    """(B, N, M): whether row j of the best M is context for row i. No row is its own."""
    position = torch.arange(mask.shape[1], device=mask.device)
    return mask[:, None, :top] & (position[:, None] != position[:top])


def summarise(vectors: Tensor, region: Tensor, counted: Tensor, regions: int) -> Tensor:
    """Vectors (B, M, C), with each pair's region and validity (B, N, M), give (B, N, R, C).

    Sorting the pairs by (query, region) makes each summary one run of indices, so the B x N x M x C
    tensor never exists, and no shape depends on the data.
    """
    images, queries, context = region.shape
    device, bags = vectors.device, images * queries * (regions + 1)
    first_bag = torch.arange(0, bags, regions + 1, dtype=torch.int32, device=device)
    bag = region + ~counted * (regions - region)  # uncounted pairs go to a spare region
    bag, pair = (bag + first_bag.view(images, queries, 1)).flatten().sort(stable=True)
    source = torch.arange(images * context, device=device).view(images, 1, context)
    members = source.expand(region.shape).flatten().index_select(0, pair)
    offsets = torch.searchsorted(bag, torch.arange(bags + 1, dtype=torch.int32, device=device))
    best = _max_of_bags(vectors.flatten(0, 1), members, offsets)
    return best.view(images, queries, regions + 1, -1)[:, :, :regions]


def _max_of_bags(table: Tensor, members: Tensor, offsets: Tensor) -> Tensor:
    if table.device.type != "cpu":
        return functional.embedding_bag(members, table, offsets[:-1], mode="max")
    # Twenty times as fast as embedding_bag, but torch has this reduction for the CPU only.
    shape, ones = (len(offsets) - 1, len(table)), table.new_ones(len(members))
    bags = torch.sparse_csr_tensor(offsets, members, ones, shape, check_invariants=False)
    with torch.autocast("cpu", enabled=False):
        return torch.sparse.mm(bags, table, "amax")
