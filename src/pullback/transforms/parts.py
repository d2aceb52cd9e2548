"""Derivatives of small reads and writes, at the cost of the part and not of the whole array.

The rules of `x[i]` and `x[i] = v` give a new cotangent or tangent as large as `x`, which makes a
loop over `i` quadratic. An eager walk comes here instead, and keeps changing one private array.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np

from pullback.core.drafts import is_small
from pullback.core.mode import mode
from pullback.core.primitive import Primitive
from pullback.core.tape import Node
from pullback.core.tensor import value_of, wrap
from pullback.ops.index.gathers import gather_p, of_last_writes, scatter_add_p, scatter_p
from pullback.ops.index.in_place import locate, overwrite, place, read, rewritten
from pullback.ops.shape.reshaping import reshape_p, transpose_p
from pullback.ops.shape.slices import slice_p, update_slice_p

_READ_OF = {update_slice_p: slice_p, scatter_p: gather_p, scatter_add_p: gather_p}
ACCESSES = frozenset({slice_p, gather_p, *_READ_OF})
_VIEWS = frozenset({slice_p, reshape_p, transpose_p})
_LOCATING = 1 << 12  # elements that could be filled and added in the time that `locate` takes


class Parts:
    """Steps of one walk, which change its dictionary of cotangents or of tangents."""

    def __init__(
        self, values: dict[Any, Any], wanted: Collection[Node | None], on_tensors: bool
    ) -> None:
        self._values, self._wanted, self._on_tensors = values, wanted, on_tensors
        self._reads: dict[Node, int] = defaultdict(int)
        self._private: set[Node | None] = set()  # nobody else has these nodes' values
        self._is_eager = mode.capture is None and mode.observer is None

    def suits(self, node: Node) -> bool:
        """Whether a node of one of the `ACCESSES` touches a small part of its array."""
        if not self._is_eager or node.args is None or type(node.out) is not np.ndarray:
            return False
        part = node.args[1] if node.primitive in _READ_OF else node.out
        return is_small(part.size, node.args[0].size)

    def share(self, nodes: Iterable[Node | None]) -> None:
        """Notes that the values of these nodes go where they must not change."""
        self._private.difference_update(nodes)

    def pull(
        self, node: Node, g: Any, needs: Sequence[bool], add: Callable[[Node | None, Any], None]
    ) -> None:
        """One step back. `add(parent, cotangent)` is the walk's way to hand on a share."""
        primitive, args, params, parent = _fields(node)
        whole, indices = args[0], _indices(node)
        if primitive not in _READ_OF:
            if (found := self._behind_views(node)) is not None:
                primitive, (parent, whole, indices), params = gather_p, found, {}
            known = self._values.get(parent)
            total = self._own(parent, known, whole)
            if primitive is slice_p and known is not None:
                g = self._read(slice_p, total, indices, params) + g
            write = update_slice_p if primitive is slice_p else scatter_add_p
            self._keep(parent, self._write(write, total, g, indices, params))
            return
        if needs[1]:
            part = self._read(_READ_OF[primitive], g, indices, params)
            part = of_last_writes(part, indices, whole.shape) if primitive is scatter_p else part
            add(node.parents[1], part)
        if needs[0]:
            g = self._own(None if node in self._wanted else node, g, whole)
            if primitive is not scatter_add_p:  # what was overwritten did not reach the result
                g = self._write(primitive, g, self._zeros(args[1]), indices, params)
            add(parent, g)
            self._private.add(parent)

    def push(self, node: Node, incoming: Sequence[Any], is_last: bool) -> None:
        """One step forward. With `is_last`, no later node reads the tangent of the whole."""
        primitive, args, params, parent = _fields(node)
        indices = _indices(node)
        if primitive not in _READ_OF:
            self._values[node] = self._read(primitive, incoming[0], indices, params)
            return
        is_spare = is_last and parent not in self._wanted
        whole = self._own(parent if is_spare else None, incoming[0], args[0])
        part = self._zeros(args[1]) if incoming[1] is None else incoming[1]
        self._keep(node, self._write(primitive, whole, part, indices, params))

    def _behind_views(self, node: Node) -> tuple[Node | None, np.ndarray, list[np.ndarray]] | None:
        """A read of a large view as a gather from its base: the base's node, value and indices.

        Otherwise each turn of `a.T[i]` would fill a cotangent for its own `a.T`. Locating takes
        time too, so a view that is read often gets its cotangent after all.
        """
        view = node.parents[0]
        if view is None or not self._can_pass(view):
            return None
        self._reads[view] += 1
        if self._reads[view] * _LOCATING > view.out.size:
            return None
        chain = [node] if node.primitive is slice_p else []
        while view is not None and self._can_pass(view):
            chain.append(view)
            view = view.parents[0]
        base = _fields(chain[-1])[1][0]
        whole = layout = np.empty(base.shape, np.bool_)
        for primitive, _, params, _ in map(_fields, reversed(chain)):
            layout = primitive.evaluate(layout, **params)
        is_view = np.may_share_memory(whole, layout)
        return (view, base, locate(whole, layout, _indices(node))) if is_view else None

    def _can_pass(self, node: Node) -> bool:
        return node.primitive in _VIEWS and node not in self._wanted

    def _keep(self, node: Node | None, value: Any) -> None:
        self._values[node] = value
        self._private.add(node)

    def _own(self, node: Node | None, value: Any, like: np.ndarray) -> Any:
        """The node's value, or zeros, as something that may be overwritten."""
        if value is None:
            return self._zeros(like)
        if self._on_tensors:  # a handle of its own is enough, since `rewritten` counts the holders
            return value if node in self._private else wrap(value_of(value), value._node)
        is_own = node in self._private and value.flags.c_contiguous
        return value if is_own else np.array(value, order="C")

    def _zeros(self, like: np.ndarray) -> Any:
        zeros = np.zeros(like.shape, like.dtype)
        return wrap(zeros) if self._on_tensors else zeros

    def _read(self, primitive: Primitive, whole: Any, indices: Sequence[Any], params: Any) -> Any:
        if self._on_tensors:
            return read(primitive, whole, *map(wrap, indices), **params)
        return np.array(primitive.evaluate(whole, *indices, **params))

    def _write(
        self, primitive: Primitive, whole: Any, part: Any, indices: Sequence[Any], params: Any
    ) -> Any:
        if self._on_tensors:
            return rewritten(primitive, whole, part, *map(wrap, indices), **params)
        overwrite(primitive, whole, place(primitive, whole, indices, params), part)
        return whole


def _fields(node: Node) -> tuple[Primitive, Sequence[Any], dict[str, Any], Node | None]:
    assert node.primitive is not None and node.args is not None
    return node.primitive, node.args, node.params, node.parents[0]


def _indices(node: Node) -> Sequence[np.ndarray]:
    assert node.args is not None
    return node.args[2:] if node.primitive in _READ_OF else node.args[1:]
