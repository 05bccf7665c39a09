import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lightning_ctx.metrics.packed import PackedCounts


@given(st.integers(0, 10**6), st.integers(1, 70), st.sampled_from([1, 2, 9, 30_000]))
def test_packed_sums_are_each_resamples_sums(seed, resamples, most_draws):
    random = np.random.default_rng(seed)
    counts = random.integers(0, most_draws + 1, (resamples, 5)).astype(np.int16)
    rows_an_image = random.integers(0, 10 ** random.integers(1, 4), 5)
    images = random.permutation(np.repeat(np.arange(5), rows_an_image))
    packed = PackedCounts.of(counts, rows_an_image)
    sums = packed.unpacked(packed.words[:, images].cumsum(axis=1))
    assert np.array_equal(sums[:resamples], counts[:, images].cumsum(axis=1, dtype=np.int64))
    assert not sums[resamples:].any()
