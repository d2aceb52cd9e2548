"""Follows running Python code one instruction at a time, and reads each instruction's operands.

Python's trace hook stops before every instruction, but does not show the values on the stack. They
lie in the frame's memory, after its variables, as deep as the compiler's own arithmetic says.
Where the variables begin is measured on a frame whose contents are known. If that fails, or the
depths in a piece of code do not add up, nothing is read: `CAN_FOLLOW` or `instructions` says so.
"""

import _ctypes
import contextlib
import ctypes
import dis
import functools
import sys
from collections.abc import Callable, Container, Iterator
from types import CodeType, FrameType
from typing import Any, NamedTuple

Follower = Callable[[FrameType, str, Any], None]

NULL: Any = object()  # an empty place on the stack

_WORD = ctypes.sizeof(ctypes.c_void_p)
_TAGS = 3  # Python 3.14 marks a borrowed reference in the lowest bit, and a bare integer in both
_BYTES: Any = memoryview((ctypes.c_char * (sys.maxsize + 1 >> 1)).from_address(_WORD)).cast("B")
_MEMORY = _BYTES.cast("N")  # all of the process, as words
_object_at: Callable[[int], Any] = _ctypes.PyObj_FromPtr  # pyright: ignore[reportAttributeAccessIssue]
_ENDS_A_PATH = (
    "RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE", "JUMP_FORWARD", "JUMP_BACKWARD",
    "JUMP_BACKWARD_NO_INTERRUPT",
)  # fmt: skip


class Instruction(NamedTuple):
    """One instruction of a piece of code, and the stack around it."""

    name: str
    argument: Any  # a name or a constant
    number: int  # the argument as it is encoded: for a cell, its place among the variables
    symbol: str  # of an operator, such as "+="
    depth: int  # before it runs, counted from the frame's first variable
    growth: int  # of the stack, if it does not jump
    lines: range


def _words_at(address: int) -> int:
    """The position in `_MEMORY` of an address."""
    return address // _WORD - 1


def _data(frame: FrameType) -> int:
    """Where the interpreter's own record of the frame lies. The object holds it after `f_back`."""
    return _words_at(_MEMORY[_words_at(id(frame) + object.__basicsize__) + 1])


def _measure() -> tuple[int, int] | None:
    """The positions of the function and of the first variable in that record."""

    def probe(first: Any, second: Any) -> Iterator[Any]:
        yield (first, (yield))

    first, second = object(), object()
    next(generator := probe(first, second))
    # A generator holds the record inside itself, so nothing is read that is not known to be there.
    start, size = _words_at(id(generator)), sys.getsizeof(generator) // _WORD
    at = _data(generator.gi_frame)  # pyright: ignore[reportAttributeAccessIssue]
    words = (
        [word & ~_TAGS for word in _MEMORY[at : start + size]] if at - start in range(size) else []
    )
    if id(probe) not in words or id(first) not in words:
        return None
    variables = words.index(id(first))
    is_as_expected = words[variables + 1 : variables + 3] == [id(second), id(first)]
    return (words.index(id(probe)), variables) if is_as_expected else None


_LAYOUT = _measure() if sys.implementation.name == "cpython" else None
CAN_FOLLOW = _LAYOUT is not None
_FUNCTION, _VARIABLES = _LAYOUT or (0, 0)

# Python 3.11 leaves these two types unfinished until one of their attributes is read. They may be
# on a followed stack, and `issubclass` of such a type and an abstract class crashes the process.
for _iterator in _measure.__code__.co_positions(), _measure.__code__.co_lines():
    _ = type(_iterator).__mro__


def values(frame: FrameType, start: int, stop: int) -> list[Any]:
    """What a frame that is being followed holds from one depth to another."""
    at = _data(frame) + _VARIABLES
    return [
        _object_at(word & ~_TAGS) if word > _TAGS and word & _TAGS != _TAGS else NULL
        for word in _MEMORY[at + start : at + stop]
    ]


def function_of(frame: FrameType) -> Any:
    return _object_at(_MEMORY[_data(frame) + _FUNCTION] & ~_TAGS)


def _growth(op: dis.Instruction, jump: bool) -> int:
    if op.opname == "RETURN_GENERATOR":  # it resumes with what it was sent
        return 1
    if sys.version_info < (3, 12) and op.opname in ("PRECALL", "CALL"):
        return 0 if op.opname == "PRECALL" else -1 - (op.arg or 0)  # `dis` blames the wrong one
    return dis.stack_effect(op.opcode, op.arg, jump=jump)


@functools.lru_cache(maxsize=4096)
def instructions(code: CodeType) -> dict[int, Instruction] | None:
    """The code's instructions in order, by `f_lasti`. It is None if their depths do not add up."""
    bytecode = dis.Bytecode(code)
    ops = list(bytecode)
    positions = {op.offset: i for i, op in enumerate(ops)}
    handlers = bytecode.exception_entries  # pyright: ignore[reportAttributeAccessIssue]
    pending = [(0, 0), *((positions[x.target], x.depth + x.lasti + 1) for x in handlers)]
    depths: dict[int, int] = {}
    while pending:
        i, depth = pending.pop()
        if depths.get(i, depth) != depth or not 0 <= depth <= code.co_stacksize + 2:
            return None
        if i in depths:
            continue
        depths[i], op = depth, ops[i]
        if op.opcode in dis.hasjrel:
            pending.append((positions[op.argval], depth + _growth(op, jump=True)))
        if op.opname not in _ENDS_A_PATH:
            pending.append((i + 1, depth + _growth(op, jump=False)))
    variables = len({*code.co_varnames, *code.co_cellvars}) + len(code.co_freevars)
    found, offset = {}, None
    for i, op in enumerate(ops):
        offset = op.offset if offset is None else offset  # the hook stops at the first prefix
        if op.opname == "EXTENDED_ARG":
            continue
        if i in depths:
            first, last = (line or 0 for line in (op.positions or (0, 0))[:2])
            stack = variables + depths[i], _growth(op, jump=False)
            has_names = "KW_NAMES" in (x.opname for x in ops[max(i - 2, 0) : i])
            name = "CALL_KW" if op.opname == "CALL" and has_names else op.opname
            found[offset] = Instruction(
                name, op.argval, op.arg or 0, op.argrepr, *stack, range(first, last + 1)
            )
        offset = None
    return found


def _attached(frame: FrameType, ours: Follower, theirs: Follower | None) -> Any:
    def both(frame: FrameType, event: str, arg: Any) -> None:
        if event != "line":
            ours(frame, event, arg)
        if event != "opcode" and theirs is not None:
            theirs(frame, event, arg)

    frame.f_trace = ours if theirs is None else both
    frame.f_trace_lines, frame.f_trace_opcodes = theirs is not None, True
    return frame.f_trace


@contextlib.contextmanager
def following(
    start: Callable[[FrameType], Follower | None], ignored: Container[Any] = ()
) -> Iterator[Callable[[], bool]]:
    """Asks `start` about each frame that starts or resumes on this thread, unless its module's name
    is `ignored`.

    The follower that it gives gets that frame's "opcode", "exception" and "return" events. A
    debugger or a coverage tool that has the hook still gets its own. The block's value says
    whether the hook is still ours, since a debugger may take it at any time.
    """
    other: Any = sys.gettrace()

    def on_start(frame: FrameType, event: str, arg: Any) -> Any:
        ours = theirs = None
        if frame.f_globals.get("__name__") not in ignored:
            ours = start(frame)
        if other is not None:
            theirs = other(frame, event, arg)
            if sys.gettrace() is other:  # a tracer that is written in C puts itself back
                sys.settrace(on_start)
        return theirs if ours is None else _attached(frame, ours, theirs)

    sys._getframe().f_trace_opcodes = True  # Python 3.12 wants to know before the hook is set
    sys.settrace(on_start if CAN_FOLLOW else other)
    try:
        yield lambda: sys.gettrace() is on_start
    finally:
        sys._getframe().f_trace_opcodes = False
        if sys.gettrace() in (on_start, None):
            sys.settrace(other)
