"""Running a loop's body with NumPy, turn after turn, and writing to its arrays where they lie."""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from pullback.core.ir import Equation, Graph, Var
from pullback.ops.shape.slices import numpy_index
from pullback.transforms.control.sparse_writes import WRITES, with_sparse_writes
from pullback.transforms.tracing import interpreter, last_uses

_LONG = 1024  # elements; a shorter array is as quick to copy


class Stepper:
    """A body as a function of arrays. A result is the loop's own until it is passed to `release`.

    A write copies its array once. The loop then owns that copy, and later writes change it.
    """

    def __init__(self, body: Graph) -> None:
        self._owned = weakref.WeakValueDictionary[int, np.ndarray]()
        self._plain: Callable[..., list[np.ndarray]] | None = None
        if any(map(_is_long_write, body.equations)) or _has_long_embed(body):
            self._body = with_sparse_writes(body)
            self._steps = list(zip(self._body.equations, last_uses(self._body)))
        else:
            self._plain = interpreter(body)

    def __call__(self, *arrays: np.ndarray) -> list[np.ndarray]:
        return (self._plain or self._run_in_place)(*arrays)

    def release(self, array: np.ndarray) -> np.ndarray:
        """The array's numbers, safe from later writes."""
        return array.copy() if self._owns(array) else array

    def _owns(self, array: np.ndarray) -> bool:
        return id(array if array.base is None else array.base) in self._owned

    @np.errstate(all="ignore")
    def _run_in_place(self, *arrays: np.ndarray) -> list[np.ndarray]:
        values = dict(self._body.constants)
        values.update(zip(self._body.inputs, arrays))
        for equation, expired in self._steps:
            primitive = equation.primitive
            if _is_long_write(equation):
                results = [self._write(equation, values, equation.inputs[0] in expired)]
            else:
                args: list[Any] = [values[x] if type(x) is Var else x for x in equation.inputs]
                if primitive.multiple and not equation.is_control:
                    args = list(map(self.release, args))  # a user's function might keep them
                results = primitive.evaluate(*args, **equation.params)
                results = results if primitive.multiple else [results]
            values.update(zip(equation.outputs, map(np.asarray, results)))
            for var in expired:
                del values[var]
        return [values[var] for var in self._body.outputs]

    def _write(self, equation: Equation, values: dict[Var, np.ndarray], is_last: bool) -> Any:
        target, name = equation.inputs[0], equation.primitive.name
        x = values[target]
        if is_last and self._owns(x) and x.flags.writeable and 0 not in x.strides:
            for var, other in values.items():
                if var is not target and np.may_share_memory(x, other):
                    values[var] = other.copy()
        else:
            x = np.array(x)
            self._owned[id(x)] = x
        updates, *indices = (values[var] for var in equation.inputs[1:])
        if name == "update_slice":
            x[numpy_index(equation.params["index"])] = updates
            return x
        if name == "scatter_add":
            np.add.at(x, tuple(indices), updates)
        else:  # in order, so that the last write wins
            for point in np.ndindex(indices[0].shape):
                x[tuple(i[point] for i in indices)] = updates[point]
        return x


def _is_long_write(equation: Equation) -> bool:
    if equation.primitive.name not in WRITES:
        return False
    x, updates, *indices = equation.inputs
    points = indices[0].size if indices else 1
    return x.size >= _LONG * points and x.size > updates.size


def _has_long_embed(body: Graph) -> bool:
    return any(
        eq.primitive.name == "embed" and eq.outputs[0].size >= _LONG for eq in body.equations
    )
