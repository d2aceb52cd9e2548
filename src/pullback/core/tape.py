"""The tape: the nodes that a tensor's history is made of."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pullback.core.halves import kind_of
from pullback.core.mode import mode

if TYPE_CHECKING:
    from pullback.core.errors import Line
    from pullback.core.primitive import Primitive
    from pullback.core.tensor import Tensor

next_order = itertools.count().__next__


class Node:
    """One application of a primitive, with the values that its derivative rules need.

    A node holds values and never tensors, so rebinding a tensor cannot disturb it, and the tape
    has no reference cycles. Nodes are numbered as they are made: sorting by `order` is a
    topological sort.

    A node with no primitive passes its gradient on unchanged: to its one parent (an alias), or,
    with no parents, to its `owner` (a leaf).
    """

    __slots__ = (
        "args", "derivative", "hooks", "line", "order", "out", "owner", "params", "parents",
        "primitive",
    )  # fmt: skip

    line: Line  # set only under `detect_anomaly`

    def __init__(
        self,
        primitive: Primitive | None,
        params: dict[str, Any],
        args: Sequence[Any] | None,
        out: Any,
        parents: Sequence[Node | None],
    ) -> None:
        self.primitive = primitive
        self.params = params
        self.args = args  # None once a backward pass has freed them
        self.out = out
        self.parents = parents
        self.order = next_order()
        self.derivative = mode.differentiating  # made by a derivative rule
        self.owner: weakref.ref[Tensor] | None = None  # whose `.grad` receives the gradient
        self.hooks: tuple[Callable[[Tensor], Tensor], ...] = ()  # each changes that gradient

    @property
    def is_leaf(self) -> bool:
        return self.primitive is None and not self.parents

    def keep_shapes_only(self) -> None:
        """Lets go of the first operand and the result, whose numbers the rules do not read."""
        if self.args:
            first, *others = self.args
            self.args = [_blank(first.shape, first.dtype), *others]
            self.out = _blank(self.out.shape, self.out.dtype)


@functools.lru_cache(maxsize=256)
def _blank(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Zeros that take no memory."""
    return np.ndarray(shape, dtype, bytes(dtype.itemsize), strides=(0,) * len(shape))


class Pick(Node):
    """One output of a `MultiNode`."""

    __slots__ = ("__weakref__", "index")

    def __init__(self, parent: MultiNode, index: int) -> None:
        super().__init__(None, {}, (), None, (parent,))
        self.index = index


class MultiNode(Node):
    """An application with several outputs. Tensors point to its picks."""

    __slots__ = ("_picks",)

    def __init__(self, *fields: Any) -> None:
        super().__init__(*fields)
        # Not a `WeakValueDictionary`, whose callbacks `jit` would take for the user's own calls.
        self._picks: dict[int, weakref.ref[Pick]] = {}

    def pick(self, index: int) -> Pick | None:
        """The node of one output, or None if its dtype has no gradient."""
        if kind_of(self.out[index].dtype) not in "fc":
            return None
        if (known := self._picks.get(index)) is None or (pick := known()) is None:
            pick = Pick(self, index)
            self._picks[index] = weakref.ref(pick)
        return pick


_FAR = 64  # nodes; a history that goes on for longer is taken to have a slope


def has_slope(node: Node | None) -> bool:
    """Whether dropping this history may lose a gradient. None passes a flat op such as `floor`."""
    pending = [node] if node else []
    for _ in range(_FAR):
        if not pending:
            return False
        node = pending.pop()
        if node.primitive is None or not node.primitive.is_flat:
            if not any(node.parents):
                return True
            pending += filter(None, node.parents)
    return True


def leaf(owner: Tensor) -> Node:
    """A node that gathers gradients into `owner.grad`."""
    node = Node(None, {}, (), None, ())
    node.owner = weakref.ref(owner)
    return node


def alias(parent: Node | None) -> Node:
    """A fresh node to differentiate with respect to."""
    return Node(None, {}, (), None, (parent,))
