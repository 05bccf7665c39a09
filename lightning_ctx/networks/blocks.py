"""Work on pairs of rows a block at a time, so that memory grows with the rows, not their square."""

from collections.abc import Callable

import torch
from torch import Tensor

ROWS_PER_BLOCK = 128  # against 5,000 rows, a pair tensor then has 2.6 MB
UNSPLIT_BLOCKS = 3  # up to this many, one pass is faster in torch


def in_blocks(
    work: Callable[[Tensor], tuple[Tensor, ...]], rows: Tensor, dim: int
) -> tuple[Tensor, ...]:
    """`work(rows)`, run on a few rows at a time. Input and outputs have their rows along `dim`."""
    if torch.compiler.is_exporting():
        return _in_scanned_blocks(work, rows, dim)
    length = rows.shape[dim]
    if length <= UNSPLIT_BLOCKS * ROWS_PER_BLOCK:
        return work(rows)
    # Filled in place: small results kept among the large temporaries would fragment the heap.
    wholes: tuple[Tensor, ...] = ()
    for start in range(0, length, ROWS_PER_BLOCK):
        size = min(ROWS_PER_BLOCK, length - start)
        parts = work(rows.narrow(dim, start, size))
        wholes = wholes or tuple(
            part.new_empty(*part.shape[:dim], length, *part.shape[dim + 1 :]) for part in parts
        )
        for whole, part in zip(wholes, parts, strict=True):
            whole.narrow(dim, start, size).copy_(part)
    return wholes


def _in_scanned_blocks(
    work: Callable[[Tensor], tuple[Tensor, ...]], rows: Tensor, dim: int
) -> tuple[Tensor, ...]:
    """Exporting a Python loop would fix the number of blocks; `scan` becomes ONNX's own loop."""
    from torch._higher_order_ops import scan

    length = rows.shape[dim]
    blocks = (length + ROWS_PER_BLOCK - 1) // ROWS_PER_BLOCK
    size = (length + blocks - 1) // blocks
    positions = torch.arange(blocks)[:, None] * size + torch.arange(size)

    def step(unused: Tensor, block: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
        return unused.clone(), work(rows.index_select(dim, block))

    # Blocks are of one size, so the last may repeat the last row.
    _, results = scan(step, rows.new_zeros(()), positions.clamp(max=length - 1))
    return tuple(
        result.movedim(0, dim).flatten(dim, dim + 1).narrow(dim, 0, length) for result in results
    )
