"""Tensors that share their numbers without being views: by `detach`, `from_numpy` and `numpy`.

Such tensors keep their value in one of `_cells`, for as long as there is anything to share it with.
"""

import functools
import weakref
from typing import Any

import numpy as np

from pullback import ops
from pullback.core import views
from pullback.core.errors import GradientError
from pullback.core.foreign import answer_to_sparse
from pullback.core.mode import mode
from pullback.core.tape import Node
from pullback.core.tensor import DIALECTS, as_tensor, value_of, wrap
from pullback.core.tensor import Tensor as Plain
from pullback.ops.index.writing import DETACHED
from pullback.torch._askers import MEANS_TORCH, asker
from pullback.torch._cells import Cell, part_of, within
from pullback.torch._indexing import located
from pullback.torch._layout import offset_of
from pullback.torch._tensor import Tensor, View, fresh
from pullback.torch._types import Size, torch_dtype

_VALUE = vars(Plain)["_value"]
_REQUIRES_GRAD = vars(Plain)["requires_grad"]
_FROZEN: dict[int, tuple[Node, weakref.ref[Plain]]] = {}  # by id, the nodes that have hooks
_LARGE = 1 << 16  # bytes; a part of a larger array is read without comparing the whole


def _array_behind(x: Plain) -> np.ndarray | None:
    """The part of a cell's array that `x` shows, if there is one."""
    base, steps = (x._view.base, x._view.steps()) if isinstance(x, views.View) else (x, [])
    cell = getattr(base, "_labels", None) if isinstance(base, _Sharing) else None
    if cell is None or cell.whole.array is None or not all(step.lens.is_exact for step in steps):
        return None
    return within(cell.whole.array, [*cell.steps, *steps])


class _ReadsParts:
    """What a tensor on a large array can tell without comparing all of it."""

    __slots__ = ()

    def _like(self: Any) -> Any:
        return self._value if (array := _array_behind(self)) is None else array

    @property
    def shape(self) -> Any:
        return Size(self._like().shape) if MEANS_TORCH[asker()] else self._like().shape

    @property
    def dtype(self) -> Any:
        return torch_dtype(self._like().dtype) if MEANS_TORCH[asker()] else self._like().dtype

    @property
    def ndim(self) -> int:
        return self._like().ndim

    def __getitem__(self: Any, index: Any) -> Any:
        x, index = located(self, index) if MEANS_TORCH[asker()] else (self, index)
        base, array = x._view.base if isinstance(x, views.View) else x, _array_behind(x)
        if array is None or array.nbytes < _LARGE or base._node or mode.capture is not None:
            return ops.getitem(x, index)
        parts = index if isinstance(index, tuple) else (index,)
        part = np.asarray(array[tuple(p.numpy() if isinstance(p, Plain) else p for p in parts)])
        if not np.may_share_memory(part, array):
            return fresh(wrap(part))
        result = shared(part)
        result._labels.is_slice = True
        return result


class _SharedView(_ReadsParts, View):  # pyright: ignore[reportIncompatibleMethodOverride]
    __slots__ = ()

    _public = Tensor


class _Sharing(_ReadsParts):
    """A tensor whose value is in the cell `_labels`. The handles that `jit` makes have none."""

    __slots__ = ()

    _public: type[Tensor]  # its class before it shared anything
    _viewing = _SharedView

    @property
    def _value(self: Any) -> Any:
        if (cell := getattr(self, "_labels", None)) is None:
            return _VALUE.__get__(self)
        value = cell.read()
        if mode.capture is not None:
            cell.check_captured_read()
        _tidy(cell)
        return value

    @_value.setter
    def _value(self: Any, value: Any) -> None:
        if (cell := getattr(self, "_labels", None)) is None:
            _VALUE.__set__(self, value)
        elif (value.shape, value.dtype) == (cell.value.shape, cell.value.dtype):
            cell.write(value)
        else:  # these are other numbers, as after `Module.double`
            _unshare(self)
            self._value = value

    def _rebind(self: Any, value: Any, node: Node | None) -> None:
        if node and not node.is_leaf and getattr(getattr(self, "_labels", None), "is_slice", False):
            raise GradientError(
                "This is a part of a large tensor that shares a NumPy array, so it cannot take a "
                "value with a gradient. Write to a .clone()."
            )
        self._public._rebind(self, value, node)

    def __reduce__(self: Any) -> Any:
        kind = self._public  # reading the value may end the sharing, and so change the class
        restore, (_, *fields), state = kind.__reduce__(self)
        return restore, (kind, *fields), state


_SharedView.__name__ = "Tensor"


@functools.cache
def _sharing(kind: type[Tensor]) -> type[Tensor]:
    make: Any = type(kind)
    return make(kind.__name__, (_Sharing, kind), {"__slots__": (), "_public": kind})


def _cell_of(x: Any) -> Cell:
    """The cell of a tensor that is no view. It gets one if it has none."""
    value = x._value
    if not hasattr(x, "_labels"):
        _join(x, Cell(value))
    return x._labels


def _join(x: Any, cell: Cell) -> Any:
    _VALUE.__set__(x, None)
    kind: Any = type(x)
    x.__class__, x._labels = kind if issubclass(kind, _Sharing) else _sharing(kind), cell
    cell.members.append(weakref.ref(x, functools.partial(_after_death, weakref.ref(cell))))
    return x


def _after_death(cell: weakref.ref[Cell], _: object) -> None:
    if (living := cell()) is not None:
        for each in (living, *living.parts):
            _tidy(each)


def _tidy(cell: Cell) -> None:
    """A tensor that is left with nothing to share becomes an ordinary one again."""
    cell.members = [ref for ref in cell.members if getattr(ref(), "_labels", None) is cell]
    if not cell.is_tied() and len(cell.members) == 1 and (last := cell.members[0]()) is not None:
        _unshare(last)


def _unshare(x: Any) -> None:
    """Gives the tensor its value to itself."""
    cell = x._labels
    cell.members = [ref for ref in cell.members if ref() is not x]
    _VALUE.__set__(x, cell.read())
    del x._labels
    x.__class__ = x._public


def share(x: Plain, source: Any) -> None:
    """Lets `x`, which has just taken the numbers of `source`, go on sharing them."""
    if isinstance(source, views.View):
        _share(x, source._view.base, source._view.steps())
    else:
        _share(x, source, [])


def _share(x: Plain, base: Any, steps: list[Any]) -> None:
    can_share = all(type(t) in DIALECTS and not isinstance(t, views.View) for t in (x, base))
    if not can_share or base is x or mode.capture is not None or base.dtype != x.dtype:
        return
    steps = [step for step in steps if step.lens is not DETACHED]
    if (cell := part_of(_cell_of(base), steps) if steps else _cell_of(base)) is not None:
        _join(x, cell)


def copy(x: Any) -> Any:
    """`copy.copy`: another tensor on the same numbers."""
    restore, fields, state = x.__reduce__()
    share(new := restore(*fields), x)
    if state:
        vars(new).update(state)
    return new


def set_requires_grad(x: Any, wanted: bool) -> None:
    """A view that becomes a leaf goes on sharing its numbers, and a frozen leaf keeps its hooks."""
    link, before = getattr(x, "_view", None), x._node
    _REQUIRES_GRAD.__set__(x, wanted)
    if x._node is before:
        return
    if link is not None and not isinstance(x, views.View):
        _share(x, link.base, link.steps())
    if x._node is None and before.hooks:
        _FROZEN[id(x)] = before, weakref.ref(x, functools.partial(_FROZEN.pop, id(x)))
    elif x._node is not None and id(x) in _FROZEN:
        x._rebind(value_of(x), _FROZEN.pop(id(x))[0])


def shared(array: np.ndarray) -> Any:
    """A new tensor that follows the array. A capture reads the array on each call by itself."""
    is_plain = type(array) is np.ndarray and array.dtype.isnative and array.dtype.kind in "biufc"
    if mode.capture is not None or not is_plain:
        return fresh(as_tensor(array))
    cell = Cell(None)
    cell.follow(array)
    return _join(fresh(wrap(None)), cell)


def numpy(x: Plain, *, force: bool = False) -> np.ndarray:
    """The numbers as an array: a write to either shows in the other."""
    numbers = x.numpy()
    if x._node is not None and mode.grad and not force:
        raise GradientError("This tensor requires a gradient. Write .detach().numpy().")
    base = x._view.base if isinstance(x, views.View) else x
    if type(base) not in DIALECTS or type(base._value) is not np.ndarray:
        return numbers
    if (cell := _cell_of(base).whole).array is None:
        cell.follow(np.array(cell.value, order="C"))
    return numbers if (array := _array_behind(x)) is None else array.view()


def as_array(x: Plain, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
    """`np.asarray(x)`, which is `x.numpy()` unless it must copy."""
    is_free = mode.capture is None and x._node is None
    if (
        answer := answer_to_sparse(mode.capture is not None or (mode.grad and not is_free))
    ) is not None:
        return answer
    if is_free and not copy and (dtype is None or dtype == x.dtype):
        return numpy(x)
    return x.__array__(dtype, copy)


def as_capsule(x: Plain, /, *, copy: bool | None = None, **options: Any) -> Any:
    """`x.__dlpack__()`. The consumer shares the numbers, unless it asks for a copy."""
    array = numpy(x)
    return (np.array(array) if copy or not array.flags.writeable else array).__dlpack__(**options)


def detach(x: Plain) -> Any:
    """The same numbers with no history. A write to either shows in the other."""
    base, steps = (x._view.base, x._view.steps()) if isinstance(x, views.View) else (x, [])
    if base.is_leaf or mode.capture is not None or type(base) not in DIALECTS:
        return fresh(views.view(x, DETACHED, []))
    # A view would keep its base alive, and with it all the history that is meant to be let go.
    result = _join(fresh(ops.stop_gradient(base)), _cell_of(base))
    for step in steps:
        if step.lens is not DETACHED:
            result = views.view(result, step.lens, step.argument)
    return result


def successor(x: Any) -> Any:
    """A new tensor that takes over the numbers and the history of one that is to be its view."""
    new = fresh(wrap(value_of(x), x._node))
    if hasattr(x, "_labels"):
        _join(new, x._labels)
        del x._labels
    return new


def become(x: Any, view: Any) -> Any:
    """Makes `x` the same view as a new one. Its own earlier views move on to its successor."""
    x.__class__, x._view = type(view), view._view
    x._view.seen_value = None  # so that it is read afresh
    return x


def address(x: Plain) -> int:
    """A number that is the same for tensors that start at the same element of shared numbers."""
    base = x._view.base if isinstance(x, views.View) else x
    if (array := _array_behind(x)) is not None:
        return array.ctypes.data
    return (id(getattr(base, "_labels", base)) << 40) + offset_of(x) * x.dtype.itemsize


def set_data(x: Plain, new: Any) -> None:
    """`x.data = new`. What shared the old numbers keeps them, so `old = p.data` is a backup."""
    if _shows_all_of(new, x):
        return  # the second half of `p.data -= step`
    value = ops.stop_gradient(as_tensor(new))
    if isinstance(x, views.View):
        x._stand_alone()
    elif (heir := views.hand_over_views(x)) is not None and hasattr(x, "_labels"):
        share(heir, x)
    if isinstance(x, _Sharing) and hasattr(x, "_labels") and mode.capture is None:
        _unshare(x)
    ops.replace_data(x, value)
    share(x, new)


def _shows_all_of(new: Any, x: Plain) -> bool:
    if isinstance(new, _Sharing) and isinstance(x, _Sharing):
        return getattr(new, "_labels", None) is getattr(x, "_labels", False)
    if not isinstance(new, views.View) or (step := new._view.step).lens is not DETACHED:
        return False
    base, previous = (x._view.base, x._view.step) if isinstance(x, views.View) else (x, None)
    return new._view.base is base and step.previous is previous
