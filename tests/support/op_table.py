"""The op table: one row for each way of calling an op. `ops/test_op_table.py` drives them all.

Every file in `op_rows/` holds a list named `ROWS`:

    ROWS = [
        Row("sum", normal(2, 3), axis=0),                      # pb.sum against np.sum
        Row("special.erf", normal(3)),                         # against scipy.special.erf
        Row("relu", normal(3), expect=lambda x: np.maximum(x, 0)),
        Row("stack", normal(3), normal(3), call=lambda xp, a, b: xp.stack([a, b])),
    ]
"""

import functools
import importlib
import zlib
from pathlib import Path

import numpy as np

import pullback as pb
from pullback.core import tree


class Sample:
    """An array operand, drawn as `draw(rng)`. Floating and complex ones are differentiated."""

    def __init__(self, draw):
        self.draw = draw

    def map(self, function):
        return Sample(lambda rng: function(self.draw(rng)))


def normal(*shape):
    return Sample(lambda rng: rng.standard_normal(shape))


def uniform(low, high, *shape):
    return Sample(lambda rng: rng.uniform(low, high, shape))


def positive(*shape):
    return uniform(0.5, 2.0, *shape)


def complex_normal(*shape):
    return Sample(lambda rng: rng.standard_normal(shape) + 1j * rng.standard_normal(shape))


def integers(low, high, *shape):
    return Sample(lambda rng: rng.integers(low, high, shape))


def booleans(*shape):
    return Sample(lambda rng: rng.random(shape) < 0.5)


def fixed(values):
    return Sample(lambda rng: np.array(values))


def positive_definite(*shape):
    """Well-conditioned symmetric matrices of shape `(..., n, n)`."""
    return normal(*shape).map(lambda a: a @ a.mT + shape[-1] * np.eye(shape[-1]))


def is_inexact(x):
    return pb.issubdtype(getattr(x, "dtype", int), np.inexact)


def _find(module, name):
    return functools.reduce(getattr, name.split("."), module)


def _reference(name):
    if name.startswith(("special.", "stats.")):
        package, _, rest = name.partition(".")
        return _find(importlib.import_module(f"scipy.{package}"), rest)
    return _find(np, name)


class Row:
    """One call of an op. Its result may be an array, or a tuple or list of arrays.

    Args:
        name: The function below `pb`, such as "linalg.solve". With `call` or `function`, any name.
        *args: A `Sample` for each array, and anything else as it is.
        call: `(xp, *args)`, which runs with `xp = pb` for ours and `xp = np` for the reference.
        function: `(*args)`, ours, on tensors. It replaces the function that `name` gives.
        expect: `(*args)`, the reference, on ndarrays. By default NumPy's or SciPy's namesake.
        covers: More names in `FUNCTIONS` that this row calls.
        order: How many orders of derivative to check: 2, 1 or 0.
        captures: False if the call needs its operands' numbers, so `vmap` and `jit` must raise.
        skip: Checks that do not apply, from "dtype", "float32", "halves", "vmap", "jit",
            "forward" and "third" (derivatives of that order).
        tolerance: For values. Derivatives get at least 1e-5.
        **kwargs: Keyword arguments for both sides.
    """

    def __init__(
        self,
        name,
        /,
        *args,
        call=None,
        function=None,
        expect=None,
        covers=(),
        order=2,
        captures=True,
        skip=(),
        tolerance=1e-10,
        **kwargs,
    ):
        self.name, self.args, self.kwargs = name, args, kwargs
        self._function = function or (call and functools.partial(call, pb))
        self._expect = expect or (call and functools.partial(call, np))
        self.covers, self.order, self.captures = (name, *covers), order, captures
        self.skip, self.tolerance = {skip} if isinstance(skip, str) else set(skip), tolerance

    def rng(self, purpose=""):
        return np.random.default_rng(zlib.crc32(f"{self.name}{purpose}".encode()))

    def operands(self, purpose=""):
        """One array for each `Sample`: the same ones for the same purpose."""
        rng = self.rng(purpose)
        return [np.asarray(arg.draw(rng)) for arg in self.args if isinstance(arg, Sample)]

    def _apply(self, function, operands):
        operands = iter(operands)
        args = [next(operands) if isinstance(arg, Sample) else arg for arg in self.args]
        result = function(*args, **self.kwargs)
        return tree.flatten(tuple(result) if isinstance(result, tuple) else result)[0]

    def ours(self, *operands):
        """Pullback's outputs, as a flat list."""
        return self._apply(self._function or _find(pb, self.name), map(pb.asarray, operands))

    def reference(self, *operands):
        """The expected outputs, as a flat list."""
        return self._apply(self._expect or _reference(self.name), map(np.array, operands))

    def smooth_part(self, operands):
        """The row as a function from inexact operands to inexact outputs, and those operands."""

        def function(*chosen):
            chosen = iter(chosen)
            outputs = self.ours(*[next(chosen) if is_inexact(x) else x for x in operands])
            return [y for y in outputs if is_inexact(y)]

        return function, [x for x in operands if is_inexact(x)]

    @property
    def has_derivatives(self):
        function, point = self.smooth_part(self.operands())
        return bool(self.order and point and function(*point))

    def gradients(self, *operands):
        """The inexact operands' gradients, with the outputs as their own cotangents."""
        function, point = self.smooth_part(operands)
        outputs, pullback = pb.vjp(function, *point)
        return pullback(outputs)


@functools.cache
def all_rows():
    """The rows of each file in `op_rows/`, by the file's stem."""
    paths = sorted(Path(__file__).with_name("op_rows").glob("[!_]*.py"))
    return {
        path.stem: importlib.import_module(f"support.op_rows.{path.stem}").ROWS for path in paths
    }
