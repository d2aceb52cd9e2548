"""`np.matrix`, masked arrays, and stand-ins for the arrays of `test_labelled_operands`."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pullback as pb
from support.operand_ways import WAYS, check_agrees, check_refused, program

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")

A = np.array([[2.0, 1.0], [-0.5, 3.0]])
V = np.array([0.5, -1.5])
MATRIX = A.view(np.matrix)
DATA = {"A": A, "V": V, "M": MATRIX.T}
WITH_ARGUMENT = [way for way in WAYS if way != "eager"]  # `pb.asarray` converts, as NumPy's does


@pytest.mark.parametrize("way", WITH_ARGUMENT)
@pytest.mark.parametrize(
    "source",
    [
        "w @ w.T @ A",
        "2 * w * 3.0",
        "np.multiply(A, w) + np.power(w, 2)",
        "w / w.sum(axis=1)",
        "w - w[:, 0]",
        "w[0, 1] * w",
        "V @ w @ V",
        "np.linalg.solve(w, A)",
        "np.einsum('ij,jk', w, w) * A",
    ],
)
def test_a_matrix_argument_gives_numpy_s_answer(source, way):
    check_agrees(program(source, DATA), MATRIX, way)


@pytest.mark.parametrize("way", WITH_ARGUMENT)
@pytest.mark.parametrize(
    "source",
    [
        "w * w",
        "A * w",
        "V * w",
        "w**2",
        "(w + 1).T * A",
        "np.linalg.inv(w) * A",
        "w[:, :] ** 3",
        "w.reshape(2, 2) * A",
        "(w @ V)[0]",
        "(w @ V).T",
    ],
)
def test_what_differs_for_a_matrix_argument_is_refused(source, way):
    check_refused(program(source, DATA), MATRIX, way, "np.asarray")


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("source", ["(M @ w) * A", "(w + M) ** 2", "np.dot(M, w) * w", "w * M"])
def test_what_is_made_with_a_matrix_is_one(source, way):
    check_refused(program(source, DATA), A, way, "np.asarray")


def test_what_numpy_would_refuse_for_a_row_works_on_a_vector():
    slope = pb.grad(lambda v: np.sum((MATRIX @ v - V) ** 2) + v @ (MATRIX @ v))(V)
    assert_allclose(slope, 2 * A.T @ (A @ V - V) + (A + A.T) @ V)


def test_one_compiled_function_tells_a_matrix_from_an_array():
    square = pb.jit(lambda x: x * x)
    assert_allclose(square(A), A * A)
    with pytest.raises(TypeError, match="matrix product"):
        square(MATRIX)


@pytest.mark.parametrize("way", WITH_ARGUMENT)
def test_the_parts_of_a_matrix_are_views(way):
    def f(m):
        m = m + 0
        column, turned = m[:, 0], m.T
        column *= 2
        m[1, 0] += 1
        turned[1, 0] = 7 * m[1, 1]
        return m + column

    check_agrees(f, MATRIX, way)


def test_a_product_with_a_matrix_pickles_as_a_plain_tensor():
    assert type(pickle.loads(pickle.dumps(MATRIX @ pb.Tensor(A)))) is pb.Tensor


class Index(tuple):
    def equals(self, other):
        return self == other

    def tolist(self):
        return list(self)

    def __getitem__(self, key):
        return Index(super().__getitem__(key))


class Series:
    iloc = axes = None

    def __init__(self, values, labels):
        self.values, self.axes = np.array(values), [Index(labels)]

    def __array__(self, dtype=None, copy=None):
        return self.values


class Quantity(np.ndarray):
    unit = "km"


STAND_INS = {
    "ab": Series([1.0, 2.0], "ab"),
    "ba": Series([2.0, 1.0], "ba"),
    "km": V.view(Quantity),
    "masked": np.ma.array(V, mask=[True, False]),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("source", "message"),
    [("np.exp(w * ab) - ba", "meet"), ("w * km", "no unit"), ("w * masked", "no mask")],
)
def test_labels_units_and_masks_are_not_dropped(source, message, way):
    check_refused(program(source, STAND_INS), V, way, message)


@pytest.mark.parametrize("way", WAYS)
def test_labels_that_agree_or_never_meet(way):
    f = program("np.sum(w * ab - ab) + np.sum(w * ba)", STAND_INS)
    assert_allclose(WAYS[way](f, V), 3 * V.sum() - 3)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("name", "message"), [("km", "no unit"), ("masked", "no mask")])
def test_an_argument_with_a_unit_or_a_mask(name, message, way):
    check_refused(np.sin, STAND_INS[name], way, message)


def test_a_mask_that_is_set_after_the_capture():
    data = np.ma.array(V, mask=False, copy=True)
    compiled = pb.jit(lambda x: x * data)
    assert_allclose(compiled(V), V * V)
    data[0] = np.ma.masked
    with pytest.raises(TypeError, match="no mask"):
        compiled(V)
