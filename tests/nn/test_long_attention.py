"""Attention by blocks: the formula's numbers, in memory that grows with the length."""

import numpy as np
import pytest
from scipy import special

import pullback as pb
from fuzz import random_attention
from pullback import nn
from pullback.nn import functional as F
from pullback.nn.functional import attention

attend = F.scaled_dot_product_attention


def normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape) for shape in shapes]


def formula(q, k, v, bias):
    return special.softmax(q @ k.mT / q.shape[-1] ** 0.5 + bias, axis=-1) @ v


@pytest.mark.parametrize("seed", range(12))
def test_random_calls(seed):
    random_attention.check(seed)


def test_a_long_eager_call_and_its_gradient():
    q, k, v, turn = normal((2, 530, 4), (2, 530, 4), (2, 530, 3), (2, 530, 4))
    future = np.triu(np.full((530, 530), -np.inf), 1)
    value, slope = pb.value_and_grad(lambda k: attend(q, k, v, is_causal=True).sum())(k)
    at = [formula(q, k + h * turn, v, future).sum() for h in (0, 1e-6, -1e-6)]
    np.testing.assert_allclose(value, at[0])
    np.testing.assert_allclose(np.sum(slope * turn), (at[1] - at[2]) / 2e-6, rtol=1e-6)


def test_a_learned_bias_gets_its_gradient():
    q, k, v, bias = normal((2, 3, 4), (2, 140, 4), (2, 140, 3), (3, 140))
    slopes = pb.grad(lambda *xs: (attend(*xs) ** 2).sum(), (0, 1, 2, 3))
    for x, y in zip(pb.jit(slopes)(q, k, v, bias), slopes(q, k, v, bias)):
        np.testing.assert_allclose(x, y, atol=1e-13)


def test_the_unfilled_part_of_a_cache_is_never_read():
    q, k, v = normal((2, 1, 8), (2, 1000, 8), (2, 1000, 8))
    k[:, 300:] = v[:, 300:] = np.nan
    step = pb.jit(lambda position: attend(q, k, v, pb.arange(1000) <= position))
    for n in (0, 127, 128, 200):
        np.testing.assert_allclose(step(np.array(n)), formula(q, k[:, : n + 1], v[:, : n + 1], 0))


def test_memory_grows_with_the_length():
    layer = nn.TransformerEncoderLayer(16, 2, 16, batch_first=True)
    sizes = []
    for length in (400, 1600):
        step = pb.jit(lambda x: layer(x, is_causal=True).square().sum().backward())
        step(np.ones((1, length, 16), np.float32))
        sizes.append(step._last_program.arena_bytes)
    assert sizes[1] < 4.5 * sizes[0]
    assert sizes[1] < 1600 * 1600 * 4


@pytest.mark.parametrize("shape", [(3, 3, 140), (2, 139), (1, 1, 2, 3, 140)])
def test_a_mask_that_does_not_fit(shape):
    arrays = normal((4, 3, 4), (2, 140, 4), (2, 140, 3), shape)
    with pytest.raises(pb.ShapeError, match="does not fit"):
        pb.jit(lambda *xs: attend(*xs, enable_gqa=True))(*arrays)


def test_dropout_to_second_order(monkeypatch):
    q, k, v = normal((2, 3, 2), (130, 2), (130, 2))

    def curvature(q):
        pb.manual_seed(0)
        return pb.grad(lambda q: pb.grad(lambda q: attend(q, k, v, None, 0.4).sum())(q).sum())(q)

    expected = curvature(q)
    monkeypatch.setattr(attention, "_EAGER_SCORES", 0)
    np.testing.assert_allclose(np.asarray(curvature(q)), np.asarray(expected))


@pytest.mark.parametrize("keys", [3, 130])
@pytest.mark.parametrize("axis", range(4))
def test_a_scale_with_axes_multiplies_the_scores(axis, keys):
    shape = [n if i == axis else 1 for i, n in enumerate((2, 4, 3, keys))]
    q, k, v, scale = normal((2, 4, 3, 3), (2, 2, keys, 3), (2, 2, keys, 2), shape)
    expected = special.softmax(q @ k.repeat(2, 1).mT * scale, axis=-1) @ v.repeat(2, 1)
    actual = pb.jit(attend)(q, k, v, scale=scale, enable_gqa=True)
    np.testing.assert_allclose(actual, expected, atol=1e-13)
