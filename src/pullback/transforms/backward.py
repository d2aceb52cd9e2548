"""PyTorch's way to ask for gradients: `backward` and `autograd.grad`."""

from collections.abc import Sequence
from typing import Any

from pullback.core.errors import CaptureError, GradientError, ShapeError, user_line
from pullback.core.mode import mode, setting
from pullback.core.tape import Node
from pullback.core.tensor import DIALECTS, Tensor, as_tensor, in_dialect_of, value_of, wrap
from pullback.ops.creation.filled import ones_like, zeros_like
from pullback.ops.elementwise.arithmetic import where
from pullback.ops.elementwise.identity import stop_gradient
from pullback.transforms.walks import downstream, history, pull_back


def backward(
    tensors: Tensor | Sequence[Tensor],
    grad_tensors: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
) -> None:
    """Adds the gradient of the tensors' sum to `.grad` of every leaf behind them."""
    seeds = _seeds(tensors, grad_tensors)
    nodes = history(node for node, _ in seeds)
    _refuse_outside_history(nodes)
    owners = {
        node: owner
        for node in nodes
        if node.owner and (owner := node.owner()) is not None and owner._node is node
    }
    free = not (create_graph if retain_graph is None else retain_graph)
    found = _pulled(nodes, seeds, owners, create_graph, free)
    with setting(grad=create_graph, differentiating=True):
        gradients = {owners[node]: gradient for node, gradient in found.items()}
        if mode.sharing is not None:
            gradients = mode.sharing.gradients(gradients)
        for owner, gradient in gradients.items():
            accumulate(owner, gradient)


def accumulate(owner: Tensor, gradient: Tensor) -> None:
    """Adds to `.grad`. In PyTorch's dialect that stays the same tensor, unless it gains history."""
    if (known := owner.grad) is None:
        owner.grad = _own(gradient, mode.grad)
    elif type(owner) in DIALECTS and not mode.grad:
        known.add_(gradient)
    else:
        owner.grad = known + gradient


def grad(
    outputs: Tensor | Sequence[Tensor],
    inputs: Any,
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    allow_unused: bool | None = None,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """The gradient of the outputs' sum with respect to each input. No `.grad` is touched.

    Args:
        outputs: One tensor or several.
        inputs: One tensor or several, leaves or not.
        grad_outputs: The gradient with respect to each output; single numbers need none.
        retain_graph: Keeps the history for another pass. Defaults to `create_graph`.
        create_graph: Gives the gradients a history, so they can be differentiated too.
        allow_unused: Gives None for an input that the outputs do not depend on.
        materialize_grads: Gives zeros for such an input.
    """
    inputs = [inputs] if isinstance(inputs, Tensor) else list(inputs)
    sources = [x._node for x in inputs if isinstance(x, Tensor) and x._node is not None]
    if len(sources) < len(inputs) or not inputs:
        raise GradientError(
            "Every input of autograd.grad must be a tensor with requires_grad=True."
        )
    seeds = _seeds(outputs, grad_outputs)
    oldest = min(node.order for node in sources)
    nodes = history((node for node, _ in seeds), oldest)
    nodes = downstream(nodes, [*sources, *(node for node in nodes if node.args is None)])
    _refuse_outside_history([node for node in nodes if node.order > oldest])
    free = not (create_graph if retain_graph is None else retain_graph)
    found = _pulled(nodes, seeds, dict(zip(sources, inputs)), create_graph, free)
    gradients = []
    for position, (x, node) in enumerate(zip(inputs, sources)):
        if node in found:
            gradients.append(in_dialect_of(x, _own(found[node], create_graph)))
        elif materialize_grads or allow_unused:
            gradients.append(in_dialect_of(x, zeros_like(x)) if materialize_grads else None)
        else:
            raise GradientError(
                f"The outputs do not depend on input {position}. Pass allow_unused=True for None, "
                "or materialize_grads=True for zeros."
            )
    return tuple(gradients)


def _pulled(
    nodes: Sequence[Node], seeds: Any, wanted: dict[Node, Tensor], create_graph: bool, free: bool
) -> dict[Node, Tensor]:
    """The cotangents of the wanted tensors. A derivative that is zero is zeros, and not absent."""
    flat: list[Node] = []
    found = pull_back(nodes, seeds, wanted, create_graph=create_graph, free=free, flat=flat)
    if flat and len(found) < len(wanted):
        for node in history(flat, min(node.order for node in wanted)):
            if node in wanted and node not in found:
                found[node] = zeros_like(wanted[node])
    if create_graph:
        with setting(grad=True, differentiating=True):
            for node, gradient in found.items():
                if gradient._node is None:  # a constant, whose own derivative is zero
                    found[node] = where(True, gradient, wanted[node])
    return found


def _own(gradient: Tensor, create_graph: bool) -> Tensor:
    """A handle of its own, since a rule may pass one tensor on to several operands."""
    own = gradient if create_graph else stop_gradient(gradient)
    return wrap(value_of(own), own._node) if create_graph or type(own) is not Tensor else own


def _seeds(outputs: Any, gradients: Any) -> list[tuple[Node | None, Tensor]]:
    if isinstance(outputs, Tensor):
        wrapped = isinstance(gradients, list | tuple) and len(gradients) == 1
        wrapped = wrapped and (
            gradients[0] is None or as_tensor(gradients[0]).shape == outputs.shape
        )
        outputs, gradients = [outputs], gradients if wrapped else [gradients]
    elif gradients is None or isinstance(gradients, Tensor):
        gradients = [gradients] * len(outputs)
    if len(gradients) != len(outputs):
        raise ValueError(f"There are {len(outputs)} outputs but {len(gradients)} gradients.")
    seeds = []
    for output, gradient in zip(outputs, gradients):
        if output._node is None:
            raise GradientError(
                "This tensor has no history, so there is nothing to differentiate. Make its inputs "
                "with requires_grad=True, and compute it outside no_grad()."
            )
        if gradient is None and (output.size != 1 or output.dtype.kind == "c"):
            raise GradientError(
                f"Only one real number has an implicit gradient, not {output.dtype} of shape "
                f"{output.shape}. Reduce it, as in t.sum().backward(), or pass a gradient."
            )
        seed = ones_like(output) if gradient is None else as_tensor(gradient, output.dtype)
        if seed.shape != output.shape:
            raise ShapeError(
                f"A gradient of shape {seed.shape} does not fit a tensor of shape {output.shape}."
            )
        seeds.append((output._node, seed))
    return seeds


def _refuse_outside_history(nodes: Sequence[Node]) -> None:
    """A graph can reach leaves outside it, but not history that differs on each call."""
    capture = mode.capture
    if capture is not None and any(
        node.order < capture.first_order and not node.is_leaf for node in nodes
    ):
        raise CaptureError(
            f"The backward pass at {user_line()} reaches history from before this captured call. "
            "Compute that tensor inside the function, or pass it in detached."
        )
