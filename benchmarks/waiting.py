"""What a user waits for, or runs out of: first calls, new shapes, memory, and the slow paths.

Each measure runs two jobs, "ours" and the one "beside" it. Their results must agree.
"""

import compileall
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.cases import CASES, TABLES
from benchmarks.worker import Job

RELEASED = "26afe5a"


class Row(NamedTuple):
    """A line of the table. Our `field` may reach `limit` times the other's, or else `floor`."""

    title: str
    field: str
    beside: str
    limit: float
    floor: float = 0


class Measure(NamedTuple):
    """Two jobs, and the rows that compare their records.

    Attributes:
        ours: The job that is judged.
        beside: The job that it is judged by.
        rows: What the table shows of them.
        take: Gives the records, from the jobs by side and a function like `measure.compare`.
    """

    ours: Job
    beside: Job
    rows: tuple[Row, ...]
    take: Callable

    @property
    def jobs(self):
        return {"ours": self.ours, "beside": self.beside}

    @property
    def tolerance(self):
        return CASES[self.ours.name].tolerance


def in_turns(jobs, compare):
    return compare(jobs)


def first_calls(jobs, compare):
    return compare(jobs, rounds=0)


def after_restart(jobs, compare):
    """Ours starts once an earlier process has filled an empty cache and ended."""
    with tempfile.TemporaryDirectory() as cache:
        ours = jobs["ours"]._replace(cache=cache)
        first_calls({"ours": ours}, compare)
        return first_calls({**jobs, "ours": ours}, compare)


def export(commit, folder):
    """Writes a commit's source into the folder, and gives the path to import it from."""
    archive, source = Path(folder, "source.zip"), Path(folder, "src")
    command = ["git", "archive", "--output", archive, commit, "src"]
    subprocess.run(command, cwd=Path(__file__).parents[1], check=True, capture_output=True)
    shutil.unpack_archive(archive, folder)
    compileall.compile_dir(source, quiet=1)  # or its first call would compile Python as well
    return str(source)


def beside_commit(commit, jobs, compare):
    """Each side's median of three new processes, since each gives only one first call."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            source = export(commit, folder)
        except (OSError, subprocess.CalledProcessError):
            missing = {"error": f"fails: git cannot export commit {commit} from this checkout"}
            return {**first_calls({"ours": jobs["ours"]}, compare), "beside": missing}
        jobs = {**jobs, "beside": jobs["beside"]._replace(source=source)}
        runs = [first_calls(jobs, compare) for _ in range(3)]

    def median(records):
        failed = [record for record in records if "error" in record]
        return failed[0] if failed else sorted(records, key=lambda r: r["first_call"])[1]

    return {side: median([run[side] for run in runs]) for side in jobs}


def _restart(name):
    row = Row(f"First call after a restart, {name}", "first_call", "uncached", 0.25, floor=0.3)
    return Measure(Job(name), Job(name), (row,), after_restart)


def _uncached(name):
    row = Row(f"First call with nothing cached, {name}", "first_call", f"commit {RELEASED}", 0.5)
    return Measure(Job(name), Job(name), (row,), partial(beside_commit, RELEASED))


_EPOCH = "encoder on 100 batches of lengths from 16 to 128, compiling included"

MEASURES = {
    **{f"restart_{name}": _restart(name) for name in TABLES["networks"]},
    **{f"uncached_{name}": _uncached(name) for name in ("resnet_train", "encoder")},
    "varying_lengths": Measure(
        Job("varying_lengths"),
        Job("varying_lengths", "torch"),
        (
            Row(_EPOCH, "first_call", "PyTorch", 1),
            Row("Peak memory in that run", "peak_bytes", "PyTorch", 1),
        ),
        first_calls,
    ),
    "long_attention": Measure(
        Job("attention", scale=2),
        Job("attention", "torch", scale=2),
        (Row("Memory that attention adds at length 4,096", "added_bytes", "PyTorch", 1),),
        first_calls,
    ),
    "float16": Measure(
        Job("linear_float16"),
        Job("linear_float32"),
        (Row("float16 `Linear(1024, 1024)` on 64 rows", "seconds", "float32", 1.5),),
        in_turns,
    ),
    "eager_mobilenet": Measure(
        Job("mobilenet_train", "pullback-eager"),
        Job("mobilenet_train", "torch"),
        (Row("Eager mobilenet_train", "seconds", "PyTorch", 2),),
        in_turns,
    ),
}
