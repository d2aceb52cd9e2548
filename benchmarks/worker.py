"""One library running one workload, in a process of its own."""

import multiprocessing
import os
import re
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import load

CHECKED_STEPS = 3
FEWEST_STEPS = 3  # in a round, so that its median leaves out a step that `jit` audits


class Job(NamedTuple):
    """What a worker runs.

    Attributes:
        name: The workload.
        library: The library.
        scale: Multiplies the batch or length.
        cache: The folder of Pullback's cache on disk. By default that is off.
        source: The folder to import Pullback from, if not the installed one.
    """

    name: str
    library: str = "pullback"
    scale: int = 1
    cache: str = ""
    source: str | None = None


class WorkerError(Exception):
    """The worker raised, died or ran out of time. The message is for the table."""


class Worker:
    """Starts a process that builds the workload, and then runs the requests below on demand."""

    def __init__(self, job):
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, job))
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


def _serve(pipe, job):
    os.environ["PULLBACK_CACHE_DIR"] = job.cache
    if job.source:
        sys.path.insert(0, job.source)
    step = None
    while True:
        try:
            request, arguments = pipe.recv()
        except (EOFError, KeyboardInterrupt):
            return
        try:
            step = step or load(job.name, job.library, job.scale)
            pipe.send(request(step, *arguments))
        except Exception as error:
            reason = str(error).strip().partition("\n")[0][:200]
            pipe.send(WorkerError(f"fails: {type(error).__name__}: {reason}"))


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
    record = {"first_call": seconds, "summary": [float(number) for number in summary]}
    if error := getattr(step, "error", None):
        record["inaccuracy"] = float(error(*result))
    return record


def timed_round(step, seconds):
    """The median seconds of a step, over about this long."""
    # The warm-up also outlasts the spinning threads of whichever library ran before.
    end = time.perf_counter() + seconds / 3
    while time.perf_counter() < end:
        step()
    times, now = [], time.perf_counter()
    end = now + seconds
    while now < end or len(times) < FEWEST_STEPS:
        start, result = now, step()
        now = time.perf_counter()
        times.append(now - start)
    if isinstance(result, float) and not np.isfinite(result):
        raise FloatingPointError(f"the loss became {result}")
    return float(np.median(times))


def _status_bytes(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def resident_bytes(step):
    """The memory that this process holds now. Outside Linux, the most that it has held."""
    return _status_bytes("VmRSS") if sys.platform == "linux" else peak_bytes(step)


def peak_bytes(step):
    """The most memory that this process has held."""
    if sys.platform == "linux":  # where `getrusage` would count the parent's peak too
        return _status_bytes("VmHWM")
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
