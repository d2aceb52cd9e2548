"""Small writes to state that come before the last step that can raise, as to a decoder's cache.

A call that raises must change nothing, but a copy of the state would cost far more than the writes.
So they are made where it lies, undone once their result has been read, and made again at the end.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

from pullback.compiler.kernels.overwriting import copied
from pullback.compiler.loop_ir import (
    INDEX,
    Access,
    Buffer,
    Expr,
    Kernel,
    Step,
    Store,
    dense_strides,
    load,
)


class Borrowings:
    """The further kernels for one block. `risky` has the positions of its steps that can raise."""

    def __init__(self, steps: Sequence[Step], risky: Sequence[int]) -> None:
        self._steps, self._risky = steps, risky
        self._before: dict[int, list[Kernel]] = defaultdict(list)

    def arrange(self, new: Buffer, home: Buffer, writers: list[int], readers: list[int]) -> bool:
        """Says whether `new`, which these steps write and read, can live in `home` in this way."""
        first, *others = writers
        steps = {i: self._steps[i] for i in others}
        writes = {i: x for i, x in steps.items() if isinstance(x, Kernel) and _is_plain(x)}
        if copied(self._steps[first]) != (home, new) or not others or len(writes) < len(others):
            return False
        end = max(others + readers) + 1
        is_small = 8 * sum(step.size for step in writes.values()) <= home.size
        if not is_small or any(others[0] <= i < end for i in self._risky):
            return False
        undos = []
        for i, step in writes.items():
            place = _Place(step)
            (save, undo), (keep, redo) = place.snapshot(), place.snapshot()
            self._before[i] += [*place.setup, save]
            self._before[end].append(keep)
            self._before[len(self._steps) + 1].append(redo)
            undos.append(undo)
        self._before[end] += undos[::-1]
        return True

    def steps(self) -> list[Step]:
        """The block's steps, with the further ones among them."""
        own = [[step] for step in self._steps] + [[], []]
        return [step for i, here in enumerate(own) for step in (*self._before[i], *here)]


def _is_plain(kernel: Kernel) -> bool:
    (store, *others) = kernel.stores
    return not (kernel.product or kernel.serial or others or store.reduces)


class _Place:
    """The elements that a kernel writes. Their offsets are kept, since an index may be state."""

    def __init__(self, write: Kernel) -> None:
        self._shape, (self._access, value, _, self._offset) = write.shape, write.stores[0]
        self._dtype, self.setup = value.dtype, []
        if self._offset is not None:
            shape = [1 if stride else n for n, stride in zip(self._shape, self._access.strides)]
            offsets = Access(Buffer(write.size, INDEX), 0, dense_strides(tuple(shape)))
            self.setup.append(Kernel(tuple(shape), [Store(offsets, self._offset)]))
            self._offset = load(offsets)

    def snapshot(self) -> tuple[Kernel, Kernel]:
        """A kernel that copies them out, and one that puts that copy back."""
        args = () if self._offset is None else (self._offset,)
        copy = Access(Buffer(math.prod(self._shape), self._dtype), 0, dense_strides(self._shape))
        out = Store(copy, Expr("load", self._dtype, args, self._access))
        back = Store(self._access, load(copy), "set", self._offset)
        return Kernel(self._shape, [out]), Kernel(self._shape, [back])
