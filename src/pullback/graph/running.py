"""Running a graph: feeds go in and arrays come out."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from pullback import ops
from pullback.core import tree
from pullback.core.errors import ShapeError
from pullback.core.halves import kind_of
from pullback.core.mode import mode
from pullback.core.tensor import Tensor
from pullback.graph.building import as_node
from pullback.graph.evaluation import Portion
from pullback.graph.known import fits
from pullback.graph.node import Node, label
from pullback.graph.origins import Variable
from pullback.staging.function import jit
from pullback.staging.mutex import Mutex

_MAX_EXECUTORS = 256


class Executor:
    """Computes fixed fetches. It compiles once for each set of fed nodes and shapes.

    Args:
        fetches: A node or a parameter, or nested lists, tuples and dicts of them.
        updates: More nodes to run, whose values are not returned. Fetching an `assign` also runs
            it, but then its new value is copied out.
    """

    def __init__(self, fetches: Any, *, updates: Any = None) -> None:
        leaves, self._structure = tree.flatten(fetches)
        extras = tree.flatten(updates)[0]
        for leaf in (*leaves, *extras):
            if not isinstance(leaf, Node | Tensor):
                raise TypeError(f"A fetch is a graph node, not a {type(leaf).__name__}.")
        self._given = leaves  # a session knows them by their ids
        self._fetches = [as_node(leaf) for leaf in leaves]
        self._updates = [as_node(leaf) for leaf in extras]
        self._runners: dict[tuple[int, ...], _Runner] = {}
        self._last: _Runner | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Runners are found by the ids of nodes, which a copy does not keep."""
        kept = {name: state[name] for name in ("_structure", "_given", "_fetches", "_updates")}
        vars(self).update(kept, _runners={}, _last=None)

    def run(self, feed_dict: Mapping[Node, Any] | None = None) -> Any:
        """A new ndarray for each fetch, nested as the fetches are.

        Args:
            feed_dict: A value for each placeholder that the fetches need. A value for an
                intermediate node stands in for everything behind that node.
        """
        feeds = {} if feed_dict is None else feed_dict
        key = tuple(map(id, feeds))  # `==` on nodes would make more nodes
        runner = self._runners.get(key)
        if runner is None:
            # Threads must agree on one runner, since it is there that their updates take turns.
            runner = self._runners.setdefault(
                key, _Runner(self._fetches, self._updates, list(feeds))
            )
        self._last = runner
        results = runner.compiled(*[feed.prepare(feeds[feed.node]) for feed in runner.feeds])
        if mode.observer is None and mode.capture is None:  # then each has a buffer of its own
            return tree.unflatten(self._structure, [getattr(x, "_value", x) for x in results])
        return tree.unflatten(self._structure, map(np.array, results))

    def explain(self) -> str:
        """The kernels of the last run and their times, as for a compiled function."""
        if self._last is None:
            raise RuntimeError("There is nothing to explain yet. Run the executor once first.")
        return self._last.compiled.explain()


class _Runner:
    """The compiled function for one set of fed nodes."""

    def __init__(
        self, fetches: Sequence[Node], updates: Sequence[Node], offered: Sequence[Any]
    ) -> None:
        for node in offered:
            if type(node) is not Node:
                raise TypeError(f"A feed_dict's key is a graph node, not a {type(node).__name__}.")
            if type(node._origin) is Variable and node._origin.is_shared:
                raise TypeError("A parameter cannot be fed. Change it with graph.assign.")
        portion = Portion(fetches, updates, offered)
        self.offered = offered  # it is known by their ids
        self.feeds = [_Feed(node) for node in portion.fed]
        self.compiled = jit(portion.evaluate)


_Step = _Runner  # its name in pickles of executors


class _Feed:
    """Checks and casts the values for one node."""

    def __init__(self, node: Node) -> None:
        self.node, self.dtype = node, node.dtype
        self.good_shape: tuple[int, ...] | None = None

    def prepare(self, value: Any) -> np.ndarray:
        array = value if type(value) is np.ndarray else self._converted(value)
        if array.dtype is not self.dtype:
            if kind_of(array.dtype) not in "biufc":
                raise TypeError(f"The feed for the {label(self.node)} holds {array.dtype}.")
            array = array if self.dtype is None else array.astype(self.dtype, copy=False)
        if array.shape != self.good_shape:
            if not fits(array.shape, self.node.shape):
                raise ShapeError(
                    f"The {label(self.node)} has shape {self.node.shape}, but its feed has shape "
                    f"{array.shape}."
                )
            self.good_shape = array.shape
        return array

    def _converted(self, value: Any) -> np.ndarray:
        try:
            return ops.asarray(value).numpy()
        except (TypeError, ValueError, AttributeError) as error:
            raise TypeError(
                f"The feed for the {label(self.node)} is no array of numbers: {error}"
            ) from None


class Session:
    """Runs any fetches, and keeps what it compiled for them. Variables do not belong to it."""

    def __init__(self) -> None:
        self._executors: dict[Hashable, Executor] = {}
        self._mutex = Mutex()

    def run(self, fetches: Any, feed_dict: Mapping[Node, Any] | None = None) -> Any:
        """`Executor(fetches).run(feed_dict)`, without compiling the same thing twice."""
        leaves, structure = tree.flatten(fetches)
        key = (structure, *map(id, leaves))
        with self._mutex.lock:
            executor = self._executors.pop(key, None) or Executor(fetches)
            self._executors[key] = executor  # the most recently used stands last
            if len(self._executors) > _MAX_EXECUTORS:
                del self._executors[next(iter(self._executors))]
        return executor.run(feed_dict)

    def close(self) -> None:
        """Frees the compiled code."""
        self._executors.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
