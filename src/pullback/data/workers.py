"""The threads or processes that fetch a loader's batches ahead."""

import collections
import itertools
import multiprocessing
import pickle
import queue
import random
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from pullback.random import manual_seed

_PATIENCE = 0.5  # seconds between looks at whether the other side still lives


class WorkerInfo(NamedTuple):
    """A worker's number, how many there are, a seed of its own, and the data set that it reads."""

    id: int
    num_workers: int
    seed: int
    dataset: Any


class Exhausted:
    """The answer of a worker whose stream has ended."""


class _Failure(NamedTuple):
    error: BaseException


_present = threading.local()


def get_worker_info() -> WorkerInfo | None:
    """Inside a loader's worker, which one it is. Elsewhere None."""
    return getattr(_present, "info", None)


def _packed(answer: Any, info: WorkerInfo) -> bytes:
    """A queue would pickle on another thread, where a failure is only printed."""
    if type(answer) is not _Failure:
        try:
            return pickle.dumps(answer, pickle.HIGHEST_PROTOCOL)
        except Exception as error:
            answer = _Failure(error)
    story = f"In DataLoader worker {info.id}:\n{''.join(traceback.format_exception(answer.error))}"
    answer.error.add_note(story)
    try:
        pickle.loads(packed := pickle.dumps(answer))
    except Exception:  # an exception whose constructor takes other arguments than it stores
        packed = pickle.dumps(_Failure(RuntimeError(story)))
    return packed


def _serve(
    info: WorkerInfo, fetch: Any, prepare: Any, tasks: Any, answers: Any, is_process: bool
) -> None:
    _present.info, is_prepared = info, prepare is None
    parent = multiprocessing.parent_process() if is_process else None
    if is_process:
        answers.cancel_join_thread()  # nobody may be left to read them
        manual_seed(info.seed)
        random.seed(info.seed)
        np.random.seed(info.seed % 2**32)
    while parent is None or parent.is_alive():
        try:
            if (task := tasks.get(timeout=_PATIENCE)) is None:
                return
        except queue.Empty:
            continue
        except KeyboardInterrupt:  # which the loader's own process reports
            return
        try:
            if not is_prepared:
                prepare(info.id)
                is_prepared = True
            answer = fetch(info.dataset, *(pickle.loads(task) if is_process else task))
        except BaseException as error:
            answer = _Failure(error)
        answers.put(_packed(answer, info) if is_process else answer)


class _Worker:
    def __init__(self, info: WorkerInfo, fetch: Any, prepare: Any, context: Any) -> None:
        self.id, self.is_process = info.id, context is not None
        make_queue, kind = (context.Queue, context.Process) if context else _THREADS
        self.tasks: Any = make_queue()
        self.answers: Any = make_queue()
        arguments = (info, fetch, prepare, self.tasks, self.answers, self.is_process)
        self.runner: Any = kind(target=_serve, args=arguments, daemon=True)
        self.runner.start()

    def ask(self, task: Any) -> None:
        self.tasks.put(pickle.dumps(task) if self.is_process else task)

    def answer(self, timeout: float) -> Any:
        deadline = time.monotonic() + (timeout or np.inf)
        while (left := deadline - time.monotonic()) > 0:
            try:
                answer = self.answers.get(timeout=min(left, _PATIENCE))
            except queue.Empty:
                if not self.runner.is_alive():
                    raise RuntimeError(f"DataLoader worker {self.id} has died.") from None
            else:
                return pickle.loads(answer) if self.is_process else answer
        raise RuntimeError(f"DataLoader timed out after {timeout} seconds.")

    def dismiss(self) -> None:
        if self.is_process:
            self.tasks.cancel_join_thread()
        self.tasks.put(None)

    def stop(self) -> None:
        if self.is_process:
            self.runner.join(_PATIENCE)
            self.runner.terminate()


_THREADS = (queue.SimpleQueue, threading.Thread)


def _stop(workers: list[_Worker], owner: Any) -> None:
    if multiprocessing.current_process() is owner:  # a forked child has a copy of this list
        for worker in workers:
            worker.dismiss()
        for worker in workers:
            worker.stop()


class Workers:
    """Workers that take tasks in turn, so that the answers have a fixed order.

    Args:
        infos: One for each worker.
        make_fetch: Gives a worker its `fetch(dataset, *task)`.
        prepare: A worker calls it with its number before its first task.
        context: Of `multiprocessing`, or None for threads.

    Attributes:
        stop: Ends the workers. So does dropping this object.
    """

    def __init__(
        self, infos: list[WorkerInfo], make_fetch: Callable[[], Any], prepare: Any, context: Any
    ) -> None:
        self._workers: list[_Worker] = []
        self._pending = collections.deque[_Worker]()
        self.stop = weakref.finalize(self, _stop, self._workers, multiprocessing.current_process())
        for info in infos:
            self._workers.append(_Worker(info, make_fetch(), prepare, context))

    def answers(self, tasks: Iterable[Any], ahead: int, timeout: float) -> Iterator[Any]:
        """The answer to each task, until they run out or each worker is `Exhausted`."""
        while self._pending:  # of an epoch that was left early
            self._pending.popleft().answer(timeout)
        remaining, ended = iter(tasks), set[_Worker]()

        def ask(worker: _Worker) -> None:
            for task in itertools.islice(remaining, 1):
                worker.ask(task)
                self._pending.append(worker)

        for worker in self._workers * ahead:
            ask(worker)
        while self._pending:
            answer = self._pending[0].answer(timeout)
            worker = self._pending.popleft()
            if type(answer) is _Failure:
                raise answer.error
            if answer is Exhausted:
                ended.add(worker)
            elif worker not in ended:
                ask(worker)
                yield answer
