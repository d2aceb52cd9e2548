"""`torch._foreach_add_` and its like: a method, applied to each tensor of a list."""

from collections.abc import Callable, Sequence
from typing import Any

from pullback.torch import _functions
from pullback.torch._askers import speak_torch

speak_torch(__name__)

_METHODS = """
abs add addcdiv addcmul clamp_max clamp_min div exp lerp log mul neg pow reciprocal rsqrt sigmoid
sign sqrt sub tanh
""".split()  # noqa: SIM905
_SYNONYMS = {"maximum": "clamp_min", "minimum": "clamp_max"}


def _for_each(method: str) -> Callable[..., Any]:
    def function(tensors: Sequence[Any], *others: Any, **options: Any) -> Any:
        lists = [x if isinstance(x, list | tuple) else [x] * len(tensors) for x in others]
        if any(len(x) != len(tensors) for x in lists):
            raise RuntimeError(f"The lists of _foreach_{method} must be of one length.")
        results = []
        for tensor, *operands in zip(tensors, *lists):
            value = {"value": operands.pop()} if method[:4] == "addc" and operands[2:] else {}
            results.append(getattr(tensor, method)(*operands, **options, **value))
        return tensors if method.endswith("_") else tuple(results)

    return function


def _norm(tensors: Sequence[Any], ord: Any = 2, dtype: Any = None) -> tuple[Any, ...]:
    return tuple(_functions.norm(x.flatten(), ord, dtype=dtype) for x in tensors)


FUNCTIONS = {
    f"_foreach_{name}{end}": _for_each(_SYNONYMS.get(name, name) + end)
    for name in (*_METHODS, *_SYNONYMS)
    for end in ("", "_")
} | {
    "_foreach_copy_": _for_each("copy_"),
    "_foreach_zero_": _for_each("zero_"),
    "_foreach_norm": _norm,
}
