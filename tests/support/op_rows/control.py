"""Rows for control flow, `checkpoint`, `Function` and the lifted functions."""

import numpy as np

import pullback as pb
from support.op_table import Row, normal


def python_scan(f, carry, xs, reverse=False):
    ys = []
    for x in xs[::-1] if reverse else xs:
        carry, y = f(carry, x)
        ys.append(y)
    return carry, np.stack(ys[::-1] if reverse else ys)


def recurrence(scan, **options):
    def run(w, h, xs):
        return scan(lambda h, x: (np.tanh(w @ h + x), np.sin(h) * x), h, xs, **options)

    return run


captured = pb.checkpoint  # outside a capture, cond and while_loop are plain Python


def branches(cond):
    return lambda p, x, y: cond(p > 0, lambda x: np.sin(x) * y * p, lambda x: x * x, x)


def growing(while_loop, **options):
    def run(x, rate):
        factor = 1.5 + np.tanh(rate) ** 2
        return while_loop(lambda v: np.sum(v * v) < 30, lambda v: v * factor, 1 + x * x, **options)

    return run


def python_while(test, body, value):
    while test(value):
        value = body(value)
    return value


def unbounded(x):
    """A loop on no differentiated value, since reverse mode could not go through it."""
    return x * pb.while_loop(lambda n: n < 5, lambda n: n + 2, 0).astype(x.dtype)


class ScaledExp(pb.Function):
    @staticmethod
    def forward(ctx, x, scale):
        y = np.exp(x)
        ctx.save_for_backward(scale, y)
        return scale * y, y

    @staticmethod
    def backward(ctx, grad, grad_y):
        scale, y = ctx.saved_tensors
        return (grad * scale + grad_y) * y, grad * y


class SavesMore(pb.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.slope = np.cos(x)
        return np.sin(x)

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.slope


def block(x, w):
    return np.tanh(x @ w) * np.sum(x), x * 2


def fold(total, x):
    return np.sin(total) * x


ROWS = [
    *(
        Row(
            "scan",
            normal(2, 2),
            normal(2),
            normal(3, 2),
            function=recurrence(pb.scan, reverse=reverse),
            expect=recurrence(python_scan, reverse=reverse),
        )
        for reverse in (False, True)
    ),
    Row(
        "cond",
        normal(),
        normal(2),
        normal(2),
        function=captured(branches(pb.cond)),
        expect=branches(lambda p, yes, no, x: yes(x) if p else no(x)),
    ),
    Row(
        "while_loop",
        normal(2),
        normal(),
        function=captured(growing(pb.while_loop, max_steps=6)),
        expect=growing(python_while),
    ),
    Row("while_loop", normal(2), function=captured(unbounded), expect=lambda x: x * 6),
    Row("checkpoint", normal(2, 3), normal(3, 2), function=pb.checkpoint(block), expect=block),
    Row(
        "Function",
        normal(3),
        normal(),
        function=ScaledExp.apply,
        expect=lambda x, scale: (scale * np.exp(x), np.exp(x)),
    ),
    Row("Function", normal(3), function=SavesMore.apply, expect=np.sin, order=1),
    Row("map", normal(2, 2), function=lambda x: pb.map(np.sin, x), expect=np.sin),
    Row(
        "zip_with",
        normal(2, 1),
        normal(2),
        function=lambda x, y: pb.zip_with(fold, x, y),
        expect=fold,
    ),
    Row(
        "reduce",
        normal(3),
        normal(),
        function=lambda xs, init: pb.reduce(fold, xs, init),
        expect=lambda xs, init: fold(fold(fold(init, xs[0]), xs[1]), xs[2]),
    ),
]
