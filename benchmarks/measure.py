"""Running the libraries in turns, checking that they agree, and describing the machine."""

import contextlib
import importlib.metadata
import os
import platform
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks import worker
from benchmarks.cases import CASES


def compare(jobs, rounds, seconds, announce=lambda library: None):
    """The record of each job, under the job's key: its times and memory, or its "error"."""
    keys, records = list(jobs), {key: {"rounds": []} for key in jobs}
    with contextlib.ExitStack() as stack:
        workers = {
            key: stack.enter_context(contextlib.closing(worker.Worker(job)))
            for key, job in jobs.items()
        }

        def in_turns(order, request, *arguments, timeout=None):
            for key in order:
                if "error" in records[key]:
                    continue
                announce(jobs[key].library)
                case = CASES.get(jobs[key].name)
                limit = timeout or (case.timeout if case else 300) * jobs[key].scale
                try:
                    yield key, workers[key].ask(limit, request, *arguments)
                except worker.WorkerError as error:
                    records[key] = {"error": str(error)}
                    workers[key].close()

        # A worker builds its step before it answers its first request.
        built = dict(in_turns(keys, worker.resident_bytes, timeout=300))
        for key, answer in in_turns(keys, worker.first_calls):
            records[key].update(answer)
        for i in range(rounds):
            first = i % len(keys)  # so that no library always runs first
            for key, median in in_turns(keys[first:] + keys[:first], worker.timed_round, seconds):
                records[key]["rounds"].append(median)
                records[key]["seconds"] = float(np.median(records[key]["rounds"]))
        for key, peak in in_turns(keys, worker.peak_bytes):
            records[key].update(peak_bytes=peak, added_bytes=peak - built[key])
    return records


def agree(a, b, tolerance=1e-4):
    """Whether two records hold the same computation, by default up to float32 rounding."""
    if "summary" in a:
        norms = np.repeat(b["summary"][::2], 2)
        return bool(np.all(np.abs(np.subtract(a["summary"], b["summary"])) <= tolerance * norms))
    # A wrong gradient barely shows in a loss, but it shows in how far the loss falls.
    first, falls = b["losses"][0], (np.diff(a["losses"]), np.diff(b["losses"]))
    same_start = np.isclose(a["losses"][0], first, rtol=1e-4, atol=0)
    return bool(same_start and np.allclose(*falls, rtol=5e-3, atol=1e-6 * abs(first)))


def disagreements(records, tolerance=1e-4):
    """The libraries whose numbers differ from those of the last one that ran, a peer if any."""
    ran = sorted((k for k in records if "error" not in records[k]), key=lambda k: k == "torch")
    return [library for library in ran if not agree(records[library], records[ran[-1]], tolerance)]


def import_seconds(packages, rounds):
    """The median time of `import package` in a new interpreter."""
    code = "import time; t = time.perf_counter(); import {}; print(time.perf_counter() - t)"
    times = {package: [] for package in packages}
    for _ in range(rounds):
        for package in packages:
            output = subprocess.check_output([sys.executable, "-c", code.format(package)])
            times[package].append(float(output))
    return {package: float(np.median(seconds)) for package, seconds in times.items()}


def matmul_peak(dtype, size=2048):
    """The best FLOP/s that NumPy reaches on a large product."""
    a, out = np.ones((2, size, size), dtype)
    best = np.inf
    for _ in range(6):
        start = time.perf_counter()
        np.matmul(a, a, out=out)
        best = min(best, time.perf_counter() - start)
    return 2 * size**3 / best


def machine():
    """The processor, its measured peaks, and the versions of the libraries."""
    processor, cores = platform.processor() or platform.machine(), os.cpu_count()
    if sys.platform == "linux":
        model = re.search(r"model name\s*: (.*)", info := Path("/proc/cpuinfo").read_text())
        processor, cores = model[1] if model else processor, len(os.sched_getaffinity(0))
        # Under a hypervisor, several generations may have one name.
        processor += " (AVX-512)" if "avx512f" in info else " (AVX2)" if "avx2" in info else ""
    versions = {"Python": platform.python_version()}
    for package in ("pullback", "numpy", "llvmlite", "torch", "jax", "diffrax", "onnxruntime"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    peaks = {dtype: matmul_peak(dtype) for dtype in ("float32", "float64")}
    return {"processor": processor, "cores": cores, "peak_flops": peaks, "versions": versions}
