import pytest

from examples.physics_informed import largest_error, train


def test_it_converges_to_the_known_solution():
    layers, loss = train()
    assert loss < 1e-3
    assert largest_error(layers) < 1e-3


@pytest.mark.slow
def test_eager_takes_the_same_steps():
    assert train(5, compiled=False)[1] == pytest.approx(train(5)[1], rel=1e-6)
