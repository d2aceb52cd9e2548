"""The sizes and starting numbers of each kind of workload, the same for every library.

Weights are in PyTorch's layouts and in the order of `model.parameters()`. `scale` multiplies
the batch, or the length where there is no batch.
"""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np


@dataclass
class Problem:
    """What a library needs to build its step.

    Attributes:
        kind: The function that builds the step, in each `with_<library>` module.
        inputs: The arrays that each step is given.
        weights: The starting values of what is trained.
        optimizer: Its name in `optim`.
        lr: The learning rate.
        flops: The arithmetic of one step's matrix products and convolutions.
        options: Whatever else this kind needs.
    """

    kind: str
    inputs: tuple
    weights: list = field(default_factory=list)
    optimizer: str = "SGD"
    lr: float = 0.01
    flops: float = 0
    options: dict = field(default_factory=dict)


class Conv(NamedTuple):
    """A convolution, followed by a ReLU and perhaps a 2×2 max pool."""

    channels: int
    kernel: int
    stride: int = 1
    padding: int = 0
    pool: bool = False


def _layer(rng, *shape, dtype=np.float32, gain=1.0):
    """A weight of this shape and its bias."""
    bound = 1 / np.sqrt(np.prod(shape[1:]))
    weight, bias = rng.uniform(-bound, bound, shape), rng.uniform(-bound, bound, shape[0])
    return [(gain * weight).astype(dtype), bias.astype(dtype)]


def _dense(rng, widths, **options):
    return [w for n, m in pairwise(widths) for w in _layer(rng, m, n, **options)]


def _training_flops(products):
    """From each layer's multiply-adds. The first layer's input needs no gradient."""
    return 2 * (3 * sum(products) - products[0])


def classifier(scale, batch, widths, convs=(), image=None, optimizer="SGD", dtype=np.float32):
    """Convolutions, if any, then dense layers of these widths, under cross-entropy."""
    rng, batch = np.random.default_rng(0), batch * scale
    weights, products, shape = [], [], image
    for conv in convs:
        weights += _layer(rng, conv.channels, shape[0], conv.kernel, conv.kernel, dtype=dtype)
        side = (shape[1] + 2 * conv.padding - conv.kernel) // conv.stride + 1
        products.append(weights[-2].size * side * side)
        side = side // 2 if conv.pool else side
        shape = (conv.channels, side, side)
    weights += _dense(rng, widths, dtype=dtype)
    products += [n * m for n, m in pairwise(widths)]
    x = rng.standard_normal((batch, *(image or widths[:1])), dtype=dtype)
    inputs = (x, rng.integers(widths[-1], size=batch))
    lr = 1e-3 if optimizer == "Adam" else 0.01
    options = {"widths": widths, "convs": convs}
    flops = batch * _training_flops(products)
    return Problem("classifier", inputs, weights, optimizer, lr, flops, options)


def gpt(scale, batch=12, length=64, width=128, heads=4, blocks=4, tokens=65):
    """Next-token prediction by pre-norm causal blocks, with the output tied to the embedding."""
    rng, batch = np.random.default_rng(0), batch * scale

    def norm():
        return [np.ones(width, np.float32), np.zeros(width, np.float32)]

    weights = [0.02 * rng.standard_normal((n, width), dtype=np.float32) for n in (tokens, length)]
    for _ in range(blocks):
        weights += norm() + _layer(rng, 3 * width, width) + _layer(rng, width, width)
        weights += norm() + _dense(rng, (width, 4 * width, width))
    weights += norm()
    text = rng.integers(tokens, size=(batch, length + 1))
    per_token = blocks * (12 * width * width + 2 * length * width) + width * tokens
    options = {"length": length, "width": width, "heads": heads, "blocks": blocks, "tokens": tokens}
    inputs = (text[:, :-1].copy(), text[:, 1:].copy())
    return Problem("gpt", inputs, weights, "Adam", 1e-3, 6 * batch * length * per_token, options)


def lstm(scale, steps=50, batch=16, width=64):
    """Regression on an LSTM's outputs. The weights are the input's, the state's and one bias."""
    rng, steps = np.random.default_rng(0), steps * scale
    weights = [_layer(rng, 4 * width, width)[0], *_layer(rng, 4 * width, width)]
    xs, targets = rng.standard_normal((2, steps, batch, width), dtype=np.float32)
    flops = steps * batch * _training_flops([4 * width * width] * 2)
    return Problem("lstm", (xs, 0.1 * targets), weights, lr=1.0, flops=flops)


def pinn(scale, points=10_000, width=20, layers=8):
    """The squared residual of Burgers' equation at random points."""
    rng, points = np.random.default_rng(0), points * scale
    widths = (2, *[width] * layers, 1)
    x, t = rng.uniform([-1, 0], 1, (points, 2)).T.astype(np.float32, order="C")
    # The value takes one pass, its slopes one more, the curvature two; training triples them.
    flops = 2 * 3 * 4 * points * sum(n * m for n, m in pairwise(widths))
    weights = _dense(rng, widths, gain=np.sqrt(3))
    return Problem("pinn", (x, t), weights, flops=flops, options={"widths": widths})


def _gradient(formula, *inputs, **options):
    """The value of a function in `formulas`, and its gradient in the first input."""
    return Problem("gradient", inputs, options={"formula": formula, **options})


def rosenbrock(scale, size=1_000_000):
    return _gradient("rosenbrock", np.random.default_rng(0).uniform(-2, 2, size * scale))


def ode(scale, steps=1000, unrolled=False):
    observed = np.random.default_rng(0).uniform(0.5, 3, (steps * scale, 2))
    rates = np.array([1.5, 1.0, 3.0, 1.0])
    return _gradient("lotka_volterra", rates, observed, unrolled=unrolled)


def mixture(scale, points=20_000, components=12, dimensions=6):
    rng = np.random.default_rng(0)
    parameters = 0.5 * rng.standard_normal((2, components, dimensions))
    return _gradient("mixture", parameters, rng.standard_normal((points * scale, dimensions)))


def stencil(scale, side=256, steps=10):
    rng = np.random.default_rng(0)
    start, goal = rng.uniform(-1, 1, (2, side * scale, side)).astype(np.float32)
    return _gradient("allen_cahn", start, goal, np.full(steps, 0.1, np.float32))


def small_ops(scale, ops=300):
    return Problem("small_ops", (np.linspace(0.1, 0.8, 8 * scale),), options={"ops": ops})
