"""Compiled arithmetic on float16 and bfloat16."""

import ml_dtypes
import numpy as np
import pytest

import pullback as pb
from pullback import nn
from pullback.compiler.program import Program
from pullback.nn import functional as F
from pullback.transforms.tracing import trace
from support.compiler_modes import guard_pages, small_machine
from support.native import compiled_natively

pytestmark = pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])


def draw(dtype, *shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def assert_close(got, wanted, half, roundings=1):
    got, wanted = (pb.asarray(x).numpy().astype(float) for x in (got, wanted))
    limit = roundings * float(pb.finfo(half).eps) * np.abs(wanted).max()
    np.testing.assert_allclose(got, wanted, rtol=0, atol=limit)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_each_step_rounds_as_numpy_does(half):
    def f(x, y):
        z = (x * y + 0.1) / y - np.sqrt(abs(x))
        return z, x == 0.1, np.where(x > y, x, 1e-3), x.astype("f").astype(half), x * x / x

    x = np.arange(1 << 16, dtype=np.uint16).view(half)
    y = np.random.default_rng(0).permutation(x)
    for got, wanted in zip(compiled_natively(f, x, y), f(x, y)):
        assert got.dtype == wanted.dtype
        np.testing.assert_array_equal(got.astype(float), wanted.astype(float))


def test_a_cast_that_the_user_wrote_rounds(half):
    x = draw(np.float32, 20)
    got = compiled_natively(lambda x: x.astype(half).astype(np.float32), x)
    assert got.tolist() == x.astype(half).tolist()


def test_a_power_rounds_once(half):
    x = np.linspace(1, 1.25, 33).astype(half)
    got = compiled_natively(lambda x: x**31, x).astype(float)
    np.testing.assert_allclose(got, x.astype(float) ** 31, float(pb.finfo(half).eps) * 0.51)


def test_nextafter_takes_a_step_of_the_dtype(half):
    got = pb.jit(lambda x: np.nextafter(x, 2 * x))(np.ones(1, half))
    assert got.item() == 1 + float(pb.finfo(half).eps)


@pytest.mark.parametrize("shape", [(1, 37, 19), (13, 70, 21), (30, 9, 5)])
def test_products_and_their_gradients(half, shape):
    m, k, n = shape
    x, w, g = draw(half, m, k), draw(half, k, n), draw(half, m, n)

    def f(x, w, g):
        y, pullback = pb.vjp(pb.matmul, x, w)
        return y, *pullback(g), x.astype(np.float32) @ w

    with small_machine(), guard_pages():
        found = compiled_natively(f, x, w, g)
    assert [y.dtype for y in found] == [half, half, half, np.float32]
    x, w, g = (y.astype(float) for y in (x, w, g))
    for got, wanted in zip(found, (x @ w, g @ w.T, x.T @ g, x @ w)):
        assert_close(got, wanted, half)
    assert_close(found[-1], x @ w, np.float32, 8)


@pytest.mark.parametrize(
    "product",
    [
        lambda x, w: F.linear(x, w),
        lambda x, w: x @ w.T,
        lambda x, w: F.linear(x, w.float()),
        lambda x, w: pb.einsum("ij,jk->ik", x, w),
        lambda x, w: pb.fori_loop(0, 3, lambda _, x: pb.tanh(x @ w), x),
    ],
)
def test_one_row_reads_the_weights_where_they_lie(half, product):
    x, w = draw(np.float32, 1, 256), draw(half, 256, 256) / 16
    program = Program(trace(product, [x, w])[0].graph)
    assert program.arena_bytes < w.nbytes / 4
    assert_close(program(x, w)[0], product(pb.asarray(x), pb.asarray(w)), half)


def test_decoding_widens_neither_weights_nor_cache(half):
    width, length = 128, 128
    pb.manual_seed(0)
    table = nn.Embedding(200, width).to(half)
    norm, project = nn.LayerNorm(width).to(half), nn.Linear(width, 3 * width).to(half)
    parts = [*table.parameters(), *norm.parameters(), *project.parameters()]

    def decode(token, at, keys, values, table, scale, shift, weight, bias):
        x = F.embedding(token, table)
        q, k, v = F.linear(F.layer_norm(x, width, scale, shift), weight, bias).reshape(3, -1)
        keys[at], values[at] = k, v
        scores = pb.where(pb.arange(length) > at, -np.inf, keys @ q / width**0.5)
        return F.gelu(x + F.softmax(scores, 0) @ values) @ table.T, keys, values

    cache = [draw(half, length, width) for _ in range(2)]
    args = [np.array(3), np.array(70), *cache, *(p.numpy() for p in parts)]
    program = Program(trace(decode, args)[0].graph, {1: 2, 2: 3})
    assert program.arena_bytes < cache[0].nbytes / 2
    assert all(kernel.kind != "numpy" for kernel in program.kernels())
    logits, keys, _ = decode(*map(pb.asarray, args))
    assert_close(program(*args)[0], logits, half, 2)
    assert_close(cache[0], keys, half)


def test_loops_and_branches_carry_halves(half):
    def f(xs):
        def turn(total, x):
            total = pb.cond(x[0] > 0, lambda: total + x, lambda: total * 0.5)
            return total, total.max()

        total, peaks = pb.scan(turn, pb.zeros_like(xs[0]), xs)
        return pb.while_loop(lambda x: x < 20, lambda x: x * 2 + 1, abs(total.sum() + peaks.sum()))

    xs = draw(half, 6, 11)
    got, wanted = compiled_natively(pb.value_and_grad(f), xs), pb.value_and_grad(f)(xs)
    for x, y in zip(got, wanted):
        assert x.dtype == half
        assert_close(x, y, half, 2)


def test_a_network_with_convolution_and_attention(half):
    pb.manual_seed(0)
    image = nn.Sequential(nn.Conv2d(2, 8, 3, padding=1), nn.Tanh(), nn.AvgPool2d(2), nn.Flatten(2))
    model = nn.Sequential(image, nn.TransformerEncoderLayer(16, 2, 16, 0, "gelu", batch_first=True))
    x = draw(half, 2, 2, 8, 8)

    def f(x):
        return pb.value_and_grad(lambda x: F.cross_entropy(model(x)[:, 0], np.arange(2)))(x)

    model.to(half)
    found = [f(x), compiled_natively(f, x)]
    model.double()
    for value, gradient in found:
        assert value.dtype == gradient.dtype == half
        for got, wanted in zip((value, gradient), f(x.astype(float))):
            assert_close(got.detach(), wanted.detach(), half, 4)
