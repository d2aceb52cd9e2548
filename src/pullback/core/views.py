"""Views: NumPy's aliasing, on values that never change.

A view holds its base and the steps that lead from there. It recomputes itself when the base has
been rebound, and a write to it rebinds the base to an updated value (see `ops.index.writing`).
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pullback.core.drafts import DRAFTS, release
from pullback.core.errors import user_line
from pullback.core.mode import enable_grad, mode, no_grad
from pullback.core.tape import Node
from pullback.core.tensor import DIALECTS, Tensor, in_dialect_of, value_of, wrap
from pullback.core.unknown import Symbolic


class Lens(NamedTuple):
    """One kind of view. Each function takes the view's argument last."""

    get: Callable[[Tensor, Any], Tensor]  # (whole) -> part
    put: Callable[[Tensor, Tensor, Any], Tensor]  # (whole, new part) -> new whole
    numpy: Callable[[np.ndarray, Any], np.ndarray]  # NumPy's own view, to learn the layout
    is_exact: bool = False  # that view has the very elements of the part, and they may be written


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


_VALUE, _NODE, _VIEWS = (vars(Tensor)[name] for name in ("_value", "_node", "_views"))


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
        else:
            if isinstance(base, View):  # it changed its shape in place, as by PyTorch's `t_`
                base = link.base = base._view.base
            if may_be_a_copy(link):
                raise ambiguous("read after its base has changed")
        fresh = descend(link)[-1]
        if not same_capture:
            return fresh  # it belongs to the capture that is open now, so it cannot be kept
        _VALUE.__set__(self, fresh._value)
        _NODE.__set__(self, fresh._node)
        link.seen_value, link.seen_node = base._value, base._node
        if (draft := DRAFTS.get(id(link.seen_value))) is not None:
            draft.note_view(self)
        return self

    def _let_go(self, base: Tensor) -> None:
        if self._view.base is base:
            self._view.seen_value = None
            _VALUE.__set__(self, None)

    def _stand_alone(self) -> None:
        value, node = value_of(self), self._node
        del self._view
        self.__class__ = self._ordinary  # pyright: ignore[reportAttributeAccessIssue]
        _VALUE.__set__(self, value)
        _NODE.__set__(self, node)

    def __reduce__(self) -> tuple[Any, ...]:
        return in_dialect_of(self, wrap(self._value, self._node)).__reduce__()


View.__name__ = "Tensor"
Tensor._viewing = View


def view(of: Tensor, lens: Lens, argument: Any) -> Tensor:
    """A view of `of` through a lens."""
    result = lens.get(of, argument)
    base, previous = (of._view.base, of._view.step) if isinstance(of, View) else (of, None)
    step = _Step(previous, lens, argument, mode.grad)
    result._view = _Link(base, step, base._value, base._node, mode.capture)
    result._is_array = True
    if DRAFTS and (draft := DRAFTS.get(id(base._value))) is not None:
        release(result, base._value)
        draft.note_view(result)
    result.__class__ = of._viewing
    if type(base) in DIALECTS:
        known = _views_of(base)
        known.add(weakref.ref(result, known.discard))
    return result


def _views_of(base: Tensor) -> set[weakref.ref[Tensor]]:
    try:
        return _VIEWS.__get__(base)
    except AttributeError:
        base._views = set()
        return base._views


def hand_over_views(base: Tensor) -> Tensor | None:
    """Moves the views of a dialect's tensor, if it has any, to a copy of it, and returns that.

    In PyTorch they stay with the old memory when their base gets another.
    """
    heir = None
    for ref in [*_views_of(base)]:
        link = getattr(moved := ref(), "_view", None)
        if moved is not None and link and link.base is base and link.seen_capture is mode.capture:
            if heir is None:
                heir = in_dialect_of(base, wrap(value_of(base), base._node))
            link.base, known = heir, _views_of(heir)
            known.add(weakref.ref(moved, known.discard))
            base._views.discard(ref)
    return heir


def is_view_of(candidate: Any, of: Tensor, lens: Lens, argument: Any) -> bool:
    """Whether `candidate` is what `view(of, lens, argument)` gives."""
    if not isinstance(candidate, View):
        return False
    base, previous = (of._view.base, of._view.step) if isinstance(of, View) else (of, None)
    link, step = candidate._view, candidate._view.step
    same_path = link.base is base and step.previous is previous and step.tracked == mode.grad
    return same_path and step.lens is lens and step.argument == argument


def descend(link: _Link, tracked: bool = False) -> list[Tensor]:
    """The base, and what each step makes of it."""
    chain, is_draft = [link.base], id(link.base._value) in DRAFTS
    for step in link.steps():
        with enable_grad() if tracked or step.tracked else no_grad():
            chain.append(step.lens.get(chain[-1], step.argument))
        if is_draft:
            release(chain[-1], link.base._value)
    return chain


def may_be_a_copy(link: _Link) -> bool:
    """Whether NumPy copies on the way to this view, even from a C-ordered base."""
    if mode.capture and any(isinstance(size, Symbolic) for size in link.base.shape):
        return False  # no shape depends on the answer, and the run asks again
    base = layout = np.empty(link.base.shape, np.bool_)
    for step in link.steps():
        layout = step.lens.numpy(layout, step.argument)
    return layout.size > 0 and not np.may_share_memory(base, layout)


def ambiguous(what: str) -> ValueError:
    return ValueError(
        f"A reshape of a transposed or strided tensor is {what}, at {user_line()}. NumPy may or "
        "may not have copied it. Write .copy() after the reshape, or index the base itself."
    )
