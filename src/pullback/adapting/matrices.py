"""What stands for the functions of `scipy.linalg` that `pb.linalg` lacks, or means otherwise."""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor


def _linalg() -> Any:
    return importlib.import_module("pullback.linalg")


def _from_triangle(a: Tensor, lower: bool, conjugate: bool) -> Tensor:
    off = ops.tril(a, -1) if lower else ops.triu(a, 1)
    return (ops.tril(a) if lower else ops.triu(a)) + (off.conj() if conjugate else off).mT


def _solve(
    a: Any, b: Any, lower: bool = False, assume_a: str = "gen", transposed: bool = False
) -> Tensor:
    a = ops.asarray(a)
    if assume_a[:3] in ("sym", "her", "pos"):
        a = _from_triangle(a, lower, assume_a[:3] != "sym")
    elif assume_a[:3] != "gen":
        raise NotImplementedError(f"Pullback cannot differentiate solve with {assume_a=}.")
    return _linalg().solve(a.mT if transposed else a, b)


def _eigh(
    a: Any,
    b: Any = None,
    lower: bool = True,
    eigvals_only: bool = False,
    type: int = 1,
    subset_by_index: Any = None,
) -> Any:
    a, *others = (_from_triangle(ops.asarray(x), lower, True) for x in (a, b) if x is not None)
    options = {"eigvals_only": eigvals_only, "type": type, "subset_by_index": subset_by_index}
    result = _linalg().eigh(a, *others, **options)
    return result if eigvals_only else tuple(result)


def _eigvals(a: Any) -> Tensor:
    values = _linalg().eigvals(a)
    return ops.astype(values, np.result_type(values.dtype, np.complex64))


def _lstsq(a: Any, b: Any, cond: float | None = None) -> tuple[Any, ...]:
    a = ops.asarray(a)
    x, residues, rank, values = _linalg().lstsq(a, b, cond or float(np.finfo(a.dtype).eps))
    return x, residues[0] if x.ndim == 1 and residues.size else residues, rank, values


def _pinv(a: Any, rtol: float | None = None) -> Tensor:
    a = ops.asarray(a)
    default = max(a.shape[-2:]) * float(np.finfo(a.dtype).eps)
    return _linalg().pinv(a, rtol=default if rtol is None else rtol)


def _qr(a: Any, mode: str = "full") -> tuple[Tensor, ...]:
    q, r = _linalg().qr(a, {"full": "complete", "r": "complete", "economic": "reduced"}[mode])
    return (r,) if mode == "r" else (q, r)


def _vector(x: Any) -> Tensor:
    if (x := ops.atleast_1d(ops.asarray(x))).ndim != 1:
        raise ShapeError(f"Pullback builds one matrix from a vector, not from shape {x.shape}.")
    return x


def _toeplitz(c: Any, r: Any = None) -> Tensor:
    c = _vector(c)
    r = c.conj() if r is None else _vector(r)
    return ops.concatenate([c[::-1], r[1:]])[np.add.outer(np.arange(len(c))[::-1], range(len(r)))]


def _circulant(c: Any) -> Tensor:
    places = np.arange(len(c := _vector(c)))
    return c[np.subtract.outer(places, places)]


def _hankel(c: Any, r: Any = None) -> Tensor:
    c = ops.ravel(ops.asarray(c))
    r = ops.zeros_like(c) if r is None else ops.ravel(ops.asarray(r))
    return ops.concatenate([c, r[1:]])[np.add.outer(range(len(c)), range(len(r)))]


def _block_diag(arrs: tuple[Any, ...]) -> Tensor:
    blocks = [ops.atleast_2d(ops.asarray(x)) for x in arrs]
    stack = np.broadcast_shapes(*(x.shape[:-2] for x in blocks))
    edges, rows = np.cumsum([0, *(x.shape[-1] for x in blocks)]).tolist(), []
    for x, start, stop in zip(blocks, edges, edges[1:]):
        widths = [(0, 0)] * (len(stack) + 1) + [(start, edges[-1] - stop)]
        rows.append(ops.pad(ops.broadcast_to(x, stack + x.shape[-2:]), widths))
    return ops.concatenate(rows, axis=-2)


def _solve_toeplitz(c_or_cr: Any, b: Any) -> Tensor:
    return _linalg().solve(_toeplitz(*c_or_cr if type(c_or_cr) is tuple else [c_or_cr]), b)


def _lyapunov(a: Any, q: Any) -> Tensor:
    a = ops.atleast_2d(ops.asarray(a))
    return _linalg().solve_sylvester(a, a.conj().mT, ops.atleast_2d(ops.asarray(q)))


def _solveh_banded(ab: Any, b: Any, lower: bool = False) -> Tensor:
    ab = ops.asarray(ab)
    given = list(ab if lower else ab[::-1])  # from the main diagonal outwards
    mirrored = [ops.roll(x.conj(), k if lower else -k) for k, x in enumerate(given)][1:]
    rows = mirrored[::-1] + given if lower else given[::-1] + mirrored
    return _linalg().solve_banded((len(mirrored),) * 2, ops.stack(rows), b)


def _tridiagonal_values(d: Any, e: Any, select: str = "a", select_range: Any = None) -> Tensor:
    if select not in ("a", "i"):
        raise NotImplementedError(f"Pullback cannot differentiate eigenvalues with {select=}.")
    a = ops.diag(_vector(d)) + ops.diag(_vector(e), -1)
    return _eigh(a, eigvals_only=True, subset_by_index=select_range if select == "i" else None)


LINALG: dict[str, Callable[..., Any]] = {
    "cholesky": lambda a, lower=False: _linalg().cholesky(a, lower=lower),
    "block_diag": _block_diag,
    "circulant": _circulant,
    "eig": lambda a: (_eigvals(a), _linalg().eig(a)[1]),
    "eigh": _eigh,
    "eigvals": _eigvals,
    "eigvalsh": lambda a, b=None, lower=True: _eigh(a, b, lower, eigvals_only=True),
    "eigvalsh_tridiagonal": _tridiagonal_values,
    "hankel": _hankel,
    "lstsq": _lstsq,
    "pinv": _pinv,
    "qr": _qr,
    "solve": _solve,
    "solve_continuous_lyapunov": _lyapunov,
    "solve_toeplitz": _solve_toeplitz,
    "solveh_banded": _solveh_banded,
    "toeplitz": _toeplitz,
}
