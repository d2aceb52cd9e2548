"""The examples that build static graphs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from examples import gradient_penalty, static_graph_mnist


def test_chained_gradients_take_the_jit_steps_with_no_more_matmuls():
    images, labels = (x[:32] for x in static_graph_mnist.load("sample"))
    initial = static_graph_mnist.initial_layers(np.random.default_rng(0))
    network, step = static_graph_mnist.StaticNetwork(initial), static_graph_mnist.jit_step(initial)
    losses = [(network.step(images, labels), step(images, labels).item()) for _ in range(4)]
    assert_allclose(*np.transpose(losses), rtol=1e-5)
    assert losses[-1][0] < losses[0][0]
    equations = network._train._last.compiled._last_program.graph.equations
    assert sum(x.primitive.name == "contract" for x in equations) == 4 + 4 + 3


@pytest.mark.long
@pytest.mark.shared
def test_thirty_epochs_reach_the_published_accuracy(shared_data):
    accuracy = static_graph_mnist.train(*static_graph_mnist.load(shared_data / "mnist"))
    assert accuracy == pytest.approx(0.936, abs=0.005)


def test_the_penalty_holds_the_slope_and_the_gap_finds_the_distance():
    gap, slope = gradient_penalty.train()
    assert gap == pytest.approx(5, abs=0.3) and slope == pytest.approx(1, abs=0.06)
    assert gradient_penalty.train(weight=0.0)[1] > 2
