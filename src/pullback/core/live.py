"""Python numbers that a compiled function reads anew on each call.

`jit` hands the function a `LiveFloat` in place of each float argument, hyperparameter and counter.
Arithmetic on one is noted on a `HostTape`, which Python repeats before each compiled call.
Whatever needs the actual number, such as a comparison, becomes a check on that tape.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from pullback.core.errors import CaptureError, Line, user_line
from pullback.core.mode import mode, suspended
from pullback.core.seam import ops

Undo = Callable[[], object]

# Python may branch on what these say of a float.
_TESTS = (
    np.isfinite, np.isinf, np.isnan, np.equal, np.not_equal,
    np.less, np.less_equal, np.greater, np.greater_equal,
)  # fmt: skip


class HostStep(NamedTuple):
    """`function(*args)`, where a `LiveFloat` stands for the result of the step it names.

    An "argument" is given by the caller. A "value" is computed. A "check" must give `result`
    again, or the compiled code does not apply. So must a "text", unless it was "shown" to people.
    An "effect" changes Python state. It gets a list first, and adds to it what undoes the change.
    """

    kind: Literal["argument", "value", "check", "text", "shown", "effect"]
    function: Any
    args: tuple[Any, ...]
    result: Any
    line: Line


class HostTape:
    """The Python steps to repeat before each call of one compiled variant."""

    def __init__(self) -> None:
        self.steps: list[HostStep] = []
        self.has_counters = False
        self._undos: list[Undo] = []
        self._known: dict[tuple[Any, ...], Any] = {}  # the steps since the last effect

    def argument(self, value: float) -> LiveFloat:
        self.steps.append(HostStep("argument", None, (), value, user_line()))
        return LiveFloat(self, len(self.steps) - 1)

    def counter(self, read: Callable[[], float]) -> LiveFloat:
        """A number that each call reads from the user's state, and adds to."""
        self.has_counters = True
        return self.run("value", read)

    def run(
        self, kind: Literal["value", "check", "text", "effect"], function: Any, *args: Any
    ) -> Any:
        key = (function, *[(x.index,) if type(x) is LiveFloat else id(x) for x in args])
        if key in self._known:
            return self._known[key]
        with suspended():
            result = function(*[self._undos] * (kind == "effect"), *map(_present, args))
        if kind == "value" and type(result) not in (int, float, complex):
            kind = "check"
        self.steps.append(HostStep(kind, function, args, result, user_line()))
        if kind == "effect":
            self._known.clear()
        elif kind != "text":
            result = self._known[key] = (
                LiveFloat(self, len(self.steps) - 1) if kind == "value" else result
            )
        return result

    def note_text_of_tensor(self) -> None:
        """It has no numbers yet, so such text cannot be made again."""
        self.steps.append(HostStep("text", None, (), None, user_line()))

    def forget_text(self, file: str, lines: range, since: int | None = None) -> None:
        """The text that was made on these lines, or since that step, is only for people to read."""
        for i, step in enumerate(self.steps):
            is_here = step.line.file == file and step.line.number in lines
            if step.kind == "text" and (is_here or (since is not None and i >= since)):
                self.steps[i] = step._replace(kind="shown")

    def undo(self) -> None:
        """Takes back the effects that ran while this tape was recorded."""
        undo_all(self._undos)


def undo_all(undos: list[Undo], answer: Any = None) -> Any:
    while undos:
        undos.pop()()
    return answer


def _present(value: Any) -> Any:
    """The value with the present number for each `LiveFloat`, alone or in a tuple."""
    if type(value) is tuple:
        return tuple(map(_present, value))
    return value.value if type(value) is LiveFloat else value


def _open_tape() -> HostTape | None:
    return None if mode.capture is None else mode.capture.host


def host_effect(function: Callable[..., None], *args: Any) -> None:
    """Calls `function(undos, *args)` now, and under `jit` again on every compiled call.

    Before it changes anything, the function adds to that list another that undoes the change. So
    a call that raises, or is interrupted anywhere, changes nothing.
    """
    capture = mode.capture
    if capture is not None and (capture.host is None or capture.parent is not None):
        raise CaptureError(
            f"A hyperparameter cannot change inside scan, cond, while_loop or vmap, as it does "
            f"at {user_line()}. Change it before or after."
        )
    if (tape := _open_tape()) is not None:
        return tape.run("effect", function, *args)
    undos: list[Undo] = []
    try:
        return function(undos, *args)
    except BaseException:
        undo_all(undos)
        raise


def _binary(function: Any, kind: Literal["value", "check"], swap: bool = False) -> Any:
    def method(self: LiveFloat, other: Any) -> Any:
        is_compared = kind == "check" and isinstance(other, np.number)
        if type(other) not in (bool, int, float, complex, LiveFloat) and not is_compared:
            return NotImplemented
        return self._run(kind, function, *((other, self) if swap else (self, other)))

    return method


def _unary(function: Any, kind: Literal["value", "check", "text"]) -> Any:
    return lambda self, *args: self._run(kind, function, self, *args)


class LiveFloat:
    """A number whose value may differ on each call. Like a Python one, it never widens float32.

    It does not derive from `float`, since C code would then read its value unseen.
    """

    __slots__ = ("index", "tape")

    def __init__(self, tape: HostTape, index: int) -> None:
        self.tape, self.index = tape, index

    @property
    def value(self) -> float:
        return self.tape.steps[self.index].result

    @property
    def __class__(self) -> type:  # pyright: ignore[reportIncompatibleMethodOverride]
        return type(self.value)  # so that the user's `isinstance(lr, float)` holds

    @property
    def is_open(self) -> bool:
        """Whether its call is the one that is being captured."""
        return _open_tape() is self.tape

    def _run(self, kind: Literal["value", "check", "text"], function: Any, *args: Any) -> Any:
        if self.is_open:
            return self.tape.run(kind, function, *args)
        if kind == "text" or self.tape.has_counters:  # a count that went into a log stays a number
            return function(*map(_present, args))
        raise CaptureError(
            f"A float from inside a compiled function is used after its call, at {user_line()}. "
            "Return it from the function instead of storing it."
        )

    def fixed(self) -> Any:
        """The number itself, which is a key from now on."""
        return self._run("check", self.__class__, self)

    def __getattr__(self, name: str) -> Any:
        """Whatever else a number has, such as `hex`."""
        if name.startswith("_") or not hasattr(self.value, name):
            raise AttributeError(f"{self.__class__.__name__!r} object has no attribute {name!r}")
        if name in ("real", "imag"):
            return self._run("value", operator.attrgetter(name), self)
        kind = "value" if name == "conjugate" else "check"
        return lambda *args: self._run(kind, getattr(self.__class__, name), self, *args)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return self.__class__, (self.fixed(),)

    def __deepcopy__(self, memo: Any = None) -> LiveFloat:
        return self

    __copy__ = __deepcopy__

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.fixed(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if all(np.isscalar(x) or type(x) is LiveFloat for x in args) and not kwargs:
            if method == "__call__" and ufunc in _TESTS:
                return self._run("check", ufunc, *args)
            args = tuple(ops.asarray(x) if type(x) is LiveFloat else x for x in args)
        return ops.call_ufunc(ufunc, method, args, kwargs)

    __add__, __radd__ = _binary(operator.add, "value"), _binary(operator.add, "value", True)
    __sub__, __rsub__ = _binary(operator.sub, "value"), _binary(operator.sub, "value", True)
    __mul__, __rmul__ = _binary(operator.mul, "value"), _binary(operator.mul, "value", True)
    __pow__, __rpow__ = _binary(operator.pow, "value"), _binary(operator.pow, "value", True)
    __mod__, __rmod__ = _binary(operator.mod, "value"), _binary(operator.mod, "value", True)
    __truediv__ = _binary(operator.truediv, "value")
    __rtruediv__ = _binary(operator.truediv, "value", True)
    __floordiv__ = _binary(operator.floordiv, "value")
    __rfloordiv__ = _binary(operator.floordiv, "value", True)
    __neg__, __pos__ = _unary(operator.neg, "value"), _unary(operator.pos, "value")
    __abs__ = _unary(abs, "value")
    __lt__, __le__ = _binary(operator.lt, "check"), _binary(operator.le, "check")
    __gt__, __ge__ = _binary(operator.gt, "check"), _binary(operator.ge, "check")
    __eq__, __ne__ = _binary(operator.eq, "check"), _binary(operator.ne, "check")
    __bool__, __float__ = _unary(bool, "check"), _unary(float, "check")
    __int__, __round__ = _unary(int, "check"), _unary(round, "check")
    __trunc__, __hash__ = _unary(int, "check"), _unary(hash, "check")
    __floor__, __ceil__ = _unary(math.floor, "check"), _unary(math.ceil, "check")
    __complex__, __index__ = _unary(complex, "check"), _unary(operator.index, "check")
    __repr__, __format__ = _unary(repr, "text"), _unary(format, "text")


class Hyperparameters(dict[str, Any]):
    """A dict whose floats, alone or in tuples, are run-time inputs of compiled functions."""

    def __getitem__(self, key: str) -> Any:
        value = super().__getitem__(key)
        if (tape := _open_tape()) is None:
            return value
        if type(value) is tuple and tape.run("check", _length, self, key):
            return tuple(tape.run("value", _item, self, key, i) for i in range(len(value)))
        return tape.run("value", dict.__getitem__, self, key) if type(value) is float else value

    def __setitem__(self, key: str, value: Any) -> None:
        host_effect(_replace, self, key, float(value) if isinstance(value, np.floating) else value)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def items(self) -> Any:
        return super().items() if _open_tape() is None else [(key, self[key]) for key in self]

    def values(self) -> Any:
        return super().values() if _open_tape() is None else [self[key] for key in self]


def _length(values: Hyperparameters, key: str) -> int:
    return len(dict.__getitem__(values, key))


def _item(values: Hyperparameters, key: str, index: int) -> Any:
    return dict.__getitem__(values, key)[index]


def _replace(undos: list[Undo], values: Hyperparameters, key: str, value: Any) -> None:
    had, before = key in values, dict.get(values, key)
    undos.append(lambda: dict.__setitem__(values, key, before) if had else values.pop(key, None))
    dict.__setitem__(values, key, value)
