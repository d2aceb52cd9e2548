"""Public functions are pickled by name."""

import pickle

import numpy as np
import pytest

import pullback as pb


@pytest.mark.parametrize("module", [pb, pb.special, pb.linalg, pb.fft], ids=lambda x: x.__name__)
def test_every_public_function_comes_back_as_itself(module):
    functions = [x for name in module.__all__ if callable(x := getattr(module, name))]
    assert [f for f in functions if pickle.loads(pickle.dumps(f)) is not f] == []


def test_a_module_may_hold_one():
    layer = pb.nn.Linear(2, 2)
    layer.steps = [pb.tanh, pb.special.erf, pb.add.reduce]
    steps = pickle.loads(pickle.dumps(layer)).steps
    assert steps[:2] == [pb.tanh, pb.special.erf]
    assert steps[2](np.ones(3)).item() == 3
