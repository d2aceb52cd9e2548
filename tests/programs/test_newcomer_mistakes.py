"""Mistakes that newcomers make. Each works, or says what is wrong and what to write."""

import math

import numpy as np
import pytest

import pullback as pb
from pullback import nn, optim
from pullback.nn import functional as F

X = pb.tensor(np.arange(12.0).reshape(3, 4))
LABELS = pb.tensor([0, 1, 1])


def weights():
    return pb.tensor([1.0, 2.0], requires_grad=True)


def second_backward():
    loss = (weights() ** 2).sum()
    loss.backward()
    loss.backward()


def keeping_a_compiled_loss():
    losses = []
    pb.jit(lambda x: losses.append(x.sum()))(X)
    losses[0].item()


def layers_in_a_plain_list():
    model = nn.Module()
    model.layers = [nn.Linear(4, 2)]
    optim.SGD(model.parameters(), lr=0.1)


def replacing_a_parameter():
    nn.Linear(4, 2).weight = pb.ones(2, 4)


EXPLAINED = {
    "wrong matrix shapes": (lambda: X @ X, r"\(3, 4\) by \(3, 4\): 4 != 3"),
    "wrong layer width": (lambda: nn.Linear(5, 2)(X), r"\(2, 5\).*\(3, 4\).*last axes"),
    "channels last": (
        lambda: nn.Conv2d(1, 2, 3)(pb.ones(2, 8, 8, 1)),
        r"\(batch, 1, height, width\)",
    ),
    "float labels": (lambda: F.cross_entropy(X, LABELS.float()), r"astype\(int\)"),
    "a column of labels": (lambda: F.cross_entropy(X, LABELS[:, None]), r"shape \(3,\), not"),
    "logits for probabilities": (lambda: F.binary_cross_entropy(X, 0 * X), "with_logits"),
    "a loss class for a function": (lambda: nn.CrossEntropyLoss(X, LABELS), r"Loss\(\)\(\.\.\.\)"),
    "a layer class for a function": (lambda: nn.ReLU(X), r"nn\.ReLU\(\)\(\.\.\.\)"),
    "a recurrent layer's pair": (
        lambda: nn.Sequential(nn.GRU(4, 2), nn.Linear(2, 1))(X[:1]),
        r"output, _ = layer\(x\)",
    ),
    "one row in batch norm": (lambda: nn.BatchNorm1d(4)(X[:1]), r"\.eval\(\)"),
    "layers in a plain list": (layers_in_a_plain_list, "nn.ModuleList"),
    "replacing a parameter": (replacing_a_parameter, r"\.weight\.data = value"),
    "a model for its parameters": (lambda: optim.Adam(nn.Linear(4, 2)), r"model\.parameters\(\)"),
    "parameters not called": (
        lambda: optim.Adam(nn.Linear(4, 2).parameters),
        r"model\.parameters\(\)",
    ),
    "calling size": (lambda: X.size(0), r"x\.shape\[0\]"),
    "sizes for data": (lambda: nn.Parameter(pb.Tensor(2, 3)), r"pb\.empty"),
    "a GPU": (lambda: X.cuda(), "runs on 'cpu'"),
    "np.array of tensors": (lambda: np.array([weights().sum(), weights().sum()]), "np.stack"),
    "pb.tensor of tensors": (lambda: pb.tensor([weights().sum()]), "pb.asarray"),
    "math on a tensor": (lambda: pb.grad(math.exp)(1.0), "np.exp for math.exp"),
    "a second backward": (second_backward, "retain_graph=True"),
    "backward of a vector": (lambda: (2 * weights()).backward(), r"sum\(\)\.backward"),
    "backward with no history": (lambda: X.sum().backward(), "requires_grad=True"),
    "grad of a vector": (lambda: pb.grad(np.sin)(np.ones(3)), "pb.jacobian"),
    "if under jit": (lambda: pb.jit(lambda x: x if x.sum() > 0 else -x)(X), "pb.where or pb.cond"),
    "item under jit": (lambda: pb.jit(lambda x: x.sum().item())(X), "Return it"),
    "a mask under jit": (lambda: pb.jit(lambda x: x[x > 0])(X), r"pb\.where\(mask"),
    "NumPy's generator under jit": (
        lambda: pb.jit(lambda x: x + np.random.rand())(X),
        "Use pb.random",
    ),
    "keeping a compiled loss": (keeping_a_compiled_loss, "Return it from the function"),
}


@pytest.mark.parametrize("name", EXPLAINED)
def test_the_error_says_what_to_write(name):
    mistake, advice = EXPLAINED[name]
    with pytest.raises((TypeError, ValueError, pb.GradientError, pb.CaptureError), match=advice):
        mistake()


def test_a_forgotten_super_init_works():
    class Forgetful(nn.Module):
        def __init__(self):
            self.layer = nn.Linear(4, 2)

        def forward(self, x):
            return self.layer(x)

    model = Forgetful()
    model(X).sum().backward()
    assert [*model.parameters()][1].grad.tolist() == [3, 3]


def test_dim_for_axis_works():
    assert X.sum(dim=1).tolist() == pb.sum(X, axis=1).tolist() == [6, 22, 38]


def test_float64_and_integer_arrays_work_in_a_float32_model():
    model = nn.Linear(2, 1)
    assert model(np.ones(2)).tolist() == model(np.ones(2, np.uint8)).tolist()
    assert model(np.ones(2)).dtype == np.float32


def test_updating_a_leaf_without_no_grad_or_zero_grad_works():
    w = weights()
    for _ in range(2):
        (w * w).sum().backward()
        w -= 0.25 * w.grad
    assert w.tolist() == [0.25, 0.5]


def test_writing_in_place_before_backward_works():
    w = weights()
    y = w.exp()
    y += 1
    y.sum().backward()
    assert w.grad.tolist() == pytest.approx([math.e, math.e**2])


def test_a_target_that_broadcasts_warns():
    with pytest.warns(UserWarning, match="Give both one shape"):
        F.mse_loss(X[:, :1], X[:, 0])
