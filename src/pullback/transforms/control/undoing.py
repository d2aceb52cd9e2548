"""Taking a turn's writes back, so that the backward pass need not store a carried array each turn.

Where a turn only writes a few elements of an array, it saves what they held. The backward pass
starts from the final array, and puts them back.
"""

from dataclasses import replace
from typing import NamedTuple

from pullback.core.ir import Equation, Graph, Var
from pullback.ops.axes import inverse_permutation
from pullback.ops.index.gathers import gather_p, scatter_p
from pullback.ops.shape.slices import slice_p
from pullback.transforms.control.sparse_writes import WRITES, is_small_part


class Undo(NamedTuple):
    """How to get an array at the start of a turn from the one at its end.

    Attributes:
        versions: The array after each write, from the last back to the start of the turn.
        saving: Equations to add to the forward pass.
        restoring: Equations that make the other versions from the first, and from what is saved.
    """

    versions: list[Var]
    saving: list[Equation]
    restoring: list[Equation]


def undo(graph: Graph, old: Var, new: Var) -> Undo | None:
    """None unless `new` is `old` after some small writes."""
    makers = {y: equation for equation in graph.equations for y in equation.outputs}
    found = Undo([new], [], [])
    while new is not old:
        if (write := makers.get(new)) is None or write.detached:
            return None
        name = write.primitive.name
        if name in WRITES and is_small_part(write.inputs[1], new):
            before, updates, *indices = write.inputs
            held = Var(updates.shape, updates.dtype)
            read, put = (gather_p, scatter_p) if indices else (slice_p, write.primitive)
            found.saving.append(
                replace(write, primitive=read, inputs=[before, *indices], outputs=[held])
            )
            back = replace(write, primitive=put, inputs=[new, held, *indices])
        elif name in ("copy", "transpose"):
            params = {key: inverse_permutation(axes) for key, axes in write.params.items()}
            back = replace(write, inputs=[new], params=params)
        else:
            return None
        new = write.inputs[0]
        found.restoring.append(replace(back, outputs=[new]))
        found.versions.append(new)
    return found
