"""The networks and optimizers that `pullback train` offers."""

import math
from enum import StrEnum

from pullback import nn, optim


class ModelName(StrEnum):
    MLP = "mlp"
    CNN = "cnn"


class OptimizerName(StrEnum):
    ADAM = "adam"
    ADAMW = "adamw"
    RMSPROP = "rmsprop"
    SGD = "sgd"


def make_model(name: ModelName, shape: tuple[int, ...], classes: int) -> nn.Module:
    """A classifier for inputs of shape (count, 1, *shape): images, or a table's rows."""
    if name == ModelName.MLP:
        return nn.Sequential(
            nn.Flatten(),
            nn.Linear(math.prod(shape), 512), nn.ReLU(),
            nn.Linear(512, 256), nn.ReLU(),
            nn.Linear(256, 128), nn.ReLU(),
            nn.Linear(128, classes),
        )  # fmt: skip
    if len(shape) != 2:
        raise ValueError(
            "--model cnn needs images of one channel. For these data, use --model mlp."
        )
    height, width = shape
    # Each convolution takes 4 off a side, and each pool halves it.
    rows, columns = (((side - 4) // 2 - 4) // 2 for side in (height, width))
    if min(rows, columns) < 1:
        raise ValueError(f"--model cnn needs images of at least 16 by 16, not {height} by {width}.")
    return nn.Sequential(
        nn.Conv2d(1, 16, 5), nn.ReLU(), nn.MaxPool2d(2),
        nn.Conv2d(16, 32, 5), nn.ReLU(), nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(32 * rows * columns, 128), nn.ReLU(),
        nn.Linear(128, classes),
    )  # fmt: skip


def make_optimizer(name: OptimizerName, model: nn.Module) -> optim.Optimizer:
    """That optimizer, at a learning rate that suits it."""
    kind, lr = {
        OptimizerName.ADAM: (optim.Adam, 1e-3),
        OptimizerName.ADAMW: (optim.AdamW, 1e-3),
        OptimizerName.RMSPROP: (optim.RMSprop, 1e-3),
        OptimizerName.SGD: (optim.SGD, 0.1),
    }[name]
    return kind(model.parameters(), lr=lr)
