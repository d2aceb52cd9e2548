import itertools

import numpy as np
import pytest
import scipy.signal
from numpy.testing import assert_allclose

import pullback as pb

MODES = ("full", "same", "valid")


def draw(*shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape) for shape in shapes]


def assert_like_scipy(name, *args, **options):
    got, expected = (getattr(x, name)(*args, **options) for x in (pb.signal, scipy.signal))
    for a, b in zip(got, expected, strict=True) if type(got) is tuple else [(got, expected)]:
        assert_allclose(a.numpy(), b, atol=1e-11, strict=True)


@pytest.mark.parametrize("name", ["convolve", "correlate"])
@pytest.mark.parametrize(
    "shapes", [(7, 4), (4, 7), (3, 6), (300, 250), ((5, 4), (2, 3)), ((2, 1, 2), (3, 4, 4))]
)
def test_convolutions(name, shapes):
    x, kernel = draw(*shapes)
    for mode, method in itertools.product(MODES, ("auto", "fft")):
        assert_like_scipy(name, x, kernel * (1 + 2j), mode, method)
        assert_like_scipy(name, (9 * x).astype(int), (9 * kernel).astype(int), mode, method)


@pytest.mark.parametrize("name", ["convolve2d", "correlate2d"])
@pytest.mark.parametrize("shapes", [((5, 6), (2, 3)), ((2, 3), (4, 4))])
def test_images_with_every_boundary(name, shapes):
    x, kernel = draw(*shapes)
    for mode, boundary in itertools.product(MODES, ("fill", "wrap", "symm")):
        assert_like_scipy(name, x, kernel, mode, boundary, 0.5)
    assert_like_scipy(name, x, kernel * 1j)


@pytest.mark.parametrize("mode", MODES)
def test_fftconvolve_broadcasts_the_other_axes(mode):
    assert_like_scipy("fftconvolve", *draw((3, 8), (1, 3)), mode, axes=1)
    assert_like_scipy("fftconvolve", *draw((1, 3), (3, 8)), mode, axes=-1)
    assert_like_scipy("fftconvolve", *draw((1, 8), (3, 2)), mode)


@pytest.mark.parametrize(("n_b", "n_a"), [(1, 1), (4, 1), (2, 4), (5, 2)])
@pytest.mark.parametrize("length", [1, 2, 9])
def test_lfilter_with_and_without_a_state(n_b, n_a, length):
    b, a, x, zi = draw(n_b, n_a, (length, 3), (max(n_a, n_b) - 1, 1))
    a[0] = 3
    assert_like_scipy("lfilter", b, a, x, 0)
    assert_like_scipy("lfilter", b, a, x, 0, zi)


def test_the_slope_of_a_compiled_filter_in_its_pole():
    impulse, k = np.eye(1, 50)[0], np.arange(50)
    slope = pb.jit(pb.grad(lambda r: pb.signal.lfilter([1], [1, -r], impulse).sum()))
    assert_allclose(slope(0.9), np.sum(k * 0.9 ** (k - 1)))


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("convolve", ([1.0], [[1.0]]), "one rank"),
        ("convolve", ([1.0], [1.0], "middle"), "mode"),
        ("convolve", (np.ones((2, 3)), np.ones((3, 2)), "valid"), "at least as large"),
        ("convolve2d", ([1.0], [1.0]), "matrices"),
        ("convolve2d", ([[1.0]], [[1.0]], "same", "mirror"), "boundary"),
        ("lfilter", ([1], [0, 1], [1.0]), "cannot be 0"),
        ("lfilter", ([1], [1, 1], [1.0], -1, [0, 0]), r"zi of shape \(1,\)"),
    ],
)
def test_bad_input(name, args, message):
    with pytest.raises(ValueError, match=message):
        getattr(pb.signal, name)(*args)
