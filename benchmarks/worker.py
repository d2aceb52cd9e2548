"""One library running one workload, in a process of its own."""

import multiprocessing
import re
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks import load

CHECKED_STEPS = 3


class WorkerError(Exception):
    """The worker raised, died or ran out of time. The message is for the table."""


class Worker:
    """Starts a process that builds the workload, and then runs the requests below on demand."""

    def __init__(self, name, library, scale):
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, name, library, scale))
        self._process.start()
        theirs.close()

    def ask(self, timeout, request, *arguments):
        """The result of `request(step, *arguments)` in the worker."""
        try:
            self._pipe.send((request, arguments))
            if not self._pipe.poll(timeout):
                raise WorkerError(f"over {timeout:g} s")
            answer = self._pipe.recv()
        except (EOFError, OSError):
            self._process.join()
            raise WorkerError(f"fails: died with status {self._process.exitcode}") from None
        if isinstance(answer, WorkerError):
            raise answer
        return answer

    def close(self):
        self._pipe.close()  # an idle worker then ends by itself, and cleans up
        self._process.join(3)
        self._process.kill()
        self._process.join()


def _serve(pipe, name, library, scale):
    step = None
    while True:
        try:
            request, arguments = pipe.recv()
        except (EOFError, KeyboardInterrupt):
            return
        try:
            step = step or load(name, library, scale)
            pipe.send(request(step, *arguments))
        except Exception as error:
            reason = str(error).strip().partition("\n")[0][:200]
            pipe.send(WorkerError(f"fails: {type(error).__name__}: {reason}"))


def build(step):
    """Nothing: a worker builds its step before its first request."""


def first_calls(step):
    """The first call's seconds, and numbers that all libraries must agree on."""
    start = time.perf_counter()
    result = step()
    seconds = time.perf_counter() - start
    if isinstance(result, float):
        losses = [result, *(step() for _ in range(CHECKED_STEPS - 1))]
        return {"first_call": seconds, "losses": losses}
    # Weighting by position makes the summary sensitive to order and sign as well as to size.
    summary = []
    for array in map(np.ravel, result):
        array = array.astype(np.float64)
        summary += [np.linalg.norm(array), array @ np.cos(np.arange(array.size))]
    return {"first_call": seconds, "summary": [float(number) for number in summary]}


def timed_round(step, seconds):
    """The median seconds of a step, over about this long."""
    # The warm-up also outlasts the spinning threads of whichever library ran before.
    end = time.perf_counter() + seconds / 3
    while time.perf_counter() < end:
        step()
    times, now = [], time.perf_counter()
    end = now + seconds
    while now < end:
        start, result = now, step()
        now = time.perf_counter()
        times.append(now - start)
    if isinstance(result, float) and not np.isfinite(result):
        raise FloatingPointError(f"the loss became {result}")
    return float(np.median(times))


def peak_bytes(step):
    """The most memory that this process has held."""
    if sys.platform == "linux":  # where `getrusage` would count the parent's peak too
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
