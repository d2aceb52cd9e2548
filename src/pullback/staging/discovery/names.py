"""Reads from a function's bytecode which outside names it uses, such as `cfg.sizes[0]`."""

import dis
import functools
import itertools
from collections import Counter
from types import CodeType
from typing import Any, NamedTuple

from pullback.core.errors import Line
from pullback.core.interpreter.bytecode import instructions


class Step(NamedTuple):
    """`.key`, `[key]` with a constant key, or a `Line` on which `next` is called."""

    is_attribute: bool
    key: Any


class Chain(NamedTuple):
    """A variable and the steps that follow it. The name is None for a computed value."""

    name: str | None
    is_global: bool
    steps: tuple[Step, ...]
    is_stored: bool = False


# The last step of a chain that stands in the condition of an `if` or a `while`.
TESTED = Step(False, None)
# The last step of one whose items a loop or a function such as `max` takes.
ITERATED = Step(False, ...)

_GLOBALS = ("LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL")
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR", "LOAD_SUPER_ATTR")
_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT")
_ITERATING = ("all", "any", "enumerate", "list", "max", "min", "set", "sorted", "sum", "tuple")


@functools.lru_cache(maxsize=1024)
def chains(code: CodeType) -> tuple[Chain, ...]:
    """The chains in this code and in the functions and comprehensions nested in it."""
    found = _own_chains(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            for chain in chains(inner):
                shared = chain.is_global or chain.name in inner.co_freevars
                found.append(chain if shared else chain._replace(name=None))
    return tuple(dict.fromkeys(found))


@functools.lru_cache(maxsize=1024)
def reads(code: CodeType) -> frozenset[str]:
    """The variables, attributes and keys whose values the code uses, other than to update them."""
    balance: Counter[tuple[Any, Any]] = Counter()
    ops = instructions(code)
    kept = {_line(op) for op in ops if op.opname == "STORE_FAST"}  # `t = self.t = ...`
    for op, after in itertools.pairwise(ops):
        at = _line(op), op.argval
        if op.opname in ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR"):
            balance[at] += "NULL|self" not in op.argrepr  # a method
        elif op.opname in ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR"):
            balance[at] -= _line(op) not in kept
        elif op.opname == "LOAD_CONST" and type(op.argval) is str:
            balance[at] += _is_subscript(after) - (after.opname == "STORE_SUBSCR")
    nested = [reads(inner) for inner in code.co_consts if isinstance(inner, CodeType)]
    return frozenset(name for _, name in +balance).union(*nested)


def imports(code: CodeType) -> list[str]:
    """The modules that the code imports while it runs."""
    return [op.argval for op in dis.get_instructions(code) if op.opname == "IMPORT_NAME"]


def _own_chains(code: CodeType) -> list[Chain]:
    ops = [op for op in instructions(code) if op.opname != "PUSH_NULL"]
    reassigned = {op.argval for op in ops if op.opname == "STORE_FAST"}
    last_test = {
        _line(op): at for at, op in enumerate(ops) if op.opname.endswith(("IF_TRUE", "IF_FALSE"))
    }
    found, at, previous = [], 0, None
    while at < len(ops):
        op, start = ops[at], at
        is_global = op.opname in _GLOBALS
        if is_global or "LOAD_FAST" in op.opname or op.opname in ("LOAD_DEREF", "STORE_DEREF"):
            name = op.argval
            at += 1
        elif op.opname in _ATTRIBUTES:
            name = None
        else:
            if op.opname == "IMPORT_FROM":
                found.append(Chain(None, False, (Step(True, op.argval),)))
            at += 1
            continue
        is_stored = op.opname in ("STORE_GLOBAL", "STORE_DEREF")
        steps, at = ([], at) if is_stored else _steps(ops, at)
        called = at < len(ops) and ops[at].opname in ("PRECALL", "CALL")
        callee = ops[start - 1].argval if start and ops[start - 1].opname in _GLOBALS else None
        if called and callee == "len":
            steps.append(Step(True, "__len__"))
        elif callee in ("getattr", "hasattr") and _is_plain_name(ops[at : at + 2]):
            steps.append(Step(True, ops[at].argval))
            found = [x for x in found if x is not previous]  # this call reads nothing else
        found.append(previous := Chain(name, is_global, tuple(steps), is_stored))
        if callee == "next":
            line = Line(code.co_filename, _line(op) or 0)
            found.append(Chain(name, is_global, (*steps, Step(False, line))))
        if (called and callee in _ITERATING) or (at < len(ops) and ops[at].opname == "GET_ITER"):
            found.append(Chain(name, is_global, (*steps, ITERATED)))
        if at <= last_test.get(_line(op), -1):
            found.append(Chain(name, is_global, (*steps, TESTED)))
        if not is_global and name in reassigned:
            found.append(Chain(None, False, tuple(steps)))
    return found


def _is_plain_name(ops: list[dis.Instruction]) -> bool:
    """Whether a call's next argument is a string that is written out in full."""
    is_text = ops[0].opname == "LOAD_CONST" and type(ops[0].argval) is str
    return is_text and ops[1].opname in ("PRECALL", "CALL", *_CONSTANTS)


def _line(op: dis.Instruction) -> int | None:
    return None if op.positions is None else op.positions.lineno


def _steps(ops: list[dis.Instruction], at: int) -> tuple[list[Step], int]:
    steps = []
    while at + 1 < len(ops):
        op, after = ops[at], ops[at + 1]
        if op.opname in _ATTRIBUTES:
            steps.append(Step(True, op.argval))
            at += 1
        elif op.opname in _CONSTANTS and type(op.argval) in (str, int) and _is_subscript(after):
            steps.append(Step(False, op.argval))
            at += 2
        elif op.opname == "COPY" and op.arg == 1 and after.opname in _ATTRIBUTES:
            at += 1  # `self.total += x`
        else:
            break
        if op.opname == "STORE_ATTR":
            break
    return steps, at


def _is_subscript(op: dis.Instruction) -> bool:
    return op.opname == "BINARY_SUBSCR" or (op.opname == "BINARY_OP" and op.argrepr == "[]")
