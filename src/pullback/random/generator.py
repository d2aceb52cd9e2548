"""The generator's state: a key, and a count of the draws made with it."""

import contextlib
import hashlib
import math
import operator
import os
import threading
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from pullback.core.halves import kind_of
from pullback.core.ir import Shape
from pullback.core.mode import Scope, mode, suspended
from pullback.core.tensor import Tensor, as_tensor, constant, value_of
from pullback.ops.axes import has_negative
from pullback.random.threefry import random_bits_p

_MAX_SIZE = 2**32 - 1  # an element's index is one word of the counter
_advancing = threading.RLock()


class _State(Tensor):
    """A tensor that belongs to every scope: a draw does not make a transform return tensors."""

    __slots__ = ()

    @property
    def _scope(self) -> Scope | None:
        return mode.scope

    @_scope.setter
    def _scope(self, scope: Scope | None) -> None:  # pyright: ignore[reportIncompatibleVariableOverride]
        pass

    def set(self, value: int) -> None:
        self._rebind(value_of(constant(np.array(value, np.int64))), None)


def _scrambled(number: int) -> int:
    """An int64 that is unrelated to those of nearby numbers."""
    digest = hashlib.sha256(hex(number).encode()).digest()
    return int.from_bytes(digest[:8], "little", signed=True)


class BitSource:
    """Gives out random words. The state is held in tensors, so `jit` finds and advances it."""

    def __init__(self, seed: int | None = None) -> None:
        with suspended():
            self._key, self._draws = _State(np.int64(0)), _State(np.int64(0))
        self._stream = 0  # xored into the key; it tells ranks apart, and is never saved
        with suspended() if seed is None else contextlib.nullcontext():
            # Under a capture a given seed is set again on each call. A drawn one must not be.
            self.manual_seed(int.from_bytes(os.urandom(16)) if seed is None else seed)

    def manual_seed(self, seed: int) -> Self:
        """Restarts the generator. Compiled functions follow without a recompile."""
        self._key.set(_scrambled(operator.index(seed)) ^ self._stream)
        self._draws.set(0)
        return self

    def state_dict(self) -> dict[str, Tensor]:
        """The key, and how many draws have been made."""
        return {"key": self._key ^ self._stream, "draws": self._draws.copy()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Continues from a `state_dict`."""
        if not isinstance(state, Mapping) or set(state) != {"key", "draws"}:
            raise ValueError("A generator's state is a dict with the keys 'key' and 'draws'.")
        key, draws = as_tensor(state["key"]), as_tensor(state["draws"])
        if any(x.shape or x.dtype != np.int64 for x in (key, draws)):
            raise ValueError("The 'key' and 'draws' of a generator's state are one int64 each.")
        self._key._rebind(value_of(key ^ self._stream), None)
        self._draws._rebind(value_of(draws), None)

    def _bits(self, shape: Shape, dtype: type[np.unsignedinteger]) -> Tensor:
        return random_bits_p(*self._next_draw(shape), shape=shape, dtype=np.dtype(dtype))

    def _unit(self, shape: Shape, dtype: np.dtype, is_open: bool = True) -> Tensor:
        """Evenly spaced numbers that `dtype` holds exactly, in (0, 1) or [0, 1)."""
        if kind_of(dtype) != "f" or dtype.itemsize > 8:
            raise TypeError(f"This draw gives bfloat16, float16, float32 or float64, not {dtype}.")
        word, signed = (np.uint64, np.int64) if dtype.itemsize == 8 else (np.uint32, np.int32)
        digits = np.finfo(dtype).nmant + 1
        steps = self._bits(shape, word) >> (np.iinfo(word).bits - digits)
        # Processors convert signed integers to floats faster than unsigned ones.
        return (steps | 1 if is_open else steps).astype(signed).astype(dtype) * 2.0**-digits

    def _next_draw(self, shape: Shape) -> tuple[Tensor, Tensor]:
        """The key, and the number of a new draw of this shape."""
        if has_negative(shape) or math.prod(shape) > _MAX_SIZE:
            raise ValueError(f"A draw has from 0 to {_MAX_SIZE} elements, not shape {shape}.")
        return self._key, self._advance()

    def _advance(self) -> Tensor:
        with _advancing:
            draw = self._draws.copy()
            self._draws._rebind(value_of(draw + 1), None)
        return draw

    def _shared_seed(self) -> int:
        """A seed for work outside any graph, such as shuffling. Ranks get the same one."""
        draw = self._advance().item()
        return _scrambled((self._key.item() ^ self._stream) * 2**64 + draw)

    def _use_stream(self, number: int) -> None:
        """Moves to one of many independent streams. Stream 0 is where a generator starts."""
        stream = _scrambled(number) if number else 0
        self._key.set(self._key.item() ^ self._stream ^ stream)
        self._stream = stream
