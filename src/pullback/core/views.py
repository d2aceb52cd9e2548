"""Views and writes: NumPy's aliasing, on values that never change.

A view holds its base and the steps that lead from there. It recomputes itself when the base has
been rebound, and a write to it rebinds the base to an updated value.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import pullback as pb
from pullback.core.errors import GradientError, ShapeError, user_line
from pullback.core.mode import enable_grad, mode, no_grad, setting
from pullback.core.tape import Node
from pullback.core.tensor import Tensor, as_tensor, value_of, wrap


class Lens(NamedTuple):
    """One kind of view. Each function takes the view's argument last."""

    get: Callable[[Tensor, Any], Tensor]  # (whole) -> part
    put: Callable[[Tensor, Tensor, Any], Tensor]  # (whole, new part) -> new whole
    numpy: Callable[[np.ndarray, Any], np.ndarray]  # NumPy's own view, to learn the layout


class _Step(NamedTuple):
    previous: _Step | None
    lens: Lens
    argument: Any
    tracked: bool  # whether gradients were on when the view was taken


@dataclass(slots=True)
class _Link:
    base: Tensor
    step: _Step
    seen_value: Any
    seen_node: Node | None
    seen_capture: Any

    def steps(self) -> list[_Step]:
        steps, step = [], self.step
        while step is not None:
            steps.append(step)
            step = step.previous
        return steps[::-1]


_DETACHED = Lens(lambda x, _: pb.stop_gradient(x), lambda _, new, __: new, lambda x, _: x)
_VALUE, _NODE = Tensor.__dict__["_value"], Tensor.__dict__["_node"]


class View(Tensor):
    """A tensor that shows part of another."""

    __slots__ = ()

    @property
    def _value(self) -> Any:  # pyright: ignore[reportIncompatibleVariableOverride]
        return _VALUE.__get__(self._current())

    @property
    def _node(self) -> Node | None:  # pyright: ignore[reportIncompatibleVariableOverride]
        return _NODE.__get__(self._current())

    def _current(self) -> Tensor:
        link = self._view
        base, same_capture = link.base, link.seen_capture is mode.capture
        if base._value is link.seen_value:
            if same_capture and base._node is link.seen_node:
                return self
        elif _may_be_a_copy(link):
            raise _ambiguous("read after its base has changed")
        fresh = _descend(link)[-1]
        if not same_capture:
            return fresh  # it belongs to the capture that is open now, so it cannot be kept
        _VALUE.__set__(self, fresh._value)
        _NODE.__set__(self, fresh._node)
        link.seen_value, link.seen_node = base._value, base._node
        return self

    def _stand_alone(self) -> None:
        value, node = value_of(self), self._node
        del self._view
        self.__class__ = Tensor  # pyright: ignore[reportAttributeAccessIssue]
        _VALUE.__set__(self, value)
        _NODE.__set__(self, node)

    def __reduce__(self) -> tuple[Any, ...]:
        return wrap(self._value, self._node).__reduce__()


View.__name__ = "Tensor"


def view(of: Tensor, lens: Lens, argument: Any) -> Tensor:
    """A view of `of` through a lens."""
    result = lens.get(of, argument)
    base, previous = (of._view.base, of._view.step) if type(of) is View else (of, None)
    step = _Step(previous, lens, argument, mode.grad)
    result._view = _Link(base, step, base._value, base._node, mode.capture)
    result._is_array = True
    result.__class__ = View
    return result


def detached_view(of: Tensor) -> Tensor:
    return view(of, _DETACHED, None)


def is_view_of(candidate: Any, of: Tensor, lens: Lens, argument: Any) -> bool:
    """Whether `candidate` is what `view(of, lens, argument)` gives."""
    if type(candidate) is not View:
        return False
    base, previous = (of._view.base, of._view.step) if type(of) is View else (of, None)
    link, step = candidate._view, candidate._view.step
    same_path = link.base is base and step.previous is previous and step.tracked == mode.grad
    return same_path and step.lens is lens and step.argument == argument


def update(target: Tensor, operation: Callable[[Tensor, Any], Tensor], other: Any) -> None:
    """`target[...] = operation(target, other)`, with the checks of NumPy's in-place operators."""

    def compute(old: Tensor, other: Any) -> Tensor:
        with setting(grad=tracking):
            new = operation(old, other)
        if new.shape != old.shape:
            raise ShapeError(
                f"A result of shape {new.shape} cannot be written into a tensor of shape "
                f"{old.shape}. Write x = x + y instead of x += y."
            )
        if not np.can_cast(new.dtype, old.dtype, "same_kind"):
            raise TypeError(
                f"A result of {new.dtype} cannot be written into a tensor of {old.dtype}. "
                "Make the tensor with the wider dtype, or write x = x + y instead of x += y."
            )
        return as_tensor(new, old.dtype)

    tracking = mode.grad
    write(target, compute, other)


def write(target: Tensor, compute: Callable[[Tensor, Any], Tensor], source: Any) -> None:
    """Gives `target` the value `compute(target, source)`, and its base the matching one.

    Under `no_grad` the source is a constant, but what is not overwritten keeps its history.
    """
    if isinstance(source, list | tuple):
        source = as_tensor(source)
    if type(target) is View and _may_be_a_copy(target._view):
        if sys.getrefcount(target._view.base) > 2:
            raise _ambiguous("written to")
        target._stand_alone()  # nothing else can see the base
    link = target._view if type(target) is View else None
    base, steps = (link.base, link.steps()) if link else (target, [])
    unseen = any(step.lens is _DETACHED for step in steps)
    is_variable = base._node is not None and base._node.is_leaf
    has_history = isinstance(source, Tensor) and source._node is not None
    if mode.grad and has_history and not unseen:
        if is_variable:
            raise GradientError(
                f"A leaf that requires a gradient is updated at {user_line()} with a value that "
                "has history. Update it under pb.no_grad(), or compute on a copy: x = x.copy()."
            )
        if target.dtype.kind not in "fc":
            raise GradientError(
                f"Writing into a tensor of {target.dtype} at {user_line()} would drop the "
                "gradient. Make that tensor with a floating dtype."
            )
    if isinstance(source, Tensor) and not mode.grad:
        source = pb.stop_gradient(source)

    wholes = _descend(link, tracked=True)[:-1] if link else []
    with setting(grad=not (unseen or is_variable)):
        new = compute(target, source)
        for step, whole in zip(reversed(steps), reversed(wholes)):
            new = step.lens.put(whole, new, step.argument)
    if not (unseen or is_variable):
        base._rebind(value_of(new), new._node)
        return
    _swap_value(base, new)
    if mode.grad and not unseen:
        base.grad = None


def replace_data(target: Tensor, new: Tensor) -> None:
    """`target.data = new`. A tensor without history may change its shape and dtype this way."""
    if is_view_of(new, target, _DETACHED, None):
        return  # the second half of `w.data -= v`
    if (new.shape, new.dtype) == (target.shape, target.dtype):
        write(detached_view(target), lambda _, value: value, new)
        return
    if not target.is_leaf or (target.requires_grad and new.dtype.kind not in "fc"):
        raise GradientError(
            f"A tensor of {target.dtype} {target.shape} that takes part in gradients cannot take "
            f"data of {new.dtype} {new.shape}."
        )
    target._stand_alone()
    target._rebind(value_of(pb.stop_gradient(new)), target._node)
    target.grad = None


def _swap_value(tensor: Tensor, new: Tensor) -> None:
    """Changes the value and keeps the history."""
    if mode.capture is not None:
        with enable_grad():  # a replay of the graph must keep the history too
            new = pb.ops.identity.overwrite_p(tensor, new)
    tensor._rebind(value_of(new), tensor._node)


def _descend(link: _Link, tracked: bool = False) -> list[Tensor]:
    """The base, and what each step makes of it."""
    chain = [link.base]
    for step in link.steps():
        with enable_grad() if tracked or step.tracked else no_grad():
            chain.append(step.lens.get(chain[-1], step.argument))
    return chain


def _may_be_a_copy(link: _Link) -> bool:
    """Whether NumPy copies on the way to this view, even from a C-ordered base."""
    base = layout = np.empty(link.base.shape, np.bool_)
    for step in link.steps():
        layout = step.lens.numpy(layout, step.argument)
    return layout.size > 0 and not np.may_share_memory(base, layout)


def _ambiguous(what: str) -> ValueError:
    return ValueError(
        f"A reshape of a transposed or strided tensor is {what}, at {user_line()}. NumPy may or "
        "may not have copied it. Write .copy() after the reshape, or index the base itself."
    )
