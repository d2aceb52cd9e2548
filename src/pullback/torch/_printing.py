"""Tensors as text, in the form that PyTorch prints."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from pullback.core.halves import kind_of
from pullback.core.tensor import Tensor
from pullback.torch._history import grad_fn
from pullback.torch._promotion import BOOL, LONG, complex_of
from pullback.torch._types import default_float, torch_dtype


@dataclasses.dataclass
class _Options:
    precision: int = 4
    threshold: float = 1000
    edgeitems: int = 3
    linewidth: int = 80
    sci_mode: bool | None = None


_options = _Options()
_PROFILES = {
    "default": _Options(),
    "short": _Options(2, edgeitems=2),
    "full": _Options(threshold=np.inf),
}


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Sets how tensors are printed. A `profile` is "default", "short" or "full"."""
    given = {
        "precision": precision,
        "threshold": threshold,
        "edgeitems": edgeitems,
        "linewidth": linewidth,
    }
    vars(_options).update({} if profile is None else vars(_PROFILES[profile]), sci_mode=sci_mode)
    vars(_options).update({name: value for name, value in given.items() if value is not None})


def _writer(shown: np.ndarray) -> tuple[Callable[[Any], str], int]:
    """How to write each of these real numbers, and the width of the widest."""
    if shown.dtype.kind != "f":
        return str, max((len(str(x)) for x in shown.flat), default=1)
    numbers = shown[np.isfinite(shown) & (shown != 0)]
    low, high = (np.abs(numbers).min(), np.abs(numbers).max()) if numbers.size else (1, 1)
    is_wide = high / low > 1000 or high > 1e8 or low < 1e-4
    is_scientific = is_wide if _options.sci_mode is None else _options.sci_mode
    is_whole = not is_scientific and bool(np.all(numbers == np.ceil(numbers)))
    form = "#.0f" if is_whole else f".{_options.precision}{'e' if is_scientific else 'f'}"
    return (lambda x: format(x, form)), max((len(format(x, form)) for x in numbers), default=1)


def _elements(array: np.ndarray, indent: int) -> str:
    edge, is_long = _options.edgeitems, array.size > _options.threshold
    cut = [is_long and size > 2 * edge for size in array.shape]
    for axis in np.flatnonzero(cut):
        array = array.take(np.r_[:edge, -edge:0], axis)
    write, width = _writer(np.real(array))
    imaginary, more = _writer(np.imag(array)) if array.dtype.kind == "c" else (None, -1)

    def number(x: Any) -> str:
        text = write(x.real if imaginary else x).rjust(width)
        if imaginary is None:
            return text
        return text + ("" if (part := imaginary(x.imag)).startswith("-") else "+") + part + "j"

    def block(part: Any, depth: int) -> str:
        if depth == array.ndim:
            return number(part)
        items, margin = [block(x, depth + 1) for x in part], " " * (indent + depth + 1)
        if cut[depth]:
            items.insert(edge, " ..." if part.ndim == 1 else "...")
        if part.ndim == 1:
            count = max((_options.linewidth - indent - depth) // (width + more + 3), 1)
            items = [", ".join(items[at : at + count]) for at in range(0, len(items), count)]
        return "[" + ("," + "\n" * max(part.ndim - 1, 1) + margin).join(items) + "]"

    return block(array[()], 0)


def text_of(x: Tensor) -> str:
    """`repr(x)`."""
    if type(value := x._value) is not np.ndarray:
        return Tensor.__repr__(x)
    usual = (default_float(), complex_of(default_float()), LONG, BOOL)[: 4 if value.size else 1]
    notes = [f"size={value.shape}"] * (not value.size and value.ndim != 1)
    notes += [f"dtype={torch_dtype(value.dtype)}"] * (value.dtype not in usual)
    if x._node is not None:
        notes.append("requires_grad=True" if x.is_leaf else f"grad_fn=<{grad_fn(x).name()}>")
    wide = value.astype(np.float64) if kind_of(value.dtype) == "f" else value
    text = "tensor(" + (_elements(wide, len("tensor(")) if value.size else "[]")
    for note in notes:
        fits = len(text) - text.rfind("\n") + len(note) + 3 <= _options.linewidth
        text += (", " if fits else ",\n       ") + note
    return text + ")"


def formatted(x: Tensor, spec: str) -> str:
    """`format(x, spec)`. A tensor with no axes is written as its number."""
    if type(x._value) is np.ndarray and not x.ndim:
        return format(x._value.item(), spec)
    if spec and type(x._value) is np.ndarray:
        raise TypeError(f"Only a tensor with no axes takes a format such as {spec!r}.")
    return text_of(x)
