"""Very large, very small and repeated numbers. Expected values are closed forms or mpmath's."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pullback as pb
from pullback import nn, special, stats
from pullback.nn import functional as F

f16, f32 = np.float16, np.float32
norm = pb.linalg.norm
TINY = math.exp(-40)


@pytest.fixture(params=["eager", pytest.param("compiled", marks=pytest.mark.slow)])
def run(request):
    return pb.jit if request.param == "compiled" else lambda f: f


def check(got, expected, dtype):
    assert got.dtype == dtype
    tolerance = {2: 2e-3, 4: 1e-5, 8: 1e-10}[np.dtype(dtype).itemsize]
    assert_allclose(np.asarray(got, float), expected, rtol=tolerance)


def through(function, matrix):
    return lambda t: function(matrix + t * np.eye(len(matrix))[[1, 0, 2][: len(matrix)]])[0, 1]


# The function, its argument, its value and its gradient.
SLOPES = {
    "small norm": (norm, f32([3e-24, 4e-24]), 5e-24, [0.6, 0.8]),
    "large norm": (norm, f32([3e19, 4e19]), 5e19, [0.6, 0.8]),
    "subnormal norm": (norm, np.array([3, 4]) * 2.0**-1070, 5 * 2.0**-1070, None),
    "log of a norm": (lambda x: pb.log(norm(x)), f32([3e-30, 4e-30]), -67.468115, [12e28, 16e28]),
    "long small norm": (norm, np.full(100, 1e-200), 1e-199, 0.1),
    "long large norm": (norm, np.full(100, 1e200), 1e201, 0.1),
    "long single norm": (norm, np.full(100, 1e30, f32), 1e31, 0.1),
    "complex norm": (lambda x: norm(x * (3 + 4j)), np.array([3e200, 4e200]), 25e200, [3, 4]),
    "3-norm": (lambda x: norm(x, 3), np.full(8, 1e-20, f32), 2e-20, 0.25),
    "half norm": (norm, f16([300, 400]), 500, [0.6, 0.8]),
    "small std": (pb.std, f32([1e-24, -1e-24]), 1e-24, [0.5, -0.5]),
    "large std": (pb.std, np.array([1e308, 1.5e308]), 2.5e307, [-0.5, 0.5]),
    "half std": (pb.std, f16([300, -300]), 300, [0.5, -0.5]),
    "large var": (pb.var, f32([1e19, -1e19] * 4), 1e38, [2.5e18, -2.5e18] * 4),
    "half var": (pb.var, f16([400, 0, 0, 0]), 30000, [150, -50, -50, -50]),
    "logsumexp": (pb.logsumexp, f32([0, -20]), 2.0611536e-9, [1, 2.0611536e-9]),
    "half logsumexp": (lambda x: pb.logsumexp(x + np.zeros(70_000, f16)), f16(0), 11.156, None),
    "weighted": (lambda x: special.logsumexp(x, b=[1, 2]), np.array([0, -40.0]), 2 * TINY, None),
    "log_softmax": (lambda x: F.log_softmax(x, 0)[0], f32([0, -40]), -TINY, [TINY, -TINY]),
    "special": (lambda x: special.log_softmax(x)[0], f32([0, -40]), -TINY, [TINY, -TINY]),
    "softmax": (lambda x: F.softmax(x, 0)[0], f32([0, -40]), 1, [TINY, -TINY]),
    "special softmax": (lambda x: special.softmax(x)[0], f32([0, -40]), 1, [TINY, -TINY]),
    "confident": (lambda x: F.cross_entropy(x[None], [0]), f32([0, -40]), TINY, [-TINY, TINY]),
    "sigmoid": (pb.sigmoid, f32(40), 1, TINY),
    "tanh": (pb.tanh, f32(-20), -1, 4 * TINY),
    "poisson": (lambda mu: stats.poisson.logpmf(1e6, mu), f32(1e6), -7.8266939, None),
    "t": (lambda df: stats.t.logpdf(1, df), f32(1e4), -1.4189885, 4.9998333e-9),
    "gamma": (lambda x: stats.gamma.logsf(x, 2), np.array(800.0), math.log(801) - 800, -800 / 801),
    "nbinom": (lambda p: stats.nbinom.logsf(1999, 1, p), np.array(0.5), -2000 * math.log(2), -4000),
    "logm": (through(pb.linalg.logm, np.eye(2)), np.array(0.0), 0, 1),
    "eigh_function": (
        through(lambda a: pb.linalg.eigh_function(pb.log, a), np.eye(2)), np.array(0.0), 0, 1,
    ),
    "sqrtm": (
        lambda t: through(pb.linalg.sqrtm, np.diag([4.0, 4, 9]))(t / 2), np.array(0.0), 0, 0.125,
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", SLOPES)
def test_values_and_slopes(name, run):
    f, x, value, gradient = SLOPES[name]
    found = run(lambda x: (f(x), pb.grad(f)(x), pb.jacfwd(f)(x)))(pb.asarray(x))
    check(found[0], value, x.dtype)
    for slope in found[1:] if gradient is not None else ():
        check(slope, gradient, x.dtype)


CURVATURES = {
    "logaddexp": (lambda x: pb.logaddexp(0, x), np.array(40.0), TINY),
    "logsumexp": (pb.logsumexp, f32([0, -40]), [[TINY, -TINY], [-TINY, TINY]]),
    "norm": (norm, f32([3e-24, 4e-24]), np.array([[16, -12], [-12, 9]]) / 125e-24),
    "kernel": (lambda x: pb.exp(-0.5 * (norm(x) / 2) ** 2), np.zeros(2), -np.eye(2) / 4),
}


@pytest.mark.parametrize("name", CURVATURES)
def test_curvatures(name, run):
    f, x, expected = CURVATURES[name]
    modes = (pb.jacfwd, pb.jacrev)
    for found in run(lambda x: [a(b(f))(x) for a in modes for b in modes])(pb.asarray(x)):
        check(found, expected, x.dtype)


def test_long_running_sums(run):
    x = np.full(3_000_000, 0.001, f32)
    last, tangent = run(lambda x: pb.jvp(lambda x: pb.cumsum(x)[-1], (x,), (x,)))(x)
    first = run(pb.grad(lambda x: pb.sum(pb.cumsum(x) * 0.001)))(x)[0]
    check(pb.stack([last, tangent, first]), 3000, f32)


@pytest.mark.parametrize(("rows", "count"), [(1, 2_000_000), (1_000_000, 100_000)])
def test_a_row_that_is_read_very_often(rows, count, run):
    w, i = np.ones(rows, f32), np.zeros(count, int)
    check(run(pb.grad(lambda w, i: pb.mean(w[i])))(w, i)[0], 1, f32)
    check(run(lambda w, i: pb.jvp(lambda w: pb.mean(w[i]), (w,), (w,))[1])(w, i), 1, f32)


def test_half_precision_computes_in_single(run):
    loss, slope = run(pb.value_and_grad(F.cross_entropy))(np.zeros((1, 70_000), f16), np.array([0]))
    check(loss, math.log(70_000), f16)
    check(slope[0, 0], -1, f16)
    check(run(lambda x: F.normalize(x, dim=0))(f16([300, 400])), [0.6, 0.8], f16)
    check(run(pb.corrcoef)(f16([300, 400, 900]), f16([-600, -800, -1800]))[0, 1], -1, f16)
    check(run(F.scaled_dot_product_attention)(*np.full((3, 2, 64), 100, f16)), 100, f16)
    weights = np.full(4, 30_000, f16)
    check(run(lambda x: pb.average(x, weights=weights))(f16([1, 2, 3, 4])), 2.5, f16)


@pytest.mark.parametrize(("dtype", "size"), [(f16, 100), (f32, 1e19)])
def test_clipping_a_gradient_whose_square_overflows(dtype, size, run):
    w = nn.Parameter(np.zeros(2, dtype))
    w.grad = pb.asarray(np.array([3 * size, 4 * size], dtype))
    run(lambda: nn.utils.clip_grad_norm_(w, 1.0))()
    check(w.grad, [0.6, 0.8], dtype)


def test_adam_leaves_a_half_weight_without_a_gradient_alone(run):
    w = nn.Parameter(np.ones(2, f16))
    optimizer = pb.optim.Adam([w])
    w.grad = pb.zeros_like(w)
    run(optimizer.step)()
    assert w.tolist() == [1, 1]


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("layer", [F.layer_norm, F.rms_norm])
def test_a_normalization_whose_squares_overflow_is_right_or_nan(layer, run):
    x, f = f32([[3e19, -3e19], [1e-3, -1e-3]]), lambda x: layer(x, (2,), eps=3e-6)
    first = [1, -1] if run(f) is f else [np.nan, np.nan]
    check(run(f)(x), [first, [0.5, -0.5]], f32)


@pytest.mark.parametrize("size", [3e-30, 3e-22, 3e30])
@pytest.mark.parametrize("layer", [F.layer_norm, F.rms_norm])
def test_a_normalization_without_eps_ignores_the_scale(layer, size, run):
    check(run(lambda x: layer(x, (2,), eps=0))(f32([size, -size])), [1, -1], f32)


@pytest.mark.filterwarnings("ignore:overflow", "ignore:invalid")
def test_eager_code_tries_again_after_an_overflow():
    x = f32([3e38, 3e38])
    check(pb.mean(x), 3e38, f32)
    check(pb.grad(pb.mean)(x), [0.5, 0.5], f32)
    check(pb.mean(np.array([[1e308, 1e308], [1e-308, 3e-308]]), 1), [1e308, 2e-308], float)
    check(pb.var(x), 0, f32)
    check(pb.average(f32([1e30, 3e30]), weights=f32([3e20, 1e20])), 1.5e30, f32)
    check(F.normalize(x, dim=0), [0.5**0.5] * 2, f32)
    y = f32([[-1e25], [0], [1e25]])
    slope = pb.grad(lambda y: F.batch_norm(y, None, None, training=True)[1, 0])(y)
    check(slope[:, 0], np.array([-1, 2, -1]) / 6**0.5 * 1e-25, f32)
    check(F.group_norm(f32([[2e38, 3e38]]), 1), [[-1, 1]], f32)


def test_losses_whose_terms_are_out_of_range_or_cancel(run):
    x = f32([[3e20, 4e20]])
    check(run(F.cosine_embedding_loss)(x, x[:, ::-1], f32([1])), 0.04, f32)
    check(run(F.gaussian_nll_loss)(f32([1e25]), f32([0]), f32([1e25])), 5e24, f32)
    counts = run(lambda k: F.poisson_nll_loss(k, k, log_input=False, full=True))
    check(counts(f32([1e6])), math.log(2e6 * math.pi) / 2, f32)


def test_a_product_over_a_million_terms(run):
    x = np.full((1_000_003, 2), 0.001, f32)
    assert_allclose(run(lambda x: x.T @ x[:, 0])(pb.asarray(x)), [1.000003] * 2, rtol=3e-5)
    assert_allclose(run(lambda x: pb.einsum("ij,ij->j", x, x))(x), [1.000003] * 2, rtol=3e-5)


def test_the_slope_of_a_long_running_product(run):
    check(run(pb.grad(lambda x: pb.cumprod(x).mean()))(np.ones(300_000, f32))[0], 1, f32)


def test_correlation_of_tiny_and_huge_numbers(run):
    x = np.array([1.0, 2.0, 4.0])
    check(run(pb.corrcoef)(x * 1e-200, x * -1e200), [[1, -1], [-1, 1]], float)


@pytest.mark.parametrize("kind", ["keys", "pairs", "causal"])
@pytest.mark.parametrize("length", [5, pytest.param(130, marks=pytest.mark.slow)])
def test_a_masked_key_is_as_if_it_were_absent(kind, length, run):
    q, k, v = np.random.default_rng(0).standard_normal((3, length, 4))
    gone = length - 1 if kind == "causal" else 2
    seen = np.arange(length) != gone
    mask = {"keys": seen, "pairs": np.tile(seen, (length - 1, 1)), "causal": None}[kind]
    bad = [np.where(seen[:, None], x, [np.nan, np.inf, 0, 1]) for x in (k, v)]

    def derivatives(q, k, v, mask):
        def f(q, k, v):
            return F.scaled_dot_product_attention(q, k, v, mask, is_causal=kind == "causal")

        out, pull = pb.vjp(f, q, k, v)
        return out, pb.jvp(lambda q: f(q, k, v), (q,), (q,))[1], *pull(out)

    *rows, by_k, by_v = run(derivatives)(q[:-1], *bad, mask)
    for got, expected in zip(
        [*rows, by_k[seen], by_v[seen]], derivatives(q[:-1], k[seen], v[seen], None), strict=True
    ):
        assert_allclose(got, expected, atol=1e-12, equal_nan=False)
    assert not by_k[gone].any() and not by_v[gone].any()


@pytest.mark.parametrize("spoilt", [1, 2], ids=["key", "value"])
def test_a_nan_reaches_the_queries_that_see_it(spoilt, run):
    parts = np.ones((3, 4, 2))
    parts[spoilt, 2] = np.nan
    out = run(lambda *parts: F.scaled_dot_product_attention(*parts, is_causal=True))(*parts)
    assert_allclose(out[:, 0], [1, 1, np.nan, np.nan])


def test_no_count_is_likely_at_an_infinite_mean():
    assert stats.poisson.logcdf(5, np.inf) == -np.inf


def test_an_empty_mask_selects_nothing():
    assert pb.ones(1)[np.zeros(0, bool)].shape == np.ones(1)[np.zeros(0, bool)].shape
    assert pb.ones((2, 3))[:, pb.zeros(0, dtype=bool)].shape == (2, 0)
