"""Pruning."""

import numpy as np
import pytest

import pullback as pb
from pullback import nn, optim
from pullback.nn.utils import prune

WEIGHT = np.array([[1, -9, 3], [-4, 5, 0.5], [2, 7, -8]], np.float32)


def layer():
    made = nn.Linear(3, 3)
    made.weight.data = WEIGHT
    return made


def test_each_pruning_takes_its_share_of_what_is_left():
    model = prune.l1_unstructured(layer(), "weight", 2)
    assert model.weight_mask.tolist() == [[0, 1, 1], [1, 1, 0], [1, 1, 1]]
    prune.ln_structured(model, "weight", 1, n=1, dim=1)
    assert model.weight_mask.tolist() == [[0, 1, 1], [0, 1, 0], [0, 1, 1]]
    prune.l1_unstructured(model, "weight", 0.4)
    assert model.weight.tolist() == [[0, -9, 0], [0, 0, 0], [0, 7, -8]]
    prune.random_structured(model, "weight", 0.5, dim=0)
    assert model.weight_mask.any(axis=1).sum() == 1
    assert list(model.state_dict()) == ["bias", "weight_orig", "weight_mask"]


def test_parameters_are_pruned_together():
    first, second = layer(), prune.custom_from_mask(layer(), "weight", abs(WEIGHT) > 3)
    prune.global_unstructured(
        [(first, "weight"), (second, "weight")], prune.L1Unstructured, amount=6
    )
    assert (first.weight_mask.numpy() == (abs(WEIGHT) > 4)).all()
    assert (second.weight_mask == first.weight_mask).all()


@pytest.mark.parametrize("wrap", [lambda f: f, pb.jit])
def test_training_leaves_the_zeros_and_removal_keeps_the_parameter(wrap):
    model = layer()
    weight, optimizer = model.weight, optim.SGD(model.parameters(), 0.25)
    prune.l1_unstructured(model, "weight", 4)

    @wrap
    def step():
        optimizer.zero_grad()
        model(np.ones(3)).sum().backward()
        optimizer.step()

    step(), step()
    assert prune.is_pruned(nn.Sequential(model))
    assert prune.remove(model, "weight").weight is weight and not prune.is_pruned(model)
    np.testing.assert_allclose(weight.numpy(), (WEIGHT - 0.5) * (abs(WEIGHT) > 3))


@pytest.mark.parametrize(
    ("name", "amount", "message"),
    [("weight", 1.5, "from 0 to 1"), ("weight", 10, "only 9"), ("other", 1, "no parameter")],
)
def test_a_refusal_changes_nothing(name, amount, message):
    with pytest.raises(ValueError, match=message):
        prune.random_unstructured(model := layer(), name, amount)
    assert list(model.state_dict()) == ["weight", "bias"]
