import argparse
import asyncio.base_events
import dataclasses
import sys
import types

import pytest

from pullback.core.interpreter import frames


def codes(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from codes(constant)


@pytest.mark.parametrize("module", [argparse, asyncio.base_events, dataclasses])
def test_the_stack_depths_of_real_code_add_up(module):
    found = [*codes(module.__loader__.get_code(module.__name__))]
    assert len(found) > 40
    assert [code.co_qualname for code in found if frames.instructions(code) is None] == []


def added(function):
    """The operands of each `+` that the function runs."""
    pairs = []

    def follow(frame, event, _):
        op = frames.instructions(frame.f_code).get(frame.f_lasti)
        if event == "opcode" and op is not None and op.symbol == "+":
            pairs.append(tuple(frames.values(frame, op.depth - 2, op.depth)))

    with frames.following(lambda frame: follow if frame.f_globals is globals() else None) as intact:
        function()
        assert intact()
    return pairs


def test_operands_are_read_in_loops_handlers_and_generators():
    def numbers(start):
        yield start + 1

    def f(a=10, b=20):
        for x in numbers(a):
            try:
                raise KeyError(x + b)
            except KeyError:
                return max(0, 1, *[a + y for y in (5,)])

    assert added(f) == [(10, 1), (11, 20), (10, 5)]


def test_a_debugger_still_gets_its_lines():
    def f(a=1):
        b = a + 2
        return b * 3

    def debugger(frame, event, _):
        if frame.f_code is f.__code__ and event == "line":
            lines.append(frame.f_lineno - f.__code__.co_firstlineno)
        return debugger

    lines, previous = [], sys.gettrace()
    sys.settrace(debugger)
    try:
        assert added(f) == [(1, 2)]
        assert sys.gettrace() is debugger
    finally:
        sys.settrace(previous)
    assert lines == [1, 2]
