"""Large eager convolutions, batch norms and poolings run natively, and agree with NumPy's path."""

import numpy as np
import pytest

import pullback as pb
from pullback.nn import functional as F
from pullback.nn.functional import correlation, normalization, windows

CASES = {
    "plain": ((3, 4, 9, 8), (10, 4, 3, 2), lambda x, w: F.conv2d(x, w)),
    "strided": ((2, 4, 9, 8), (6, 2, 3, 3), lambda x, w: F.conv2d(x, w, None, 2, 1, 2, groups=2)),
    "unbatched": ((4, 20), (9, 4, 3), lambda x, w: F.conv1d(x, w)),
    "transposed": (
        (2, 4, 5, 3),
        (4, 3, 3, 3),
        lambda x, w: F.conv_transpose2d(x, w, stride=2, groups=2),
    ),
    "normalized": (
        (2, 3, 5, 4),
        (3, 1, 3, 3),
        lambda x, w: F.relu6(3 * F.batch_norm(F.conv2d(x, w, groups=3), None, None, training=True)),
    ),
    "rescaled": ((2, 3, 5, 4), (2, 3), lambda x, w: F.batch_norm(x, None, None, *w, training=True)),
    "pooled": ((2, 3, 9, 9), (8, 3, 2, 2), lambda x, w: F.max_pool2d(F.relu(F.conv2d(x, w)), 3, 2)),
}


@pytest.mark.parametrize("name", CASES)
def test_native_and_numpy_paths_agree(name, monkeypatch):
    *shapes, layer = CASES[name]
    rng = np.random.default_rng(0)
    x, w = (rng.normal(size=shape) for shape in shapes)
    f = pb.value_and_grad(lambda x, w: pb.sum(pb.sin(layer(x, w))), argnums=(0, 1))
    value, gradients = f(x, w)
    monkeypatch.setattr(correlation, "_NATIVE_WORK", 1)
    monkeypatch.setattr(windows, "_NATIVE_SIZE", 1)
    monkeypatch.setattr(normalization, "_NATIVE_SIZE", 1)
    got, got_gradients = f(x, w)
    for own, wanted in zip((got, *got_gradients), (value, *gradients)):
        np.testing.assert_allclose(own, wanted, atol=1e-10)
