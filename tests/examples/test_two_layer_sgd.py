import numpy as np
import pytest

from examples.two_layer_sgd import train
from pullback.data import load_mnist


@pytest.mark.shared
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("compiled", [False, True])
def test_the_published_result(shared_data, dtype, compiled):
    data = load_mnist(shared_data / "mnist")
    norm1, norm2, loss, error = train(data.train_images, data.train_labels, dtype, compiled)
    assert (norm1, norm2) == pytest.approx((28.43779, 10.45510), abs=1e-4)
    assert (loss, error) == pytest.approx((0.1977, 0.0601), abs=2e-4)
