"""Weights that are computed from other tensors."""

import copy

import numpy as np
import pytest

import pullback as pb
from pullback import nn, optim
from pullback.nn import utils
from pullback.nn.utils import parametrizations, parametrize

X = np.sin(np.arange(12.0)).reshape(4, 3)


class Doubled(nn.Module):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return 2 * x

    def right_inverse(self, x):
        return x / 2


def test_a_parametrization_is_registered_assigned_to_and_removed():
    layer = nn.Linear(3, 2)
    weight, before = layer.weight, layer(X).tolist()
    parametrize.register_parametrization(layer, "weight", doubled := Doubled())
    assert list(layer.state_dict()) == ["bias", "parametrizations.weight.original"]
    assert (layer(X).tolist(), type(layer).__name__) == (before, "ParametrizedLinear")
    layer.weight = np.ones((2, 3))
    assert layer.parametrizations.weight.original is weight and weight.mean().item() == 0.5
    calls, twin = doubled.calls, copy.deepcopy(layer)
    with parametrize.cached():
        layer(X), layer(X)
    assert doubled.calls == calls + 1
    parametrize.remove_parametrizations(layer, "weight")
    assert type(layer) is nn.Linear and layer.weight is weight
    assert layer(X).tolist() == twin(X).tolist()


def test_a_parametrization_that_changes_the_shape_is_refused():
    layer = nn.Linear(3, 2)
    with pytest.raises(ValueError, match="unsafe"):
        parametrize.register_parametrization(layer, "weight", nn.Flatten(0))
    assert list(layer.state_dict()) == ["weight", "bias"]


def test_weight_norm_keeps_the_value_and_the_newer_form_loads_the_older():
    layer = nn.Linear(3, 2)
    before, weight = layer(X).numpy(), layer.weight.numpy()
    utils.weight_norm(layer)
    np.testing.assert_allclose(layer.weight_g.numpy()[:, 0], np.linalg.norm(weight, axis=1), 1e-6)
    newer = parametrizations.weight_norm(nn.Linear(3, 2))
    newer.load_state_dict(layer.state_dict())
    for module in (layer, newer, utils.remove_weight_norm(copy.deepcopy(layer))):
        np.testing.assert_allclose(module(X).numpy(), before, atol=1e-6)


@pytest.mark.parametrize("norm", [utils.spectral_norm, parametrizations.spectral_norm])
def test_spectral_norm_nears_a_largest_singular_value_of_one(norm):
    layer = nn.Linear(3, 2).double()
    layer.weight.data = np.array([[5.0, 1, 0], [0, 2, 1]])
    norm(layer)
    for _ in range(20):
        layer(X)
    assert np.linalg.norm(layer.weight.numpy(), 2) == pytest.approx(1)


@pytest.mark.parametrize("how", ["matrix_exp", "cayley", "householder"])
def test_an_orthogonal_weight_stays_so(how):
    layer = parametrizations.orthogonal(nn.Linear(3, 2).double(), orthogonal_map=how)
    layer.weight = wanted = np.array([[0.6, 0, 0.8], [0, -1, 0]])
    np.testing.assert_allclose(layer.weight.numpy(), wanted, atol=1e-12)
    (layer(X) ** 2).sum().backward()
    optim.SGD(layer.parameters(), lr=0.1).step()
    weight = layer.weight.numpy()
    np.testing.assert_allclose(weight @ weight.T, np.eye(2), atol=1e-12)
    assert abs(weight - wanted).max() > 0.01


def test_compiled_training_equals_eager():
    def history(run):
        pb.manual_seed(0)
        norms = (utils.weight_norm, utils.spectral_norm, parametrizations.spectral_norm)
        model = nn.Sequential(*(norm(nn.Linear(3, 3, False).double()) for norm in norms))
        optimizer = optim.SGD(model.parameters(), lr=0.1)

        def step():
            optimizer.zero_grad()
            pb.sin(model(X)).sum().backward()
            optimizer.step()

        step = run(step)
        for _ in range(5):
            step()
        return pb.concatenate([*model.state_dict().values(), model[1].weight], None)

    eager, compiled = history(lambda f: f), history(pb.jit)
    np.testing.assert_allclose(compiled.numpy(), eager.numpy(), atol=1e-12)


@pytest.mark.parametrize(
    ("first", "fuse"),
    [(nn.Linear(3, 2), utils.fuse_linear_bn_eval), (nn.Conv1d(3, 2, 1), utils.fuse_conv_bn_eval)],
)
def test_a_fused_layer_equals_the_two(first, fuse):
    model, x = (
        nn.Sequential(first, nn.BatchNorm1d(2)),
        X if first.weight.ndim == 2 else X[..., None],
    )
    model(x)
    np.testing.assert_allclose(fuse(*model.eval())(x).numpy(), model(x).numpy(), atol=1e-6)
