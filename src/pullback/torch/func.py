"""PyTorch's `func`: Pullback's transforms, under PyTorch's names for their arguments."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from pullback import ops
from pullback.core import tree
from pullback.core.tensor import DIALECTS, Tensor, value_of, wrap
from pullback.nn.stateless import functional_call
from pullback.torch._spelling import absent, unsupported
from pullback.torch._tensor import fresh
from pullback.transforms import derivatives, jacobians
from pullback.transforms import vmap as mapping
from pullback.transforms.boundary import map_tensors

__all__ = [
    "functional_call", "grad", "grad_and_value", "hessian", "jacfwd", "jacrev", "jvp",
    "stack_module_state", "vjp", "vmap",
]  # fmt: skip

__getattr__ = absent(__name__)

Function = Callable[..., Any]


def _spoken(value: Any) -> Any:
    """A tree with a handle of the dialect in place of each plain tensor."""
    return map_tensors(
        lambda x: x if type(x) in DIALECTS else fresh(wrap(value_of(x), x._node)), value
    )


def _speaking(function: Function) -> Function:
    @functools.wraps(function, updated=())
    def spoken(*args: Any, **kwargs: Any) -> Any:
        return _spoken(function(*args, **kwargs))

    return spoken


def grad(func: Function, argnums: Any = 0, has_aux: bool = False) -> Function:
    """A function that returns the gradient of `func`."""
    return _speaking(derivatives.grad(func, argnums, has_aux))


def grad_and_value(func: Function, argnums: Any = 0, has_aux: bool = False) -> Function:
    """A function that returns the gradient of `func`, and then what `func` returns."""
    both = derivatives.value_and_grad(func, argnums, has_aux)
    return _speaking(
        functools.wraps(both, updated=())(lambda *args, **kwargs: both(*args, **kwargs)[::-1])
    )


def vjp(func: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """The value of `func(*primals)`, and a function from its cotangent to those of the primals."""
    value, pullback, *aux = derivatives.vjp(func, *primals, has_aux=has_aux)

    def pulled(cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None) -> Any:
        found = pullback(cotangents)
        return _spoken(ops.stop_gradient(found) if create_graph is False else found)

    return _spoken(value), pulled, *aux


def jvp(
    func: Function, primals: Any, tangents: Any, *, strict: bool = False, has_aux: bool = False
) -> Any:
    """The value of `func(*primals)`, and its derivative along `tangents`."""
    if strict:
        unsupported("jvp with strict=True")
    return _spoken(derivatives.jvp(func, primals, tangents, has_aux))


def jacrev(
    func: Function, argnums: Any = 0, *, has_aux: bool = False, chunk_size: Any = None
) -> Function:
    """A function that returns the Jacobian, in reverse mode. `chunk_size` changes no number."""
    return _speaking(jacobians.jacrev(func, argnums, has_aux))


def jacfwd(
    func: Function, argnums: Any = 0, has_aux: bool = False, *, randomness: str = "error"
) -> Function:
    """A function that returns the Jacobian, in forward mode. All columns see the same draws."""
    if randomness == "different":
        unsupported("jacfwd with randomness='different'")
    return _speaking(jacobians.jacfwd(func, argnums, has_aux))


def hessian(func: Function, argnums: Any = 0) -> Function:
    """A function that returns the second derivatives."""
    return _speaking(jacobians.hessian(func, argnums))


def vmap(
    func: Function,
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: Any = None,
) -> Function:
    """A function that maps `func` over an axis. Each example draws its own random numbers."""
    if randomness not in ("error", "different"):
        unsupported(
            f"vmap with randomness={randomness!r}", "Draw outside, and pass the numbers in."
        )

    @functools.wraps(func, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        one = functools.partial(_without_writes, func, kwargs)  # keywords are not mapped
        run = mapping.vmap(one, in_dims, out_dims)
        return _spoken(
            run(*args)
            if chunk_size is None
            else _in_chunks(run, args, chunk_size, in_dims, out_dims)
        )

    return mapped


def _without_writes(func: Function, kwargs: dict[str, Any], *args: Any) -> Any:
    """In PyTorch a write to an example reaches the caller's batch. Here it would be lost."""
    given = [(x, x._value) for x in tree.flatten(args)[0] if isinstance(x, Tensor)]
    result = func(*args, **kwargs)
    if any(x._value is not before for x, before in given):
        unsupported("Writing to an argument inside vmap", "Write to a .clone(), and return it.")
    return result


def _in_chunks(run: Function, args: Any, size: int, in_dims: Any, out_dims: Any) -> Any:
    leaves, structure = tree.flatten(args)
    axes = mapping.spread_axes(in_dims, structure, "in_dims")
    pieces = [
        None if axis is None else ops.split_by_size(x, size, axis) for x, axis in zip(leaves, axes)
    ]
    count = max((len(piece) for piece in pieces if piece is not None), default=1)
    results = [
        tree.flatten(
            run(
                *tree.unflatten(
                    structure,
                    [x if piece is None else piece[i] for x, piece in zip(leaves, pieces)],
                )
            )
        )
        for i in range(count)
    ]
    axes = mapping.spread_axes(out_dims, results[0][1], "out_dims")
    columns = zip(zip(*(leaves for leaves, _ in results)), axes)
    joined = [parts[0] if axis is None else ops.concatenate(parts, axis) for parts, axis in columns]
    return tree.unflatten(results[0][1], joined)


def stack_module_state(models: Sequence[Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The parameters and the buffers of like modules, each stacked along a new first axis."""

    def stacked(*parts: Tensor) -> Any:
        return fresh(ops.stop_gradient(ops.stack(parts))).requires_grad_(parts[0].requires_grad)

    parameters = tree.tree_map(stacked, *(dict(model.named_parameters()) for model in models))
    return parameters, tree.tree_map(stacked, *(dict(model.named_buffers()) for model in models))
