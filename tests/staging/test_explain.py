"""The text of `.explain()`."""

import re
from types import SimpleNamespace

import numpy as np

import pullback as pb
from pullback.compiler.program import Program
from pullback.compiler.reports import KernelReport
from pullback.core.errors import Line
from pullback.core.ir import Graph
from pullback.staging.explain import explain
from pullback.transforms.tracing import build


def test_a_compiled_function_explains_itself():
    @pb.jit
    def f(a):
        wide = a * np.ones(3)
        return pb.special.polygamma(31, wide @ wide.T)

    f(np.ones((2, 3), np.float32))
    f(np.ones((4, 3), np.float32))
    report = f.explain()
    assert repr(report) == str(report)
    assert re.search(r"[\d.]+ [num]s +\d+%", report) and re.search(r"Arena: \d", report)
    assert re.search(r"Fell back to NumPy:\n(.*\n)*.*polygamma.*\(return pb.special", report)
    assert re.search(r"to float64:\n  multiply at .*\(wide = a \* np.ones\(3\)\)\n", report)
    assert "shape" in report.partition("Last recompiled")[2]


def test_the_kernels_inside_loops_have_times_and_lines():
    def turn(h, x):
        pulled = np.tanh(h @ h)
        return pb.while_loop(lambda h: h.max() > 0.1, lambda h: h / 2, pulled + x), None

    f = pb.jit(pb.grad(lambda h, xs: pb.scan(turn, h, xs)[0].sum()))
    f(np.eye(16), np.ones(5))
    report, line = f.explain(), turn.__code__.co_firstlineno + 1
    assert re.search(rf"[\d.]+ [num]s +\d+% +matmul .*test_explain.py:{line} ", report)
    assert "timed for one turn" in report and "Fell back to NumPy: nothing" in report


def test_the_steps_of_a_loop_share_its_time():
    def f(h):
        return pb.scan(lambda h, _: (np.tanh(h @ h), h.sum()), h, length=9)

    reports = Program(build(f, [np.eye(16)])).kernels((np.eye(16),), inside=True)
    (loop,) = (x for x in reports if x.kind == "control")
    assert np.isclose(sum(x.seconds for x in reports if x.depth), loop.seconds)


def test_thousands_of_kernels_are_summarized():
    kernels = [
        KernelReport("loop", (i % 50,), ("add",), Line("a\x1b[2J.py", 7), (), 1e-6 * (i % 50))
        for i in range(5000)
    ]
    program = SimpleNamespace(kernels=lambda inputs, inside: kernels, arena_bytes=2_500_000)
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
        (shrink, np.array(0.5), True),
        (np.linalg.inv, np.eye(2), True),
        (lambda x: np.linalg.cholesky(-x), -np.eye(2), False),
    ]
    for function, x, is_timed in cases:
        f = pb.jit(function)
        f(x)
        assert ("in all" in f.explain()) == is_timed and "Arena" in f.explain()


def test_says_why_it_has_no_times():
    f = pb.jit(lambda rows, order: np.linalg.inv(rows[order]))  # with index 0 twice, it is singular
    f(np.eye(2), np.array([1, 0]))
    assert "cannot be timed on stand-in inputs" in f.explain()
