"""The curvature of a function of a length, where that length is 0.

A length `r` has slope 0 at its corner, so by the chain rule alone `f(r)` has no curvature there.
But if `f'(0)` is 0, then `f(r)` is smooth: near 0 it is `f(0) + f''(0) * r**2 / 2`. That is where
a least-squares fit ends up, and where a kernel's diagonal lies. So a first derivative that may be
differentiated again gains the slope of that last term. It is zero, and only its history counts.

`f''(0)` comes from pushing a unit tangent from each zero length through the derivative itself. It
goes only through ops that treat elements one by one, so it costs little. Compiled code that takes
no second derivative drops it all.
"""

import contextlib
import functools
import math
import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any

from pullback.core.halves import kind_of
from pullback.core.mode import mode
from pullback.core.primitive import PYTHON_SCALARS
from pullback.core.tape import Node, Pick, next_order
from pullback.core.tensor import Tensor, as_tensor, wrap
from pullback.ops.elementwise.arithmetic import conj, where
from pullback.ops.elementwise.family import chain
from pullback.ops.elementwise.identity import vanishing_p
from pullback.ops.elementwise.lengths import is_length
from pullback.ops.reduce.reductions import reduced_shape, sum_p
from pullback.ops.rules import zeros_of
from pullback.ops.shape.reshaping import reshape_p
from pullback.transforms.hidden_lengths import length_flags

Push = Callable[[Node, list[Any]], Any]  # a node's tangent, from those of its operands
Pull = Callable[[Node, Tensor], list[tuple[Node, Tensor]]]  # its operands' cotangents
Seeds = Sequence[tuple[Node | None, Tensor]]

_MOVING = ("concatenate", "gather", "update_slice", "scatter")
_ADDING = ("add", "subtract", "negative", "where", "scatter_add")
_REDUCING = ("sum", "max", "min")
_PRODUCTS = ("multiply", "divide", "contract")


class Corners:
    """The zero lengths among the nodes of one walk, and how other values change with them.

    Args:
        nodes: Those of the walk.
        push: One step forward.
        seeds: The results and their cotangents, or None in a forward walk.
        returned: The results that are lengths for a caller who cannot see that. Its curvature is
            unknown here and their direction is unknown there, so the product is NaN.
    """

    def __init__(
        self, nodes: Sequence[Node], push: Push, seeds: Seeds | None, returned: Collection[Any]
    ) -> None:
        self._push, self._seeds, self._returned = push, seeds or (), returned
        self.masks: dict[Node, Tensor] = {}
        self._rates: dict[Node | None, Any] = {}
        self._squares: dict[Node | None, Any] = {}  # in a forward walk, tangents by r**2 / 2
        for node in nodes:
            if not (is_length(node) or (seeds is None and _is_hidden(node))):
                continue
            mask = _value(node) == 0
            if mode.capture is not None or mask.any():
                self.masks[node] = mask
        # The nodes that a length reaches by way of a reduction, and those that it reaches without.
        self._summed, self._unsummed = set[Any](), set[Any](self.masks)
        for node in nodes if self.masks else ():
            rate = self._rate(node) if self._keeps_apart(node) else None
            if rate is not None and _name(node) in _REDUCING:  # two corners make a crease
                is_moved = (self._rates[node.parents[0]] != 0).astype(rate.dtype)
                rate = where(
                    (sum_p(is_moved, **node.params).real > 1) & (rate != 0), math.nan, rate
                )
            if node in self.masks:
                rate = _plus(rate, as_tensor(self.masks[node], _value(node).dtype))
            if rate is not None:
                self._rates[node] = rate
                if _name(node) in _REDUCING or not self._summed.isdisjoint(node.parents):
                    self._summed.add(node)
                if _name(node) not in _REDUCING and not self._unsummed.isdisjoint(node.parents):
                    self._unsummed.add(node)
        self._near, self._start = set(self._rates), next_order()

    def _keeps_apart(self, node: Node) -> bool:
        if (primitive := node.primitive) is None:
            return type(node) is Node
        if primitive.name == "contract":
            return all(parent in self._rates for parent in node.parents)
        is_simple = primitive.elementwise or primitive.view or primitive.name in _MOVING
        return is_simple or node in self.masks or primitive.name in _REDUCING

    def _is_adjoint(self, node: Node) -> bool:
        """Whether the rule of such an op may have made this node."""
        if (primitive := node.primitive) is None or primitive.multiple:
            return False
        if primitive.name == "contract":
            return not self._near.isdisjoint(node.parents)
        is_listed = primitive.name in (*_ADDING, "direction")
        return primitive.linear or is_listed or self._keeps_apart(node)

    def _rate(self, node: Node, known: dict[Node | None, Any] | None = None) -> Any:
        incoming = [(self._rates if known is None else known).get(x) for x in node.parents]
        if node.args is not None and any(rate is not None for rate in incoming):
            with contextlib.suppress(NotImplementedError):  # a second derivative would say so
                return self._push(node, incoming)
        return None

    def _rate_of(self, value: Tensor) -> Any:
        """Of a value that the walk has made."""
        fresh, pending = [], [value._node]
        while pending:
            node = pending.pop()
            if node is not None and node.order > self._start and node not in self._rates:
                self._rates[node] = None
                if self._is_adjoint(node):
                    fresh.append(node)
                    pending += node.parents
        for node in sorted(fresh, key=lambda node: node.order):
            self._rates[node] = self._rate(node)
            if not self._summed.isdisjoint(node.parents):
                self._summed.add(node)
        return self._rates.get(value._node)

    def pulled(self, node: Node, g: Tensor, pull: Pull) -> list[tuple[Node, Tensor]]:
        """The further cotangents that a length sends back, if its own is `g`."""
        rate = self._rate_of(g)
        if rate is not None and g._node in self._summed:  # a true corner has none, by convention
            rate = where((g != 0) & (rate != rate), 0, rate)
        # A corner in a result may be smoothed by the caller, whose curvature is then unknown.
        corners = [
            ((self._rates[end] != 0) & (seed == 0)).any()
            for end, seed in self._seeds
            if end in self._near
            and (end in self._returned or (end in self._unsummed and _name(node) != "abs"))
        ]
        if corners:
            is_lost = functools.reduce(operator.or_, corners) & (g == 0)
            rate = where(is_lost, math.nan, zeros_of(g) if rate is None else rate)
        if rate is None:
            return []
        curvature = where(self.masks[node], rate, 0)
        if _name(node) == "sqrt":
            found = _to_squared(node.parents[0], curvature / 2, pull)
        else:
            if "axes" in node.params:
                shape = reduced_shape(_operands(node)[0].shape, node.params["axes"], True)
                curvature = reshape_p(curvature, shape=shape)
            found = [(x._node, _fitted(curvature * x, x)) for x in _operands(node) if _varies(x)]
        return [(parent, vanishing_p(term)) for parent, term in found]

    def pushed(self, node: Node, incoming: list[Any], tangent: Any) -> Any:
        """A node's tangent, with the further term that its own curvature adds."""
        if node not in self._near:
            return tangent
        square = self._rate(node, self._squares)
        bend = None if square is None else self._rate_of(square)
        if node in self.masks:
            if type(node) is not Pick:
                square = _plus(square, self._half_square(node, incoming))
            elif tangent is not None:
                square = _lost(tangent, self.masks[node])
            bend = self._off(node, bend)
        if square is not None and node in self._returned:
            bend = _plus(bend, _lost(square, _value(node) == 0))
        if square is not None:
            self._squares[node], self._rates[square._node] = square, None
        return tangent if bend is None else _plus(tangent, vanishing_p(bend))

    def _off(self, node: Node, value: Any) -> Any:
        return None if value is None else where(self.masks[node], 0, value)

    def _half_square(self, node: Node, incoming: list[Any]) -> Any:
        """The tangent of `r**2 / 2` where `r` is 0. An operand may be such a length itself."""
        total = None
        if _name(node) == "sqrt":
            total = None if incoming[0] is None else incoming[0] / 2
        else:
            for x, tangent, parent in zip(_operands(node), incoming, node.parents):
                for a, b in ((x, tangent), (self._rates.get(parent), self._squares.get(parent))):
                    total = total if a is None or b is None else _plus(total, (conj(a) * b).real)
        if total is not None and "axes" in node.params:
            total = sum_p(total, **node.params)
        return total if total is None else where(self.masks[node], total, 0).astype(node.out.dtype)


def _is_hidden(node: Node) -> bool:
    if type(node) is not Pick or (call := node.parents[0]) is None or call.args is None:
        return False
    flags = length_flags(_name(call), call.params)
    return bool(flags) and flags[node.index] and kind_of(call.out[node.index].dtype) == "f"


def _value(node: Any) -> Tensor:
    call: Any = node.parents[0] if type(node) is Pick else None
    return wrap(node.out if call is None else call.out[node.index])


def _lost(zeros: Any, mask: Tensor) -> Any:
    """Zeros whose derivative is NaN in the mask, unless it is zero."""
    return chain(zeros, where(mask, math.nan, zeros_of(zeros)))


def _name(node: Node) -> str:
    return node.primitive.name if node.primitive else ""


def _plus(a: Any, b: Any) -> Any:
    return b if a is None else a if b is None else a + b


def _operands(node: Node) -> list[Any]:
    pairs = zip(node.args or (), node.parents)
    return [x if type(x) in PYTHON_SCALARS else wrap(x, parent) for x, parent in pairs]


def _varies(x: Any) -> bool:
    return isinstance(x, Tensor) and x._node is not None and kind_of(x.dtype) in "fc"


def _fitted(term: Tensor, x: Tensor) -> Tensor:
    extra = term.ndim - x.ndim
    sizes = enumerate(zip(x.shape, term.shape[extra:]), extra)
    axes = (*range(extra), *(axis for axis, (own, got) in sizes if own != got))
    return reshape_p(sum_p(term, axes=axes, keepdims=True), shape=x.shape).astype(x.dtype)


def _to_squared(total: Any, g: Tensor, pull: Pull) -> list[tuple[Node, Tensor]]:
    """Takes the cotangent of a sum of squares back to what was squared, where it is zero."""
    pending, found = {total: g}, []
    while pending:
        node = max(pending, key=lambda node: node.order)
        g, primitive = pending.pop(node), node.primitive
        if primitive is None or primitive.multiple or node.args is None:
            continue
        if not (primitive.elementwise or primitive.linear or primitive.name == "contract"):
            continue
        is_scaled = primitive.name in _PRODUCTS and (
            primitive.name == "divide" or None in node.parents
        )
        for parent, share in pull(node, g):
            if primitive.linear or primitive.name in _ADDING or is_scaled:
                pending[parent] = _plus(pending.get(parent), share)
            else:
                found.append((parent, share))
    return found
