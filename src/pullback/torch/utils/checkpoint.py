"""`torch.utils.checkpoint`: computing values again in the backward pass instead of storing them."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

from pullback.core import tree
from pullback.core.errors import CaptureError, warn_user
from pullback.core.mode import mode
from pullback.core.tensor import Tensor
from pullback.torch._spelling import absent, marked, refuse
from pullback.transforms import checkpoint as plain

__all__ = ["checkpoint", "checkpoint_sequential"]


def _captured(call: Callable[[], Any]) -> Any:
    """Only tensors pass through the checkpoint. The rest of the result stays as it is."""
    results = []

    def tensors_of_result() -> list[Tensor]:
        results.append(tree.flatten(call()))
        return [x for x in results[-1][0] if isinstance(x, Tensor)]

    tensors = iter(marked(plain.checkpoint(tensors_of_result)()))
    leaves, structure = results[-1]
    return tree.unflatten(
        structure, [next(tensors) if isinstance(x, Tensor) else x for x in leaves]
    )


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    context_fn: Any = None,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Any:
    """`function(*args, **kwargs)`, through `pullback.checkpoint`.

    The backward pass repeats the captured ops, with the same random numbers. So there is nothing
    for the options that choose or check PyTorch's way of repeating them to change.
    """
    refuse("checkpoint", context_fn=context_fn)
    if not mode.grad:
        return function(*args, **kwargs)
    try:
        return _captured(functools.partial(function, *args, **kwargs))
    except CaptureError as error:
        if mode.capture is not None:
            raise
        cause = str(error)
    result = function(*args, **kwargs)
    warn_user(f"This checkpoint saves no memory, since its function cannot be captured: {cause}")
    return result


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    *,
    preserve_rng_state: bool = True,
) -> Any:
    """Applies the functions in turn, with a checkpoint around each segment but the last."""
    steps = list(functions)
    if not 0 < segments <= len(steps):
        raise ValueError(f"{len(steps)} functions cannot make {segments} segments.")

    def run(part: list[Callable[[Any], Any]], x: Any) -> Any:
        for step in part:
            x = step(x)
        return x

    size = len(steps) // segments
    for i in range(segments - 1):
        input = checkpoint(run, steps[i * size : (i + 1) * size], input)
    return run(steps[(segments - 1) * size :], input)


__getattr__ = absent(__name__)
