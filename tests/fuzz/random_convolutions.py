"""Convolutions of any form, and their derivatives. On whole numbers, every method is exact."""

import numpy as np

import pullback as pb
from pullback.nn import functional as F


def _whole(rng, shape, dtype):
    return rng.integers(-3, 4, shape).astype(dtype)


def _layer(rng):
    """A function of an image and a weight, and their shapes."""

    def pick(*options):
        return options[rng.integers(len(options))]

    rank, groups, is_transposed = pick(1, 2, 2, 2, 3), pick(1, 1, 2, 5, 17), pick(0, 0, 0, 1)
    inputs, outputs = (pick(1, 1, 2) if groups > 1 else pick(1, 3, 18, 53) for _ in range(2))
    usual = pick(3, 3, 3, 5, None) if rank < 3 else pick(3, None)
    sizes = [usual or pick(1, 2, 3, 4) for _ in range(rank)]
    stride, dilation = ([pick(*[1] * often, 2) for _ in sizes] for often in (3, 7))
    padding = [pick(0, 1, *[size // 2] * 4) for size in sizes]
    is_tiny = pick(False, True)
    sides = [pick(1, 2, 2, 3) if is_tiny else pick(3, 4, 7, 10) for _ in sizes]
    spans = [(size - 1) * gap + 1 for size, gap in zip(sizes, dilation)]
    options = {"stride": stride, "dilation": dilation, "groups": groups}
    if is_transposed:
        padding = [min(p, (span - 1) // 2) for p, span in zip(padding, spans)]
        convolve, weight = getattr(F, f"conv_transpose{rank}d"), (groups * inputs, outputs)
    else:
        sides = [max(n, span - 2 * p) for n, span, p in zip(sides, spans, padding)]
        convolve, weight = getattr(F, f"conv{rank}d"), (groups * outputs, inputs)
    batch = pick((), (1,), (3,), (16,), (19,))
    return (
        lambda x, w: convolve(x, w, padding=padding, **options),
        (*batch, groups * inputs, *sides),
        (*weight, *sizes),
    )


def check(seed):
    rng = np.random.default_rng(seed)
    convolve, *shapes = _layer(rng)
    dtype, way = rng.choice([np.float32, np.float64]), rng.integers(5)
    x, w = (_whole(rng, shape, dtype) for shape in shapes)
    g = _whole(rng, convolve(x, w).shape, dtype)

    def slopes(x, w):
        y, back = pb.vjp(convolve, x, w)
        return y, *back(g)

    if way == 0:  # a weight that is prepared once
        weight = pb.Tensor(w)
        f, args = lambda x: slopes(x, weight)[:2], [x]
    elif way == 1:
        axes = [(0, None), (None, 0), (0, 0)][rng.integers(3)]
        f = pb.vmap(slopes, axes)
        args = [y if axis is None else np.stack([y, 1 - y]) for y, axis in zip((x, w), axes)]
    elif way == 2:
        f, args = lambda x, w: pb.jvp(slopes, (x, w), (1 - x, w * w))[1], [x, w]
    else:
        f, args = slopes, [x, w]
    for ours, wanted in zip(pb.jit(f)(*args), f(*args), strict=True):
        np.testing.assert_array_equal(np.asarray(ours), np.asarray(wanted))
