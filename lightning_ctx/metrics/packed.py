"""Several resamples' image counts side by side in one integer.

NumPy gathers and accumulates one element at a time, whatever its width. Sums of packed counts are
the packed sums, as long as none outgrows its lane, so each pass serves several resamples.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lightning_ctx.core.detections import Array

WORD_BITS = 63  # of an int64, without its sign


@dataclass(frozen=True)
class PackedCounts:
    words: Array  # (W, I) int64: word w holds resamples w * lanes, w * lanes + 1 and so on
    bits: int  # of a lane
    lanes: int

    @classmethod
    def of(cls, counts: Array, rows_an_image: Array) -> Self:
        """Of (R, I) counts, for sums that take each image at most (I,) times.

        Resamples that draw no image fill the last word.
        """
        largest_sum = np.einsum("ri,i->r", counts, rows_an_image.astype(np.int64)).max()
        bits = int(max(largest_sum, counts.max(initial=1))).bit_length()
        lanes = min(WORD_BITS // bits, len(counts))
        words = np.zeros((-(-len(counts) // lanes), counts.shape[1]), np.int64)
        for lane in range(lanes):
            its_counts = counts[lane::lanes]
            words[: len(its_counts)] += its_counts.astype(np.int64) << lane * bits
        return cls(words, bits, lanes)

    def part(self, start: int, stop: int) -> Self:
        return replace(self, words=self.words[start:stop])

    def unpacked(self, sums: Array) -> Array:
        """(W, n) gives (W * lanes, n)."""
        values = sums[:, None] >> self.bits * np.arange(self.lanes)[:, None]
        values &= (1 << self.bits) - 1
        return values.reshape(len(sums) * self.lanes, -1)
