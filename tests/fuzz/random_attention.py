"""Seeded attention by blocks, against the plain formula: shapes, masks, groups and dropout."""

from unittest import mock

import numpy as np

import pullback as pb
from pullback.nn import functional as F
from pullback.nn.functional import attention, attention_blocks


def _mask(rng, scores, dtype):
    shape = [n if rng.random() < 0.7 else 1 for n in scores][-rng.integers(1, len(scores) + 1) :]
    queries, keys = np.indices(([1, *shape])[-2:])
    band = (abs(queries - keys - rng.integers(-20, 20)) < rng.integers(1, 40)).reshape(shape[-2:])
    seen = band & (rng.random(shape) < rng.choice([0.3, 1]))
    hidden = rng.choice([-np.inf, -1e30])
    options = [None, seen, seen, np.where(seen, rng.normal(size=shape), hidden).astype(dtype)]
    return options[rng.integers(4)]


def check(seed):
    rng = np.random.default_rng([seed, 0xA])
    dtype = (np.float32, np.float64)[rng.integers(2)]
    queries, keys = rng.choice([1, 2, 15, 16, 33, 48]), rng.choice([17, 31, 32, 50, 64])
    batch, groups, members, width, wide = rng.integers(1, [3, 3, 3, 20, 20])
    own = (rng.choice([1, batch]), groups)
    shapes = (batch, groups * members, queries, width), (*own, keys, width), (*own, keys, wide)
    arrays = [rng.normal(size=shape).astype(dtype) for shape in shapes]
    mask = _mask(rng, (*shapes[0][:-1], keys), dtype)
    rate, causal = float(rng.choice([0, 0, 0.3])), rng.random() < 0.5
    weights = rng.normal(size=(*shapes[0][:-1], wide)).astype(dtype)

    def run(*arrays):
        pb.manual_seed(seed)
        out, pull = pb.vjp(
            lambda *xs: F.scaled_dot_product_attention(*xs, mask, rate, causal, enable_gqa=True),
            *arrays,
        )
        return out, *pull(weights)

    expected = run(*arrays)
    with (
        mock.patch.object(attention, "BLOCK", 16),
        mock.patch.object(attention_blocks, "BLOCK", 16),
    ):
        actual = pb.jit(run)(*arrays)
    tolerance = 2e-4 if dtype is np.float32 else 1e-11
    for x, y in zip(actual, expected, strict=True):
        np.testing.assert_allclose(np.asarray(x), np.asarray(y), tolerance, tolerance, strict=True)
