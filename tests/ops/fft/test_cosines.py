import itertools

import numpy as np
import pytest
import scipy.fft
from numpy.testing import assert_allclose

import pullback as pb

X = np.random.default_rng(0).standard_normal((5, 4))


@pytest.mark.parametrize("name", ["dct", "idct", "dst", "idst"])
def test_every_type_and_norm_is_scipys(name):
    norms = (None, "ortho", "forward")
    for kind, norm, orthogonalize in itertools.product((1, 2, 3, 4), norms, (None, False, True)):
        options = {"n": kind + 2, "axis": 0, "norm": norm, "orthogonalize": orthogonalize}
        expected = getattr(scipy.fft, name)(X, kind, **options)
        assert_allclose(getattr(pb.fft, name)(X, kind, **options), expected, atol=1e-13)


def test_complex_integer_and_single_points():
    for x in (X + 1j * X[::-1], np.arange(6).reshape(2, 3), X[:1]):
        assert_allclose(pb.fft.dctn(x, 3), scipy.fft.dctn(x, 3), atol=1e-13)
    assert_allclose(pb.fft.idctn(X, s=[3], axes=[0]), scipy.fft.idctn(X, s=[3], axes=[0]))


def test_bad_input():
    with pytest.raises(ValueError, match="1, 2, 3 or 4"):
        pb.fft.dct(X, 5)
    with pytest.raises(pb.ShapeError, match="two points"):
        pb.fft.dct([1.0], 1)
