"""`detect_anomaly`."""

import numpy as np
import pytest

import pullback as pb
from pullback import graph, nn, optim
from pullback.nn import functional as F


def message(f, *args):
    with pytest.raises(pb.AnomalyError) as caught, pb.detect_anomaly():
        f(*args)
    return str(caught.value)


@pytest.mark.parametrize("transform", ["plain", "jit", "grad"])
def test_forward(transform):
    def f(x):
        y = pb.log(x - 2)
        return pb.sum(y * 2)

    if transform != "plain":
        f = getattr(pb, transform)(f)
        f(np.array([3.0, 4.0]))
    text = message(f, np.array([3.0, 1.0]))
    assert text.startswith("log made a NaN in the forward pass")
    assert "(y = pb.log(x - 2))" in text and "log(-1.0) at index (1,)" in text


@pytest.mark.parametrize("create_graph", [False, True])
def test_backward_names_the_forward_line(create_graph):
    def f():
        root = pb.sqrt(pb.Tensor([1.0, 0.0], requires_grad=True))
        root.sum().backward(create_graph=create_graph)

    text = message(f)
    assert text.startswith("sqrt made an infinity in the backward pass") and "(root = " in text


def test_a_strong_zero_that_hid_an_infinity():
    slope = pb.grad(lambda x: pb.sqrt(x) ** 2)
    assert slope(0.0) == 0
    assert "derivative of sqrt is an infinity" in message(slope, 0.0)
    assert "hidden by a zero" in message(slope, 0.0)


def test_given_infinities_pass_until_they_make_a_nan():
    masked = pb.Tensor([0.0, -np.inf], requires_grad=True)
    with pb.detect_anomaly():
        pb.logsumexp(masked + pb.full(2, 1.0)).backward()
        assert pb.where(masked < 0, -np.inf, 0).tolist() == [0, -np.inf]
    assert masked.grad.tolist() == [1, 0]
    assert message(lambda: masked - masked).startswith("subtract made a NaN")
    assert message(lambda: pb.exp(-masked + 1000)).startswith("exp made an infinity")


def test_a_healthy_step_is_left_alone():
    model = nn.Sequential(nn.Linear(3, 4), nn.LayerNorm(4), nn.ReLU(), nn.Linear(4, 2))
    optimizer, before = optim.Adam(model.parameters()), model[3].bias.tolist()
    with pb.detect_anomaly():
        F.cross_entropy(model(np.eye(3)), np.array([0, 1, 1])).backward()
        optimizer.step()
    assert model[3].bias.tolist() != before


def test_a_static_graph_names_the_line_that_built_the_node():
    x = graph.placeholder()
    inverse = 1 / x
    with pytest.raises(pb.AnomalyError, match="divide") as caught, pb.detect_anomaly():
        graph.Session().run(inverse + 1, {x: 0.0})
    assert "(inverse = 1 / x)" in caught.value.__notes__[0]
    root = pb.sqrt(x)
    slope = graph.Executor(graph.gradients(root + 1, x))
    assert "(root = pb.sqrt(x))" in message(slope.run, {x: 0.0})


def test_it_ends_with_its_block():
    message(pb.log, -1.0)
    with np.errstate(invalid="ignore"):
        assert np.isnan(pb.log(-1.0).item())


@pytest.mark.parametrize(
    "f",
    [
        F.normalize,
        lambda x: F.cosine_similarity(x, np.ones((2, 2))),
        lambda x: F.kl_div(x, np.eye(2)),
        lambda x: F.binary_cross_entropy(x, np.array([[0.0, 0.0], [1.0, 0.0]])),
    ],
)
def test_a_library_function_is_judged_by_its_result(f):
    x, slope = np.array([[0.0, 0.0], [1.0, 0.0]]), pb.grad(lambda x: f(x).sum())
    with pb.detect_anomaly():
        watched = slope(x)
    assert np.isfinite(watched).all() and (watched == slope(x)).all()


def test_what_escapes_from_a_library_function_raises():
    assert "log made a NaN" in message(F.kl_div, np.zeros(2), -np.ones(2))
    assert "hidden by a zero" in message(pb.grad(lambda x: pb.std(x) ** 2), np.zeros(2))
