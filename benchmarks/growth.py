"""How the time and memory of each of the `patterns` grow from n rows to 10 n.

A step is the gradient and a `jvp`, so that either mode's growth shows.
"""

import gc
import time
import tracemalloc
from functools import partial

import numpy as np

import pullback as pb
from benchmarks.patterns import PATTERNS, python_loop

MODES = ("eager", "compiled")
# Small, since an array that outgrows the cache would pass for a cost that outgrows the length.
ROWS, WIDTH = 200, 32


def step_of(name, mode):
    f = partial(PATTERNS[name], python_loop if mode == "eager" else pb.fori_loop)

    def step(x):
        return pb.grad(f)(x), pb.jvp(f, (x,), (np.ones_like(x),))[1]

    return step if mode == "eager" else pb.jit(step)


def start(rows):
    return np.random.default_rng(0).uniform(0.5, 1, (rows, WIDTH))


def _peak_bytes(name, mode, x):
    """What Python and NumPy hold during a call, with the buffers that compiling has set aside."""
    gc.collect()
    tracemalloc.start()
    try:
        step = step_of(name, mode)
        if mode == "compiled":
            step(x)
            gc.collect()
            tracemalloc.reset_peak()
        step(x)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def _seconds(step, x, mode):
    """The least time of a call. `jit` spends some of its early calls on checking its capture."""
    times = []
    for _ in range(5 if mode == "compiled" else 1):
        before = time.perf_counter()
        step(x)
        times.append(time.perf_counter() - before)
    return min(times)


def measure(name, mode, rounds):
    """The "seconds" and "peak_bytes" at both sizes, or the "error"."""
    step, inputs = step_of(name, mode), [start(ROWS * scale) for scale in (1, 10)]
    try:
        times = [[_seconds(step, x, mode) for x in inputs] for _ in range(rounds + 1)]
        peaks = [_peak_bytes(name, mode, x) for x in inputs]
    except Exception as error:
        return {"error": f"fails: {type(error).__name__}"}
    return {"seconds": np.min(times, axis=0).tolist(), "peak_bytes": peaks}
