"""`einsum`, and the products that are special cases of it."""

import functools
import string
from collections import Counter
from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from pullback.core.errors import ShapeError
from pullback.core.ir import Shape
from pullback.core.tensor import Tensor, as_tensor
from pullback.core.unknown import Undecided
from pullback.ops.axes import as_ints, normalize_axes, normalize_axis
from pullback.ops.contract.products import contract_p, matmul
from pullback.ops.elementwise.arithmetic import conj
from pullback.ops.elementwise.identity import array
from pullback.ops.index.selecting import diagonal
from pullback.ops.operands import promoted
from pullback.ops.reduce import reductions
from pullback.ops.registry import public
from pullback.ops.shape.arranging import broadcast_arrays
from pullback.ops.shape.joining import stack
from pullback.ops.shape.reshaping import (
    expand_dims,
    moveaxis,
    ravel,
    reshape,
    reshape_p,
    transpose,
    transpose_p,
)

__all__ = [
    "cross", "dot", "einsum", "inner", "kron", "matvec", "outer", "tensordot", "vdot", "vecdot",
    "vecmat",
]  # fmt: skip

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


def _names(count: int, first: int = 0x4E00) -> str:
    """Labels for axes that the user did not name."""
    return "".join(map(chr, range(first, first + count)))


def _as_subscripts(operands: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """Reads the form `einsum(a, [0, 1], b, [1, 2], [0, 2])`."""

    def spelled(labels: Any) -> str:
        if not all(label is ... or 0 <= label < len(_LETTERS) for label in labels):
            raise ValueError(f"einsum's labels run from 0 to {len(_LETTERS) - 1}, not {labels}.")
        return "".join("..." if label is ... else _LETTERS[label] for label in labels)

    output = f"->{spelled(operands[-1])}" if len(operands) % 2 else ""
    return ",".join(map(spelled, operands[1::2])) + output, operands[0:-1:2]


@functools.lru_cache(maxsize=1024)
def _parse(subscripts: str, shapes: tuple[Shape, ...]) -> tuple[list[str], str, dict[str, int]]:
    """One label for each axis of the operands and of the result, and each label's size."""
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if len(terms) != len(shapes):
        raise ValueError(f"einsum {subscripts!r} needs {len(terms)} operands, not {len(shapes)}.")
    if not all(x.isalpha() for term in (*terms, output) for x in term.replace("...", "", 1)):
        raise ValueError(f"einsum {subscripts!r} has a label that is no letter.")
    spare = [len(shape) - len(term.replace("...", "")) for term, shape in zip(terms, shapes)]
    batch = _names(max(0, *spare), 0xE000)
    if not arrow:
        counts = Counter(filter(str.isalpha, inputs))
        output = "..." + "".join(sorted(x for x, count in counts.items() if count == 1))
    labels = [term.replace("...", batch[len(batch) - n :]) for term, n in zip(terms, spare)]
    sizes: dict[str, int] = {}
    for term, axes, shape in zip(terms, labels, shapes):
        own = dict(zip(axes, shape))
        if len(axes) != len(shape) or tuple(map(own.get, axes)) != shape:
            raise ShapeError(f"einsum cannot label an operand of shape {shape} with {term!r}.")
        for label, size in zip(axes, shape):
            if sizes.get(label, 1) == 1:
                sizes[label] = size
            elif size not in (1, sizes[label]):
                raise ShapeError(
                    f"einsum {subscripts!r} cannot match shapes {shapes}: {sizes[label]} != {size}."
                )
    output = output.replace("...", batch)
    if len(set(output)) < len(output) or not set(batch) <= set(output) <= sizes.keys():
        raise ValueError(
            f"The output of einsum {subscripts!r} repeats a label, invents one, or lacks '...'."
        )
    return labels, output, sizes


@functools.lru_cache(maxsize=1024)
def _path(labels: tuple[str, ...], output: str, shapes: tuple[Shape, ...], search: str) -> Any:
    import opt_einsum

    names = {x: opt_einsum.get_symbol(i) for i, x in enumerate(dict.fromkeys("".join(labels)))}
    equation = f"{','.join(labels)}->{output}".translate(str.maketrans(names))
    return opt_einsum.contract_path(equation, *shapes, shapes=True, optimize=search)[0]  # pyright: ignore[reportCallIssue, reportArgumentType]


def _plain(x: Tensor, labels: str, sizes: dict[str, int]) -> tuple[Tensor, str]:
    """The operand without repeated labels, and without the axes that are only broadcast."""
    for label, count in Counter(labels).items():
        for _ in range(count - 1):
            x = diagonal(x, 0, labels.index(label), labels.rindex(label))
            labels = labels.replace(label, "", 1)[::-1].replace(label, "", 1)[::-1] + label
    kept = "".join(label for label, size in zip(labels, x.shape) if size == sizes[label])
    return x if kept == labels else reshape_p(x, shape=tuple(sizes[i] for i in kept)), kept


def _summed(term: tuple[Tensor, str], needed: str) -> tuple[Tensor, str]:
    x, labels = term
    axes = [axis for axis, label in enumerate(labels) if label not in needed]
    return reductions.sum(x, axes, x.dtype) if axes else x, "".join(
        i for i in labels if i in needed
    )


def _contracted(first: Any, second: Any, others: str, output: str) -> tuple[Tensor, str]:
    a, left = _summed(first, second[1] + others + output)
    b, right = _summed(second, left + others + output)
    result = "".join(i for i in dict.fromkeys(output + left + right) if i in left + right)
    result = "".join(i for i in result if i in others + output)
    letters = str.maketrans(dict(zip(dict.fromkeys(left + right), _LETTERS + _names(76))))
    labels = tuple(part.translate(letters) for part in (left, right, result))
    return contract_p(a, b, labels=labels), result


@public
def einsum(*operands: Any, dtype: DTypeLike | None = None, optimize: Any = True) -> Tensor:
    """Einstein summation, as in `einsum("ij,jk->ik", a, b)`.

    Operands are always multiplied in pairs, in the order that opt_einsum finds cheapest.
    `optimize` may name its search ("greedy", "optimal") or give a path from `np.einsum_path`.
    """
    if not operands:
        raise ValueError("einsum needs subscripts and at least one operand.")
    named = isinstance(operands[0], str)
    subscripts, arrays = (operands[0], operands[1:]) if named else _as_subscripts(operands)
    arrays = promoted(arrays, dtype)
    shapes = tuple(x.shape for x in arrays)
    try:
        labels, output, sizes = _parse(subscripts, shapes)
    except Undecided as undecided:  # an unknown size cannot be a key, and any order gives one shape
        undecided.dismiss()
        labels, output, sizes = _parse.__wrapped__(subscripts, shapes)
        optimize = optimize if isinstance(optimize, list | tuple) else [range(len(arrays))]
    terms = [_plain(x, axes, sizes) for x, axes in zip(arrays, labels)]
    if isinstance(optimize, list | tuple):
        path = [step for step in optimize if step != "einsum_path"]
    elif len(terms) > 2:
        search = optimize if isinstance(optimize, str) else "auto"
        path = _path(tuple(t[1] for t in terms), output, tuple(t[0].shape for t in terms), search)
    else:
        path = [range(len(terms))]
    for step in path:
        group = [terms.pop(position) for position in sorted(step, reverse=True)]
        term = group.pop()
        while group:
            other = group.pop()
            term = _contracted(term, other, "".join(t[1] for t in terms + group), output)
        terms.append(term)
    if len(terms) > 1:
        raise ValueError(f"The path {optimize} leaves {len(terms)} operands of einsum.")
    result, axes = _summed(terms[0], output)
    order = tuple(map(axes.index, output))
    # What only rearranges one operand is a view of it, as in `einsum("ii->i", a)[:] = 0`.
    return (
        transpose(result, order) if len(arrays) == 1 and order else transpose_p(result, axes=order)
    )


def _paired(name: str, a: Any, b: Any, left: Any, right: Any) -> Tensor:
    """Sums the products over these axes of `a` and `b`, and keeps the others in order."""
    a, b = promoted((a, b))
    left, right = normalize_axes(left, a.ndim), normalize_axes(right, b.ndim)
    sizes = [a.shape[i] for i in left], [b.shape[i] for i in right]
    if sizes[0] != sizes[1]:
        unequal = " != ".join(" x ".join(map(str, part)) for part in sizes)
        raise ShapeError(f"{name} cannot multiply {a.shape} by {b.shape}: {unequal}.")
    names = _LETTERS + _names(76)
    first = names[: a.ndim]
    second = "".join(
        first[left[right.index(i)]] if i in right else names[a.ndim + i] for i in range(b.ndim)
    )
    result = "".join(i for i in first + second if (i in first) != (i in second))
    return contract_p(a, b, labels=(first, second, result))


@public
def tensordot(a: Any, b: Any, axes: Any = 2) -> Tensor:
    """Sums products over the last `axes` of `a` and the first of `b`, or over two lists of axes."""
    if isinstance(axes, list | tuple):
        return _paired("tensordot", a, b, *map(as_ints, axes))
    return _paired("tensordot", a, b, range(-axes, 0), range(axes))


@public
def dot(a: Any, b: Any) -> Tensor:
    """Sums products over the last axis of `a` and the second last, or only, axis of `b`."""
    a, b = as_tensor(a), as_tensor(b)
    return _paired("dot", a, b, -1, -min(2, b.ndim)) if a.ndim and b.ndim else a * b


@public
def inner(a: Any, b: Any) -> Tensor:
    """Sums products over the last axes."""
    a, b = as_tensor(a), as_tensor(b)
    return _paired("inner", a, b, -1, -1) if a.ndim and b.ndim else a * b


@public
def vdot(a: Any, b: Any) -> Tensor:
    """The dot product of the flattened arrays, with `a` conjugated."""
    return _paired("vdot", conj(ravel(a)), ravel(b), 0, 0)


@public
def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Tensor:
    """The dot products of the vectors along an axis, with `x1` conjugated."""
    a, b = moveaxis(x1, axis, -1), moveaxis(x2, axis, -1)
    if a.shape[-1] != b.shape[-1]:
        raise ShapeError(f"vecdot cannot multiply vectors of {a.shape[-1]} and {b.shape[-1]}.")
    return einsum("...i,...i->...", conj(a), b)


@public
def matvec(x1: Any, x2: Any, /) -> Tensor:
    """Matrices times vectors, with broadcasting."""
    return matmul(x1, as_tensor(x2)[..., None])[..., 0]


@public
def vecmat(x1: Any, x2: Any, /) -> Tensor:
    """Conjugated vectors times matrices, with broadcasting."""
    return matmul(conj(x1)[..., None, :], x2)[..., 0, :]


@public
def outer(a: Any, b: Any) -> Tensor:
    """The matrix of all products of an element of `a` and one of `b`."""
    return reshape(a, (-1, 1)) * ravel(b)


@public
def kron(a: Any, b: Any) -> Tensor:
    """The Kronecker product: a copy of `b` for each element of `a`, scaled by it."""
    rank = max(as_tensor(a).ndim, as_tensor(b).ndim)
    a, b = array(a, ndmin=rank), array(b, ndmin=rank)
    blocks = expand_dims(a, range(1, 2 * rank, 2)) * expand_dims(b, range(0, 2 * rank, 2))
    return reshape_p(blocks, shape=tuple(m * n for m, n in zip(a.shape, b.shape)))


@public
def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Tensor:
    """The cross product of vectors of 3 elements. For two of 2 elements, its one component."""
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = moveaxis(a, axisa, 0), moveaxis(b, axisb, 0)
    if a.shape[0] not in (2, 3) or b.shape[0] not in (2, 3):
        raise ShapeError(f"cross needs vectors of 3 elements, not {a.shape[0]} and {b.shape[0]}.")
    u, v = list(a), list(b)
    if len(u) == len(v) == 2:
        return u[0] * v[1] - u[1] * v[0]
    u, v = [*u, 0][:3], [*v, 0][:3]
    parts = broadcast_arrays(*(u[i - 2] * v[i - 1] - u[i - 1] * v[i - 2] for i in range(3)))
    return stack(parts, normalize_axis(axisc, parts[0].ndim + 1))
