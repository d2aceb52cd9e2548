"""A graph's native code, from the cache on disk or from the stages.

The stages are imported on first use, so a restart that finds its programs does not wait for them.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from pullback.compiler.cpu.digest import graph_key, program_key
from pullback.compiler.cpu.disk import open_cache, remembered
from pullback.compiler.cpu.executable import Executable
from pullback.compiler.cpu.image import Image
from pullback.compiler.cpu.processor import host
from pullback.compiler.keeping import Arrays, Shelf
from pullback.core.interpreter.collector import without_collection
from pullback.core.ir import Graph

if TYPE_CHECKING:
    from pullback.compiler.reports import KernelReport
    from pullback.compiler.stages import Stages

__all__ = ["Program", "Shelf", "graph_key", "remembered"]


class Program:
    """Native code for a graph. If the cache on disk has it, no stage runs until it is looked into.

    Args:
        graph: What to compute.
        in_place: Maps an output's position to the position of an input of the same shape and
            dtype, whose buffer receives it. That input may be unused. Such buffers are written
            only after the last operation that can raise.
        steady: The positions of inputs that seldom change, and never while somebody holds them.
            What is made of them alone, such as packed weights, is kept from call to call.
        shelf: Where that is kept. Programs that share one keep only the latest's.

    Attributes:
        arena_bytes: The memory for temporaries.
        run: Takes a tuple of the inputs, followed by a buffer for each output that is not in
            place. The caller vouches for shapes and dtypes. Inputs may have any strides and
            alignment, and a float stands for a 0-d float64. Arrays that are written must be
            C-contiguous, aligned, and share memory with no other. Any number of threads may run
            one program at once.
    """

    def __init__(
        self,
        graph: Graph,
        in_place: Mapping[int, int] | None = None,
        steady: Sequence[int] = (),
        shelf: Shelf | None = None,
    ) -> None:
        in_place = dict(in_place or {})
        self._fresh = [y for i, y in enumerate(graph.outputs) if i not in in_place]
        self._source = graph, in_place, host(), steady
        self._made: Stages | None = None
        image = self._image()
        self.arena_bytes = image.sizes.arena_bytes + image.sizes.scratch_bytes
        self.run: Callable[[Arrays], None] = Executable(image).run
        if image.preparation.steps:
            self.run = functools.partial((shelf or Shelf()).run, self.run, image.preparation)

    def _image(self) -> Image:
        cache = open_cache()
        with without_collection():
            key = cache and program_key(*self._source)
        if not (cache and key):
            return self._stages.image
        if (data := cache.read(key)) and (image := Image.from_bytes(data, host())):
            return image
        if not (image := self._stages.image).python:
            cache.write(key, image.to_bytes())
        return image

    @property
    def _stages(self) -> Stages:
        from pullback.compiler.stages import run_stages

        made = self._made = self._made or run_stages(*self._source)
        return made

    def forget_stages(self) -> None:
        """Frees what only `graph` and `kernels` need. They would run the stages again."""
        self._made = None

    @property
    def graph(self) -> Graph:
        """The graph after simplification, with the same inputs and outputs."""
        return self._stages.graph

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        """Runs on these inputs, and returns new arrays for the outputs that are not in place."""
        outputs = self._new_outputs()
        self.run((*inputs, *outputs))
        return outputs

    def kernels(
        self, inputs: tuple[np.ndarray, ...] | None = None, inside: bool = False
    ) -> list[KernelReport]:
        """The steps in order. Given inputs, it times each step, on copies of them.

        A loop or a branch is one step. It is followed by the fallbacks in it, or with `inside` by
        all its steps, which share its time among them. A while loop is timed for one turn.
        """
        from pullback.compiler.reports import report_steps

        arrays = None if inputs is None else (*map(np.array, inputs), *self._new_outputs())
        reports = report_steps(self._stages, arrays)
        return [x for x in reports if inside or not x.depth or x.kind == "numpy"]

    def _new_outputs(self) -> list[np.ndarray]:
        return [np.empty(y.shape, y.dtype) for y in self._fresh]
