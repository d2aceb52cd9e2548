"""Setting apart the kernels that only prepare weights, as by packing them for a product."""

from pullback.compiler.loop_ir import Block, Buffer, Kernel, Preparation, Step

_MIN_BYTES = 1 << 19  # less is prepared in the time that it takes to see whether it has changed
_MAX_BYTES = 1 << 30  # the most that a program keeps beside the weights themselves


def set_apart(block: Block, arguments: int) -> Preparation:
    """Moves such kernels to the front of a finished block with that many arguments."""
    first = _preparing(block)
    later = [step for step in block.steps if step not in first]
    needed = {buffer.root for step in later for buffer in step.reads()}
    stores = (store for kernel in first for store in kernel.stores)
    kept = [x for x in dict.fromkeys(store.access.buffer for store in stores) if x in needed]
    sizes = tuple(x.size * x.dtype.itemsize for x in kept)
    if not _MIN_BYTES <= sum(sizes) <= _MAX_BYTES:
        return Preparation()
    sources = {x.argument for kernel in first for x in kernel.reads() if x.argument is not None}
    for position, buffer in enumerate(kept, arguments + 1):
        buffer.argument = position
    block.steps = [*first, *later]
    return Preparation(len(first), tuple(sorted(sources)), sizes)


def _preparing(block: Block) -> dict[Kernel, None]:
    """Those that touch only steady buffers. Fusion may have given one of these other work too."""
    spoiled: set[Buffer] = set()

    def is_clean(step: Step) -> bool:
        touched = step.reads() | step.writes()
        return all(x.is_steady and x is x.root for x in touched) and spoiled.isdisjoint(touched)

    found = {x: None for x in block.steps if isinstance(x, Kernel) and not x.can_raise()}
    others = [step for step in block.steps if step not in found]
    while True:
        spoiled.update(buffer.root for step in others for buffer in step.writes())
        if not (others := [kernel for kernel in found if not is_clean(kernel)]):
            return found
        for kernel in others:
            del found[kernel]
