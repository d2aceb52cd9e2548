"""The methods that end in an underscore. Each changes the tensor and returns it."""

import math
from collections.abc import Callable
from typing import Any

from pullback import ops
from pullback.core import views
from pullback.core.errors import CaptureError, GradientError, user_line
from pullback.core.ir import Var
from pullback.core.mode import mode
from pullback.core.tensor import Tensor, is_variable, value_of
from pullback.random.torch_api import source
from pullback.torch import _functions as torch
from pullback.torch._functions.arguments import scaled, sizes_of
from pullback.torch._indexing import setitem
from pullback.torch._promotion import operand
from pullback.torch._sharing import become, set_data, successor
from pullback.torch._writing import store


def writing(function: Callable[..., Any]) -> Callable[..., Any]:
    """The form of a function that writes its result into its first argument."""

    def method(input: Tensor, *args: Any, **kwargs: Any) -> Any:
        return store(input, function(input, *args, **kwargs))

    method.__name__ = method.__qualname__ = f"{function.__name__}_"
    method.__doc__ = f"`{function.__name__}`, in place."
    return method


def reshaping(function: Callable[..., Any]) -> Callable[..., Any]:
    """The form of a view function that makes the tensor itself that view."""

    def method(input: Any, *args: Any, **kwargs: Any) -> Any:
        if mode.capture is not None and type(input._value) is not Var:
            raise CaptureError(f"A tensor from outside cannot change its shape, at {user_line()}.")
        if isinstance(input, views.View):
            return become(input, function(input, *args, **kwargs))
        if not (is_variable(input) or hasattr(input, "__dict__")):
            return become(input, function(successor(input), *args, **kwargs))
        if input.requires_grad and mode.grad:
            raise GradientError("A leaf with a gradient changes its shape only under no_grad().")
        set_data(input, function(ops.copy(input), *args, **kwargs))
        return input

    return method


def copy_(x: Tensor, src: Any, non_blocking: bool = False) -> Any:
    setitem(x, ..., operand(src))
    return x


def fill_(x: Tensor, value: Any) -> Any:
    return copy_(x, value)


def zero_(x: Tensor) -> Any:
    return copy_(x, 0)


def fill_diagonal_(x: Tensor, fill_value: Any, wrap: bool = False) -> Any:
    rows = ops.arange(x.shape[0] if wrap else min(x.shape))
    columns = rows % (x.shape[1] + 1)
    kept = [i for i in range(len(rows)) if i % (x.shape[1] + 1) < x.shape[1]]
    setitem(x, (rows[kept], *[columns[kept]] * (x.ndim - 1)), fill_value)
    return x


def apply_(x: Tensor, callable: Callable[[Any], Any]) -> Any:
    results = [callable(number) for number in x.reshape(-1).tolist()]
    return copy_(x, ops.asarray(results, x.dtype).reshape(x.shape))


def polygamma_(x: Tensor, n: int) -> Any:
    return store(x, torch.polygamma(n, x))


def detach_(x: Tensor) -> Any:
    if isinstance(x, views.View):
        x._stand_alone()
    x._rebind(value_of(ops.stop_gradient(x)), None)
    return x


def resize_(x: Tensor, *sizes: Any, memory_format: Any = None) -> Any:
    """The first elements stay, and any new ones are zero."""
    shape = sizes_of(sizes)
    if x.requires_grad:
        raise GradientError("A tensor that requires a gradient cannot be resized.")
    flat, count = ops.copy(x).reshape(-1), math.prod(shape)
    set_data(x, ops.pad(flat[:count], (0, max(count - flat.size, 0))).reshape(shape))
    return x


def resize_as_(x: Tensor, the_template: Any, *, memory_format: Any = None) -> Any:
    return resize_(x, the_template.shape)


def uniform_(x: Tensor, a: Any = 0.0, to: Any = 1.0, *, generator: Any = None, **ends: Any) -> Any:
    low, high = ends.pop("from", a), ends.pop("b", to)
    draw = torch.rand(x.shape, dtype=x.dtype, generator=generator, **ends)
    return copy_(x, draw * (high - low) + (low + 1j * low if x.dtype.kind == "c" else low))


def normal_(x: Tensor, mean: Any = 0.0, std: Any = 1.0, *, generator: Any = None) -> Any:
    if x.dtype.kind == "c":
        return copy_(x, scaled(torch.randn_like(x, generator=generator), std) + mean)
    return copy_(x, source(generator).normal(mean, std, x.shape, x.dtype))


def bernoulli_(x: Tensor, p: Any = 0.5, *, generator: Any = None) -> Any:
    return copy_(x, torch.bernoulli(x, p, generator=generator))


def exponential_(x: Tensor, lambd: Any = 1.0, *, generator: Any = None) -> Any:
    return copy_(x, source(generator).exponential(1 / lambd, x.shape, x.dtype))


def log_normal_(x: Tensor, mean: Any = 1.0, std: Any = 2.0, *, generator: Any = None) -> Any:
    return copy_(x, source(generator).lognormal(mean, std, x.shape, x.dtype))


def cauchy_(x: Tensor, median: Any = 0.0, sigma: Any = 1.0, *, generator: Any = None) -> Any:
    return copy_(x, median + sigma * ops.tan(math.pi * (source(generator).random(x.shape) - 0.5)))


def geometric_(x: Tensor, p: Any, *, generator: Any = None) -> Any:
    return copy_(x, ops.ceil(source(generator).exponential(1.0, x.shape) / -ops.log1p(-p)))


def random_(x: Tensor, *ends: Any, generator: Any = None, **named: Any) -> Any:
    """Whole numbers: below `to`, from `from` up to it, or all that the dtype holds exactly."""
    given = [*ends, *(named.pop(key) for key in ("from", "to") if key in named)]
    low, high = given if len(given) == 2 else (0, *given) if given else (0, None)
    if high is None and x.dtype.kind in "biu":
        high = 2 if x.dtype.kind == "b" else min(ops.iinfo(x.dtype).max + 1, 2**63 - 1)
    high = round(2 / ops.finfo(x.dtype).eps) + 1 if high is None else high
    return copy_(x, torch.randint(low, high, x.shape, generator=generator, **named))
