"""A function's instructions, in a form that differs less between versions of Python."""

import dis
import re
from types import CodeType

_HALF = "(LOAD_FAST_BORROW|LOAD_FAST|STORE_FAST)"
_PAIR = re.compile(f"{_HALF}_{_HALF}")


def instructions(code: CodeType) -> list[dis.Instruction]:
    """The instructions that do something, each with one variable at most.

    From 3.13 on, Python loads or stores two variables in one instruction, such as
    `STORE_FAST_LOAD_FAST`. Its halves keep its offset and its position in the source.
    """
    found = []
    for op in dis.get_instructions(code):
        if pair := _PAIR.fullmatch(op.opname):
            found += [op._replace(opname=o, argval=v) for o, v in zip(pair.groups(), op.argval)]
        elif op.opname not in ("EXTENDED_ARG", "NOP"):
            found.append(op)
    return found
