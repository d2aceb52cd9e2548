"""Seeded random chains of ops, written once for NumPy and Pullback alike.

A program is a list of steps. Each takes a namespace and the values so far, and makes a new value
or writes to an old one.
"""

import numpy as np

import pullback as pb
from fuzz import random_calls

SIZES = [1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 16, 17, 33]
SMOOTH = {
    "tanh": lambda xp, x: xp.tanh(x),
    "exp": lambda xp, x: xp.exp(xp.tanh(x)),
    "log": lambda xp, x: xp.log(x * x + 1),
    "sqrt": lambda xp, x: xp.sqrt(x * x + 0.5),
    "sin": lambda xp, x: xp.sin(xp.tanh(x) * 4),
    "cos": lambda xp, x: xp.cos(xp.tanh(x) * 4),
    "log1p": lambda xp, x: xp.log1p(x * x),
    "expm1": lambda xp, x: xp.expm1(xp.tanh(x)),
    "cube": lambda xp, x: xp.tanh(x) ** 3,
    "affine": lambda xp, x: 0.5 - x * 0.75,
    "inverse": lambda xp, x: 1 / (x * x + 1),
    "abs": lambda xp, x: abs(x + 0.123),
    "negative": lambda xp, x: -x,
}
BINARY = {
    "add": lambda xp, x, y: x + y,
    "subtract": lambda xp, x, y: x - y * 0.5,
    "multiply": lambda xp, x, y: x * xp.tanh(y),
    "divide": lambda xp, x, y: x / (y * y + 1),
    "maximum": lambda xp, x, y: xp.maximum(x, y + 0.137),
    "minimum": lambda xp, x, y: xp.minimum(x, y - 0.291),
    "logaddexp": lambda xp, x, y: xp.logaddexp(x, y),
    "where": lambda xp, x, y: xp.where(x > y + 0.173, x, y + 0.173),
    "power": lambda xp, x, y: (xp.tanh(x) + 2) ** xp.tanh(y),
}
# These are exact, so they run on any dtype, NaN and infinity included.
EXACT = [
    "add", "subtract", "multiply", "maximum", "minimum", "equal", "not_equal", "less",
    "greater_equal", "logical_and", "logical_or", "logical_xor", "bitwise_and", "bitwise_or",
    "bitwise_xor", "left_shift", "right_shift", "floor_divide", "remainder", "divide",
]  # fmt: skip
EXACT_UNARY = [
    "abs",
    "negative",
    "sign",
    "invert",
    "logical_not",
    "isnan",
    "isfinite",
    "floor",
    "ceil",
    "rint",
    "square",
]
DTYPES = [
    "bool",
    "int8",
    "uint8",
    "int16",
    "int32",
    "uint32",
    "int64",
    "uint64",
    "float32",
    "float64",
]


class Generator:
    """Draws a program, running it in NumPy as it goes to learn the shapes."""

    smooth, binary, dtypes, may_be_exact = SMOOTH, BINARY, ("float32", "float64"), True

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        # An exact program has any dtypes and special values, but no rounding.
        self.exact = self.may_be_exact and seed % 3 == 0
        self.dtype = np.dtype(self.dtypes[seed % 4 != 1])
        self.inputs = [self.array(self.shape()) for _ in range(rng.integers(1, 4))]
        self.values = [np.array(x) for x in self.inputs]
        self.steps, self.names = [], []
        makers = [getattr(self, name) for name in dir(self) if name.startswith("make_")]
        makers += [
            self.make_unary,
            self.make_binary,
            self.make_binary,
            self.make_slice,
            self.make_product,
        ]
        for _ in range(rng.integers(2, 14)):
            maker, i = self.pick(makers), self.recent()
            if (step := maker(i, self.values[i])) is None:
                continue
            try:
                with np.errstate(all="ignore"):
                    value = np.array(step(np, self.values))
            except TypeError:
                continue  # NumPy has no such op for these dtypes
            if value.size <= 200_000 and value.ndim <= 5:
                self.steps.append(step)
                self.names.append(f"{maker.__name__}({i}) -> {value.dtype}{value.shape}")
                self.values.append(value)
        self.outputs = sorted({len(self.values) - 1, self.recent(), self.recent()})

    def run(self, xp, *inputs):
        values = list(inputs)
        for step in self.steps:
            values.append(step(xp, values))
        return [values[i] for i in self.outputs]

    def bounded(self, xp, x):
        return xp.tanh(x)

    def normal(self, shape, dtype):
        x = self.rng.normal(size=shape)
        return np.array(x + 1j * self.rng.normal(size=shape) if dtype.kind == "c" else x, dtype)

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def recent(self):
        return max(len(self.values) - int(self.rng.geometric(0.5)), 0)

    def shape(self):
        shape = [self.pick(SIZES) for _ in range(self.rng.integers(0, 4))]
        if shape and (luck := self.rng.random()) < 0.15:
            shape[self.rng.integers(len(shape))] = (
                0 if luck < 0.03 else self.pick([70, 130, 257, 1100])
            )
        return tuple(shape) if np.prod(shape) < 100_000 else (3, 5)

    def array(self, shape, dtype=None):
        rng = self.rng
        if not self.exact:
            x = self.normal(shape, self.dtype)
        else:
            x = np.array(rng.integers(-4, 5, size=shape)).astype(dtype or self.pick(DTYPES))
            if x.dtype.kind == "f" and rng.random() < 0.5:
                special = rng.choice([np.nan, np.inf, -np.inf, 0.5], size=shape)
                x = np.where(rng.random(shape) < 0.1, special, x).astype(x.dtype)
        return random_calls.in_any_layout(rng, x)

    def partner(self, i, shape):
        """A way to get a value that broadcasts to the shape."""
        fits = [
            j
            for j, y in enumerate(self.values)
            if y.ndim <= len(shape) and all(a in (1, b) for a, b in zip(y.shape[::-1], shape[::-1]))
        ]
        if fits and self.rng.random() < 0.7:
            j = self.pick(fits)
            return lambda values: values[j]
        own = [
            1 if self.rng.random() < 0.3 else n for n in shape[self.rng.integers(len(shape) + 1) :]
        ]
        constant = self.array(tuple(own), self.values[i].dtype)
        return lambda values: constant

    def axes(self, x):
        return tuple(int(i) for i in np.flatnonzero(self.rng.random(x.ndim) < 0.5))

    def basic_index(self, shape):
        index = []
        for size in shape:
            kind = self.rng.integers(7)
            low, high = sorted(int(i) for i in self.rng.integers(0, size + 1, 2))
            options = [
                slice(1, None),
                slice(None, -1),
                slice(low, high + 1),
                slice(None, None, self.pick([-1, 2, -2, 3])),
            ]
            index.append(
                options[kind]
                if kind < 4
                else low - size
                if kind == 4 and low < size
                else slice(None)
            )
            index += [None] * (self.rng.random() < 0.05)
        return (*index, ...)

    def fancy_index(self, shape):
        common = tuple(self.pick([1, 2, 3, 9]) for _ in range(self.rng.integers(0, 3)))
        return tuple(
            self.rng.integers(-size, size, common)
            if size and self.rng.random() < 0.5
            else slice(None)
            for size in shape
        )

    def make_unary(self, i, x):
        if self.exact:
            name = self.pick(EXACT_UNARY)
            return (
                None
                if name == "rint" and x.dtype.kind != "f"
                else lambda xp, v: getattr(xp, name)(v[i])
            )
        f = self.pick(list(self.smooth.values()))
        return lambda xp, v: f(xp, v[i])

    def make_binary(self, i, x):
        other = self.partner(i, x.shape)
        if self.exact:
            name = self.pick(EXACT)
            if name == "divide":  # signed zeros may differ, and a division would show it
                return lambda xp, v: v[i] / 4
            if name in ("floor_divide", "remainder"):
                return lambda xp, v: getattr(xp, name)(
                    v[i],
                    abs(other(v))
                    if x.dtype.kind == "f" or other(v).dtype.kind == "f"
                    else other(v),
                )
            return lambda xp, v: getattr(xp, name)(v[i], other(v))
        f = self.pick(list(self.binary.values()))
        return lambda xp, v: f(xp, v[i], other(v))

    def make_cast(self, i, x):
        dtype = self.pick(DTYPES if x.dtype.kind != "f" else ["bool", "float32", "float64"])
        return (lambda xp, v: v[i].astype(dtype)) if self.exact else None

    def make_reduction(self, i, x):
        axes, keepdims = self.axes(x), bool(self.rng.integers(2))
        names = (
            ["max", "min", "any", "all", "argmax", "argmin", "sum"]
            if self.exact
            else ["sum", "mean", "mean", "max", "prod"]
        )
        name = self.pick(names)
        if (x.size == 0 and name not in ("sum", "any", "all")) or (
            self.exact and name == "sum" and x.dtype.kind == "f"
        ):
            return None
        if name.startswith("arg"):
            axes = axes[0] if axes else None
        if name == "prod" and x.dtype == np.float32 and x.size > 2000:
            return None  # each factor rounds, and NumPy's own error passes the tolerance
        if name == "prod":
            return lambda xp, v: xp.prod(
                1 + self.bounded(xp, v[i]) / x.size, axis=axes, keepdims=keepdims
            )
        if name == "sum" and not self.exact:
            return lambda xp, v: xp.sum(v[i], axis=axes, keepdims=keepdims) / (1 + x.size**0.5)
        return lambda xp, v: getattr(xp, name)(v[i], axis=axes, keepdims=keepdims)

    def make_cumsum(self, i, x):
        if x.ndim == 0 or x.size > 2000 or (self.exact and x.dtype.kind == "f"):
            return None
        axis = int(self.rng.integers(x.ndim))
        return lambda xp, v: xp.cumsum(v[i], axis=axis)

    def make_transpose(self, i, x):
        order = tuple(int(axis) for axis in self.rng.permutation(x.ndim))
        return lambda xp, v: xp.transpose(v[i], order)

    def make_reshape(self, i, x):
        shape, left = [], x.size
        while left > 1 and len(shape) < 3 and self.rng.random() < 0.7:
            shape.append(self.pick([n for n in range(1, min(left, 64) + 1) if left % n == 0]))
            left //= shape[-1]
        shape.insert(self.rng.integers(len(shape) + 1), left)
        return lambda xp, v: v[i].reshape(shape)

    def make_broadcast(self, i, x):
        shape = (self.pick([1, 2, 5]), *(self.pick([1, 3]) if n == 1 else n for n in x.shape))
        return lambda xp, v: xp.broadcast_to(v[i], shape)

    def make_slice(self, i, x):
        index = self.basic_index(x.shape)
        return lambda xp, v: v[i][index]

    def make_gather(self, i, x):
        index = self.fancy_index(x.shape)
        return lambda xp, v: v[i][index]

    def make_repeated_gather(self, i, x):
        """Indices that the compiler knows to be equal along an axis."""
        if x.ndim == 0 or not len(x):
            return None
        shape, rows = (
            (self.pick([1, 3]), self.pick([4, 9, 32])),
            self.rng.integers(len(x), size=(3, 1)),
        )
        if self.rng.integers(2):
            return lambda xp, v: v[i][xp.zeros(shape, dtype=int)]
        return lambda xp, v: v[i][xp.broadcast_to(xp.asarray(rows[: shape[0]]), shape)]

    def make_join(self, i, x):
        other, axis = self.partner(i, x.shape), int(self.rng.integers(x.ndim + 1))
        join = "stack" if axis == x.ndim or self.rng.random() < 0.3 else "concatenate"
        return lambda xp, v: getattr(xp, join)(
            [v[i], xp.broadcast_to(other(v), x.shape), v[i]][: 2 + axis % 2], axis
        )

    def make_pad(self, i, x):
        widths = [tuple(int(n) for n in self.rng.integers(0, 3, 2)) for _ in x.shape]
        return (lambda xp, v: xp.pad(v[i], widths)) if x.ndim else None

    def make_write(self, i, x):
        kind = self.rng.integers(4)
        index = (self.basic_index if kind < 2 else self.fancy_index)(x.shape)
        other = self.partner(i, x[index].shape)
        if kind == 3 and self.exact and x.dtype.kind == "f":
            return None

        def step(xp, v):
            y, value = xp.array(v[i]), xp.array(other(v))
            value = value if value.dtype == y.dtype else (value > 0).astype(y.dtype)
            if kind == 1:
                view = y[index]
                view += value
            elif kind == 3:
                # NumPy's own broadcasting here misreads a row against a 2-D index.
                np.add.at(y, index, np.broadcast_to(value, y[index].shape) if xp is np else value)
            else:
                y[index] = value
            return y

        return step

    def make_product(self, i, x):
        if x.ndim == 0 or (self.exact and x.dtype.kind == "f"):
            return None
        kind, scale = self.rng.integers(4), 1 if self.exact else 1 / (1 + x.shape[-1] ** 0.5)
        if kind == 0 and x.ndim > 1 and x.shape[-1] < 300:
            return lambda xp, v: (
                xp.swapaxes(v[i], -1, -2) @ v[i] * (1 if self.exact else 1 / (1 + x.shape[-2]))
            )
        shape = (*x.shape[:-2][self.rng.integers(2) :], self.pick([*SIZES, 50, 100]), x.shape[-1])
        w = self.array(shape if np.prod(shape) < 200_000 else shape[-2:], x.dtype)
        if kind == 1:
            return lambda xp, v: v[i] @ w.reshape(-1, x.shape[-1])[0] * scale if w.size else v[i]
        w = np.swapaxes(w, -1, -2)
        w = w.copy() if kind == 2 else w
        return lambda xp, v: v[i] @ w * scale

    def make_convolution(self, i, x):
        if self.exact or x.ndim != 3 or not x.size or x.size > 5000:
            return None
        size, stride, padding = (self.pick(options) for options in ([1, 2, 3], [1, 1, 2], [0, 1]))
        if x.shape[2] + 2 * padding < size:
            return None
        w = self.array((self.pick([1, 3, 8, 20]), x.shape[1], size)) / x.shape[1] ** 0.5

        def step(xp, v):
            if xp is pb:
                return pb.nn.functional.conv1d(v[i], w.astype(x.dtype), None, stride, padding)
            padded = np.pad(v[i], [(0, 0), (0, 0), (padding, padding)])
            windows = np.lib.stride_tricks.sliding_window_view(padded, size, 2)[:, :, ::stride]
            return np.einsum("ncpk,ock->nop", windows, w.astype(x.dtype))

        return step

    def make_loop(self, i, x):
        if self.exact or x.ndim == 0 or not 0 < len(x) < 40:
            return None
        f, reverse = self.pick(list(self.binary.values())), bool(self.rng.integers(2))

        def step(xp, v):
            def body(carry, row):
                return (self.bounded(xp, f(xp, carry[1], row)), carry[0]), carry[0] * row

            carry = (v[i][0], v[i][-1])
            if xp is pb:
                carry, ys = pb.scan(body, carry, v[i], reverse=reverse)
                return ys + carry[0]
            ys = []
            for row in v[i][::-1] if reverse else v[i]:
                carry, y = body(carry, row)
                ys.append(y)
            return np.stack(ys[::-1] if reverse else ys) + carry[0]

        return step

    def make_branch(self, i, x):
        if self.exact:
            return None
        f, g = (self.pick(list(self.smooth.values())) for _ in range(2))

        def step(xp, v):
            test = xp.sum(v[i]) > 0.0321
            if xp is pb:
                return pb.cond(test, lambda y: f(pb, y), lambda y: g(pb, y), v[i])
            return (f if test else g)(np, v[i])

        return step

    def make_vmap(self, i, x):
        if self.exact or x.ndim == 0 or not 0 < len(x) < 40:
            return None
        step = self.pick(
            [
                self.make_reduction,
                self.make_gather,
                self.make_slice,
                self.make_product,
                self.make_reshape,
            ]
        )(i, x[0])
        if step is None:
            return None
        return lambda xp, v: (
            pb.vmap(lambda row: step(pb, {i: row}))(v[i])
            if xp is pb
            else np.stack([step(np, {i: row}) for row in v[i]])
        )


def _assert_same(got, wanted, tolerance, what):
    for x, y in zip(got, wanted, strict=True):
        x, y = (np.asarray(z.numpy() if isinstance(z, pb.Tensor) else z) for z in (x, y))
        assert (x.shape, x.dtype) == (y.shape, y.dtype), (
            f"{what}: {x.dtype}{x.shape} for {y.dtype}{y.shape}"
        )
        if tolerance:
            scale = max(np.abs(y).max(initial=0), 1)
            np.testing.assert_allclose(x, y, rtol=0, atol=tolerance * scale, err_msg=what)
        else:
            np.testing.assert_array_equal(x, y, err_msg=what)


def check(seed, generator=Generator):
    """Compares eager with NumPy, compiled with eager, and gradients with finite differences."""
    program = generator(seed)
    try:
        _check(program)
    except Exception as error:
        error.add_note(f"{[(x.dtype.name, x.shape) for x in program.inputs]} {program.names}")
        raise


def _check(program):
    inputs, is_single = program.inputs, program.dtype.char in "fF"
    tolerance = 0 if program.exact else 2e-4 if is_single else 1e-11

    def f(*xs):
        return program.run(pb, *map(pb.asarray, xs))

    eager = f(*inputs)
    _assert_same(eager, program.run(np, *inputs), tolerance, "eager against NumPy")
    if program.exact or is_single:  # in float32 a kink is often within rounding
        _assert_same(pb.jit(f)(*inputs), eager, tolerance, "compiled against eager")
        return
    weights = [program.normal(y.shape, y.dtype) for y in eager]
    direction = [program.normal(x.shape, x.dtype) for x in inputs]

    def loss(xs, xp=pb):
        ys = program.run(xp, *xs)
        return sum(xp.sum(y * w).real for y, w in zip(ys, weights)), ys

    gradient = pb.grad(loss, has_aux=True)
    wanted, _ = gradient(inputs)
    got, ys = pb.jit(gradient)(inputs)
    _assert_same([*ys, *got], [*eager, *wanted], 1e-9, "compiled against eager")
    slope = sum(np.vdot(g, d).real for g, d in zip(wanted, direction))
    _assert_same(
        [pb.jvp(lambda xs: loss(xs)[0], (inputs,), (direction,))[1]],
        [slope],
        1e-8,
        "jvp against grad",
    )

    def difference(h):
        ahead, behind = (
            loss([x + s * d for x, d in zip(inputs, direction)], np)[0] for s in (h, -h)
        )
        return (ahead - behind) / (2 * h)

    size = 1 + sum(np.abs(g).sum() for g in wanted) + sum(np.abs(w).sum() for w in weights) / 10
    error = min(abs(difference(h) - slope) for h in (1e-5, 1e-7))  # one step may straddle a kink
    assert error < 1e-5 * size, f"gradient against finite differences: {error}"
