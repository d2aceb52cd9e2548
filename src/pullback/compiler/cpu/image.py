"""A finished program, in a form that holds no address of this process and so can be stored."""

from __future__ import annotations

import itertools
import json
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pullback.compiler.cpu import machine_code, runtime
from pullback.compiler.cpu.codegen import CompiledKernel, ObjectCode, load_kernels
from pullback.compiler.cpu.processor import Cpu
from pullback.compiler.loop_ir import Preparation

WORDS, TURN, FIRST_KERNEL = range(3)  # what a pointer may point into; the constants come last


class Sizes(NamedTuple):
    arguments: int
    slots: int
    arena_bytes: int
    scratch_bytes: int  # for each thread


@dataclass
class Image:
    """A schedule's words, and all that they point to.

    Attributes:
        words: Where one is a pointer, it holds only the offset into its target.
        pointers: A row for each such word: its position, and the number of its target.
        python: Objects that words do point to by address. With any, it cannot be stored.
    """

    sizes: Sizes
    words: np.ndarray
    pointers: np.ndarray
    kernels: list[CompiledKernel]
    constants: list[np.ndarray]
    python: list[object]
    preparation: Preparation

    def linked(self) -> np.ndarray:
        """The words that the runtime can follow, for as long as the image lives."""
        words, (positions, targets) = self.words.copy(), self.pointers.T
        addresses = [words.ctypes.data, runtime.runtime().turn]
        addresses += [kernel.address for kernel in self.kernels]
        addresses += [constant.ctypes.data for constant in self.constants]
        words[positions] += np.array(addresses, np.int64)[targets]
        return words

    def to_bytes(self) -> bytes:
        """A line of JSON, and then the arrays and the object code."""
        assert not self.python
        codes = [kernel.code for kernel in self.kernels]
        parts = [x.tobytes() for x in (self.words, self.pointers, *self.constants)]
        parts += [code.data for code in codes]
        header = {
            "sizes": self.sizes,
            "preparation": self.preparation,
            "kernels": [(code.name, code.chunks, code.symbols) for code in codes],
            "lengths": list(map(len, parts)),
        }
        return b"".join([json.dumps(header).encode(), b"\n", *parts])

    @staticmethod
    def from_bytes(data: bytes, cpu: Cpu) -> Image | None:
        """None if its code calls a library that this process has not looked up yet."""
        line, _, rest = data.partition(b"\n")
        header = json.loads(line)
        ends = itertools.accumulate(header["lengths"], initial=0)
        words, pointers, *parts = (rest[start:end] for start, end in itertools.pairwise(ends))
        count = len(parts) - len(header["kernels"])
        codes = [ObjectCode._make([*x, part]) for x, part in zip(header["kernels"], parts[count:])]
        runtime.runtime()  # small loops call its functions by name
        if not machine_code.are_defined({symbol for code in codes for symbol in code.symbols}):
            return None
        steps, sources, kept = header["preparation"]
        return Image(
            Sizes(*header["sizes"]),
            np.frombuffer(words, np.int64),
            np.frombuffer(pointers, np.int64).reshape(-1, 2),
            load_kernels(codes, cpu),
            [np.frombuffer(part, np.uint8).copy() for part in parts[:count]],  # aligned
            [],
            Preparation(steps, tuple(sources), tuple(kept)),
        )
