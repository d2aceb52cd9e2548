import numpy as np
import pytest

import pullback as pb
from pullback import nn


class Twice(nn.Module):
    """w * w * x, through two names for w."""

    def __init__(self):
        super().__init__()
        self.inner, self.outer = nn.Linear(1, 1, bias=False), nn.ParameterList()
        self.outer.append(self.inner.weight)

    def forward(self, x):
        (weight,) = self.outer
        return (weight * self.inner(x)).sum()


@pytest.mark.parametrize(
    "transform",
    [lambda f: pb.grad(f), lambda f: pb.jit(pb.grad(f)), lambda f: pb.grad(pb.jit(f))],
    ids=["grad", "jit of grad", "grad of jit"],
)
def test_tied_weights_get_both_gradients(transform):
    model, runs = Twice(), []
    own = model.inner.weight

    def call(values, x):
        runs.append(None)
        return pb.functional_call(model, values, x)

    slope = transform(call)
    for w in (3.0, 5.0):
        gradient = slope({"inner.weight": np.array([[w]])}, np.array([2.0]))["inner.weight"]
        assert isinstance(gradient, np.ndarray)
        assert gradient.tolist() == [[2 * w * 2]]
    assert model.inner.weight is own is model.outer[0]
    assert own.grad is None


def test_a_compiled_call_is_captured_once():
    model, runs = Twice(), []
    model.register_forward_hook(lambda *_: runs.append(None))
    call = pb.jit(lambda w: pb.functional_call(model, {"outer.0": w}, pb.ones(1)))
    assert [call(np.array([[w]])).item() for w in (2.0, 3.0, 4.0)] == [4, 9, 16]
    assert len(runs) == 1


def test_per_example_gradients_and_ensembles():
    model, xs = Twice(), np.array([[1.0], [2.0], [3.0]])
    call = lambda values, x: pb.functional_call(model, values, x)  # noqa: E731
    each = pb.vmap(pb.grad(call), in_axes=(None, 0))({"inner.weight": np.array([[5.0]])}, xs)
    assert each["inner.weight"].ravel().tolist() == [10, 20, 30]
    members = pb.vmap(call, in_axes=(0, None))({"inner.weight": xs[:, None]}, np.ones(1))
    assert members.tolist() == [1, 4, 9]


def test_backward_reaches_the_given_tensor():
    w = pb.Tensor([[3.0]], requires_grad=True)
    pb.functional_call(Twice(), {"inner.weight": w}, np.ones(1), strict=True).backward()
    assert w.grad.tolist() == [[6]]


def test_given_buffers_are_updated_and_the_modules_are_not():
    norm, mean = nn.BatchNorm1d(1, momentum=0.5), pb.zeros(1)
    pb.functional_call(norm, ({"running_mean": mean}, {"bias": [1.0]}), np.array([[1.0], [3.0]]))
    assert (mean.item(), norm.running_mean.item()) == (1, 0)


@pytest.mark.parametrize(
    ("values", "x", "error", "message"),
    [
        ({"inner.weight": [[1.0]]}, [1.0, 2.0], pb.ShapeError, "linear"),
        ({"inner.weight": [1.0]}, [1.0], pb.ShapeError, "inner.weight"),
        ({"inner.wieght": [[1.0]]}, [1.0], KeyError, "wieght"),
        ({"inner.weight": [[1.0]], "outer.0": [[2.0]]}, [1.0], ValueError, "one tensor"),
        ({}, [1.0], KeyError, "no values"),
    ],
)
def test_an_error_leaves_the_module_as_it_was(values, x, error, message):
    model = Twice()
    own = model.inner.weight
    with pytest.raises(error, match=message):
        pb.functional_call(model, values, x, strict=True)
    assert model.inner.weight is own is model.outer[0]
