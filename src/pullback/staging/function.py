"""The compiled function: a cache of variants, and the choice among them."""

from __future__ import annotations

import functools
import math
import sys
import warnings
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

import numpy as np

from pullback.core.errors import CaptureError, user_line
from pullback.core.halves import kind_of
from pullback.core.interpreter.allocator import return_freed_memory
from pullback.core.interpreter.collector import without_collection
from pullback.core.mode import mode
from pullback.staging.holding import held_prints, release
from pullback.staging.launch.helpers import DUE, Miss, Recycler
from pullback.staging.mutex import Mutex

if TYPE_CHECKING:
    from pullback.compiler.program import Program
    from pullback.staging.discovery.recording import Recording
    from pullback.staging.launch.launcher import Variant
    from pullback.staging.launch.varying import Programs

MAX_VARIANTS = 64
MAX_SHARING_VARIANTS = 1024  # further ones, which run padded programs and so take little memory
RECOMPILES_BEFORE_WARNING = 10
CALLS_BEFORE_COUNT_WARNING = 64  # a short trial may well mean to count captures
_LONG_GRAPH = 200  # equations; compiling them leaves megabytes of scraps that no array could use
_CHANGES_OF_A_COUNTER = 2  # a number that changes only once is being set up

# A capture puts variables in tensors that other functions may share, so only one runs at a time.
_CAPTURING = Mutex()
_FIRST_CALL = Miss("it had not been called", is_expected=True)
_IS_FREQUENT = Miss("these shapes came often, and had been padded", is_expected=True)
_CHANGES_AN_ARRAY = Miss("it changes an array that it reads")


def _no_variant(args: Any, kwargs: Any) -> Miss:
    return _FIRST_CALL


def _timing_input(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An input to time kernels on, since real ones are not kept: index 0, or a regular matrix."""
    array = np.full(shape, kind_of(dtype) in "fc", dtype)
    if array.ndim > 1 and kind_of(dtype) in "fc":
        array += np.eye(shape[-2], shape[-1], dtype=dtype)
    return array


class Compiled:
    """A function that is compiled on its first call with each kind of input. See `jit`."""

    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._variants: dict[object, Variant] = {}  # the most recently used is last
        self._latest: Variant | None = None
        self._launch: Callable[..., Any] = _no_variant
        self._mutex = Mutex()
        self._recyclers = defaultdict[int, Recycler](Recycler)  # for each large result, in order
        self._compilations = 0
        self._surprises = 0
        self._expects_replacements = False
        self._changes: Counter[Any] = Counter()  # in how many captures each number was changed
        self._numbers: dict[Any, float] = {}  # those that the latest capture read
        self._warned: dict[Any, Any] = {}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        # A warm call runs nothing but `_launch`, the generated function of the latest variant.
        if mode.capture is not None or mode.observer is not None:
            return self._call_uncompiled(args, kwargs)
        result = self._launch(args, kwargs)
        return result if type(result) is not Miss else self._call_other(args, kwargs)

    def _call_uncompiled(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        from pullback.staging.discovery.recording import call_eagerly

        return call_eagerly(self.__wrapped__, args, kwargs)

    def _call_other(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The latest variant does not apply: finds another, audits one, or compiles a new one."""
        result, attempts = self._search(args, kwargs), 0
        while type(result) is Miss:
            if attempts == 3:  # another thread may change a key between the capture and the launch
                raise CaptureError(
                    f"{self._name} cannot be compiled: on every call, {result.reason}."
                )
            with _CAPTURING.lock, self._mutex.lock:
                # Another thread may have compiled this variant, or had its tensors in a capture.
                if type(result := self._search(args, kwargs)) is not Miss:
                    break
                with without_collection():
                    if result.token:
                        variant = self._audit(result.token, args, kwargs)
                    else:
                        variant = self._compile(self._record(args, kwargs), result)
                result = (variant.launch if variant else self._call_uncompiled)(args, kwargs)
            attempts += result is not DUE
        return result

    def _search(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The answer of the variant that applies, or else the nearest miss."""
        nearest = _FIRST_CALL
        for token, variant in reversed(self._variants.copy().items()):
            result = variant.launch(args, kwargs)
            if type(result) is not Miss or result is DUE:
                self._promote(token, variant)
                return result._replace(token=token) if result is DUE else result
            if result.depth > nearest.depth:
                nearest = result
        return nearest

    def _record(self, args: Any, kwargs: Any, counters: Any = None) -> Recording:
        from pullback.staging.discovery.recording import Recording

        if counters is None:
            counters = {x for x, count in self._changes.items() if count >= _CHANGES_OF_A_COUNTER}
        return Recording(self.__wrapped__, args, kwargs, counters)

    def _audit(self, token: object, args: Any, kwargs: Any) -> Variant | None:
        """The variant, if a fresh capture agrees with it, or else a new one."""
        if (variant := self._variants.get(token)) is None:  # another thread is reordering them
            return self._compile(self._record(args, kwargs), DUE)
        audit = variant.audit
        if not audit.is_repeatable:
            self._forget(token)
            return self._compile(self._record(args, kwargs), _CHANGES_AN_ARRAY)
        if 2 * audit.calls >= variant.repaid_after and len(self._own()) < MAX_VARIANTS:
            self._forget(token)
            return self._compile(self._record(args, kwargs), _IS_FREQUENT, exact=True)
        if audit.should_capture:
            with held_prints() as prints:
                call = self._record(args, kwargs, audit.counters)
            if line := call.watcher.failure is None and audit.difference(call):
                release(prints)
                self._forget(token)
                if not audit.is_on_trial:
                    self._warn(
                        f"was stale: a value at {line} has changed in a way that jit cannot "
                        "watch, as a file or the clock does. It is compiled again. Pass that "
                        "value in."
                    )
                return self._compile(call, Miss(f"a value at {line} had changed", is_expected=True))
            call.effects.take_back_side_effects()
        audit.postpone()
        for line in audit.counts.values() if audit.calls == CALLS_BEFORE_COUNT_WARNING else ():
            self._warn(
                f"adds to the count at {line} only when it is compiled, since it never uses it. "
                "To count every call, count outside, or in a tensor."
            )
        return variant

    def _compile(self, call: Recording, miss: Miss, exact: bool = False) -> Variant | None:
        """A variant for the recording, or None if it does not show all that the call read."""
        from pullback.staging.launch.launcher import build

        if call.watcher.failure is not None:
            call.effects.take_back_side_effects()
            self._warn(f"runs uncompiled, since {call.watcher.failure}.")
            return None
        self._count_changes(call)
        self._warn_of_lost_counts(call)
        token, owner = object(), weakref.ref(self)

        def forget(_: object) -> None:
            if (compiled := owner()) is not None:
                compiled._forget(token)

        self._expects_replacements |= miss.is_replacement
        if miss is _FIRST_CALL and self._compilations:
            miss = Miss("an object among its arguments is another one")
        reason = miss.reason if self._compilations else None
        compile = functools.partial(self._programs.get, exact=exact)
        variant = build(
            call, self._mutex, forget, reason, self._expects_replacements, compile, self._recyclers
        )
        self._compilations += (is_new := variant.compilation.uses == 1)
        if is_new and len(call.graph.equations) >= _LONG_GRAPH:
            return_freed_memory()
        self._promote(token, variant)
        for oldest in self._own()[:-MAX_VARIANTS] + list(self._variants)[:-MAX_SHARING_VARIANTS]:
            self._forget(oldest)
        if variant.repaid_after < math.inf:
            return variant
        self._surprises += not miss.is_expected
        if self._surprises == RECOMPILES_BEFORE_WARNING and not miss.is_expected:
            self._warn(
                f"has been compiled {self._compilations} times, this time because {miss.reason}. "
                "Pass what varies as an array or a float, and pad arrays to a few shapes."
            )
        return variant

    def _own(self) -> list[object]:
        """The tokens of the variants that have a program to themselves, oldest first."""
        return [token for token, x in self._variants.copy().items() if x.repaid_after == math.inf]

    @functools.cached_property
    def _programs(self) -> Programs:
        from pullback.staging.launch.varying import Programs

        return Programs()

    def _count_changes(self, call: Recording) -> None:
        """A number that keeps changing becomes an input. For an array, nothing can be done."""
        numbers = {
            x.identity: x.before for x in call.effects.keys if type(x.before) in (int, float)
        }
        changed = {x for x, number in numbers.items() if self._numbers.get(x, number) != number}
        self._changes.update({*call.effects.counters, *changed})
        self._numbers = numbers
        for identity, counter in call.effects.counters.items():
            line = getattr(counter, "counts_at", None)
            if line is not None and self._changes[identity] > _CHANGES_OF_A_COUNTER:
                call.effects.take_back_side_effects()
                raise CaptureError(
                    f"Each call adds to the NumPy array {counter.label} at {line}, and computes "
                    "with it, so each would have to be compiled anew. Make it a tensor."
                )

    def _warn_of_lost_counts(self, call: Recording) -> None:
        """A count that nothing used was a side effect. It is wrong if this call does use it."""
        audits = [variant.audit for variant in self._variants.copy().values()]
        lost = {x: line for audit in audits if audit.calls > 1 for x, line in audit.counts.items()}
        for place in call.effects.keys if lost else ():
            if place.is_read and place.identity in lost:
                self._warn(
                    f"now uses {place.label}, but did not count it at {lost[place.identity]} on "
                    "the compiled calls that had no use for it. Keep the count in a tensor."
                )

    def _warn(self, what: str) -> None:
        line = user_line()
        warnings.warn_explicit(f"{self._name} {what}", RuntimeWarning, *line, registry=self._warned)

    def _promote(self, token: object, variant: Variant) -> None:
        self._variants.pop(token, None)
        self._variants[token] = self._latest = variant
        self._launch = variant.launch

    def _forget(self, token: object) -> None:
        if self._variants.pop(token, None) is self._latest:
            self._latest, self._launch = None, _no_variant

    @property
    def _name(self) -> str:
        return getattr(self.__wrapped__, "__qualname__", type(self.__wrapped__).__name__)

    @property
    def _last_program(self) -> Program | None:
        return None if self._latest is None else self._latest.compilation.program

    def explain(self) -> Any:
        """A report on the variant that ran last: its kernels, their times, and why it compiled."""
        from pullback.staging.explain import explain

        if (variant := self._latest) is None:
            raise RuntimeError(f"{self._name} is not compiled yet. Call it once first.")
        program, graph = variant.compilation.program, variant.compilation.graph
        inputs = [_timing_input(x.shape, x.dtype) for x in graph.inputs]
        return explain(program, graph, inputs, variant.reason, variant.repaid_after < math.inf)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        binds = instance is not None and hasattr(type(self.__wrapped__), "__get__")
        return MethodType(self, instance) if binds else self

    def __repr__(self) -> str:
        return f"jit({self.__wrapped__!r})"

    @functools.cached_property
    def _original(self) -> FunctionType:
        """The function under a name at which pickle finds it, since its own now leads here."""
        f: Any = self.__wrapped__
        twin = FunctionType(f.__code__, f.__globals__, f.__name__, f.__defaults__, f.__closure__)
        twin.__kwdefaults__, twin.__module__ = f.__kwdefaults__, f.__module__
        twin.__qualname__ = f"{f.__qualname__}._original"
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        function = self.__wrapped__
        if type(function) is FunctionType:
            found: Any = sys.modules.get(function.__module__)
            for name in function.__qualname__.split("."):
                found = getattr(found, name, None)
            if isinstance(found, Compiled) and found.__wrapped__ is function:
                function = found._original
        return jit, (function,)


class CompiledObject(Compiled):
    """A compiled module, whose `parameters`, `train` and so on are those of the module."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)


def jit(function: Callable[..., Any]) -> Compiled:
    """Compiles a function, a method, a module or a whole training step to native code.

    The function is captured for each kind of input, and compiled to a *variant* that repeats what
    it did to tensors: its results, and its writes to parameters, gradients, optimizer state and
    the random generator. Arrays, float arguments and hyperparameters may differ on each call.
    Shapes, dtypes, other arguments and the Python values that it reads select a variant. Given
    only arrays, it returns arrays, with no axes for a scalar.

    Other side effects, such as `print`, happen only when a variant is compiled. On calls 2, 4, 8
    and so on it is captured again, quietly, to check the variant; `PULLBACK_CHECK=0` stops that.

    Example:
        >>> double = jit(lambda x: 2 * x)
        >>> double(np.arange(3.0))
        array([0., 2., 4.])
    """
    if not callable(function):
        raise TypeError(f"jit needs a function or a module, not {type(function).__name__}.")
    if isinstance(function, Compiled):
        return function
    is_function = isinstance(function, FunctionType | MethodType | functools.partial)
    return Compiled(function) if is_function else CompiledObject(function)
