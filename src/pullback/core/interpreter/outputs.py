"""Tells whether a ufunc may return a tensor instead of writing into its output array.

`array += tensor` cannot change the array, but Python goes on with whatever we return. That is
right if the place where Python stores it is the only one that has the array. So the array's
reference count is compared with that of an unshared array in the same kind of statement, which is
measured. Any statement of another kind is refused.

From 3.14 on, Python borrows: it puts a variable's value on the stack, and from there into a
callee's parameter, without counting it. A borrowed reference lives no longer than its variable,
so the variables of the frame that may have lent it are searched too.
"""

import dis
import functools
from types import CodeType, FrameType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from pullback.core.interpreter.bytecode import instructions
from pullback.core.interpreter.references import ARE_COUNTED, getrefcount


class Counts(NamedTuple):
    """The reference counts of a ufunc's first output, and of the tuple that it comes in."""

    array: int
    outputs: int


def count(kwargs: dict[str, Any]) -> Counts:
    """Call it with `__array_ufunc__`'s keywords, before any variable takes the output."""
    return Counts(getrefcount(kwargs["out"][0]), getrefcount(kwargs["out"]))


def can_be_replaced(outputs: tuple[Any, ...], counts: Counts, caller: FrameType | None) -> bool:
    """Whether nobody can tell if the ufunc that `caller` runs leaves its output as it is."""
    if not ARE_COUNTED or caller is None or len(outputs) != 1:
        return False
    array, sole = outputs[0], _sole_counts()
    if array.base is not None or not array.flags.writeable:
        return False
    kind, name, is_counted = _statement(caller.f_code, caller.f_lasti)
    if kind == "CALL":
        if counts == sole.in_named_tuple and not _makes_its_output(caller.f_code, caller.f_lasti):
            return False
        return counts in sole.temporary and not _may_lend(caller, array, outputs)
    if kind == "STORE_FAST":
        limit = sole.held if is_counted else sole.local
        return counts.array <= limit and not _may_lend(caller.f_back, array)
    if counts.array > sole.held:
        return False
    # A name can be read from one place and stored in another, which then hides the first.
    if kind == "STORE_NAME":
        return caller.f_locals.get(name) is array
    if kind == "STORE_ATTR":
        return not _is_class_attribute(array, name)
    return kind in ("STORE_GLOBAL", "STORE_DEREF", "STORE_SUBSCR")


class _SoleCounts(NamedTuple):
    local: int  # `local += x`
    held: int  # `holder.array += x`
    temporary: tuple[Counts, ...]  # `out=np.zeros(1)` and `out=(np.zeros(1),)`
    in_named_tuple: Counts  # `out=outputs`: the same as those where NumPy copies the tuple


class _Counter:
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return count(kwargs)


@functools.cache
def _sole_counts() -> _SoleCounts:
    counter: Any = _Counter()
    local: Any = np.zeros(1)
    holder = SimpleNamespace(array=np.zeros(1))
    local += counter
    holder.array += counter
    temporary: Any = np.add(1, counter, out=np.zeros(1)), np.add(1, counter, out=(np.zeros(1),))
    holder.outputs = (np.zeros(1),)
    named: Any = np.add(1, counter, out=holder.outputs)
    return _SoleCounts(local.array, holder.array.array, temporary, named)


@functools.lru_cache(maxsize=1024)
def _makes_its_output(code: CodeType, offset: int) -> bool:
    """Whether the call at the offset computes its `out=`, if any, and does not look it up."""
    *ops, call = (op for op in instructions(code) if op.offset <= offset and op.opname != "PRECALL")
    if call.opname != "CALL_KW" and ops[-1].opname != "KW_NAMES":
        return True
    names = code.co_consts[ops.pop().arg or 0]
    later = names[::-1].index("out") if "out" in names else None  # arguments
    while later and later > 0 and ops[-1].opcode not in dis.hasjrel:
        op = ops.pop()
        later -= dis.stack_effect(op.opcode, op.arg)
    is_made = ops[-1].opname in ("CALL", "CALL_KW", "BUILD_TUPLE")
    return later is None or (later == 0 and is_made)


@functools.lru_cache(maxsize=1024)
def _statement(code: CodeType, offset: int) -> tuple[str | None, str, bool]:
    """What runs at the offset: a plain call, the store that ends a `+=` or its like, or neither.

    With a store come its name, and whether a local variable's value was counted as it was loaded.
    """
    ops = instructions(code)
    at = max(i for i, op in enumerate(ops) if op.offset <= offset)
    running = ops[at]
    # With `*args`, or with fewer arguments than an input and an output, the output was not put on
    # the stack. The one reference that it has is then some container's.
    if running.opname in ("CALL", "CALL_KW") and running.argval >= 2:
        return "CALL", "", True
    if running.opname != "BINARY_OP" or not running.argrepr.endswith("="):
        return None, "", False
    store = next(op for op in ops[at + 1 :] if op.opname != "SWAP")
    return store.opname, store.argval, _is_counted(ops[:at], store.argval, _start(running))


def _is_counted(before: list[dis.Instruction], name: str, start: tuple[int, int] | None) -> bool:
    """Whether the variable that begins the statement at `start` is known not to be borrowed.

    That depends on the right side: `total += a if c else b` counts, and `total += a` borrows.
    """
    for op in reversed(before):
        if op.opname.startswith("LOAD_FAST") and op.argval == name:
            if start is None or (position := _start(op)) is None:
                return False
            if position <= start:
                return op.opname in ("LOAD_FAST", "LOAD_FAST_CHECK")
    return False


def _start(op: dis.Instruction) -> tuple[int, int] | None:
    at = op.positions
    if at is None or at.lineno is None or at.col_offset is None:
        return None
    return at.lineno, at.col_offset


def _may_lend(frame: FrameType | None, *values: Any) -> bool:
    """Whether one of the frame's variables may stand behind an uncounted reference to a value."""
    sole = _sole_counts()
    if frame is None or sole.local == sole.held:  # this Python does not borrow
        return False
    return any(x is value for x in frame.f_locals.values() for value in values)


def _is_class_attribute(array: np.ndarray, name: str) -> bool:
    """The object in `thing.name += x` is out of reach on the stack, so every class is asked."""
    classes = [object]
    while classes:
        if any(vars(kind).get(name) is array for kind in classes):
            return True
        classes = [child for kind in classes for child in type.__subclasses__(kind)]
    return False
