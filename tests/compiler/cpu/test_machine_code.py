"""Compiling on many threads, and the line that shows how far it has got."""

import ctypes
import io
import os
import signal
import sys
import threading
import warnings

import numpy as np
import pytest

import pullback as pb
from pullback.compiler.cpu import machine_code, progress
from pullback.compiler.cpu.processor import host
from support.compiler_modes import threads

NAMES = [f"times{i}" for i in range(40)]
SOURCES = [
    f"define i64 @{name}(i64 %x) {{\n%y = mul i64 %x, {i}\nret i64 %y\n}}"
    for i, name in enumerate(NAMES)
]


def works(count=None):
    addresses, _memory = host().compile(SOURCES[:count], NAMES[:count])
    functions = map(ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64), addresses)
    return [f(7) for f in functions] == [7 * i for i in range(len(addresses))]


def test_any_number_of_threads_makes_the_same_code():
    codes = []
    for count in (1, 2, 5):
        with threads(count):
            codes.append(machine_code.object_code(SOURCES, host()))
    assert codes[0] == codes[1] == codes[2] and len(set(codes[0])) == len(SOURCES)


def test_threads_emit_at_once_and_end_with_the_compile(monkeypatch):
    meeting, met, emit = threading.Barrier(3, timeout=60), set(), machine_code._emit

    def together(*args):
        if len(met) < 3:
            met.add(threading.get_ident())
            meeting.wait()
        return emit(*args)

    monkeypatch.setattr(machine_code, "_emit", together)
    before = threading.active_count()
    with threads(3):
        assert works()
    assert len(met) == 3 and threading.active_count() == before


def test_it_can_do_without_threads(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    with threads(3):
        assert works()


@pytest.mark.parametrize("error", [KeyboardInterrupt, RuntimeError])
def test_an_interruption_leaves_nothing_running(error):
    def sources():
        yield from SOURCES[:20]
        if error is KeyboardInterrupt:
            raise error
        yield "no LLVM"

    before = threading.active_count()
    with threads(3):
        with pytest.raises(error):
            machine_code.object_code(sources(), host())
        assert threading.active_count() == before and works(5)


def test_python_threads_compile_at_once():
    results = []
    workers = [threading.Thread(target=lambda: results.append(works(10))) for _ in range(4)]
    with threads(3):
        for action in (threading.Thread.start, threading.Thread.join):
            list(map(action, workers))
    assert results == [True] * 4


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
def test_a_fork_waits_for_a_compile_and_can_compile_itself():
    begun = threading.Event()

    def sources():
        yield from SOURCES[:10]
        begun.set()
        yield from SOURCES[10:]

    with threads(3), warnings.catch_warnings(action="ignore"):
        worker = threading.Thread(target=machine_code.object_code, args=(sources(), host()))
        worker.start()
        begun.wait()
        if not (child := os.fork()):
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)  # a deadlock fails
            try:
                os._exit(not works(10))
            finally:
                os._exit(2)
        worker.join()
    assert os.waitpid(child, 0)[1] == 0


class Terminal(io.StringIO):
    def __init__(self, is_real=True):
        super().__init__()
        self.is_real, self.shows_kernels = is_real, threading.Event()

    def isatty(self):
        return self.is_real

    def flush(self):
        if "kernel 1 of 1" in self.getvalue():
            self.shows_kernels.set()


def test_a_long_compile_shows_progress_and_erases_it(monkeypatch):
    pb.jit(pb.negative)(1.0)  # the runtime is compiled first
    terminal, emit = Terminal(), machine_code._emit
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    monkeypatch.setattr(progress, "_INTERVAL", 0.01)
    monkeypatch.setattr(
        machine_code, "_emit", lambda *args: terminal.shows_kernels.wait(60) and emit(*args)
    )
    before = threading.active_count()
    assert pb.jit(lambda x: x * 1501)(np.ones(3)).tolist() == [1501] * 3
    *_, line, blank, rest = terminal.getvalue().split("\r")
    assert line.startswith("Pullback is compiling: kernel 1 of 1, ")
    assert (blank, rest, threading.active_count()) == (" " * len(line), "", before)


@pytest.mark.parametrize(("is_real", "patience"), [(False, 0), (True, 1000)])
def test_nothing_is_shown_in_a_file_or_for_a_short_compile(monkeypatch, is_real, patience):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal(is_real))
    monkeypatch.setattr(progress, "_PATIENCE", patience)
    pb.jit(lambda x: x * (1502 + patience))(np.ones(3))
    assert terminal.getvalue() == ""
