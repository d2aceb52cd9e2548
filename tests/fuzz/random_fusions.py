"""Seeded pairs of elementwise ops on raw operands, fused into something that combines lanes.

The other programs keep operands inside each op's domain. Here the zeros in a vector's spare lanes
reach the ops as they are, and whatever those make of them must stay out of the result.
"""

import numpy as np

import pullback as pb
from fuzz.random_calls import assert_close

UNARY = [
    "negative", "square", "abs", "sign", "reciprocal", "sqrt", "exp", "expm1", "log", "log1p",
    "tanh", "sin", "cos", "arctan", "log2", "positive",
]  # fmt: skip
BINARY = [
    "add", "subtract", "multiply", "divide", "divide", "maximum", "minimum", "fmod", "remainder",
    "floor_divide", "copysign", "logaddexp", "power", "arctan2", "hypot",
]  # fmt: skip
CONSUMERS = {
    "sum": lambda z, axis: z.sum(axis),
    "prod": lambda z, axis: np.prod(1 + np.tanh(z) / z.size, axis),
    "max": lambda z, axis: z.max(axis),
    "min": lambda z, axis: z.min(axis),
    "cumsum": lambda z, axis: z.cumsum(axis),
    "any": lambda z, axis: np.isnan(z).any(axis),
    "all": lambda z, axis: (z != 0).all(axis),
    "count": lambda z, axis: np.isfinite(z).sum(axis),
    "matvec": lambda z, axis: z @ np.linspace(1, 2, z.shape[1], dtype=z.dtype),
    "gram": lambda z, axis: z.T @ z,
}


def check(seed):
    rng = np.random.default_rng(seed)
    dtype, step = rng.choice([np.float32, np.float64]), rng.choice([1, 1, 1, -1, 2, 3])
    shape = rng.choice([1, 3, 9, 32]), rng.choice([0, 4, 8, 16, 32, 64, 1024]) + rng.integers(1, 4)
    operands = rng.uniform(0.5, 2, (2, shape[0], shape[1] * abs(step))).astype(dtype)
    inner, outer = rng.choice(BINARY), rng.choice([*UNARY, *BINARY[:7]])
    consumer, axis = rng.choice([*CONSUMERS, "sum", "sum"]), rng.choice([1, 1, 0, None])
    if is_half := rng.random() < 0.25:
        operands = operands.astype(dtype := rng.choice([pb.float16, pb.bfloat16]))

    def f(x, y):
        x, y = x[:, ::step], y[:, ::step]
        z = getattr(np, inner)(x, y)
        z = getattr(np, outer)(z) if outer in UNARY else getattr(np, outer)(z, y)
        return [CONSUMERS[consumer](z, axis)]

    try:
        tolerance = 1e-4 if dtype == np.float32 else 1e-11
        if is_half:  # whose sums NumPy would round at each step
            pair = [g(*map(pb.asarray, operands))[0].double() for g in (pb.jit(f), f)]
            assert_close(pair[:1], pair[1:], 4 * float(pb.finfo(dtype).eps), "against eager")
            return
        if consumer == "prod":  # each factor rounds, in NumPy too
            tolerance += np.prod(shape) * np.finfo(dtype).eps
        assert_close(pb.jit(f)(*operands), f(*operands), tolerance, "compiled against NumPy")
    except Exception as error:
        error.add_note(f"{consumer}({outer}({inner}), {axis}), {operands.dtype}{operands.shape}")
        raise
