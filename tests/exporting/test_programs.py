"""Dynamic sizes, loops, odd numbers and files, in onnxruntime."""

import collections
import dataclasses
import math

import numpy as np
import pytest
from exporting import sweep
from exporting.running import Exported, agrees, open_session

import pullback as pb
from pullback import nn
from pullback.nn import functional as F

pytestmark = pytest.mark.peers

rng = np.random.default_rng(0)
ROWS = {0: {0: "n"}}


def assigned(x):
    x = x.copy()
    x[1::2, ::-2] = x.shape[0]
    x[-1] += x[0]
    return x


OF_SIZES = {
    "mean": lambda x: (x.mean(), x.var(0), x.mean(0) * x.size),
    "arange": lambda x: (pb.arange(x.shape[0]), pb.arange(x.shape[0], 1, -2) / x.shape[0]),
    "linspace": lambda x: pb.linspace(0, 1, x.shape[0]),
    "mask": lambda x: pb.tril(x @ x.T) + pb.eye(x.shape[0]),
    "root": lambda x: (x / x.shape[0] ** 0.5, x / np.sqrt(x.shape[0]), x * (1 - 1 / x.shape[0])),
    "size": lambda x: (x.shape[0], x.size / 2, pb.full(2, x.shape[0], np.float32)),
    "threshold": lambda x: x * 2 if x.shape[0] > 4 else x[:, :2] - 1,
    "parity": lambda x: x.reshape(-1, 6) if x.shape[0] % 2 == 0 else x[1:].reshape(-1, 6),
    "halves": lambda x: (x[: x.shape[0] // 2], x[x.shape[0] // 2 :], x[::3], x[::-2], x[-3:]),
    "shifted": lambda x: (x[1:] - x[:-1], pb.roll(x, 2, 0), pb.concatenate([x, x]), x[-1]),
    "few values": lambda x: sum(x[i] for i in range(min(x.shape[0], 3))),
    "writes": assigned,
    "sorting": lambda x: (pb.sort(x, 0), x.argmax(0), pb.cumsum(x, 0), pb.median(x, 0)),
    "scan": lambda x: pb.scan(lambda a, b: (a * b, a), x[0], x[1:], reverse=True),
    "count": lambda x: pb.fori_loop(0, x.shape[0], lambda i, total: total / 2 + x[i], x[0]),
    "vmap": pb.vmap(pb.grad(lambda row: pb.sum(pb.sin(row) * row[0]))),
    "hessian": pb.hessian(lambda x: pb.mean(x**3)),
}


@pytest.mark.parametrize("name", OF_SIZES)
def test_a_dynamic_size_is_never_left_in_the_model(name):
    model = Exported(OF_SIZES[name], (np.ones((4, 3), np.float32),), ROWS)
    for size in (1, 2, 3, 4, 5, 8, 11):
        model.check(rng.standard_normal((size, 3), np.float32))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x / len(x),
        lambda x: x / math.sqrt(x.shape[0]),
        lambda x: x / float(x.shape[0]),
        lambda x: x * np.arange(x.shape[0])[:, None],
        lambda x: sum(row for row in x),
        lambda x: x * (2 if x.shape[0] / 2 > 1.2 else 3),
        lambda x: x * {4: 2}.get(x.shape[0], 1),
    ],
)
def test_code_that_needs_the_value_of_a_size_is_refused_at_its_line(f):
    with pytest.raises(pb.onnx.ExportError, match=f"py:{f.__code__.co_firstlineno} "):
        Exported(f, (np.ones((4, 3)),), ROWS)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: F.avg_pool1d(x, 2, 1, 1, count_include_pad=False),
        lambda x: F.avg_pool1d(x, 2),
        lambda x: F.adaptive_avg_pool1d(x, 3),
        lambda x: F.adaptive_max_pool1d(x, 2),
        lambda x: F.interpolate(x, scale_factor=2),
        lambda x: F.interpolate(x, size=5, mode="linear"),
        lambda x: F.pad(x, (1, 2), "reflect"),
        lambda x: pb.pad(x, 2, "edge"),
        lambda x: pb.apply_along_axis(pb.cumsum, 1, x),
        lambda x: x[(i := pb.argmin(x[:1, 0, 0])) : i + 1, :, 2:],
    ],
)
def test_ops_with_short_cuts_for_unknown_sizes_are_right_or_refused(f):
    try:
        model = Exported(f, (np.ones((2, 2, 6)),), {0: {2: "n"}})
    except pb.onnx.ExportError as error:
        assert "needs the value of" in str(error)
    else:
        for size in (4, 6, 9):
            model.check(rng.standard_normal((2, 2, size)))


@pytest.mark.parametrize(
    "f",
    [
        lambda x, y: F.interpolate(x, y.shape[2:]),
        lambda x, y: F.interpolate(x, y.shape[2:], mode="nearest-exact"),
        lambda x, y: F.interpolate(x, y.shape[2:], mode="bilinear"),
        lambda x, y: F.interpolate(x, y.shape[2:], mode="bilinear", align_corners=True),
        lambda x, y: F.interpolate(x, scale_factor=1.5, mode="bilinear"),
        lambda x, y: F.pad(x, (1, 2, 0, 1), "reflect") + F.pad(x, (2, 1, 1, 0), "circular"),
        lambda x, y: F.pad(x, (4, -1, 0, 0), "replicate"),
    ],
)
def test_images_are_resized_and_padded_at_any_size(f):
    def with_gradient(x, y):
        return f(x, y), pb.grad(lambda x: pb.sum(f(x, y) ** 2))(x)

    axes = {0: {2: "h", 3: "w"}, 1: {2: "rows", 3: "columns"}}
    model = Exported(with_gradient, (np.ones((1, 2, 3, 4)), np.ones((1, 1, 5, 6))), axes)
    for old, new in [((3, 4), (5, 4)), ((7, 14), (1, 46)), ((2, 26), (4, 22))]:
        model.check(rng.standard_normal((1, 2, *old)), np.ones((1, 1, *new)))


def test_the_sizes_that_the_function_refuses_fail_in_the_runtime():
    def f(x, y):
        assert x.shape[0] % 3 == 0, "whole triples"
        return x.sum() + y.sum()

    model = Exported(f, (np.ones(3), np.ones(3)), {0: {0: "n"}, 1: {-1: "n"}})
    model.check(np.ones(6), np.ones(6))
    for a, b, message in [(4, 4, "AssertionError"), (3, 6, "differ in size"), (0, 0, "is empty")]:
        with pytest.raises(Exception, match=message):
            model(np.ones(a), np.ones(b))


def test_an_axis_that_is_empty_in_the_example_may_be():
    def f(past, new):
        return F.softmax(pb.concatenate([past, new]) @ new.T, 0), past.sum(0)

    new = rng.standard_normal((1, 3))
    model = Exported(f, (np.ones((0, 3)), new), ROWS)
    for size in (0, 1, 5):
        model.check(rng.standard_normal((size, 3)), new)


def test_empty_arrays():
    agrees(lambda x: (x.sum(0), x.T @ x, pb.sort(x, 0), pb.cumprod(x, 0), x[::-1]), np.ones((0, 3)))


def test_axes_with_two_names_broadcast():
    f = pb.grad(lambda a, b: pb.sum(a * b * b), argnums=(0, 1))
    model = Exported(f, (np.ones(3), np.ones(3)), {0: {0: "a"}, 1: {0: "b"}})
    for sizes in [(3, 3), (1, 4), (4, 1), (1, 1)]:
        model.check(*map(rng.standard_normal, sizes))


def test_a_result_whose_rank_varies_is_refused():
    with pytest.raises(pb.onnx.ExportError, match=r"when n == 1.*squeeze"):
        Exported(lambda x: x.squeeze(), (np.ones((4, 3)),), ROWS)


def newton(x):
    return pb.while_loop(lambda y: abs(y * y - x) > 1e-9, lambda y: (y + x / y) / 2, x, max_steps=9)


def test_while_loop_and_its_derivatives():
    def f(x):
        return newton(x), pb.grad(newton)(x), pb.grad(pb.grad(newton))(x)

    model = Exported(f, (2.0,))
    np.testing.assert_allclose(model(4.0), [2, 1 / 4, -1 / 32], rtol=1e-7)
    np.testing.assert_allclose(model(1.0), [1, 1, 0])  # it takes no turn
    with pytest.raises(Exception, match="max_steps=9"):
        model(1e30)


def test_branches_inside_a_loop_and_their_gradient():
    def f(x):
        def step(total, y):
            total = pb.cond(y > 0, lambda: total + pb.sqrt(y), lambda: total * y)
            return pb.switch((y > 1).astype(int), [pb.sin, pb.checkpoint(pb.cos)], total), total

        return pb.sum(pb.scan(step, 1.0, x)[1])

    model = Exported(pb.value_and_grad(f), (np.ones(3),), ROWS)
    for size in (1, 9):
        model.check(2 * rng.standard_normal(size))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_zero_is_strong(dtype):
    slope = pb.grad(lambda x: pb.sum(pb.where(x > 0, pb.sqrt(x), 0)))
    x = np.array([-1, 0, 4], dtype)
    assert Exported(slope, (x,))(x)[0].tolist() == [0, 0, 0.25]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nan_and_infinities_come_through(dtype):
    def f(x):
        pooled = F.max_pool2d(x[None, None], 2, 1, 1), F.avg_pool1d(x, 2)
        chosen = x.max(1), x.argmin(1), pb.argsort(x), x.topk(2)[1], pb.maximum(x, 0.5)
        activated = F.relu(x), F.relu6(x), pb.tanh(x), pb.sigmoid(x), pb.exp(x), pb.log(x)
        return pooled, chosen, activated, F.softmax(x, 1), F.log_softmax(x, 1), pb.special.erf(x)

    x = np.array([[1, np.nan, np.inf, 2], [0, -np.inf, 3, -200], [-1, 5, 5, 0]], dtype)
    agrees(f, np.tile(x, (1, 5)))
    lowest = np.array([-np.inf, -np.inf, np.finfo(dtype).min, -np.inf, np.nan, -np.inf], dtype)
    for channels in (1, 16):  # which onnxruntime has different kernels for
        agrees(lambda x: F.max_pool2d(x, 2), np.tile(lowest, (1, channels, 2, 3)))


def test_small_results_keep_their_digits():
    def f(x):
        special = pb.special.erfc(-x), pb.special.log_ndtr(x), pb.special.erf(x)
        return pb.sigmoid(x), pb.expm1(x), pb.log1p(abs(x)), pb.arctan(x), pb.sinh(x), *special

    for dtype in (np.float32, np.float64):
        x = np.array([-8, -3, -0.6, -1e-20, 1e-9, 0.3, 0.49, 5], dtype)
        for got, wanted in zip(Exported(f, (x,))(x), f(x)):
            np.testing.assert_allclose(got, wanted.numpy(), rtol=200 * np.finfo(dtype).eps)


def test_a_constant_factor_of_a_product_keeps_its_float64_digits():
    x = rng.standard_normal((3, 3))
    agrees(
        lambda x: ((x @ x) * 0.1, (x / 3) @ x.T + x[0], F.softplus(x) * pb.sigmoid(0.7 * x) * x),
        x,
        tolerance=1e-14,
    )


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int8, np.int32, np.uint32, np.int64])
def test_integers_wrap_and_divide_as_in_numpy(dtype):
    def f(x, y):
        results = [x + y, x * y, x.sum(), x.prod(), x.max(), x < y, x & y, ~x, x @ y, x / y]
        if dtype is not bool:
            results += [x // y, x % y, -x, x**3, x >> y, x << y, abs(x), pb.maximum(x, y)]
        return results, pb.where(x > y, x, y), x.cumsum(), pb.sort(x), x.astype(np.float32)

    x = np.array([100, -7, 2**40 + 1, 2**62 + 3, 3, 2**31 + 5, -(2**33)]).astype(dtype)
    agrees(f, x, np.array([100, 2, -3, 1, 0, 7, 2**31]).astype(dtype))


def test_repeated_indices_add_up_and_the_last_write_wins():
    def f(x, places):
        written, added = pb.zeros(3), pb.zeros(3)
        written[places] = x
        np.add.at(added, places, x)
        return written, added

    x, places = np.arange(1.0, 5.0), np.array([0, -1, 0, 2])
    assert np.array_equal(Exported(f, (x, places))(x, places), [[3, 0, 4], [4, 0, 6]])


def test_a_long_float32_sum_keeps_its_low_bits():
    model = Exported(lambda x: x.sum(0), (np.ones((2, 2), np.float32),), ROWS)
    np.testing.assert_allclose(model(np.full((10**6, 2), 0.1, np.float32))[0], 1e5, rtol=1e-6)


def test_nested_arguments_and_results_are_named_by_their_paths():
    Pair = collections.namedtuple("Pair", "low high")

    def f(batch, scale, count, mode):
        y = batch["x"][0] * scale**2 * count + batch["x"][1]
        return {"range": Pair(y.min(), y.max()), "same": batch["x"][0], "fixed": np.eye(2)}, None

    x = np.ones(2, np.float32)
    model = Exported(f, ({"x": [x, x], "unused": None}, 0.5, 3, "fast"), ROWS)
    graph = model.model.graph
    assert [x.name for x in graph.input] == ["batch.x.0", "batch.x.1", "scale"]
    assert [y.name.removeprefix("output.0.") for y in graph.output] == [
        "range.low", "range.high", "same", "fixed",
    ]  # fmt: skip
    model.check({"x": list(rng.standard_normal((2, 5), np.float32))}, 1.5, 3, "fast")


def test_a_dataclass_of_arrays_is_opened():
    Point = dataclasses.make_dataclass("Point", ["x", "y"])
    model = Exported(lambda at: Point(at.y, -at.x), (Point(np.ones(2), np.ones(2)),), ROWS)
    got = model.session.run(["output.y"], {"at.x": np.arange(3.0), "at.y": np.ones(3)})
    assert got[0].tolist() == [0, -1, -2]


def test_solves_and_factors_of_any_size():
    def f(a, b):
        factor = pb.linalg.cholesky(a @ a.mT + pb.eye(a.shape[-1]))
        solved = pb.linalg.solve(a, b) * pb.linalg.solve_triangular(factor, b, lower=True)
        return pb.sum(pb.sin(solved[:, None] @ pb.linalg.inv(a))) + pb.sum(pb.linalg.slogdet(a)[1])

    axes = {0: {1: "n", 2: "n"}, 1: {0: "n"}}
    model = Exported(pb.value_and_grad(f), (np.ones((2, 3, 3)), np.ones(3)), axes)
    for n in (2, 5):
        model.check(rng.standard_normal((2, n, n)), rng.standard_normal(n), tolerance=1e-8)
    with pytest.raises(Exception, match="Singular matrix"):
        model(np.ones((2, 3, 3)), np.ones(3))


def test_gamma_functions_on_both_sides_of_zero():
    x = np.array([-20.3, -2, -0.5, 0, 1e-200, 0.3, 1, 2, 9.9, 10.1, 1e5, 1e200, np.inf])
    agrees(lambda x: (pb.special.gammaln(x), pb.special.digamma(x)), x, tolerance=1e-13)


def test_an_op_without_a_rule_is_worked_out_if_it_depends_on_no_input():
    a = pb.asarray(rng.standard_normal((70, 70)))
    agrees(lambda x: x @ abs(pb.fft.fft(pb.linalg.expm(a @ a.T / 99))), rng.standard_normal(70))


def test_weights_beyond_the_limit_of_a_file_go_beside_it(tmp_path, monkeypatch):
    from pullback.onnx import files

    monkeypatch.setattr(files, "MAX_BYTES", 2000)
    network = nn.Sequential(nn.Linear(70, 71), nn.Tanh(), nn.Linear(71, 73))
    x = rng.standard_normal((2, 70), np.float32)
    pb.onnx.export(network, x, tmp_path / "large.onnx")
    sizes = {path.name: path.stat().st_size for path in tmp_path.iterdir()}
    assert sizes.keys() == {"large.onnx", "large.onnx.data"} and sizes["large.onnx"] < 3000
    (got,) = open_session(tmp_path / "large.onnx").run(None, {"input": x})
    np.testing.assert_allclose(got, network(x).numpy(), atol=1e-6)


class Remembering(nn.Module):
    def __init__(self):
        super().__init__()
        self.last = pb.zeros(3)

    def forward(self, x):
        self.last = self.last + x
        return self.last


class Opaque(pb.Function):
    @staticmethod
    def forward(ctx, x):
        return x + 1


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: pb.linalg.svdvals(x), r"op linalg.svdvals at .*test_programs.py:\d+ \(\(lambda"),
        (lambda x: pb.scan(lambda a, b: (a, pb.special.j0(b)), 0, x), "op special.j0 at"),
        (lambda x: abs(pb.fft.fft(x)), "complex numbers"),
        (Opaque.apply, "Function's forward"),
        (nn.Dropout(), r"draws random numbers.*\.eval\(\)"),
        (lambda x: x + np.random.rand(), "global generator"),
        (nn.BatchNorm1d(3), r"writes to a tensor from outside.*\.eval\(\)"),
        (Remembering(), "Remembering.last"),
        (lambda x: (x, "label"), "returns a str"),
        (lambda x: None, "no array"),
    ],
)
def test_a_refusal_says_why_and_leaves_the_folder_as_it_was(f, message, tmp_path):
    (path := tmp_path / "model.onnx").write_text("earlier")
    state = repr(pb.get_rng_state())
    with pytest.raises(pb.onnx.ExportError, match=message):
        pb.onnx.export(f, (np.ones((2, 3)),), path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "earlier"
    assert repr(pb.get_rng_state()) == state


@pytest.mark.parametrize(
    ("args", "axes", "error", "message"),
    [
        ([np.ones(2)], None, TypeError, "tuple"),
        ((np.ones(2),), {"x": {0: "n"}}, TypeError, "position"),
        ((np.ones(2),), {0: [0]}, TypeError, "position"),
        ((np.ones(2),), {1: {0: "n"}}, ValueError, "argument 1"),
        ((2.0,), {0: {0: "n"}}, ValueError, "holds no array"),
        ((np.ones(2),), {0: {1: "n"}}, ValueError, "axis 1"),
        ((np.ones((2, 3)),), {0: {0: "n", 1: "n"}}, ValueError, "sizes 2 and 3"),
        ((collections.UserDict(x=np.ones(2)),), None, TypeError, "UserDict"),
        ((np.array(["a"]),), None, TypeError, "numbers"),
    ],
)
def test_bad_arguments(args, axes, error, message, tmp_path):
    with pytest.raises(error, match=message):
        pb.onnx.export(lambda x: 2 * x, args, tmp_path / "model.onnx", axes)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("way", "first"), [("float32", 0), ("dynamic", 3), ("odd", 5)])
def test_a_slice_of_the_op_table_agrees_or_is_refused(way, first):
    rows, agreed = [row for row in sweep.rows()[first::16] if sweep.applies(row, way)], 0
    for row in rows:
        try:
            sweep.check(row, way)
            agreed += 1
        except pb.onnx.ExportError:
            continue
    assert agreed > len(rows) / 3
