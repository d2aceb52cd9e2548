"""Looking ahead for the order in which a product's readers would like its axes in memory."""

import math
from collections.abc import Mapping

from pullback.compiler.lowering.lazy import Lazy
from pullback.compiler.lowering.storage import layout
from pullback.compiler.target import Target
from pullback.core.ir import Equation, Graph, Var
from pullback.ops.shape.reshaping import transpose_p
from pullback.ops.shape.slices import overlap_add_p, windows_p

_REACH = 4  # equations
_ENOUGH_CHANNELS = 8  # to be the vector axis, even if they fill no vector


class Layouts:
    """`values` holds what has been lowered so far."""

    def __init__(self, graph: Graph, values: Mapping[Var, Lazy], target: Target) -> None:
        self._values, self._target = values, target
        self._reader: dict[Var, Equation] = {}  # the first
        self._maker: dict[Var, Equation] = {}
        for equation in reversed(graph.equations):
            self._reader.update(dict.fromkeys(equation.operands, equation))
            self._maker.update(dict.fromkeys(equation.outputs, equation))

    def of_product(self, equation: Equation) -> list[int]:
        """The axes of a contraction's result, from outermost to innermost."""
        (image, weight, labels), out = equation.params["labels"], equation.outputs[0]
        maker = self._maker.get(equation.inputs[0])
        channels = [axis for axis, label in enumerate(labels) if label in weight]
        # A weight's gradient reads windows too, but keeps the offsets within them.
        is_convolution = maker and maker.primitive is windows_p and image[-1] not in labels
        enough = min(self._target.lanes(out.dtype), _ENOUGH_CHANNELS)
        if is_convolution and math.prod(out.shape[axis] for axis in channels) >= enough:
            return [*(axis for axis in range(out.ndim) if axis not in channels), *channels]
        return self._wanted(out, _REACH)

    def _wanted(self, var: Var, reach: int) -> list[int]:
        reader, axes = self._reader.get(var), list(range(var.ndim))
        if reader is None or not reach:
            return axes
        out, primitive = reader.outputs[0] if reader.outputs else var, reader.primitive
        if primitive is transpose_p:
            return [reader.params["axes"][axis] for axis in self._wanted(out, reach - 1)]
        if primitive is overlap_add_p and (lead := out.ndim - len(reader.params["window"])) > 1:
            return [0, *axes[lead:], *axes[1:lead]]  # channels make the best vectors
        if not primitive.elementwise or out.shape != var.shape:
            return axes
        partners = (self._known(x, var, _REACH) for x in reader.operands)
        return next(filter(None, partners), None) or self._wanted(out, reach - 1)

    def _known(self, x: Var, like: Var, reach: int) -> list[int] | None:
        """The layout of `x`, or of what it will be computed from."""
        if x.shape != like.shape or not reach:
            return None
        if x in self._values:
            return layout(self._values[x])
        maker = self._maker[x]
        operands = maker.operands if maker.primitive.elementwise else []
        return next(filter(None, (self._known(y, like, reach - 1) for y in operands)), None)
