"""Along which axes an equation can be cut into independent parts, and what a part looks like."""

import functools
import math
from typing import Any, NamedTuple

from pullback.core.ir import Equation, Shape, Var
from pullback.ops.reduce.reductions import Reduction

SUMMED = -1  # the parts give partial sums of the whole output


class Cut(NamedTuple):
    """The axis to cut in each input (None if every part needs it whole) and in the output."""

    inputs: tuple[int | None, ...]
    output: int


def cuts(equation: Equation) -> list[Cut]:
    """Every way to compute the output in blocks."""
    if equation.primitive.multiple or equation.has_effect or not equation.outputs[0].size:
        return []
    name, params, inputs = equation.primitive.name, equation.params, equation.inputs
    shape = equation.outputs[0].shape
    axes = [axis for axis, size in enumerate(shape) if size > 1]
    if equation.primitive.elementwise or name in ("broadcast", "full"):
        return _pointwise(shape, *[x.shape if type(x) is Var else () for x in inputs])
    if isinstance(equation.primitive, Reduction):
        reduced = params["axes"]
        kept = [i for i in range(inputs[0].ndim) if params["keepdims"] or i not in reduced]
        partial = [Cut((i,), SUMMED) for i in reduced if name == "sum" and inputs[0].shape[i] > 1]
        return [Cut((kept[axis],), axis) for axis in axes] + partial
    if name == "contract":
        *own, out = params["labels"]
        sizes = dict(zip(own[0] + own[1], inputs[0].shape + inputs[1].shape))
        return [
            Cut(
                tuple(part.index(label) if label in part else None for part in own), out.find(label)
            )
            for label, size in sizes.items()
            if size > 1
        ]
    if name == "transpose":
        return [Cut((params["axes"][axis],), axis) for axis in axes]
    if name == "reshape":
        old = inputs[0].shape
        starts = {math.prod(old[:i]): i for i, size in enumerate(old) if size > 1}
        return [
            Cut((starts[n],), axis) for axis in axes if (n := math.prod(shape[:axis])) in starts
        ]
    if name == "concatenate":
        return [Cut((axis,) * len(inputs), axis) for axis in axes if axis != params["axis"]]
    if name in ("windows", "overlap_add"):
        lead = min(len(shape), inputs[0].ndim) - len(params["window"])
        return [Cut((axis,), axis) for axis in axes if axis < lead]
    if name == "gather":
        return [
            Cut((None, *[axis] * len(inputs[1:])), axis) for axis in axes if axis < inputs[1].ndim
        ]
    if name in ("slice", "embed", "update_slice"):
        pairs = _untouched(params["index"], inputs[0].shape if name == "slice" else shape).values()
        if name == "slice":
            return [Cut((whole,), part) for whole, part in pairs]
        return [Cut((part,) if name == "embed" else (whole, part), whole) for whole, part in pairs]
    return []


@functools.lru_cache(maxsize=1024)
def _pointwise(shape: Shape, *inputs: Shape) -> list[Cut]:
    def aligned(own: Shape, axis: int) -> int | None:
        axis += len(own) - len(shape)
        return axis if axis >= 0 and own[axis] > 1 else None

    axes = [axis for axis, size in enumerate(shape) if size > 1]
    return [Cut(tuple([aligned(own, axis) for own in inputs]), axis) for axis in axes]


def _untouched(index: tuple[Any, ...], shape: Shape) -> dict[int, tuple[int, int]]:
    """For each index entry that takes all of its axis: that axis, in the whole and the part."""
    found, whole, part = {}, 0, 0
    for place, entry in enumerate(index):
        if type(entry) is range and len(entry) > 1 and entry == range(shape[whole]):
            found[place] = (whole, part)
        whole, part = whole + (entry is not None), part + (not isinstance(entry, int))
    return found


def params_for_part(equation: Equation, cut: Cut, out: Var) -> dict[str, Any]:
    """The equation's parameters for the part whose output is `out`."""
    params = dict(equation.params)
    if "shape" in params:
        params["shape"] = out.shape
    if "index" in params:
        is_slice = equation.primitive.name == "slice"
        whole = (equation.inputs if is_slice else equation.outputs)[0]
        for place, axes in _untouched(params["index"], whole.shape).items():
            if axes[is_slice] == cut.output:
                index = params["index"]
                params["index"] = (
                    *index[:place],
                    range(out.shape[cut.output]),
                    *index[place + 1 :],
                )
    return params
