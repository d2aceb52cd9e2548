"""`public`, which marks an array function and lets it take PyTorch's keywords."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from pullback.core.dispatch import FUNCTIONS, P, R, dispatched
from pullback.core.tensor import Tensor

# An array function that is called with one of these takes on PyTorch's meaning.
_TORCH_KEYWORDS = frozenset(
    {"dim", "dims", "keepdim", "unbiased", "requires_grad", "diagonal", "size", "steps"}
)
# That meaning, by the function's name, where renaming the keywords is not enough. See `torch_api`.
TORCH_MEANINGS: dict[str, Callable[..., Any]] = {}

_RENAMED = {
    "dim": ("axis", "axes"),
    "dims": ("axis", "axes"),
    "keepdim": ("keepdims",),
    "shifts": ("shift",),
    "diagonal": ("k",),
    "size": ("shape",),
    "steps": ("num",),
}


def public(function: Callable[P, R]) -> Callable[P, R]:
    """Marks an array function: symbols can take it over, and its NumPy namesake calls it."""
    hooked = dispatched(function, _TORCH_KEYWORDS, _call_as_torch)
    package = function.__module__.split(".")[2]
    prefix = f"{package}." if package in ("linalg", "fft", "special", "stats") else ""
    FUNCTIONS[prefix + function.__name__] = hooked
    return hooked


@functools.cache
def _parameters(function: Callable[..., Any]) -> dict[str, Any]:
    """The name and the default of each parameter."""
    return {name: p.default for name, p in inspect.signature(function).parameters.items()}


def _call_as_torch(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Calls an array function whose keywords include some of PyTorch's."""
    own = _parameters(function)
    if "dim" in own or "requires_grad" in own or _TORCH_KEYWORDS.isdisjoint(kwargs):
        return function(*args, **kwargs)
    if "requires_grad" in kwargs:
        wanted = kwargs.pop("requires_grad")
        result = _call_as_torch(function, args, kwargs)
        return Tensor(result, requires_grad=True) if wanted else result
    while args and args[-1] is None:  # a method passes its defaults on
        args = args[:-1]
    if "axis" in own and {"dim", "dims"} & kwargs.keys():
        place = list(own).index("axis")
        passed = [(kwargs.pop("axis", None), own["axis"])]
        passed += zip(args[place:], list(own.values())[place:])
        if any(value is not None and value is not default for value, default in passed):
            raise TypeError(f"{function.__name__} got both an axis and a dim.")
        args = args[:place]
    if function.__name__ in TORCH_MEANINGS:
        return TORCH_MEANINGS[function.__name__](*args, **kwargs)
    for theirs, ours in _RENAMED.items():
        if theirs in kwargs and theirs not in own:
            kwargs[next((name for name in ours if name in own), ours[0])] = kwargs.pop(theirs)
    return function(*args, **kwargs)
