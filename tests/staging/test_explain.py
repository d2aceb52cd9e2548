"""The text of `.explain()`."""

import re
from types import SimpleNamespace

import numpy as np

import pullback as pb
from pullback.compiler.program import KernelReport
from pullback.core.errors import Line
from pullback.core.ir import Graph
from pullback.staging.explain import explain


def test_a_compiled_function_explains_itself():
    @pb.jit
    def f(a):
        wide = a * np.ones(3)
        return pb.linalg.eigvalsh(wide @ wide.T)

    f(np.ones((2, 3), np.float32))
    f(np.ones((4, 3), np.float32))
    report = f.explain()
    assert repr(report) == str(report)
    assert re.search(r"[\d.]+ [um]s +\d+%", report) and re.search(r"Arena: \d", report)
    assert re.search(r"Fell back to NumPy:\n(.*\n)*.*eig.*\(return pb.linalg", report)
    assert re.search(r"to float64:\n  multiply at .*\(wide = a \* np.ones\(3\)\)\n", report)
    assert "shape" in report.partition("Last recompiled")[2]


def test_thousands_of_kernels_are_summarized():
    kernels = [
        KernelReport("loop", (i % 50,), ("add",), Line("a\x1b[2J.py", 7), (), 1e-6 * (i % 50))
        for i in range(5000)
    ]
    program = SimpleNamespace(kernels=lambda inputs: kernels, arena_bytes=2_500_000)
    lines = explain(program, Graph(), (), None).splitlines()
    assert lines[0] == "5,000 kernels from 0 captured equations, 122.50 ms in all"
    assert lines[3].split() == ["100", "4.90", "ms", "4%", "loop", "(49,)", r"a\x1b[2J.py:7", "add"]
    assert lines[43:] == [
        "... and 1,000 more kernels, 4% of the time",
        "",
        "Arena: 2.5 MB",
        "Fell back to NumPy: nothing",
        "Widened float32 to float64: nothing",
        "Last recompiled: never",
    ]


def test_it_survives_code_that_is_particular_about_its_numbers():
    def shrink(rate):
        return pb.while_loop(lambda x: x > 1e-3, lambda x: x * rate, rate)

    cases = [
        (shrink, np.array(0.5), False),
        (np.linalg.inv, np.eye(2), True),
        (lambda x: np.linalg.cholesky(-x), -np.eye(2), False),
    ]
    for function, x, is_timed in cases:
        f = pb.jit(function)
        f(x)
        assert ("in all" in f.explain()) == is_timed and "Arena" in f.explain()
