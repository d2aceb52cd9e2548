"""Batches of sequences of different lengths: packed, or padded and given with their lengths."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from pullback import ops
from pullback.core.errors import CaptureError, ShapeError, user_line
from pullback.core.ir import Var
from pullback.core.mode import mode
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor, as_tensor, constant, in_dialect_of
from pullback.nn.arguments import check_choice, check_shape
from pullback.ops.creation.filled import iota
from pullback.ops.index.gathers import scatter_add_p, scatter_p
from pullback.ops.rules import same_spec


class _Fields(NamedTuple):
    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None


class PackedSequence(_Fields):
    """Sequences without padding, which recurrent layers take in place of a tensor.

    Attributes:
        data: The first step of each sequence, longest first; then the second steps; and so on.
        batch_sizes: How many sequences reach each step.
        sorted_indices: Where in the batch the longest sequence was, and so on. None if in order.
        unsorted_indices: The inverse of that.
    """

    __slots__ = ()

    def __new__(
        cls,
        data: Any,
        batch_sizes: Any = None,
        sorted_indices: Any = None,
        unsorted_indices: Any = None,
    ) -> Self:
        if batch_sizes is None:
            data, batch_sizes = data[:2]
        if unsorted_indices is None:
            unsorted_indices = invert_permutation(sorted_indices)
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """The same sequences, with `data.to(...)`."""
        return self._replace(data=self.data.to(*args, **kwargs))

    def cpu(self) -> Self:
        return self

    def float(self) -> Self:
        return self.to(np.float32)

    def double(self) -> Self:
        return self.to(np.float64)


class StillPadded:
    """Stands for a `PackedSequence` in compiled code whose lengths are known only when it runs."""

    def __init__(self, padded: Tensor, lengths: Tensor) -> None:
        self.padded, self.lengths = padded, lengths

    def __getattr__(self, name: str) -> NoReturn:
        if name not in PackedSequence._fields:
            raise AttributeError(name)
        raise CaptureError(
            f"The {name} of a packed sequence, used at {user_line()}, depends on lengths that "
            "compiled code does not know yet. Pad it again, or pass the lengths as a list."
        )


Packed = PackedSequence | StillPadded


def invert_permutation(permutation: Any) -> Tensor | None:
    """The order that undoes this one."""
    if permutation is None:
        return None
    order = as_tensor(permutation)
    return scatter_p(ops.zeros_like(order), as_tensor(iota(order.shape[0]), order.dtype), order)


def _known(x: Tensor) -> np.ndarray | None:
    """The numbers, unless they are an input of a capture or come from one."""
    if mode.capture is None:
        return x.numpy()
    value = x._value
    return value.graph.constants.get(value) if type(value) is Var and value.graph else None


def _check_lengths(lengths: np.ndarray, steps: int, is_sorted: bool, is_full: bool) -> np.ndarray:
    if lengths.min() < 1 or lengths.max() > steps:
        raise ValueError(f"Lengths must lie between 1 and {steps}, unlike {lengths.tolist()}.")
    if is_sorted and (np.diff(lengths) > 0).any():
        raise ValueError(
            f"The lengths {lengths.tolist()} are not in falling order. Pass enforce_sorted=False."
        )
    if is_full and lengths.max() < steps:
        raise ValueError(
            f"The longest sequence has {lengths.max()} of {steps} steps, and compiled code cannot "
            f"shorten its result. Pass total_length={steps} to pad_packed_sequence."
        )
    return lengths


# Lengths that compiled code checks when it runs.
checked_lengths_p = Primitive("nn.checked_lengths", _check_lengths, spec=same_spec)


def _flags(valid: Tensor, like: Tensor) -> Tensor:
    return valid.reshape((*valid.shape, *(1,) * (like.ndim - 2)))


def _packed_data(padded: Tensor, batch_sizes: Tensor, order: Tensor | None, count: int) -> Tensor:
    starts = ops.cumsum(batch_sizes) - batch_sizes
    marks = scatter_add_p(ops.zeros(count, np.int64), ops.ones_like(starts), starts)
    steps = ops.cumsum(marks) - 1
    ranks = iota(count) - starts[steps]
    return padded[steps, ranks if order is None else order[ranks]]


def _padded_data(sequence: PackedSequence) -> tuple[Tensor, Tensor]:
    """The steps as (steps, batch, ...), with anything after their ends, and which are valid."""
    data, sizes, ranks = as_tensor(sequence.data), as_tensor(sequence[1]), sequence.unsorted_indices
    if ranks is None:
        if (known := _known(sizes)) is None:
            raise CaptureError(
                f"The packed sequence at {user_line()} hides its batch size from compiled code. "
                "Pack it with enforce_sorted=False, or inside the compiled function."
            )
        ranks = iota(int(known[0]))
    valid = ranks < sizes[:, None]
    return data[ops.where(valid, (ops.cumsum(sizes) - sizes)[:, None] + ranks, 0)], valid


def opened(sequence: Packed, fill: Any = 0) -> tuple[Tensor, Tensor, Callable[[Tensor], Packed]]:
    """The steps as (steps, batch, ...), which of them are valid, and how to pack others alike."""
    if isinstance(sequence, StillPadded):
        padded, valid = sequence.padded, iota(sequence.padded.shape[0])[:, None] < sequence.lengths
    else:
        padded, valid = _padded_data(sequence)

    def pack(steps: Tensor) -> Packed:
        if isinstance(sequence, StillPadded):
            return StillPadded(steps, sequence.lengths)
        sizes, count = as_tensor(sequence.batch_sizes), sequence.data.shape[0]
        return sequence._replace(data=_packed_data(steps, sizes, sequence.sorted_indices, count))

    return ops.where(_flags(valid, padded), padded, as_tensor(fill, padded.dtype)), valid, pack


def pack_padded_sequence(
    input: Any, lengths: Any, batch_first: bool = False, enforce_sorted: bool = True
) -> Any:
    """Packs (steps, batch, ...), leaving out what lies after each sequence's length.

    The longest must come first, unless `enforce_sorted` is off. Compiled code may take the lengths
    as an array. Its result then goes through recurrent layers and back to padded form, but has no
    `data` to look at.
    """
    x = as_tensor(input)
    if x.ndim < 2 or 0 in x.shape[:2]:
        raise ShapeError(f"Packing needs (steps, batch, ...) with neither empty, not {x.shape}.")
    x = x.swapaxes(0, 1) if batch_first else x
    counts = check_shape(as_tensor(lengths, np.int64), x.shape[1:2], "The lengths")
    checks = {"steps": x.shape[0], "is_sorted": bool(enforce_sorted), "is_full": False}
    if (known := _known(counts)) is None:
        return StillPadded(x, checked_lengths_p(counts, **checks))
    _check_lengths(known, **checks)
    sizes = in_dialect_of(x, constant((np.arange(known.max())[:, None] < known).sum(axis=1)))
    order = (
        None if enforce_sorted else in_dialect_of(x, constant(np.argsort(-known, kind="stable")))
    )
    return PackedSequence(_packed_data(x, sizes, order, int(known.sum())), sizes, order)


def pad_packed_sequence(
    sequence: Any,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The sequences as (steps, batch, ...) in their first order, and their lengths.

    There are as many steps as the longest has, or `total_length`.
    """
    padded, valid, _ = opened(sequence, padding_value)
    lengths, steps = ops.sum(valid, 0, dtype=np.int64), padded.shape[0]
    if isinstance(sequence, StillPadded):
        steps = steps if total_length is None else min(steps, total_length)
        checks = {"steps": steps, "is_sorted": False, "is_full": total_length is None}
        lengths = checked_lengths_p(lengths, **checks)
        keep = _flags(iota(steps)[:, None] < lengths, padded)  # so that the check is never dropped
        padded = ops.where(keep, padded[:steps], as_tensor(padding_value, padded.dtype))
    if total_length is not None:
        if total_length < steps:
            raise ValueError(f"total_length is {total_length}, but a sequence has {steps} steps.")
        padded = _lengthened(padded, total_length, padding_value, "right")
    lengths = in_dialect_of(padded, lengths)
    return ops.copy(padded.swapaxes(0, 1)) if batch_first else padded, lengths


def _lengthened(x: Tensor, steps: int, value: Any, side: str) -> Tensor:
    parts = [x, ops.full((steps - x.shape[0], *x.shape[1:]), value, x.dtype)]
    return ops.concatenate(parts if side == "right" else parts[::-1])


def pad_sequence(
    sequences: Iterable[Any],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stacks sequences of shape (steps, ...) as (most steps, batch, ...)."""
    check_choice("padding_side", padding_side, "right", "left")
    rows = [as_tensor(x) for x in sequences]
    if not rows or any(x.ndim == 0 for x in rows):
        raise ShapeError("pad_sequence needs one or more sequences, each with an axis of steps.")
    steps, dtype = max(x.shape[0] for x in rows), rows[0].dtype
    rows = [_lengthened(as_tensor(x, dtype), steps, padding_value, padding_side) for x in rows]
    return ops.stack(rows, 0 if batch_first else 1)


def unpad_sequence(padded_sequences: Any, lengths: Any, batch_first: bool = False) -> list[Tensor]:
    """The inverse of `pad_sequence`."""
    x = as_tensor(padded_sequences)
    rows = x if batch_first else x.swapaxes(0, 1)
    return [ops.copy(row[: int(length)]) for row, length in zip(rows, lengths, strict=True)]


def pack_sequence(sequences: Iterable[Any], enforce_sorted: bool = True) -> PackedSequence:
    """Packs sequences of shape (steps, ...)."""
    rows = [as_tensor(x) for x in sequences]
    return pack_padded_sequence(
        pad_sequence(rows), [x.shape[0] for x in rows], False, enforce_sorted
    )


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """The inverse of `pack_sequence`."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
