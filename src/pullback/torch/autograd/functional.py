"""Jacobians, Hessians and their products, by one backward pass for each row.

Like PyTorch's, these need nothing of a function but `backward`. Those of `func` are quicker.
"""

from collections.abc import Callable
from typing import Any

from pullback import ops
from pullback.core.errors import GradientError
from pullback.core.mode import enable_grad
from pullback.core.tensor import Tensor
from pullback.torch._spelling import absent, marked
from pullback.torch._tensor import fresh
from pullback.transforms.backward import grad

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

__getattr__ = absent(__name__)


def several(x: Any) -> tuple[Any, ...]:
    """A tuple as it is, and anything else in one."""
    return tuple(x) if isinstance(x, tuple | list) else (x,)


def _like(parts: Any, given: Any) -> Any:
    return tuple(parts) if isinstance(given, tuple | list) else parts[0]


def _sources(inputs: Any, create_graph: bool) -> list[Tensor]:
    return [
        fresh(
            ops.copy(x)
            if create_graph and x.requires_grad
            else ops.stop_gradient(x).requires_grad_()
        )
        for x in several(inputs)
    ]


def _released(parts: Any, given: Any, create_graph: bool) -> Any:
    return marked(_like(parts if create_graph else ops.stop_gradient(list(parts)), given), parts)


def _pulled(outputs: Any, sources: Any, seeds: Any, create_graph: bool, strict: bool) -> list[Any]:
    pairs = [(y, seed) for y, seed in zip(outputs, seeds, strict=True) if y.requires_grad]
    found = [None] * len(sources)
    if pairs:
        outputs, seeds = zip(*pairs)
        found = grad(outputs, sources, seeds, True, create_graph, allow_unused=True)
    if strict and any(g is None for g in found):
        raise GradientError("An output does not depend on an input, and strict=True forbids that.")
    return [ops.zeros_like(x) if g is None else g for x, g in zip(sources, found)]


def _given(v: Any, count: int) -> tuple[Any, ...]:
    return (None,) * count if v is None else several(v)


@enable_grad()
def vjp(
    func: Callable[..., Any],
    inputs: Any,
    v: Any = None,
    create_graph: bool = False,
    strict: bool = False,
) -> Any:
    """The outputs, and `v` times their Jacobian."""
    outputs = several(result := func(*(sources := _sources(inputs, create_graph))))
    found = _pulled(outputs, sources, _given(v, len(outputs)), create_graph, strict)
    return _released(outputs, result, create_graph), _released(found, inputs, create_graph)


@enable_grad()
def jvp(
    func: Callable[..., Any],
    inputs: Any,
    v: Any = None,
    create_graph: bool = False,
    strict: bool = False,
) -> Any:
    """The outputs, and their Jacobian times `v`. A `vjp` is linear, so this is the `vjp` of one."""
    outputs = several(result := func(*(sources := _sources(inputs, create_graph))))
    probes = [ops.zeros_like(y).requires_grad_() for y in outputs]
    pulled = _pulled(outputs, sources, probes, True, strict)
    found = _pulled(pulled, probes, _given(v, len(sources)), create_graph, strict)
    return _released(outputs, result, create_graph), _released(found, result, create_graph)


@enable_grad()
def jacobian(
    func: Callable[..., Any],
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """The derivative of each output by each input. The last two options change no number."""
    outputs = several(result := func(*(sources := _sources(inputs, create_graph))))
    blocks = []
    for y in outputs:
        units = (
            ops.astype(ops.arange(y.size) == i, y.dtype).reshape(y.shape) for i in range(y.size)
        )
        rows = [_pulled([y], sources, [unit], create_graph, strict) for unit in units]
        parts = [
            ops.stack([row[i] for row in rows]) if rows else ops.zeros(0, x.dtype)
            for i, x in enumerate(sources)
        ]
        parts = [part.reshape(y.shape + x.shape).copy() for part, x in zip(parts, sources)]
        blocks.append(_released(parts, inputs, create_graph))
    return _like(blocks, result)


def _gradient_of(func: Callable[..., Any], inputs: Any, strict: bool, values: list[Any]) -> Any:
    def gradient(*sources: Any) -> Any:
        values.append(func(*sources))
        return _like(_pulled(values, sources, [None], True, strict), inputs)

    return gradient


def hessian(
    func: Callable[..., Any],
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The second derivatives of a function that returns one number."""
    return jacobian(_gradient_of(func, inputs, strict, []), inputs, create_graph, strict)


def vhp(
    func: Callable[..., Any],
    inputs: Any,
    v: Any = None,
    create_graph: bool = False,
    strict: bool = False,
) -> Any:
    """The value, and `v` times the Hessian."""
    values: list[Any] = []
    _, product = vjp(_gradient_of(func, inputs, strict, values), inputs, v, create_graph, strict)
    return _released(values, None, create_graph), product


def hvp(
    func: Callable[..., Any],
    inputs: Any,
    v: Any = None,
    create_graph: bool = False,
    strict: bool = False,
) -> Any:
    """The value, and the Hessian times `v`."""
    values: list[Any] = []
    _, product = jvp(_gradient_of(func, inputs, strict, values), inputs, v, create_graph, strict)
    return _released(values, None, create_graph), product
