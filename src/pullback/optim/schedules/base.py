"""What all schedules share: stepping, inside `jit` too, and saving.

Subclasses that were written for PyTorch read and set `_step_count`, `_last_lr`, `_is_initial` and
`_get_lr_called_within_step`, and may define `_get_closed_form_lr`. All have PyTorch's meaning.
"""

import copy
import functools
import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

from pullback.core.capture import maker_of, note_made
from pullback.core.live import Undo, host_effect
from pullback.core.mode import mode, suspended
from pullback.core.tensor import Tensor
from pullback.optim.optimizer import Optimizer

_FLAGS = ("_is_initial", "_get_lr_called_within_step")
_NOT_STATE = ("optimizer", "lr_lambdas", "_schedulers", *_FLAGS)


def require(holds: bool, message: str) -> None:
    if not holds:
        raise ValueError(message)


def groups_of(optimizer: Optimizer) -> list[Any]:
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"A schedule needs an optimizer, not {type(optimizer).__name__}.")
    return optimizer.param_groups


def for_each_group(value: Any, optimizer: Optimizer, name: str) -> list[Any]:
    count = len(groups_of(optimizer))
    values = list(value) if isinstance(value, list | tuple) else [value] * count
    require(len(values) == count, f"{name} has {len(values)} entries for {count} groups.")
    return values


def cosine(progress: float) -> float:
    """Falls from 1 to 0 as the progress goes from 0 to 1."""
    return (1 + math.cos(math.pi * progress)) / 2


def _as_python(step: Callable[..., Any]) -> Any:
    """A `step` that is not captured. It runs again, as Python, before each compiled call."""

    @functools.wraps(step)
    def stepping(self: "LRScheduler", *args: Any, **kwargs: Any) -> Any:
        # A schedule that each call makes anew is captured, since only its rates last.
        if mode.capture is None or None not in map(maker_of, self._family()):
            return step(self, *args, **kwargs)
        values = [x.item() if isinstance(x, Tensor) else x for x in (*args, *kwargs.values())]
        return host_effect(self._undoably, step, tuple(kwargs), *values)

    return stepping


def _numbers_of(function: Any) -> dict[str, Any] | None:
    """What a callable object, such as one that counts its calls, has to save."""
    if inspect.isroutine(function):
        return None
    attributes = getattr(function, "__dict__", {}).items()
    return {name: x for name, x in attributes if isinstance(x, int | float | str | None)}


class LRScheduler:
    """The base class of schedules. A subclass defines `get_lr`, or overrides `step`.

    The constructor takes the first `step`, which sets the rates that training starts with.

    Args:
        optimizer: Whose groups' rates to set.
        last_epoch: How many steps were taken before, minus one.
    """

    _schedulers: Sequence["LRScheduler"] = ()  # the schedules that this one is made of
    _step_count = 0
    _is_initial = False
    _get_lr_called_within_step = False
    _optional: ClassVar[tuple[str, ...]] = ()  # entries that only some saved states have

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if inspect.isfunction(step := vars(cls).get("step")):
            cls.step = _as_python(step)

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        for group in groups_of(optimizer):
            if "initial_lr" not in group:
                require(last_epoch == -1, "To resume at last_epoch, load the optimizer first.")
                group["initial_lr"] = group["lr"]
        self.optimizer, self.last_epoch = optimizer, last_epoch
        self.base_lrs = [group["initial_lr"] for group in optimizer.param_groups]
        note_made(self)
        self._initial_step()

    def get_lr(self) -> list[float]:
        """Each group's rate for step number `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr().")

    def get_last_lr(self) -> list[float]:
        """Each group's rate, as this schedule last set it."""
        if "_last_lr" not in vars(self):
            return self._rates()
        if mode.capture is None or mode.capture.host is None or maker_of(self) is not None:
            return list(self._last_lr)
        host = mode.capture.host
        return [host.run("value", self._last_rate, i) for i in range(len(self._last_lr))]

    def _last_rate(self, group: int) -> float:
        return self._last_lr[group]

    @_as_python
    def step(self, epoch: float | None = None) -> None:
        """Moves to the next rate, or to that of `epoch`. Call it after the optimizer's step."""
        self._step_count += 1
        self._update_lr(epoch)

    def _initial_step(self) -> None:
        self._step_count, self._is_initial = 0, True
        try:
            self.step()
        finally:
            self._is_initial = False

    def _update_lr(self, epoch: Any = None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        closed_form = None if epoch is None else getattr(self, "_get_closed_form_lr", None)
        self._follow(closed_form or self.get_lr)

    def _follow(self, formula: Callable[[], Iterable[float]]) -> None:
        self._get_lr_called_within_step = True
        try:
            self._set(formula())
        finally:
            self._get_lr_called_within_step = False

    def _rates(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def _set(self, rates: Iterable[float]) -> None:
        for group, rate in zip(self.optimizer.param_groups, rates):
            group["lr"] = rate
        self._last_lr = self._rates()

    def _scaled(self, factor: float) -> list[float]:
        """Scaling the present rate, rather than the first, lets schedules be combined."""
        return [rate * factor for rate in self._rates()]

    def _from_base(self, factor: float) -> list[float]:
        return [rate * factor for rate in self.base_lrs]

    def _undoably(self, undos: list[Undo], step: Any, names: tuple[str, ...], *args: Any) -> None:
        dicts = [*self.optimizer.param_groups, *map(vars, self._family())]
        lists = [x for own in map(vars, self._family()) for x in own.values() if type(x) is list]
        old_dicts, old_lists = [*map(dict, dicts)], [*map(list, lists)]

        def undo() -> None:
            for entries, old in zip(dicts, old_dicts):
                dict.update(entries, old)
                for key in entries.keys() - old.keys():
                    del entries[key]
            for items, old in zip(lists, old_lists):
                items[:] = old

        undos.append(undo)
        count = len(args) - len(names)
        with suspended():
            step(self, *args[:count], **dict(zip(names, args[count:])))

    def _held(self) -> dict[str, "LRScheduler"]:
        """The schedules that are attributes, such as the one that follows a warm-up."""
        return {name: x for name, x in vars(self).items() if isinstance(x, LRScheduler)}

    def _family(self) -> list["LRScheduler"]:
        found: list[LRScheduler] = [self]
        for member in found:
            found += [x for x in (*member._schedulers, *member._held().values()) if x not in found]
        return found

    def state_dict(self) -> dict[str, Any]:
        """The schedule's settings and position, and the present rates. Functions are left out."""
        held = {name: part.state_dict() for name, part in self._held().items()}
        own = {k: v for k, v in vars(self).items() if k not in (*_NOT_STATE, *held)}
        state = copy.deepcopy({k: v for k, v in own.items() if not callable(v)})
        if self._schedulers:
            state["_schedulers"] = [part.state_dict() for part in self._schedulers]
        if "lr_lambdas" in vars(self):
            state["lr_lambdas"] = [*map(_numbers_of, vars(self)["lr_lambdas"])]
        return {**state, **held, "_last_lr": self._rates()}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continues from a `state_dict`. If that does not fit, nothing is changed."""
        for schedule, state in self._matched(state_dict):
            schedule._load(state)
        self._resume_rates(state_dict["_last_lr"])

    def _resume_rates(self, rates: Sequence[float]) -> None:
        self._set(rates)

    def _load(self, state: Mapping[str, Any]) -> None:
        skipped = (*_NOT_STATE, *self._held())
        vars(self).update(copy.deepcopy({k: v for k, v in state.items() if k not in skipped}))
        for function, saved in zip(vars(self).get("lr_lambdas", ()), state.get("lr_lambdas", ())):
            if saved:
                vars(function).update(saved)

    def _matched(self, state: Mapping[str, Any]) -> list[tuple["LRScheduler", Mapping[str, Any]]]:
        own, name = self.state_dict(), type(self).__name__
        optional = {"_step_count", "lr_lambdas", "verbose", *_FLAGS, *self._optional}
        missing, extra = set(own) - set(state) - optional, set(state) - set(own) - optional
        if not type(self).__module__.startswith("pullback."):
            extra = set()  # a subclass may make attributes as it goes
        require(
            not (missing or extra),
            f"This is no state of {name}: it lacks {sorted(missing)} and has the "
            f"unexpected {sorted(extra)}.",
        )
        for key, what in (("_last_lr", "groups"), ("_schedulers", "schedules")):
            saved, wanted = len(state.get(key, ())), len(own.get(key, ()))
            require(saved == wanted, f"The saved {name} has {saved} {what}, not {wanted}.")
        parts = [*zip(self._schedulers, state.get("_schedulers", ()))]
        parts += [(part, state[key]) for key, part in self._held().items()]
        return [(self, state), *(pair for part, saved in parts for pair in part._matched(saved))]
