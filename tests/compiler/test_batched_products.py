"""Products whose batch axis lies inside each row."""

import numpy as np
import pytest

import pullback as pb


@pytest.mark.parametrize("seed", range(4))
def test_a_batch_axis_in_the_middle_gives_numpys_products(seed):
    rng = np.random.default_rng(seed)
    n, k, d, e = rng.integers([900, 9, 6, 6], [1100, 14, 20, 20])
    dtype = [np.float64, np.float32][seed % 2]
    w, x, g = (rng.standard_normal(s).astype(dtype) for s in ((k, d, e), (n, 2 * k, e), (n, k, d)))

    def products(w, x, g):
        y = np.einsum("kde,nke->nkd", w, x[:, ::2])
        return np.tanh(y), np.einsum("nkd,nke->kde", g, x[:, k:]) + w

    for got, expected in zip(pb.jit(products)(w, x, g), products(w, x, g)):
        np.testing.assert_allclose(got, expected, atol=5000 * np.finfo(dtype).eps)
