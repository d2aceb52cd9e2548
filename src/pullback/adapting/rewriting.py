"""Copies a function's code, with hooks around its calls, operators and attribute reads.

It works on bytecode, so it needs no source file. The copy keeps the original's lines, variables
and instructions, and runs in the original's globals and closure. So tracebacks and debuggers show
the user's code, and `jit` sees what it reads.
"""

import functools
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any, NamedTuple, cast

from bytecode import BinaryOp, Bytecode, Instr

# A call has two slots below its arguments. One is empty, once methods are loaded as plain
# attributes. Python 3.13 swapped them.
_EMPTY_IS_ABOVE = sys.version_info >= (3, 13)

_OPERATORS = {
    "ADD": "add", "SUBTRACT": "sub", "MULTIPLY": "mul", "TRUE_DIVIDE": "truediv", "POWER": "pow",
    "MATRIX_MULTIPLY": "matmul", "FLOOR_DIVIDE": "floordiv", "REMAINDER": "mod",
    "SUBSCR": "getitem", "INPLACE_ADD": "iadd", "INPLACE_SUBTRACT": "isub",
    "INPLACE_MULTIPLY": "imul", "INPLACE_TRUE_DIVIDE": "itruediv",
}  # fmt: skip


class Hooks(NamedTuple):
    """Each gets a detail and some values of the stack, and returns one for the first's place.

    Attributes:
        call: Gets the package of the code, the callee and the arguments.
        operator: Gets a name such as "add" or "getitem", and both operands.
        attribute: Gets the name and the owner.
        computed: Gets the result of arithmetic, which nothing else holds.
        found: Gets the result of a call or of indexing, or the item of a loop.
        key: Gets both operands of `in`.
        handled: Gets what an `except` names, and the error.
        caught: Gets the error of a bare `except`.
        matched: Gets the class in a `case`, and the subject.
    """

    call: Callable[..., Any]
    operator: Callable[..., Any]
    attribute: Callable[..., Any]
    computed: Callable[..., Any]
    found: Callable[..., Any]
    key: Callable[..., Any]
    handled: Callable[..., Any]
    caught: Callable[..., Any]
    matched: Callable[..., Any]


class _Hook(NamedTuple):
    """Runs as `hook | operands`. That instruction is the same in each version of Python.

    `jit` takes it for a joining of tuples, which reads nothing of their items.
    """

    function: Callable[..., Any]
    detail: str

    def __or__(self, operands: tuple[Any, ...]) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        return self.function(self.detail, *operands)


def rewritten(code: CodeType, package: str, hooks: Hooks) -> CodeType:
    """The code with its hooks, and likewise the functions that it defines."""
    return _rewritten(code, code.co_filename, package, hooks)  # equal codes may differ in file


@functools.lru_cache(maxsize=4096)
def _rewritten(code: CodeType, file: str, package: str, hooks: Hooks) -> CodeType:
    if any(type(x) is _Hook for x in code.co_consts):
        return code
    listing = Bytecode.from_code(code)
    ops: list[Any] = [*listing]
    result: list[Any] = []
    for i, op in enumerate(ops):
        if not isinstance(op, Instr):
            result.append(op)
            continue
        if op.name == "LOAD_CONST" and isinstance(op.arg, CodeType):
            op.set(op.name, cast(Any, rewritten(op.arg, package, hooks)))
        before, after = _around(op, ops[i - 1], ops[i + 1 : i + 3], package, hooks)
        made = [[Instr(*x, location=op.location) for x in part] for part in (before, after)]
        result += [*made[0], op, *made[1]]
    listing[:] = result
    return listing.to_code()


Steps = list[tuple[Any, ...]]


def _around(
    op: Instr, previous: Any, following: list[Any], package: str, hooks: Hooks
) -> tuple[Steps, Steps]:
    """What goes before an instruction and after it. A method's load becomes an attribute's."""
    name, arg = op.name, op.arg
    if name in ("LOAD_METHOD", "LOAD_ATTR", "LOAD_SUPER_ATTR"):
        return _attribute(op, hooks)
    if name in ("KW_NAMES", "PRECALL", "CALL", "CALL_KW", "CALL_FUNCTION_EX"):
        before = _call(op, getattr(previous, "name", ""), following, _Hook(hooks.call, package))
        return before, _result(hooks.found) if name.startswith("CALL") else []
    if name == "BINARY_SUBSCR" or name == "BINARY_OP":
        operator = _OPERATORS.get("SUBSCR" if name == "BINARY_SUBSCR" else BinaryOp(arg).name)
        if operator is not None:
            after = _result(hooks.found if operator == "getitem" else hooks.computed)
            after = [] if operator.startswith("i") else after  # others may hold that result
            return _replace(_Hook(hooks.operator, operator), [2, 1]), after
    if name == "CONTAINS_OP":
        return _replace(_Hook(hooks.key, ""), [2, 1]), []
    if name == "MATCH_CLASS":
        return _replace(_Hook(hooks.matched, ""), [2, 3]), []
    if name == "CHECK_EXC_MATCH":
        return _replace(_Hook(hooks.handled, ""), [1, 2]), []
    if name == "POP_TOP" and getattr(previous, "name", "") == "PUSH_EXC_INFO":
        return _result(hooks.caught), []
    if name in ("UNARY_NEGATIVE", "FOR_ITER"):
        return [], _result(hooks.found if name == "FOR_ITER" else hooks.computed)
    return [], []


def _attribute(op: Instr, hooks: Hooks) -> tuple[Steps, Steps]:
    arg: Any = op.arg
    is_method = op.name == "LOAD_METHOD" or (type(arg) is tuple and arg[0])
    if type(arg) is tuple:
        op.arg = (False, *arg[1:])  # pyright: ignore[reportAttributeAccessIssue]
    else:
        op.set("LOAD_ATTR", arg)
    if is_method:
        return [], [("PUSH_NULL",)] if _EMPTY_IS_ABOVE else [("PUSH_NULL",), ("SWAP", 2)]
    name = str(arg[-1] if type(arg) is tuple else arg)
    return [] if op.name == "LOAD_SUPER_ATTR" else _replace(_Hook(hooks.attribute, name), [1]), []


def _call(op: Instr, previous: str, following: list[Any], hook: _Hook) -> Steps:
    """The hook for the call that begins with this instruction, if one does."""
    if previous in ("KW_NAMES", "PRECALL"):
        return []
    arg: Any = following[0].arg if op.name == "KW_NAMES" else op.arg
    skipped = int(op.name == "CALL_KW")  # the names of the keywords
    if op.name != "CALL_FUNCTION_EX":
        count = arg
    elif sys.version_info < (3, 14):
        count = 1 + (arg & 1)
    else:
        skipped = int(previous == "PUSH_NULL")  # in place of the keywords
        count = 2 - skipped
    if not (_EMPTY_IS_ABOVE or count) and previous in ("MAKE_FUNCTION", "CALL", "GET_ITER"):
        return []  # a decorator or a comprehension, whose one argument is in the callee's slot
    arguments = range(skipped + count, skipped, -1)
    return _replace(hook, [skipped + count + 1 + _EMPTY_IS_ABOVE, *arguments])


def _replace(hook: _Hook, depths: list[int]) -> Steps:
    """Gives the hook the values at these depths, and puts its answer in place of the first."""
    copies = [("COPY", depth + 1 + i) for i, depth in enumerate(depths)]
    run = [("BUILD_TUPLE", len(depths)), ("BINARY_OP", BinaryOp.OR)]
    return [("LOAD_CONST", hook), *copies, *run, ("SWAP", depths[0] + 1), ("POP_TOP",)]


def _result(function: Callable[..., Any]) -> Steps:
    return _replace(_Hook(function, ""), [1])
