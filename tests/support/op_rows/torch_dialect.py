"""The primitive behind the `autograd.Function` of `pullback.torch`."""

import numpy as np

import pullback as pb
import pullback.torch as torch
from pullback.core.tensor import value_of, wrap
from support.op_table import Row, normal


class Wave(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, y):
        ctx.save_for_backward(x, y)
        ctx.save_for_forward(x, y)
        return x.sin() * y

    @staticmethod
    def backward(ctx, g):
        x, y = ctx.saved_tensors
        return g * x.cos() * y, g * x.sin()

    @staticmethod
    def jvp(ctx, dx, dy):
        x, y = ctx.saved_tensors
        return dx * x.cos() * y + dy * x.sin()


def wave(x, y):
    result = Wave.apply(pb.asarray(x), pb.asarray(y))
    return wrap(value_of(result), result._node)  # the table speaks NumPy


ROWS = [
    Row("torch_function", normal(3), normal(3), function=wave, expect=lambda x, y: np.sin(x) * y)
]
