"""Writing to a tensor: a new value for the handle, and through a view for its base."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pullback.core.drafts import is_small
from pullback.core.errors import GradientError, ShapeError, user_line
from pullback.core.halves import kind_of
from pullback.core.interpreter.references import is_sole_holder
from pullback.core.labelled.tensors import adopt_labels
from pullback.core.mode import enable_grad, mode, setting
from pullback.core.primitive import Primitive
from pullback.core.tape import has_slope
from pullback.core.tensor import DIALECTS, Tensor, as_tensor, constant, is_variable, value_of
from pullback.core.views import Lens, View, ambiguous, descend, is_view_of, may_be_a_copy, view
from pullback.ops.elementwise.arithmetic import where
from pullback.ops.elementwise.identity import overwrite_p, stop_gradient
from pullback.ops.index.gathers import scatter_p
from pullback.ops.index.in_place import QUICK_TO_COPY, locate, rewritten
from pullback.ops.shape.slices import Index, numpy_index, update_slice_p

# Its argument is None or a list. A tensor in that list gives the view a history of its own.
DETACHED = Lens(
    lambda x, own: overwrite_p(own[0], x) if own else stop_gradient(x),
    lambda _, new, __: new,
    lambda x, _: x,
    is_exact=True,
)


def detached_view(of: Tensor) -> Tensor:
    return view(of, DETACHED, None)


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
        if type(new) is not Tensor and not is_variable(target):
            adopt_labels(target, new)
        return as_tensor(new, old.dtype)

    tracking = mode.grad
    # One step back to the base is made in place anyway. More would copy what lies between.
    is_deep = isinstance(target, View) and target._view.step.previous is not None
    if is_deep and can_write_at(target) and is_small(target.size, target._view.base.size):
        write_at(target, (), lambda _, source: compute(target, source), other, scatter_p)
    else:
        write(target, compute, other)


def can_write_at(target: Tensor) -> bool:
    """Whether it is a view whose elements `write_at` can find in its base."""
    if not isinstance(target, View) or mode.capture is not None:
        return False
    link = target._view
    value, lenses = link.base._value, [step.lens for step in link.steps()]
    if type(value) is not np.ndarray or (DETACHED in lenses and value.size < QUICK_TO_COPY):
        return False  # through `.data`, no tape would keep the copy
    return all([lens.is_exact for lens in lenses]) and not may_be_a_copy(link)


def write_at(
    target: Tensor,
    part: Index | list[Tensor],
    compute: Callable[[Tensor, Any], Tensor],
    source: Any,
    scatter: Primitive,
) -> None:
    """Scatters `compute(target, source)` into a view, by going straight to its base.

    `part` is a basic index into the view, or index arrays for its leading axes.
    """
    base, steps = target._view.base, target._view.steps()
    whole = layout = np.empty(base.shape, np.bool_)
    for step in steps:
        layout = step.lens.numpy(layout, step.argument)
    if isinstance(part, tuple):
        found = locate(whole, layout[numpy_index(part)])
    else:
        found = locate(whole, layout, [value_of(index) for index in part])

    def put(_: Tensor, source: Any) -> Tensor:
        new = compute(target, source)
        if scatter is scatter_p and not new.shape:
            return rewritten(update_slice_p, base, new, index=tuple(map(int, found)))
        return rewritten(scatter, base, new, *map(constant, found))

    is_unseen = any([step.lens is DETACHED for step in steps])
    write(detached_view(base) if is_unseen else base, put, source)


def write(target: Tensor, compute: Callable[[Tensor, Any], Tensor], source: Any) -> None:
    """Gives `target` the value `compute(target, source)`, and its base the matching one.

    Under `no_grad` the source is a constant, but what is not overwritten keeps its history. In
    PyTorch's dialect all of it does: such a write changes only the numbers.
    """
    if isinstance(source, list | tuple):
        source = as_tensor(source)
    if isinstance(target, View) and may_be_a_copy(target._view):
        if not is_sole_holder(target._view, "base"):
            raise ambiguous("written to")
        target._stand_alone()  # nothing else can see the base
    link = target._view if isinstance(target, View) else None
    base, steps = (link.base, link.steps()) if link else (target, [])
    unseen = any(step.lens is DETACHED for step in steps)
    is_leaf = base._node is not None and base._node.is_leaf
    is_torch = base._node is not None and type(base) in DIALECTS
    unseen = unseen or (is_torch and not mode.grad)
    has_history = isinstance(source, Tensor) and source._node is not None
    if mode.grad and has_history and not unseen:
        if is_leaf and has_slope(source._node):
            raise GradientError(
                f"A leaf that requires a gradient is updated at {user_line()} with a value that "
                "has history. Update it under pb.no_grad(), or compute on a copy: x = x.copy()."
            )
        if kind_of(target.dtype) not in "fc" and has_slope(source._node):
            raise GradientError(
                f"Writing into a tensor of {target.dtype} at {user_line()} would drop the "
                "gradient. Make that tensor with a floating dtype."
            )
    if isinstance(source, Tensor) and not mode.grad:
        source = stop_gradient(source)

    wholes = descend(link, tracked=True)[:-1] if link else []
    with setting(grad=not (unseen or is_leaf)):
        new = compute(target, source)
        for step, whole in zip(reversed(steps), reversed(wholes)):
            new = step.lens.put(whole, new, step.argument)
        if is_torch and mode.grad and new._node is None:
            new = where(True, new, base)  # its derivative is zero, and not absent
    if not (unseen or is_leaf):
        base._rebind(value_of(new), new._node)
        return
    swap_value(base, new)
    if mode.grad and not unseen:
        base.grad = None


def replace_data(target: Tensor, new: Tensor) -> None:
    """`target.data = new`. A tensor without history may change its shape and dtype this way."""
    if is_view_of(new, target, DETACHED, None):
        return  # the second half of `w.data -= v`
    if (new.shape, new.dtype) == (target.shape, target.dtype):
        write(detached_view(target), lambda _, value: value, new)
        return
    if not target.is_leaf or (target.requires_grad and kind_of(new.dtype) not in "fc"):
        raise GradientError(
            f"A tensor of {target.dtype} {target.shape} that takes part in gradients cannot take "
            f"data of {new.dtype} {new.shape}."
        )
    target._stand_alone()
    target._rebind(value_of(stop_gradient(new)), target._node)
    target.grad = None


def swap_value(tensor: Tensor, new: Tensor) -> None:
    """Changes the value and keeps the history."""
    if mode.capture is not None:
        with enable_grad():  # a replay of the graph must keep the history too
            new = overwrite_p(tensor, new)
    tensor._rebind(value_of(new), tensor._node)
