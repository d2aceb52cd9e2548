"""The contract for values: dtypes, immutability, views and leaves."""

import copy
import pickle

import numpy as np
import pytest

import pullback as pb
from pullback import Tensor


def leaf(*values):
    return Tensor(values, requires_grad=True)


def test_python_scalars_never_widen_and_ops_never_narrow():
    x = pb.ones(2, np.float32)
    for y in (x * 2.5, 2.5**x, x + 1, pb.where(x > 0, x, 0.5), pb.clip(x, 0.1, 0.2), x.mean()):
        assert y.dtype == np.float32
    assert (x * np.ones(2)).dtype == (x * np.float64(2)).dtype == np.float64


def test_a_gradient_has_the_dtype_of_its_input():
    x = Tensor(np.ones(2, np.float32), requires_grad=True)
    (x * np.ones((3, 2))).sum().backward()
    assert (x.grad.dtype, x.grad.tolist()) == (np.float32, [3, 3])


def test_integers_become_float64_where_they_are_differentiated():
    assert leaf(1, 2).dtype == np.float64
    assert pb.grad(lambda x: x * x)(3).dtype == np.float64


def test_descent_works_on_complex_numbers():
    z = leaf(3 + 4j)
    (abs(z) ** 2).sum().backward()
    assert z.grad.item() == pytest.approx(6 + 8j)


def test_a_tensor_hashes_by_identity():
    a, b = pb.ones(2), pb.ones(2)
    assert {a: 1, b: 2}[b] == 2


def test_a_write_cannot_damage_a_saved_value():
    x = leaf(1.0, 2.0)
    y = x * 1
    z = (y * y).sum()
    y[0] = 100
    y *= 7
    z.backward()
    assert x.grad.tolist() == [2, 4]


def test_numpy_is_read_only_and_never_changes():
    x = pb.zeros(2)
    before = x.numpy()
    x += 1
    assert before.tolist() == [0, 0]
    with pytest.raises(ValueError, match="read-only"):
        before[0] = 1


@pytest.mark.parametrize("make", [Tensor, pb.asarray, pb.array, pb.from_dlpack, pb.ravel, pb.real])
def test_a_tensor_does_not_follow_the_array_it_came_from(make):
    array = np.zeros(2)
    x = make(array)
    array += 1
    assert x.tolist() == [0, 0]


COPIES = {
    "copy": lambda xp, x: x.copy(),
    "array": lambda xp, x: xp.array(x),
    "flatten": lambda xp, x: x.flatten(),
    "astype": lambda xp, x: x.astype(x.dtype),
    "fancy": lambda xp, x: x[[0]],
    "roll": lambda xp, x: xp.roll(x, 0),
    "tile": lambda xp, x: xp.tile(x, 1),
    "repeat": lambda xp, x: xp.repeat(x, 1),
    "pad": lambda xp, x: xp.pad(x, 0, "edge"),
    "clip": lambda xp, x: xp.clip(x, None, None),
    "vstack": lambda xp, x: xp.vstack([x]),
    "block": lambda xp, x: xp.block([[x]]),
    "meshgrid": lambda xp, x: xp.meshgrid(x[0])[0],
    "resize": lambda xp, x: xp.resize(x, 4),
    "sum": lambda xp, x: xp.sum(x, ()),
    "accumulate": lambda xp, x: xp.subtract.accumulate(x[:1]),
    "polyval": lambda xp, x: xp.polyval(x[0, :1], x),
}
VIEWS = {
    "row": lambda xp, x: x[0],
    "T": lambda xp, x: x.T,
    "ravel": lambda xp, x: x.ravel(),
    "flip": lambda xp, x: xp.flip(x),
    "rot90": lambda xp, x: xp.rot90(x),
    "split": lambda xp, x: xp.split(x, 2)[1],
    "unstack": lambda xp, x: xp.unstack(x, axis=1)[0],
    "squeeze": lambda xp, x: xp.squeeze(x[:1]),
    "atleast_3d": lambda xp, x: xp.atleast_3d(x),
    "real": lambda xp, x: x.real,
    "asarray": lambda xp, x: xp.asarray(x),
    "0-d": lambda xp, x: x[0, 1, ...],
    "scalar": lambda xp, x: x[0, 1],
    "scalar reshaped": lambda xp, x: x[0, 1].reshape(1),
}


@pytest.mark.parametrize("name", [*COPIES, *VIEWS])
def test_results_share_with_their_operand_as_in_numpy(name):
    def play(xp):
        x = xp.arange(4.0).reshape(2, 2)
        y = {**COPIES, **VIEWS}[name](xp, x)
        y += 10
        x *= 2
        return x.tolist(), y.tolist()

    assert play(pb) == play(np)


def test_a_write_to_flat_reaches_the_tensor():
    x = pb.zeros((2, 2))
    x.flat[::3] += 1
    assert x.tolist() == [[1, 0], [0, 1]]


def test_a_reshape_that_numpy_might_copy_refuses_what_would_tell():
    x = pb.zeros((2, 3))
    flat = x.T.reshape(6)
    with pytest.raises(ValueError, match="may or may not"):
        flat[0] = 1
    x[0, 0] = 1
    with pytest.raises(ValueError, match="may or may not"):
        flat + 1


def test_a_reshape_of_a_base_that_is_gone_can_be_written():
    flat = pb.zeros((2, 3)).T.reshape(6)
    flat[1] = 1
    assert flat.tolist() == [0, 1, 0, 0, 0, 0]


def test_a_scalar_is_rebound_and_a_0d_array_is_written():
    total = start = pb.ones(2).sum()
    total += 1
    array = same = pb.zeros(())
    array += 1
    assert (start.item(), same.item()) == (2, 1)


def test_in_place_operators_keep_shape_and_kind():
    x = pb.zeros(2, np.int64)
    with pytest.raises(TypeError, match="wider dtype"):
        x += 0.5
    with pytest.raises(pb.ShapeError):
        x += pb.zeros((2, 2), np.int64)
    with pytest.raises(pb.GradientError, match="floating dtype"):
        x[:] = leaf(1.0, 2.0)
    assert x.tolist() == [0, 0]


def test_an_updated_leaf_stays_a_leaf_and_loses_its_stale_gradient():
    w = leaf(1.0, 2.0)
    (w * w).sum().backward()
    w -= 0.25 * w.grad
    assert (w.is_leaf, w.requires_grad, w.grad) == (True, True, None)
    (w * w).sum().backward()
    assert w.grad.tolist() == [1, 2]


def test_a_leaf_refuses_an_update_with_history():
    w = leaf(1.0, 2.0)
    with pytest.raises(pb.GradientError, match="no_grad"):
        w -= 0.1 * w
    with pytest.raises(pb.GradientError, match="no_grad"):
        w[0] = w[1]
    assert w.tolist() == [1, 2]


def test_no_grad_and_data_keep_the_gradient():
    w = leaf(1.0, 2.0)
    w.sum().backward()
    with pb.no_grad():
        w -= 0.5 * w
        w[0] += 1
    w.data -= 1
    w.data[1] = 7
    assert (w.tolist(), w.grad.tolist(), w.is_leaf) == ([0.5, 7], [1, 1], True)


def test_a_view_taken_before_an_update_still_leads_to_the_leaf():
    w = leaf(1.0, 2.0)
    first = w[:1]
    with pb.no_grad():
        w *= 3
    (first * first).sum().backward()
    assert w.grad.tolist() == [6, 0]


def test_writing_to_a_transforms_argument_is_differentiated():
    def f(x):
        x[0] *= x[1]
        return x.sum()

    for x in (np.array([2.0, 3.0]), Tensor([2.0, 3.0])):
        assert pb.grad(f)(x).tolist() == [3, 3]
        assert x.tolist() == [2, 3]


def test_a_transforms_0d_argument_is_written_like_the_callers():
    def f(x):
        old = x
        x *= 2
        return old * 1

    assert pb.grad(f)(3.0) == 1
    assert pb.grad(f)(np.array(3.0)) == 2


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_of_a_leaf_is_a_leaf_of_its_own(clone):
    w = leaf(1.0, 2.0)
    other = clone(w)
    other.sum().backward()
    other.data[0] = 5
    assert (w.tolist(), w.grad, other.grad.tolist()) == ([1, 2], None, [1, 1])


def test_gradients_of_two_leaves_are_separate_tensors():
    a, b = leaf(1.0), leaf(1.0)
    (a + b).sum().backward()
    a.grad *= 5
    assert b.grad.tolist() == [1]


@pytest.mark.parametrize("run", [lambda f: f, pb.jit, lambda f: lambda x: pb.vmap(f)(x[None])[0]])
def test_a_computed_integer_gives_a_view(run):
    def f(x):
        y = x * 1
        i = np.argmax(x[:, 0])
        y[i][0] *= 3
        column = y[:, i]
        y[0] += 1
        column *= x[0]
        y[i] += 1
        return y

    x = np.array([[1.0, 2.0], [3.0, 4.0]])
    assert run(f)(pb.asarray(x)).tolist() == f(x).tolist()
    assert run(pb.grad(lambda x: f(x).sum()))(x).tolist() == [[4, 5], [3, 2]]


def test_a_vector_of_one_index_keeps_its_axis_in_an_ndarray():
    assert np.arange(5)[pb.asarray([2])].tolist() == [2]


def test_writing_complex_numbers_into_real_ones_warns():
    with pytest.warns(np.exceptions.ComplexWarning):
        pb.zeros(1)[:] = pb.asarray([1j])
