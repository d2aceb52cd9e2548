"""The tensors that remember labels, and the way from an op to their library's rules."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pullback.core.dispatch import find_symbol
from pullback.core.foreign import is_xarray
from pullback.core.interpreter.operators import is_running_an_operator
from pullback.core.labelled import callers
from pullback.core.labelled.dims import XarrayLabels
from pullback.core.labelled.labels import Function, Labelled, Labels
from pullback.core.labelled.matrix import MATRIX, as_matrix
from pullback.core.labelled.series import PandasLabels
from pullback.core.mode import enable_grad, mode
from pullback.core.tape import Node
from pullback.core.tensor import DIALECTS, Tensor, as_tensor, in_dialect_of, value_of, wrap
from pullback.core.views import Lens, View, view

# The types that have been seen to carry no labels. An op asks this first, since it is quick.
UNLABELLED: set[type] = set()

_REDUCTIONS = (
    "all", "any", "argmax", "argmin", "cumprod", "cumsum", "max", "mean", "min", "prod", "std",
    "sum", "var",
)  # fmt: skip
_LIKE_UFUNCS = ("astype", "clip", "copy", "round")
_REARRANGING = ("diagonal", "flatten", "ravel", "repeat", "reshape", "squeeze", "swapaxes", "take")

# NumPy's functions that call an operand's method of this name. The others make it an ndarray.
_CALLING_METHODS = {
    **{getattr(np, name): name for name in (*_REDUCTIONS, "clip", "round", "transpose")},
    **{np.amax: "max", np.amin: "min", np.around: "round"},
}
# Nearly all of NumPy's functions keep an `np.matrix` one, but not these.
_ENDING_MATRICES = (
    np.broadcast_to, np.copy, np.diag, np.diagonal, np.einsum, np.outer, np.ravel, np.tensordot,
    np.where,
)  # fmt: skip


def labels_of(x: Any) -> Labels | None:
    """The labels of a tensor or of another library's array, if it has any."""
    kind = type(x)
    if kind in UNLABELLED:
        return None
    if issubclass(kind, LabelledTensor):
        return x._labels
    if issubclass(kind, np.matrix):
        return MATRIX
    if hasattr(kind, "iloc") and hasattr(kind, "axes"):
        return PandasLabels(x.axes)
    if is_xarray(kind):
        indexes = getattr(x, "indexes", {})
        return XarrayLabels({name: indexes.get(name) for name in x.dims})
    UNLABELLED.add(kind)
    return None


def labelled_like(source: Any, tensor: Tensor) -> Tensor:
    """A new tensor that stands for `source` or for one of its rows, with its labels or dialect."""
    if type(source) in DIALECTS:
        return in_dialect_of(source, tensor)
    if type(source) in UNLABELLED or (labels := labels_of(source)) is None:
        return tensor
    return _marked(tensor, labels if tensor.ndim == source.ndim else labels.of_row())


def adopt_labels(target: Tensor, source: Tensor) -> None:
    """Gives `target` the labels of its new value, as `array += series` leaves a Series."""
    labels = labels_of(source)
    if labels and labels is not MATRIX and type(target) is Tensor and target._scope is mode.scope:
        target.__class__, target._labels = LabelledTensor, labels  # pyright: ignore[reportAttributeAccessIssue]


def elementwise(function: Function, operands: Sequence[Any], name: str = "") -> Any:
    """`function(*operands)`, for a ufunc that goes by position."""
    labels, parts = _ruling(operands), [_taken_apart(x) for x in operands]
    if labels is None:
        return function(*(part.value for part in parts))
    is_product = name in ("multiply", "power") and labels is MATRIX
    if is_product and is_running_an_operator(callers.caller()):
        MATRIX.check_operator(name, *parts)
    return _put_together(labels.elementwise(function, parts))


def heeding_labels(ufunc: Function) -> Function:
    """A ufunc that is composed of other ops, with the rules that those have for labels."""

    @functools.wraps(ufunc)
    def function(*operands: Any, **options: Any) -> Any:
        if options or UNLABELLED.issuperset(map(type, operands)):
            return ufunc(*operands, **options)
        return elementwise(ufunc, operands)

    return function


def product_by_labels(a: Any, b: Any) -> Tensor | None:
    """`a @ b`, or None if it goes by position."""
    labels = _ruling((a, b))
    if labels is None:
        return None
    return _put_together(labels.matmul(_taken_apart(a), _taken_apart(b)))


def keeping_matrices(function: Any, result: Any) -> Any:
    """The result of a function of NumPy's that was given an `np.matrix`."""
    if function in _ENDING_MATRICES or callers.package(callers.caller()) == "pullback":
        return result
    return _put_together(as_matrix(result))


def _ruling(operands: Sequence[Any]) -> Labels | None:
    """The labels whose library decides what an op means. None if it goes by position."""
    found = [labels for x in operands if (labels := labels_of(x))]
    if not found or find_symbol(operands) is not None:
        return None
    frame = callers.caller()
    package = callers.package(frame)
    if package in ("pandas", "xarray"):
        # It has taken our tensor for a plain array, and hands us its own without the labels.
        owner = callers.receiver(frame)
        theirs, held = labels_of(owner), owner.data if is_xarray(type(owner)) else None
        for x in operands:
            if theirs and type(ours := labels_of(x)) is type(theirs) and x is not held:
                theirs.check_beside(ours)
        return None
    return None if package == "pullback" else found[0]


def _taken_apart(x: Any) -> Labelled:
    labels = labels_of(x)
    return Labelled(x if labels is None else _plain(as_tensor(x)), labels)


def _plain(tensor: Tensor) -> Tensor:
    """A new handle of the exact type `Tensor`, on the same value and history."""
    plain = wrap(value_of(tensor), tensor._node)
    if mode.scope is None:
        plain._scope = tensor._scope
    if hasattr(tensor, "_is_array"):
        plain._is_array = True
    return plain


_WITHOUT_LABELS = Lens(lambda x, _: _plain(x), lambda _, new, __: new, lambda x, _: x)


def _shared(tensor: Tensor) -> Tensor:
    """A plain tensor whose views are views of this one, unless pandas would copy them."""
    if isinstance(labels_of(tensor), PandasLabels):
        return _plain(tensor)
    return view(tensor, _WITHOUT_LABELS, None)


def _put_together(result: Labelled) -> Any:
    value, labels = result
    if type(value) is tuple:
        return tuple(_marked(part, labels) for part in value)
    return _marked(value, labels)


def _marked(tensor: Any, labels: Labels | None) -> Any:
    if labels is None or not isinstance(tensor, Tensor):
        return tensor
    marked: Any = _plain(tensor)
    if type(tensor) is View:
        marked._view = tensor
    if labels is MATRIX:
        marked.__class__ = MatrixTensor
    else:
        marked.__class__, marked._labels = LabelledTensor, labels
    return marked


def _live_view(tensor: Tensor) -> Tensor | None:
    """The view behind a labelled tensor, unless it was taken in a capture that has ended."""
    part, capture = getattr(tensor, "_view", None), mode.capture
    if type(part) is not View:
        return part
    while capture is not None and capture is not part._view.seen_capture:
        capture = capture.parent
    return part if capture is part._view.seen_capture else None


def _through_view(name: str) -> Any:
    slot = vars(Tensor)[name]

    def get(tensor: Tensor) -> Any:
        part = _live_view(tensor)
        return slot.__get__(tensor) if part is None else getattr(part, name)

    return property(get, slot.__set__)


class LabelledTensor(Tensor):
    """A tensor in the place where NumPy would have a Series, a DataFrame or a DataArray.

    If it is a part of another, its `_view` is the plain view that it reads and writes.
    """

    __slots__ = ()

    _value = _through_view("_value")
    _node = _through_view("_node")  # pyright: ignore[reportAssignmentType]

    def _rebind(self, value: Any, node: Node | None) -> None:
        if (part := _live_view(self)) is None:
            return super()._rebind(value, node)
        with enable_grad():  # `node` says already what has a history
            part[...] = wrap(value, node)

    def _stand_alone(self) -> None:
        value, node = value_of(self), self._node
        if hasattr(self, "_view"):
            del self._view
        self.__class__ = Tensor  # pyright: ignore[reportAttributeAccessIssue]
        self._value, self._node = value, node

    def __reduce__(self) -> tuple[Any, ...]:
        return _plain(self).__reduce__()

    def __iter__(self) -> Iterator[Tensor]:
        return (labelled_like(self, row) for row in _shared(self))

    def __getitem__(self, index: Any) -> Tensor:
        if (labels := _ruling([self])) is None:
            return super().__getitem__(index)
        key, key_labels = _taken_apart(index)
        return _put_together(labels.getitem(_shared(self), key, key_labels))

    def __setitem__(self, index: Any, value: Any) -> None:
        key, key_labels = _taken_apart(index)
        if labels := _ruling([self]):
            is_mask = isinstance(key, Tensor) and key.dtype == np.bool_
            if is_mask and type(key_labels) is type(labels):
                labels.check_beside(key_labels)
            if not is_mask:
                labels.getitem(_plain(self), key, key_labels)  # raises where it means another part
        super().__setitem__(key, value)

    @property
    def __pandas_priority__(self) -> int | None:
        _ruling([self])  # pandas asks this in each operator, so here its labels meet ours
        return super().__pandas_priority__

    @property
    def data(self) -> Tensor:
        """In xarray it is the numbers without the labels, so there it keeps the history."""
        return _shared(self) if isinstance(labels_of(self), XarrayLabels) else super().data

    @data.setter
    def data(self, value: Any) -> None:
        if isinstance(labels_of(self), XarrayLabels):
            _shared(self)[...] = value
        else:
            vars(Tensor)["data"].__set__(self, value)

    def to_numpy(self) -> Tensor:
        """The numbers without the labels, as in pandas and xarray. It keeps the history."""
        return _shared(self)

    @property
    def values(self) -> Tensor:
        return self.to_numpy()

    @property
    def T(self) -> Tensor:
        labels = _ruling([self])
        return super().T if labels is None else _put_together(labels.transposed(_shared(self)))

    def transpose(self, *axes: Any) -> Tensor:
        return super().transpose(*axes) if axes else self.T

    def dot(self, other: Any) -> Tensor:
        return self @ other if np.ndim(other) else super().dot(other)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        usual = functools.partial(super().__array_ufunc__, ufunc, method)
        if method != "__call__" or kwargs or ufunc.signature:
            return usual(*args, **kwargs)
        return elementwise(usual, args, ufunc.__name__)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        usual = functools.partial(super().__array_function__, function, types)
        name = _CALLING_METHODS.get(function)
        if name and args and args[0] is self and "out" not in kwargs and _ruling([self]):
            if name in _REDUCTIONS:
                return _reduce(self, name, args[1:], kwargs, as_method=False)
            if name in _LIKE_UFUNCS:
                return elementwise(lambda *plain: usual(plain, kwargs), args)
            if not (args[1:] or kwargs):
                return self.T
        return usual(args, kwargs)


class MatrixTensor(LabelledTensor):
    """A tensor in the place where NumPy would have an `np.matrix`. Its type alone says so."""

    __slots__ = ()

    _labels = MATRIX

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in _CALLING_METHODS:
            return super().__array_function__(function, types, args, kwargs)
        return Tensor.__array_function__(self, function, (*types, np.matrix), args, kwargs)


LabelledTensor.__name__ = MatrixTensor.__name__ = "Tensor"


def _reduce(x: Tensor, name: str, args: Any, options: dict[str, Any], as_method: bool) -> Any:
    labels = labels_of(x)
    assert labels is not None
    options = {**dict(zip(("axis", "dtype"), args)), **options}
    if len(args) > 2:
        raise TypeError(f"Give {name} its arguments after the dtype by keyword.")
    if isinstance(options.get("axis"), Tensor):  # PyTorch's `x.max(y)`
        return getattr(_plain(x), name)(*args)
    return _put_together(labels.reduce(name, _plain(x), options, as_method))


def _method(name: str) -> Function:
    usual = getattr(Tensor, name)

    @functools.wraps(usual)
    def method(self: Tensor, *args: Any, **options: Any) -> Any:
        labels = _ruling([self])
        if labels is None:
            return usual(self, *args, **options)
        if name in _REDUCTIONS:
            return _reduce(self, name, args, options, as_method=True)
        if name in _LIKE_UFUNCS:
            return elementwise(functools.partial(usual, **options), (self, *args))
        result = usual(self, *args, **options)
        return _put_together(as_matrix(result)) if labels is MATRIX else result

    return method


for _name in (*_REDUCTIONS, *_LIKE_UFUNCS, *_REARRANGING):
    setattr(LabelledTensor, _name, _method(_name))
