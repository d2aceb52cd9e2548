"""One of the three products of a convolution, and the moves that the methods share."""

from collections.abc import Sequence
from typing import NamedTuple

from pullback.core.ir import Shape
from pullback.core.tensor import Tensor
from pullback.ops.shape.slices import Window, embed_p, slice_p

IMAGE, WEIGHT, FEATURES = range(3)

Box = tuple[range, ...]


class Problem(NamedTuple):
    """To find one of the three arrays from the other two, which a formula gets in their order.

    Attributes:
        find: Which one.
        labels: Of the windows, which end in places and then offsets; of the weight, which end in
            those offsets; and of the features, which end in those places.
        shapes: Of the same three.
        box: For each axis of the window, the part of the image that is wanted, or that is not
            padding. A formula gets or gives only that part.
        is_ready: Whether the weight seldom changes, so that it is rearranged only once.
    """

    find: int
    labels: tuple[str, str, str]
    shapes: tuple[Shape, Shape, Shape]
    window: Window
    box: Box
    is_ready: bool

    @property
    def rank(self) -> int:
        return len(self.window)

    @property
    def places(self) -> Shape:
        """How many windows lie along each axis."""
        return self.shapes[FEATURES][-self.rank :]

    def count(self, *roles: int) -> int:
        """The size of the batch, or of some channels: of the axes that just these arrays have."""
        total, first = 1, roles[0]
        end = -self.rank * (2 if first == IMAGE else 1)
        for label, size in zip(self.labels[first][:end], self.shapes[first]):
            if all((label in own) == (role in roles) for role, own in enumerate(self.labels)):
                total *= size
        return total


def ends(x: Tensor, parts: Sequence[range]) -> Tensor:
    """These positions along the last axes."""
    index = (*map(range, x.shape[: x.ndim - len(parts)]), *parts)
    return x if index == tuple(map(range, x.shape)) else slice_p(x, index=index)


def framed(x: Tensor, spans: Sequence[range]) -> Tensor:
    """These spans of the last axes, with zeros wherever they reach beyond `x`."""
    lead, sizes = x.shape[: -len(spans)], x.shape[-len(spans) :]
    lows = [max(-span.start, 0) for span in spans]
    whole = (*lead, *(low + max(n, span.stop) for low, n, span in zip(lows, sizes, spans)))
    if whole != x.shape:
        inside = [range(low, low + n) for low, n in zip(lows, sizes)]
        x = embed_p(x, index=(*map(range, lead), *inside), shape=whole)
    return ends(x, [range(span.start + low, span.stop + low) for low, span in zip(lows, spans)])
