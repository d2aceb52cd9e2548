"""`x.size(0)` is explained, and every other use of `x.size` gives the number."""

import operator

import pytest

import pullback as pb


def test_calling_size_is_explained():
    x = pb.ones((2, 3))
    with pytest.raises(TypeError, match=r"x\.shape\[0\]"):
        x.size(0)
    with pytest.raises(TypeError, match=r"x\.shape\[0\]"):
        x.size()


def test_reading_size_gives_a_plain_int():
    x = pb.ones((2, 3))
    for _ in range(100):  # Python specializes the instructions meanwhile
        sizes = [x.size, x.size.__index__(), max(x.size, 0), operator.attrgetter("size")(x)]
        assert sizes == [6] * 4 and {type(size) for size in sizes} == {int}
