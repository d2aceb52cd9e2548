"""Dropping the copy before a write, where nothing reads the old value afterwards."""

from pullback.compiler.loop_ir import Access, Block, Buffer, Kernel, Step


def drop_copies(block: Block) -> dict[Buffer, Buffer]:
    """Lets each such copy live in its original. Returns the first original of each copy."""
    last_use = {b: i for i, step in enumerate(block.steps) for b in step.reads() | step.writes()}
    committed = {new for new, _ in block.commits}
    originals: dict[Buffer, Buffer] = {}
    written: set[Buffer] = set()
    steps = []
    for position, step in enumerate(block.steps):
        pair = copied(step)
        is_first = pair is not None and pair[1] not in written
        written |= step.writes()
        if pair is not None and is_first:
            old, new = pair
            first = originals.get(old, old)
            is_own = first.is_temporary and first.depth == new.depth == block.depth
            if is_own and last_use[old] == position and old not in committed:
                new.alias = originals[new] = first
                first.rewritten = True
                continue
        steps.append(step)
    block.steps = steps
    return originals


def copied(step: Step) -> tuple[Buffer, Buffer] | None:
    """The original and the copy, if the step copies a whole buffer for others to write to."""
    if not isinstance(step, Kernel) or len(step.stores) != 1 or len(step.shape) != 1:
        return None
    (store,), new = step.stores, step.stores[0].access.buffer
    if (store.how, store.offset, store.value.op, store.value.args) != ("set", None, "load", ()):
        return None
    old = store.value.attr.buffer
    is_whole = (store.value.attr, store.access) == (Access(old, 0, (1,)), Access(new, 0, (1,)))
    is_copy = is_whole and old.size == new.size == step.size
    return (old, new) if is_copy and new.rewritten and new.is_temporary else None
