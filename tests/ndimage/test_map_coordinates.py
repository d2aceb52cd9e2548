import numpy as np
import pytest
import scipy.ndimage
from numpy.testing import assert_allclose, assert_array_equal

import pullback as pb
from pullback.ndimage import map_coordinates

MODES = ["constant", "grid-constant", "nearest", "mirror", "reflect", "wrap", "grid-wrap"]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("order", range(6))
def test_it_is_scipys(mode, order):
    rng = np.random.default_rng(order)
    line, image = rng.standard_normal(20), rng.standard_normal((17, 19))
    for args in ((line, np.arange(-60, 80, 0.25)[None]), (image, rng.uniform(-4, 22, (2, 4, 9)))):
        for prefilter in (True, False):
            options = {"order": order, "mode": mode, "cval": 2.5, "prefilter": prefilter}
            expected = scipy.ndimage.map_coordinates(*args, **options)
            assert_allclose(map_coordinates(*args, **options), expected, atol=1e-11)


@pytest.mark.parametrize("mode", MODES)
def test_a_tiny_image_is_passed_through(mode):
    image = np.arange(6.0).reshape(1, 2, 3) ** 2 + 1j
    assert_allclose(map_coordinates(image, np.indices(image.shape), mode=mode), image, atol=1e-12)


def test_integers_are_rounded_unless_floats_are_asked_for():
    image, points = np.array([0, 255, 255, 0, 10], np.uint8), [[0.4, 1.5, 3.3]]
    for output in (None, float):
        expected = scipy.ndimage.map_coordinates(image, points, output)
        assert_allclose(map_coordinates(image, points, output).numpy(), expected, strict=True)


def test_a_ramp_has_its_slope_at_both_edges():
    slope = pb.grad(lambda x: map_coordinates([0.0, 2, 4], x, order=1).sum())
    assert_array_equal(slope(np.array([[0, 1, 2, 2.5, np.inf]])), [[2, 2, 2, 0, 0]])


def test_bad_input():
    with pytest.raises(pb.ShapeError, match="a row for each"):
        map_coordinates(np.ones((3, 3)), np.ones((4, 2)))
    with pytest.raises(ValueError, match="order is from 0 to 5"):
        map_coordinates([1.0], [[0]], mode="edge")
    with pytest.raises(TypeError, match="dtype"):
        map_coordinates([1.0], [[0]], np.zeros(1))
