"""Running a function compiled, and making sure that none of it is left to Python."""

from unittest import mock

import pullback as pb
from pullback.compiler.cpu import schedule


def compiled_natively(function, *args):
    def refuse(step, *_):
        raise AssertionError(f"{step.equation.primitive} calls back into Python.")

    with mock.patch.object(schedule, "_numpy_caller", refuse):
        return pb.jit(function)(*args)
