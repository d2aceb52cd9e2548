import numpy as np
import pytest

import pullback as pb
from pullback import nn


class Layer(nn.Module):
    def __init__(self, prepare):
        super().__init__()
        self.values = nn.Parameter(np.ones(2))
        self.matrix = pb.sparse.coo_array((prepare(self.values), ([0, 1], [1, 0])), (2, 2))

    def forward(self, x):
        return (self.matrix @ x).sum()


def slope(layer):
    return pb.grad(lambda v: pb.functional_call(layer, {"values": v}, np.array([3.0, 5.0])))


def test_functional_call_reaches_the_values_of_a_stored_matrix():
    layer = Layer(lambda values: values)
    assert slope(layer)(np.zeros(2)).tolist() == [5, 3]
    assert layer.matrix.data is layer.values


def test_a_stored_matrix_of_computed_values_is_refused():
    with pytest.raises(pb.GradientError, match="Build it in forward"):
        slope(Layer(np.exp))(np.zeros(2))
