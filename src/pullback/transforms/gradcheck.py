"""`gradcheck`: derivatives against central differences."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pullback.core import tree
from pullback.core.errors import GradientError
from pullback.core.halves import kind_of
from pullback.core.tensor import Tensor, as_tensor, wrap
from pullback.transforms.boundary import Boundary, is_numeric
from pullback.transforms.derivatives import Linearization
from pullback.transforms.subgraphs import select, spread


def gradcheck(
    f: Callable[..., Any],
    args: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """Compares every element of the reverse-mode Jacobian of `f` with central differences.

    The arguments are widened to double precision. If some are tensors that require a gradient,
    those are checked; otherwise all floating and complex ones are.

    Args:
        f: Returns arrays, alone or in a tree.
        args: A tuple of arguments, or a single array.
        eps: The step of the differences.
        atol: An element passes if it is within `atol + rtol * abs(difference quotient)`.
        rtol: See `atol`.
        raise_exception: Raises `GradientError` on a mismatch, instead of returning False.

    Example:
        >>> gradcheck(lambda x, y: np.sin(x) * y, (np.ones(3), 2.0))
        True
    """
    leaves, structure = tree.flatten_all(tuple(args) if isinstance(args, tuple | list) else (args,))
    checked = [isinstance(x, Tensor) and x.requires_grad for x in leaves]
    if not any(checked):
        checked = [is_numeric(x) and kind_of(as_tensor(x).dtype) in "fc" for x in leaves]
    if not any(checked):
        raise ValueError("gradcheck needs an argument of a floating dtype: write 3.0 for 3.")
    points = [as_tensor(x).numpy() for x in select(leaves, checked)]
    points = [x.astype(np.result_type(x, np.float64)) for x in points]

    def flat(*chosen: Tensor) -> list[Tensor]:
        results = tree.flatten_all(f(*tree.unflatten(structure, spread(chosen, checked, leaves))))[
            0
        ]
        return [as_tensor(y) for y in results]

    with Boundary(args):
        run = Linearization(flat, points)
        computed = _by_pulling(run)
        expected = _by_differences(flat, points, eps)
    with np.errstate(invalid="ignore"):
        excess = np.abs(computed - expected) - (atol + rtol * np.abs(expected))
    failed = ~(excess <= 0)
    if failed.any() and raise_exception:
        row, column = np.unravel_index(np.argmax(np.nan_to_num(excess, nan=np.inf)), excess.shape)
        numbers = select(range(len(leaves)), checked)
        raise GradientError(
            f"gradcheck failed for {failed.sum()} of {failed.size} derivatives. The worst is that "
            f"of {_element('output', run.outputs, range(len(run.outputs)), int(row))} by "
            f"{_element('input', points, numbers, int(column))}: the backward pass gives "
            f"{computed[row, column]:.8g}, and central differences {expected[row, column]:.8g}."
        )
    return not failed.any()


def _directions(arrays: Sequence[Any]) -> list[tuple[int, tuple[int, ...], complex]]:
    """Each real coordinate of the arrays, as (which array, index, 1 or 1j)."""
    return [
        (which, index, unit)
        for which, x in enumerate(arrays)
        for index in np.ndindex(x.shape)
        for unit in {"f": (1,), "c": (1, 1j)}.get(kind_of(x.dtype), ())
    ]


def _coordinates(tensors: Sequence[Tensor]) -> np.ndarray:
    """The values of those coordinates, in the same order."""
    arrays: list[Any] = [x.numpy().ravel() for x in tensors if kind_of(x.dtype) in "fc"]
    parts = [np.c_[np.real(x), np.imag(x)].ravel() if x.dtype.kind == "c" else x for x in arrays]
    return np.concatenate([np.zeros(0), *parts])


def _by_pulling(run: Linearization) -> np.ndarray:
    rows = []
    for which, index, unit in _directions(run.outputs):
        seed = np.zeros(run.outputs[which].shape, run.outputs[which].dtype)
        seed[index] = unit
        seeds = [seed if i == which else None for i in range(len(run.outputs))]
        rows.append(_coordinates(run.pull(seeds)))
    if not rows:
        raise ValueError("gradcheck needs a function that returns floating-point numbers.")
    return np.stack(rows)


def _by_differences(f: Callable[..., Any], points: list[np.ndarray], eps: float) -> np.ndarray:
    def at(which: int, index: tuple[int, ...], step: complex) -> np.ndarray:
        moved = [x.copy() for x in points]
        moved[which][index] += step
        return _coordinates(Linearization(f, [wrap(x) for x in moved]).outputs)

    columns = [
        (at(which, index, eps * unit) - at(which, index, -eps * unit)) / (2 * eps)
        for which, index, unit in _directions(points)
    ]
    return np.array(columns).T


def _element(what: str, arrays: Sequence[Any], numbers: Sequence[int], position: int) -> str:
    which, index, unit = _directions(arrays)[position]
    name = f"{what} {numbers[which]}" + (f" at {list(index)}" if index else "")
    return name if unit == 1 else f"the imaginary part of {name}"
