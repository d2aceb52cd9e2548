"""What nodes know before any data exists."""

import numpy as np
import pytest

import pullback as pb
from pullback import graph, nn


def of_shape(*shape, dtype=np.float32):
    return graph.placeholder(dtype, shape)


@pytest.mark.parametrize(
    ("build", "shape"),
    [
        (lambda: of_shape(None, 3) @ of_shape(3, 5), (None, 5)),
        (lambda: of_shape(2, None) @ of_shape(7, 5), (2, 5)),
        (lambda: of_shape(None, 3) + of_shape(5, 3), (5, 3)),
        (lambda: of_shape(None, 3) + of_shape(1, 3), (None, 3)),
        (lambda: of_shape(None, 53) * of_shape(None, 1), (None, 53)),
        (lambda: of_shape(None, 4, 6).reshape(-1, 24), (None, 24)),
        (lambda: of_shape(None, 3).reshape(-1, 7), (None, 7)),
        (lambda: of_shape(None, 3).sum(axis=0), (3,)),
        (lambda: of_shape(None, 3).T, (3, None)),
        (lambda: of_shape(None, 3)[:5], (None, 3)),
        (lambda: of_shape(None, 3)[:, 1], (None,)),
        (lambda: of_shape(9, 3)[of_shape(None, dtype=int)], (None, 3)),
        (lambda: pb.concatenate([of_shape(None, 3), of_shape(2, None)]), (None, 3)),
        (lambda: pb.stack([of_shape(None), np.ones(4)]), (2, 4)),
        (lambda: np.tanh(np.ones((2, 4)) @ of_shape(None, None)), (2, None)),
        (lambda: nn.Linear(784, 10)(of_shape(None, None)), (None, 10)),
        (lambda: nn.Conv2d(3, 8, 3)(of_shape(None, 3, None, 9)), (None, 8, None, 7)),
        (lambda: graph.placeholder() @ np.ones((3, 2)), None),
        (lambda: pb.sum(graph.placeholder()), ()),
    ],
)
def test_shape_reports_what_is_known(build, shape):
    assert build().shape == shape


def test_dtype_reports_what_is_known():
    free = graph.placeholder(shape=(3,))
    assert (of_shape(3) * 2.5).dtype == np.float32
    assert (of_shape(3, dtype=float) * 2.5).dtype == np.float64
    assert (free * 2.5).dtype is None
    assert (free > 0).dtype == np.bool_
    assert (of_shape(4, 2)[free]).dtype == np.float32


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: of_shape(2, 3) @ of_shape(4, 5), "3 != 4"),
        (lambda: of_shape(None, 3) @ of_shape(4, None), r"\(None, 3\) by \(4, None\): 3 != 4"),
        (lambda: of_shape(None, 3) + of_shape(None, 4, dtype=None), r"\(None, 3\)"),
        (lambda: nn.Linear(4, 2)(of_shape(None, 3)), "3"),
        (lambda: graph.gradients(x := of_shape(None, 3), x, of_shape(5, 2)), "grad_ys"),
        (lambda: graph.assign(graph.variable(np.ones((2, 3))), np.ones(3)), "variable"),
        (lambda: graph.assign_add(graph.variable(np.ones(3)), of_shape(None, 3)), "variable"),
    ],
)
def test_known_sizes_that_clash_raise_at_once(build, message):
    with pytest.raises(pb.ShapeError, match=message):
        build()


def test_what_some_feed_could_satisfy_is_no_error():
    x = of_shape(None, 3)
    value = np.arange(24.0).reshape(8, 3)
    assert graph.Session().run(x.reshape(4, 6), {x: value}).shape == (4, 6)
    assert graph.Session().run(np.array_equal(x, value), {x: value})
    assert graph.Session().run(x[1000], {x: np.ones((1001, 3))}).shape == (3,)


def test_a_size_derived_from_an_unknown_one_is_no_error():
    x = of_shape(None, 1, None, None)
    y = nn.Sequential(nn.Conv2d(1, 4, 3), nn.Flatten(), nn.Linear(4 * 26 * 26, 10))(x)
    assert graph.Session().run(y, {x: np.ones((2, 1, 28, 28))}).shape == (2, 10)


def test_a_node_shows_itself():
    x1, x2 = graph.placeholder(name="x1"), graph.placeholder(name="x2")
    y = x1 * x2 + 5
    assert (x1.name, x1.op, x1.inputs) == ("x1", "placeholder", ())
    assert y.op == "add" and y.name.startswith("add")
    assert y.inputs[0].inputs[1] is x2
    assert str(y) == "x1 * x2 + 5"
    assert str((x1 - (x2 - 1)) * -(x1**2)) == "(x1 - (x2 - 1)) * -x1 ** 2"
    assert str(pb.sum(x1.T @ np.exp(x2), axis=0)) == "sum(x1.T @ exp(x2), axis=0)"
    assert str(x1[1:, ..., None]) == "x1[1:, ..., None]"
    assert str(nn.Tanh()(x1)) == "Tanh(x1)"
    assert str(graph.gradients(y, x1)[0]) == "gradient(x1 * x2 + 5, x1)"


def test_a_long_formula_is_cut_short():
    y = graph.placeholder(name="x")
    for _ in range(3000):
        y = y * y + 1
    assert len(str(y)) <= 100 and "..." in str(y) and str(y).endswith("+ 1")


def test_names_cannot_steer_a_terminal():
    x = graph.placeholder(name="a\x1b[2J\nb")
    assert str(x + 1) == r"a\x1b[2J\nb + 1"
    with pytest.raises(ValueError, match=r"a\\x1b\[2J"):
        graph.Session().run(x + 1)


def test_recording_a_module_changes_no_state():
    class Counting(nn.Module):
        def __init__(self):
            self.calls, self.seen = 0, []
            self.layers = nn.Sequential(nn.BatchNorm1d(3), nn.Dropout())

        def forward(self, x):
            self.calls += 1
            self.seen.append(x)
            self.last = x
            return self.layers(x)

    model = Counting()
    before = {name: x.tolist() for name, x in model.state_dict().items()}
    pb.manual_seed(1)
    model(of_shape(None, 3))
    drawn = pb.random.normal(size=2).tolist()
    pb.manual_seed(1)
    assert drawn == pb.random.normal(size=2).tolist()
    assert {name: x.tolist() for name, x in model.state_dict().items()} == before
    assert (model.calls, model.seen, hasattr(model, "last")) == (0, [], False)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda x: bool(x > 0), "no numbers yet"),
        (lambda x: np.asarray(x), "no numbers yet"),
        (lambda x: list(x), "no known length"),
        (lambda x: x.__setitem__(0, 1), "never changes"),
        (lambda x: np.ones(3).__iadd__(x), "cannot be written"),
        (lambda x: np.copyto(x, 1), "never changes"),
        (lambda x: pb.scan(lambda c, item: (c + x[0], c), 0.0, x), "Pass the node"),
        (lambda x: graph.assign(x, 1), "changes a variable"),
        (lambda x: graph.assign(graph.variable(1), 0.5), "wider dtype"),
        (lambda x: graph.variable(x), "no numbers yet"),
        (lambda x: graph.gradients(x, [np.ones(3)]), "xs must be"),
        (lambda x: graph.placeholder((None, 3)), "dtype"),
        (lambda x: graph.Executor([x, 3]), "A fetch is"),
    ],
)
def test_misuse_is_explained(misuse, message):
    with pytest.raises(TypeError, match=message):
        misuse(of_shape(None))
