"""What a program can see of the tape and do to it: `grad_fn`, hooks and `backward`."""

from collections.abc import Callable
from typing import Any, Self

from pullback.core.errors import CaptureError, GradientError, user_line
from pullback.core.mode import mode, setting
from pullback.core.tape import Node, Pick
from pullback.core.tensor import Tensor
from pullback.torch._promotion import cast
from pullback.torch._tensor import fresh
from pullback.torch._types import ShapeError
from pullback.transforms import backward as plain


class GradientFunction:
    """The step that made a tensor. It has a name, and says nothing more of the graph."""

    def __init__(self, node: Node) -> None:
        made: Any = node.parents[0] if type(node) is Pick else node
        self._name = str(made.params.get("rule", made.primitive or "alias"))

    def name(self) -> str:
        return "".join(word[:1].upper() + word[1:] for word in self._name.split("_")) + "Backward0"

    def __repr__(self) -> str:
        return f"<{self.name()}>"


def grad_fn(x: Tensor) -> Any:
    """None for a leaf, and else what made the tensor."""
    return None if x._node is None or x.is_leaf else GradientFunction(x._node)


class RemovableHandle:
    """Removes a hook, by `remove()` or at the end of a `with` block."""

    def __init__(self, node: Node, hook: Callable[[Tensor], Tensor]) -> None:
        self._node, self._hook = node, hook
        node.hooks = (*node.hooks, hook)

    def remove(self) -> None:
        self._node.hooks = tuple(hook for hook in self._node.hooks if hook is not self._hook)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def register_hook(x: Tensor, hook: Callable[[Any], Any]) -> RemovableHandle:
    """Calls `hook(gradient)` in each backward pass. It may return another gradient."""
    if (node := x._node) is None:
        raise GradientError("A hook needs a tensor that requires a gradient.")
    capture = mode.capture
    if capture and (capture.parent or capture.host is None or node.order < capture.first_order):
        raise CaptureError(
            f"The hook at {user_line()} would be lost. Inside jit, register one only on a tensor "
            "that the call computes; inside vmap, scan and cond, on none."
        )

    def run(gradient: Tensor) -> Tensor:
        if (changed := hook(gradient := fresh(gradient))) is None:
            return gradient
        if changed.shape != gradient.shape:
            raise ShapeError(f"A hook turned a gradient of {gradient.shape} into {changed.shape}.")
        return cast(changed, gradient.dtype)

    return RemovableHandle(node, run)


def backward(
    tensors: Any,
    grad_tensors: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Any = None,
) -> None:
    """Adds the tensors' gradient to `.grad` of every leaf behind them, or only of `inputs`."""
    if inputs is None:
        return plain.backward(tensors, grad_tensors, retain_graph, create_graph)
    inputs = [inputs] if isinstance(inputs, Tensor) else list(dict.fromkeys(inputs))
    found = plain.grad(tensors, inputs, grad_tensors, retain_graph, create_graph, allow_unused=True)
    with setting(grad=create_graph):
        for x, gradient in zip(inputs, found):
            if gradient is not None:
                plain.accumulate(x, gradient)
