"""This process's place in an MPI job: starting, keeping in step, and stopping."""

import atexit
import contextlib
import functools
import os
import signal
import sys
import time
import zlib
from typing import Any, NoReturn, Protocol

import numpy as np

from pullback.compiler.cpu.threads import get_num_threads, set_num_threads

# Where launchers say how many ranks they started.
_SIZE_VARIABLES = (
    "OMPI_COMM_WORLD_SIZE",
    "MV2_COMM_WORLD_SIZE",
    "PMI_SIZE",
    "SLURM_STEP_NUM_TASKS",
)
# A rank's children inherit those variables, but are no ranks. This one tells them so.
_OWNER_VARIABLE = "PULLBACK_RANK_PID"


class Joinable(Protocol):
    """A step that ranks without data can take part in."""

    tag: int

    def stand_in(self, weights: np.ndarray) -> None: ...

    def catch_up(self) -> None: ...


class World:
    """The ranks of a job. One process on its own has no communicator."""

    def __init__(self, communicator: Any = None) -> None:
        self.communicator = communicator
        self.rank: int = 0 if communicator is None else communicator.rank
        self.size: int = 1 if communicator is None else communicator.size
        self.silent = False  # whether printing and saving are left to rank 0
        self.joinable: list[Joinable] = []

    @property
    def objects(self) -> Any:
        """The communicator for Python's objects. Unlike the plain one, it takes 2 GiB or more."""
        from mpi4py.util import pkl5

        return pkl5.Intracomm(self.communicator)

    def meet(self, place: str, weight: float = 0.0, may_wait: bool = False) -> np.ndarray:
        """Waits for all ranks, checks that they are at the same place, and returns their weights.

        Every exchange starts here, so ranks that disagree raise rather than hang or mix up
        their buffers. A rank that `may_wait` can instead stand in, with weight -1, for as long as
        the others take joinable steps.
        """
        own = np.array([tag_of(place), weight, may_wait], np.float64)
        table = np.empty((self.size, 3))
        while True:
            _wait(self.communicator.Iallgather(own, table))
            tags, weights, waiting = table.T
            if (tags == own[0]).all():
                for step in self.joinable if waiting.all() else ():
                    step.catch_up()
                return weights
            busy = set(tags[waiting == 0].tolist())
            steps = [step for step in self.joinable if {step.tag} == busy]
            if not steps:
                places = enumerate(self.communicator.allgather(place))
                listed = "; ".join(f"rank {rank} is at {place}" for rank, place in places)
                raise RuntimeError(f"The ranks are out of step: {listed}.")
            weights = np.where(waiting == 0, weights, -1)
            if not may_wait:
                return weights
            steps[0].stand_in(weights)


def tag_of(place: str) -> int:
    return zlib.crc32(place.encode())


def _wait(request: Any) -> None:
    """MPI itself would spin, starving a rank on the same core, and would not see Ctrl-C."""
    patience = time.monotonic() + 1e-3
    while not request.Test():
        if time.monotonic() > patience:
            time.sleep(5e-5)


def launched() -> int:
    """How many ranks a launcher has started, without starting MPI."""
    return next((int(os.environ[name]) for name in _SIZE_VARIABLES if name in os.environ), 1)


def _is_rank() -> bool:
    if launched() == 1 and "mpi4py.MPI" not in sys.modules:
        return False
    return os.environ.setdefault(_OWNER_VARIABLE, str(os.getpid())) == str(os.getpid())


@functools.cache
def world() -> World:
    """The job. MPI starts on the first call, and only if a launcher started this process."""
    if not _is_rank():
        return World()
    count = launched()
    try:
        from mpi4py import MPI
        from mpi4py.util.pkl5 import Intracomm
    except ImportError as error:
        raise RuntimeError(
            f"This process is one of {count} ranks, which needs mpi4py: "
            "pip install 'pullback[mpi]'."
        ) from error
    if MPI.COMM_WORLD.size < count:
        raise RuntimeError(
            f"The launcher started {count} ranks, but MPI sees {MPI.COMM_WORLD.size}. Use the "
            "launcher of the MPI that mpi4py loads; under Slurm, pass srun a matching --mpi."
        )
    if MPI.COMM_WORLD.size == 1:
        return World()
    job = World(Intracomm(MPI.COMM_WORLD.Dup()))
    _watch_for_failure()
    atexit.register(_leave)
    _divide_cores(job.communicator.Split_type(MPI.COMM_TYPE_SHARED))
    return job


def _has_started() -> bool:
    return world.cache_info().currsize > 0


def is_silent() -> bool:
    """Whether this rank leaves printing and saving to rank 0. It does not start MPI."""
    return _has_started() and world().silent


def _divide_cores(host: Any) -> None:
    """Ranks that may run on the same cores take equal shares of them."""
    import threadpoolctl

    has_affinity = hasattr(os, "sched_getaffinity")
    cores = os.sched_getaffinity(0) if has_affinity else set(range(os.cpu_count() or 1))
    rivals = sum(not cores.isdisjoint(other) for other in host.allgather(cores))
    host.Free()
    if "OMP_NUM_THREADS" not in os.environ:
        threads = max(min(len(cores) // rivals, get_num_threads()), 1)
        set_num_threads(threads)
        threadpoolctl.threadpool_limits(threads)  # NumPy's BLAS, which eager code uses


def _watch_for_failure() -> None:
    if getattr(sys.excepthook, "func", None) is not _fail:
        sys.excepthook = functools.partial(_fail, sys.excepthook)


def _fail(show: Any, *exception: Any) -> None:
    """Shows an uncaught exception, and ends all ranks."""
    if not _is_rank():  # a forked child
        show(*exception)
        return
    try:
        if _has_started():
            print(f"Rank {world().rank} of {world().size} failed:", file=sys.stderr)
        show(*exception)
    finally:
        if _has_started():
            abort()
        # The others may be waiting in MPI's start-up, and MPICH ends them only for a signal.
        _flush()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
    time.sleep(0.2)  # a launcher that ends a job drops the output that it has not yet forwarded


def abort(status: int = 1) -> NoReturn:
    """Ends the whole job at once, with this exit status."""
    if world().size > 1:
        _flush()
        world().communicator.Abort(status)
        os._exit(status)  # some MPIs return, and leave the killing to the launcher
    sys.exit(status)


def _leave() -> None:
    """A rank must not wait in MPI's shutdown while another waits for it in a collective."""
    if world().size > 1 and not sys.modules["mpi4py.MPI"].Is_finalized():
        try:
            world().meet("its exit", may_wait=True)
        except BaseException:
            sys.excepthook(*sys.exc_info())  # pyright: ignore[reportArgumentType]
            abort()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=world.cache_clear)
if launched() > 1 and _is_rank():
    _watch_for_failure()
