import itertools

import numpy as np
import pytest
from scipy.signal import correlate

import pullback as pb
from pullback.compiler.lowering import products
from pullback.compiler.passes.convolutions import rewrite, winograd
from pullback.nn import functional as F
from support.compiler_modes import guard_pages


@pytest.fixture
def formulas(monkeypatch):
    """Rewrites convolutions of any size, and lists the methods with what each had to find."""
    used, build = [], rewrite.build

    def noted(formula, operands):
        method = formula.func.__module__.rpartition(".")[2]
        used.append(f"{method} {['image', 'weight', 'features'][formula.args[0].find]}")
        return build(formula, operands)

    monkeypatch.setattr(winograd, "_is_faster", lambda *_: True)
    monkeypatch.setattr(rewrite, "build", noted)
    return used


def plain(x, weight, padding):
    x = np.pad(x, [(0, 0), (0, 0), (padding, padding), (padding, padding)])
    return np.array([[correlate(a, w, "valid", "direct")[0] for w in weight] for a in x])


def whole_numbers(*shapes):
    rng = np.random.default_rng(0)
    return [rng.integers(-4, 5, shape).astype(np.float32) for shape in shapes]


@pytest.mark.parametrize(
    ("height", "width", "padding"), [(6, 6, 1), (5, 8, 0), (3, 3, 0), (1, 2, 1), (4, 7, 2)]
)
def test_whole_numbers_give_the_plain_sum_and_its_gradients_exactly(
    formulas, height, width, padding
):
    sides = (height + 2 * padding - 2, width + 2 * padding - 2)
    x, weight, g = whole_numbers((2, 3, height, width), (5, 3, 3, 3), (2, 5, *sides))

    def both(x, weight):
        y, back = pb.vjp(lambda *xs: F.conv2d(*xs, padding=padding), x, weight)
        return y, *back(g)

    with guard_pages():
        found = pb.jit(both)(x, weight)
    assert sorted(formulas) == ["winograd features", "winograd image", "winograd weight"]
    np.testing.assert_array_equal(found[0], plain(x, weight, padding))
    for ours, wanted in zip(found, both(x, weight)):
        np.testing.assert_array_equal(ours, wanted)


def test_a_nan_spoils_only_the_windows_that_hold_it(formulas):
    convolve = pb.jit(lambda x, weight: F.conv2d(x, weight, padding=1))
    for row, column in itertools.product(range(4), repeat=2):
        x, weight = whole_numbers((1, 2, 5, 6), (2, 2, 3, 3))
        x[0, 0, row, column] = np.nan
        np.testing.assert_array_equal(convolve(x, weight), plain(x, weight, 1))
    assert formulas == ["winograd features"]


def test_a_transposed_convolution_inside_a_loop(formulas):
    x, weight = whole_numbers((1, 2, 4, 5), (2, 2, 3, 3))

    def twice(x, weight):
        return pb.fori_loop(0, 2, lambda _, y: F.conv_transpose2d(y, weight, padding=1), x)

    np.testing.assert_array_equal(pb.jit(twice)(x, weight), twice(x, weight))
    assert formulas == ["winograd image"]


@pytest.mark.parametrize("options", [{"stride": 2}, {"dilation": 2}, {"groups": 2}])
def test_other_convolutions_are_left_alone(formulas, options):
    x, weight = whole_numbers((2, 4, 7, 7), (4, 4 // options.get("groups", 1), 3, 3))
    slopes = pb.grad(lambda *xs: pb.sum(F.conv2d(*xs, **options) ** 2), (0, 1))
    for ours, wanted in zip(pb.jit(slopes)(x, weight), slopes(x, weight)):
        np.testing.assert_array_equal(ours, wanted)
    assert not formulas


def assert_exact(shapes, convolve=F.conv2d, **options):
    """The result and both gradients. Eagerly, arrays this small go through NumPy's windows."""
    x, weight = whole_numbers(*shapes)
    (g,) = whole_numbers(convolve(x, weight, **options).shape)

    def both(x, weight):
        y, back = pb.vjp(lambda *xs: convolve(*xs, **options), x, weight)
        return y, *back(g)

    with guard_pages():
        found = pb.jit(both)(x, weight)
    for ours, wanted in zip(found, both(x, weight)):
        np.testing.assert_array_equal(ours, wanted)


@pytest.mark.parametrize(
    ("image", "weight", "options"),
    [
        ((16, 3, 2, 2), (5, 3, 3, 3), {"padding": 1}),
        ((1, 3, 1, 1), (5, 3, 3, 3), {"padding": 1}),
        ((2, 3, 2, 2), (5, 3, 3, 3), {"padding": 1, "stride": 2}),
        ((17, 2, 3, 4), (3, 2, 7, 7), {"padding": 3, "stride": (2, 1)}),
        ((16, 4, 3, 2), (6, 2, 5, 4), {"padding": "same", "groups": 2}),
    ],
)
def test_a_small_map_slides_over_the_weight(formulas, image, weight, options):
    assert_exact((image, weight), **options)
    assert {"small_maps features", "small_maps image"} <= set(formulas)


@pytest.mark.parametrize(
    ("convolve", "image", "weight", "options"),
    [
        (F.conv2d, (2, 5, 6, 7), (5, 1, 3, 3), {"padding": 1}),
        (F.conv2d, (5, 12, 9), (5, 1, 3, 2), {"padding": (0, 3), "dilation": (1, 2)}),
        (F.conv1d, (2, 5, 20), (5, 1, 7), {"padding": 3}),
        (F.conv_transpose2d, (2, 5, 6, 7), (5, 2, 3, 3), {"padding": 1}),
    ],
)
def test_a_depthwise_gradient_is_a_correlation(formulas, convolve, image, weight, options):
    assert_exact((image, weight), convolve, groups=5, **options)
    assert formulas == ["depthwise image"]


def test_the_weight_of_a_single_window_gets_its_gradient_in_whole_rows():
    first, x, weight = whole_numbers((128, 3, 3, 3), (16, 3, 2, 2), (128, 128, 3, 3))

    def loss(weight, first, x):
        return pb.sum(F.conv2d(F.conv2d(x, first, None, 2, 1), weight, padding=1) ** 2)

    slope = pb.jit(pb.grad(loss))
    np.testing.assert_array_equal(slope(weight, first, x), pb.grad(loss)(weight, first, x))
    assert (128, 128 * 9, 16) in [kernel.shape for kernel in slope._last_program.kernels()]


@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 1), (1, 2)])
def test_a_weights_gradient_slides_its_windows_over_a_packed_image(monkeypatch, stride, dilation):
    found, pack = [], products._packed_image
    monkeypatch.setattr(products, "_packed_image", lambda *a: found.append(pack(*a)) or found[-1])
    side = (19 - 3 * dilation - 1) // stride + 1
    x, g, weight = whole_numbers((3, 19, 19, 71), (3, side, side, 128), (128, 71, 4, 4))

    def loss(weight, x, g):
        y = F.conv2d(x.transpose(0, 3, 1, 2), weight, stride=stride, dilation=dilation)
        return np.sum(y.transpose(0, 2, 3, 1) * g)

    with guard_pages():
        got = pb.jit(pb.grad(loss))(weight, x, g)
    assert any(found)
    for i, j in np.ndindex(4, 4):
        met = x[:, i * dilation :: stride, j * dilation :: stride][:, :side, :side]
        np.testing.assert_array_equal(got[..., i, j], np.tensordot(g, met, ([0, 1, 2],) * 2))


@pytest.mark.parametrize("each", [1, 2, 3, 4, 16])
def test_group_norm_leaves_the_channels_innermost(each):
    x = np.random.default_rng(0).normal(size=(2, 20, 21, 8 * each))
    norm = pb.jit(lambda x: F.group_norm(x.transpose(0, 3, 1, 2), 8).transpose(0, 2, 3, 1))
    groups = x.reshape(2, -1, 8, each)
    centered = groups - groups.mean((1, 3), keepdims=True)
    wanted = centered / np.sqrt(groups.var((1, 3), keepdims=True) + 1e-5)
    with guard_pages():
        np.testing.assert_allclose(norm(x), wanted.reshape(x.shape), atol=1e-12)
    copies = [k for k in norm._last_program.kernels() if k.ops == ("copy",)]
    assert all(np.prod(k.shape) < x.size / 16 for k in copies)
