"""Random bits as a pure function of a key and a counter: Threefry-2x32.

The algorithm is from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011). It uses
only 32-bit additions, rotations and xors, so it fuses into vector code, and no element depends
on another, so the bits are the same on any number of threads.
"""

import math
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.ir import Shape, Spec
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor
from pullback.ops.creation.filled import iota

ROUNDS = 13
_ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)
_PARITY = 0x1BD11BDA
_LOW = 0xFFFFFFFF
_CHUNK = 1 << 15  # blocks at a time, so that the rounds run in the cache


def threefry(key: tuple[Any, Any], a: Any, b: Any, rounds: int = ROUNDS) -> tuple[Any, Any]:
    """Encrypts the blocks (a, b), which are uint32 arrays or tensors. Arrays are overwritten."""
    keys = (*key, key[0] ^ key[1] ^ _PARITY)
    a += keys[0]
    b += keys[1]
    for i in range(rounds):
        a += b
        high = b >> (32 - _ROTATIONS[i % 8])
        b <<= _ROTATIONS[i % 8]
        b |= high
        b ^= a
        if i % 4 == 3:
            turn = i // 4 + 1
            a += keys[turn % 3]
            b += keys[(turn + 1) % 3]
            b += turn
    return a, b


def _bits(key: np.ndarray, draw: np.ndarray, shape: Shape, dtype: np.dtype) -> np.ndarray:
    size, seed, number = math.prod(shape), int(key), int(draw)
    words = (seed & _LOW, ((seed ^ number) >> 32) & _LOW)
    blocks = np.empty(((size * dtype.itemsize + 7) // 8, 2), "<u4")
    for start in range(0, len(blocks), _CHUNK):
        part = blocks[start : start + _CHUNK]
        index = np.arange(start, start + len(part), dtype=np.uint32)
        part[:, 0], part[:, 1] = threefry(words, index, np.full_like(index, number & _LOW))
    return blocks.reshape(-1).view(dtype.newbyteorder("<"))[:size].reshape(shape)


def _block_at(key: Tensor, draw: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
    words = (key.astype(np.uint32), ((key ^ draw) >> 32).astype(np.uint32))
    shape = np.broadcast_shapes(key.shape, draw.shape, index.shape)
    a, b = (ops.broadcast_to(x, shape).copy() for x in (index, draw.astype(np.uint32)))
    return threefry(words, a, b)


def bits_at(key: Tensor, draw: Tensor, index: Tensor, dtype: np.dtype) -> Tensor:
    """The words at these flat places (uint32) of a draw, made from ordinary ops."""
    if dtype == np.uint64:
        a, b = _block_at(key, draw, index)
        return a.astype(dtype) | b.astype(dtype) << 32
    return ops.where(index & 1 == 0, *_block_at(key, draw, index >> 1))


def _bits_from_ops(key: Tensor, draw: Tensor, shape: Shape, dtype: np.dtype) -> Tensor:
    return bits_at(key, draw, iota(math.prod(shape), np.uint32), dtype).reshape(shape)


def _spec(key: Any, draw: Any, shape: Shape, dtype: np.dtype) -> Spec:
    return Spec(shape, dtype)


# The words (uint32 or uint64) of draw number `draw` under `key`; both are int64 scalars. Block i
# of a draw is the encryption of (i, draw), and gives two short words or one long one.
random_bits_p = Primitive("random_bits", _bits, spec=_spec, decompose=_bits_from_ops)
