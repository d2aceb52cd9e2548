"""Sorts Python's instructions by the method of a `Follower` that deals with each."""

import functools
from collections.abc import Iterator
from types import CodeType

from pullback.core.interpreter.frames import Instruction, instructions

# By offset: the method, the instruction, and whether it reads the left side of a `+=` or its like.
Steps = dict[int, tuple[str, Instruction, bool]]

# The first match on the start of its name counts. An instruction of a Python yet to come falls to
# "compute", which takes it to read all of its operands.
_METHODS = {
    "global_variable": "LOAD_GLOBAL STORE_GLOBAL DELETE_GLOBAL LOAD_NAME STORE_NAME DELETE_NAME "
    "LOAD_FROM_DICT_OR_GLOBALS",
    "closure_variable": "LOAD_DEREF STORE_DEREF DELETE_DEREF LOAD_CLASSDEREF LOAD_FROM_DICT_OR",
    "attribute": "LOAD_ATTR LOAD_METHOD LOAD_SUPER_ATTR STORE_ATTR DELETE_ATTR IMPORT_FROM",
    "item": "BINARY_SUBSCR BINARY_SLICE STORE_SUBSCR STORE_SLICE DELETE_SUBSCR",
    "iterate": "GET_ITER GET_YIELD_FROM UNPACK_ LIST_EXTEND SET_UPDATE DICT_ MATCH_KEYS GET_LEN",
    "define": "MAKE_FUNCTION",
    "contains": "CONTAINS_OP",
    "identity": "IS_OP",
    # These only move values about.
    "": "LOAD_ STORE_FAST DELETE_FAST POP_TOP POP_ITER POP_EXCEPT PUSH_ COPY SWAP NOP NOT_TAKEN "
    "RESUME RETURN_ YIELD_ SEND END_ FOR_ITER JUMP_FORWARD JUMP_BACKWARD BUILD_ LIST_APPEND "
    "LIST_TO_TUPLE SET_ADD MAP_ADD SET_FUNCTION MAKE_CELL KW_NAMES PRECALL CALL_INTRINSIC RERAISE "
    "RAISE_ SETUP_ CHECK_ CLEANUP_ IMPORT_NAME MATCH_MAPPING MATCH_SEQUENCE WITH_EXCEPT",
    "call": "CALL",
    "truth": "POP_JUMP JUMP_IF TO_BOOL UNARY_NOT",
}


@functools.cache
def _method(name: str) -> str:
    found = (method for method, starts in _METHODS.items() if name.startswith((*starts.split(),)))
    return "" if name.endswith("_NONE") else next(found, "compute")


@functools.lru_cache(maxsize=4096)
def steps_of(code: CodeType) -> Steps | None:
    """The instructions of this code that matter, or None if it cannot be followed."""
    if (found := instructions(code)) is None:
        return None
    ops, steps = list(found.values()), {}
    for i, (offset, op) in enumerate(found.items()):
        if method := "item" if op.symbol == "[]" else _method(op.name):
            later = map(ops.__getitem__, range(i + 1, len(ops)))
            steps[offset] = method, op, _starts_update(op, later)
    return steps


def _starts_update(op: Instruction, later: Iterator[Instruction]) -> bool:
    """Whether the instruction's result is only the left side of arithmetic that is then stored."""
    top, user = op.depth + op.growth, op
    for user in later:
        if user.depth + user.growth <= top or user.name == "COPY" or "JUMP" in user.name:
            break
    if (user.name, user.depth - 1) != ("BINARY_OP", top) or user.symbol == "[]":
        return False
    store = next((x for x in later if not x.name.startswith(("LOAD_", "SWAP"))), op)
    return store.name in ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR", "STORE_SUBSCR")
