"""The tensor: a mutable handle on an immutable value and its history."""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from pullback.core import pandas_products, seam, tape, writers
from pullback.core.dispatch import Symbol
from pullback.core.errors import CaptureError, GradientError, ShapeError, user_line, warn_user
from pullback.core.foreign import answer_to_sparse, bare
from pullback.core.halves import kind_of
from pullback.core.interpreter.callers import is_fetched_as_method
from pullback.core.ir import Shape, Var
from pullback.core.known import known_numbers
from pullback.core.live import LiveFloat
from pullback.core.methods.numpy_methods import TensorMethods
from pullback.core.methods.torch_methods import InPlaceSpellings
from pullback.core.mode import FROM_PARAMETERS, Scope, mode
from pullback.core.seam import ops
from pullback.core.unknown import Symbolic

_ABOVE_DATAFRAME = 5000  # a DataFrame's `__pandas_priority__` is 4000


class Tensor(TensorMethods, InPlaceSpellings):
    """An array that remembers how it was computed, so that it can be differentiated.

    Args:
        data: Numbers, nested lists or an array. They are copied.
        requires_grad: Makes this a leaf, whose `.grad` is filled by `backward`. Integers then
            become float64.
        dtype: The dtype; by default the one that NumPy gives `data`.

    Example:
        >>> x = Tensor([1.0, 2.0], requires_grad=True)
        >>> (x * x).sum().backward()
        >>> x.grad.tolist()
        [2.0, 4.0]
    """

    __slots__ = (
        "__weakref__", "_grad", "_is_array", "_labels", "_node", "_scope", "_value", "_view",
        "_views",
    )  # fmt: skip

    _value: Any  # an ndarray that nobody writes to, or a Var during a capture
    _node: tape.Node | None
    _grad: Any  # a tensor, None or `Unfilled`
    _scope: Scope | None
    _view: Any  # set on views only
    _is_array: bool  # set where NumPy would have a 0-d array and not a scalar
    _labels: Any  # set on the tensors of `core.labelled` only, and by a dialect for its own use
    _views: set[weakref.ref[Tensor]]  # set on a dialect's tensor that has had views

    # A dialect, such as `pullback.torch`, has classes of its own for results and for views.
    _ordinary: ClassVar[type[Tensor]]
    _viewing: ClassVar[type[Tensor]]

    def __init__(
        self, data: Any, requires_grad: bool = False, dtype: DTypeLike | None = None
    ) -> None:
        if type(data) is int and type(requires_grad) is int:
            raise TypeError("Tensor takes data, not sizes. Write pb.empty(2, 3, dtype=pb.float32).")
        source = as_tensor(data, dtype)
        if tape.has_slope(source._node):
            raise GradientError(
                "Tensor(t) would drop the history of t. Write pb.asarray(t) to keep it, or "
                "Tensor(t.detach()) to start a new leaf."
            )
        if requires_grad and dtype is None and source.dtype.kind in "biu":
            source = ops.astype(source, np.float64)
        if mode.capture is not None:
            source = ops.stop_gradient(source)
        self._value, self._node, self._grad, self._scope = value_of(source), None, None, mode.scope
        self._is_array = True
        if requires_grad:
            self.requires_grad = True
        else:
            self._mark_if_frozen()

    @property
    def shape(self) -> Shape:
        return self._value.shape

    @property
    def dtype(self) -> np.dtype:
        return self._value.dtype

    @property
    def ndim(self) -> int:
        return self._value.ndim

    @property
    def size(self) -> int:
        if is_fetched_as_method():
            raise TypeError(
                "As in NumPy, x.size is the number of elements and is not callable. For PyTorch's "
                "x.size(0) write x.shape[0], and for x.size() write x.shape."
            )
        return self._value.size

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A 0-d tensor has no length.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    __hash__ = object.__hash__  # pyright: ignore[reportAssignmentType]

    # Gradients

    @property
    def requires_grad(self) -> bool:
        """Whether this is a leaf that gathers gradients, or was computed from one."""
        return self._node is not None

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        has_slope = tape.has_slope(self._node)  # `floor(x)` may still become a leaf
        if bool(wanted) == self.requires_grad and (has_slope or type(self) in DIALECTS):
            return
        if has_slope and not self.is_leaf:
            raise GradientError("Only a leaf can stop requiring a gradient. Write t.detach().")
        if wanted and kind_of(self.dtype) not in "fc":
            raise GradientError(f"A tensor of {self.dtype} has no gradient. Cast it to a float.")
        pandas_products.wrap_if_loaded()
        self._stand_alone()
        self._rebind(value_of(self), tape.leaf(self) if wanted else None)
        self._mark_if_frozen()

    def _mark_if_frozen(self) -> None:
        """A frozen parameter may still be updated, but leaves no history in what is made of it."""
        if type(self) is not self._ordinary and self._scope in (None, FROM_PARAMETERS):
            self._scope = FROM_PARAMETERS if self._node is None else None

    @property
    def is_leaf(self) -> bool:
        """Whether this tensor has no history behind it."""
        return self._node is None or self._node.is_leaf

    @property
    def grad(self) -> Tensor | None:
        """The sum of the gradients from each `backward` so far, or None."""
        gradient = filled_grad(self)
        if mode.capture is not None:
            mode.capture.before_grad_read(self)
        return gradient

    @grad.setter
    def grad(self, gradient: Any) -> None:
        if gradient is not None:
            gradient = as_tensor(gradient, self.dtype)
            if gradient.shape != self.shape:
                raise ShapeError(
                    f"A tensor of shape {self.shape} cannot have a gradient of shape "
                    f"{gradient.shape}."
                )
        if mode.capture is not None:
            mode.capture.before_grad_write(self)
        self._grad = gradient

    def backward(
        self, gradient: Any = None, retain_graph: bool | None = None, create_graph: bool = False
    ) -> None:
        """Adds this tensor's gradient to the `.grad` of each leaf that it was computed from.

        Args:
            gradient: The gradient with respect to this tensor. A single number needs none.
            retain_graph: Keeps the history for another pass. Defaults to `create_graph`.
            create_graph: Gives the gradients a history, so they can be differentiated too.
        """
        seam.backward([self], [gradient], retain_graph, create_graph)

    def retain_grad(self) -> None:
        """Makes `backward` fill `.grad` of this tensor although it is no leaf."""
        if self._node is None:
            raise GradientError("retain_grad() needs a tensor that requires a gradient.")
        self._node.owner = weakref.ref(self)

    def detach(self) -> Tensor:
        """The present value as a new tensor with no history."""
        detached = ops.stop_gradient(self)
        detached._scope = mode.scope  # a static graph may take it as it is now
        return detached

    @property
    def data(self) -> Tensor:
        """A view with no history. Writes to it reach this tensor, unseen by gradients."""
        return ops.detached_view(self)

    @data.setter
    def data(self, value: Any) -> None:
        ops.replace_data(self, as_tensor(value))

    # Writing

    def _rebind(self, value: Any, node: tape.Node | None) -> None:
        """Points this handle at another value. Every write ends here."""
        if mode.capture is not None:
            mode.capture.before_write(self)
        old = self._node
        if old is not None and node is not None and old.owner and not old.is_leaf:
            old.owner, node.owner = None, old.owner  # `retain_grad` follows the handle
        self._value, self._node = value, node

    def _stand_alone(self) -> None:
        """Makes a view forget its base."""

    def _let_go(self, base: Tensor) -> None:
        """Makes a view of `base` forget its value, since that is about to change."""

    def _update(self, operation: Any, other: Any) -> Self:
        if not self.shape and not hasattr(self, "_is_array") and not is_variable(self):
            return operation(self, other)  # NumPy would hold a scalar here, which never changes
        self._write(operation, other)
        return self

    def _write(self, operation: Any, other: Any) -> None:
        ops.update(self, operation, other)

    def __setitem__(self, index: Any, value: Any) -> None:
        ops.assign(self, index, value)

    # Reading the numbers

    def _numbers(self, need: str, advice: str = "Return it and do that outside.") -> np.ndarray:
        value = self._value
        if mode.capture is not None:
            if (known := known_numbers(self)) is not None:
                return known
            mode.capture.read(self)
            raise CaptureError(
                f"{need} needs a tensor's numbers at {user_line()}, but inside jit, vmap, scan, "
                f"cond and while_loop they are not known yet. {advice}"
            )
        if type(value) is Var and type(value := writers.outside_captures(self)) is Var:
            raise value.escaped()
        return writers.settled(value)

    def numpy(self) -> np.ndarray:
        """The value as a read-only array that never changes. It drops the history."""
        array = self._numbers(".numpy()").view()
        array.flags.writeable = False
        return array

    def item(self, *index: Any) -> Any:
        """The one element as a Python number. It drops the history."""
        return self._numbers(".item()").item(*index)

    def tolist(self) -> Any:
        """The value as nested lists of Python numbers. It drops the history.

        Inside a transform, where that would lose a gradient, it warns.
        """
        numbers = self._numbers(".tolist()")
        self._warn_of_lost_gradient(".tolist()", "Write list(t), whose items are tensors.")
        return numbers.tolist()

    def _warn_of_lost_gradient(self, how: str, advice: str) -> None:
        """For what may be a log line, but may as well lead on to the transform's result."""
        if mode.scope is not None and mode.grad and tape.has_slope(self._node):
            warn_user(
                f"{how} at {user_line()} drops a gradient inside a transform. {advice} To drop it "
                "on purpose, call .detach() first."
            )

    @property
    def __pandas_priority__(self) -> int | None:
        """pandas leaves `series - t` to a tensor that it could not turn into an array."""
        is_watched = mode.capture is not None or (mode.grad and tape.has_slope(self._node))
        return _ABOVE_DATAFRAME if is_watched else None

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        is_captured = mode.capture is not None
        has_history = mode.grad and tape.has_slope(self._node)
        if (answer := answer_to_sparse(is_captured or has_history)) is not None:
            return answer
        if has_history or (is_captured and known_numbers(self) is None):
            raise ops.conversion_error(self)
        return np.array(self.numpy(), dtype=dtype, copy=copy)

    def __bool__(self) -> bool:
        if (capture := mode.capture) and capture.decide and known_numbers(self) is None:
            return capture.decide(self)
        return bool(self._numbers("`if` or `bool`", "Write pb.where or pb.cond instead."))

    def __int__(self) -> int:
        return int(self._numbers("int()").item())

    def __index__(self) -> int:
        if self.dtype.kind not in "iu" or self.shape:
            raise TypeError(f"An index is one integer, not {self.dtype} of shape {self.shape}.")
        advice = (
            "To index a NumPy array with it, write pb.asarray(a)[i]. Pass a size as a Python int."
        )
        return self._numbers("A size or a Python index", advice).item()

    def __float__(self) -> float:
        return float(self._python_number("float"))

    def __complex__(self) -> complex:
        return complex(self._python_number("complex"))

    def _python_number(self, kind: str) -> Any:
        advice = (
            "Write np.exp for math.exp, np.zeros(n, like=x) for an array that you assign tensors "
            "into, and np.stack for np.array. Or pass the function through pb.adapt."
        )
        value = self._numbers(f"{kind}()", advice)
        if mode.grad and tape.has_slope(self._node):
            message = (
                f"{kind}(t) at {user_line()} drops the gradient of t. {advice} "
                "To drop it on purpose, write t.item()."
            )
            if mode.scope is not None:
                raise GradientError(message)
            warnings.warn(message, stacklevel=3)
        return value.item()

    def __format__(self, spec: str) -> str:
        if type(self._value) is Var or (self.shape and not spec):
            return repr(self)
        return format(self._value, spec)

    def __repr__(self) -> str:
        value, name = self._value, type(self).__name__
        if type(value) is Var:
            if mode.capture is not None and mode.capture.host is not None:
                mode.capture.host.note_text_of_tensor()
            return f"{name}(captured {value!r})"
        parts = [np.array2string(value, separator=", ", prefix=f"{name}(")]
        if value.dtype not in (np.float64, np.int64, np.bool_, np.complex128):
            parts.append(f"dtype={value.dtype}")
        if self._node is not None:
            parts.append("requires_grad=True")
        return f"{name}({', '.join(parts)})"

    def __reduce__(self) -> tuple[Any, ...]:
        if not self.is_leaf and tape.has_slope(self._node):
            raise GradientError(
                "Copying or pickling would drop this tensor's history. Write t.clone() to keep "
                "it, or t.detach() to drop it."
            )
        value = self._numbers("Copying or pickling", "Write t.clone().")
        fields = (type(self), value, is_variable(self), filled_grad(self))
        return _restore, fields, getattr(self, "__dict__", None) or None


Tensor._ordinary = Tensor

# The classes of dialects. An op with such an operand gives a result of that one's `_ordinary`.
DIALECTS: set[type] = set()


def in_dialect_of(source: Any, new: Tensor) -> Tensor:
    """`new`, which nobody else holds, changed to the dialect of `source` if that has one."""
    if type(source) in DIALECTS and type(new) is Tensor:
        new.__class__ = source._ordinary
    return new


class Unfilled(NamedTuple):
    """A gradient that compiled code has left to be made, in case that nobody reads it."""

    make: Callable[[], list[np.ndarray]]


def filled_grad(tensor: Tensor) -> Tensor | None:
    if type(gradient := tensor._grad) is Unfilled:
        gradient = tensor._grad = in_dialect_of(tensor, wrap(gradient.make()[0]))
        gradient._scope = None  # it is no newer than the call that left it
    return gradient


def is_variable(tensor: Tensor) -> bool:
    """Whether it is a leaf that requires a gradient."""
    return tensor._node is not None and tensor._node.is_leaf


def _restore(
    kind: type[Tensor], value: np.ndarray, requires_grad: bool, grad: Tensor | None
) -> Tensor:
    tensor = object.__new__(kind)
    Tensor.__init__(tensor, value, requires_grad)
    tensor._grad = grad
    return tensor


_new = object.__new__
_BARE = frozenset({np.ndarray, bool, int, float, complex, list, tuple, *np.sctypeDict.values()})


def wrap(value: Any, node: tape.Node | None = None) -> Tensor:
    """A new handle on a value. An array must not be written to afterwards."""
    tensor = _new(Tensor)
    tensor._value = value
    tensor._node = node
    tensor._grad = None
    tensor._scope = mode.scope
    return tensor


def value_of(tensor: Tensor) -> Any:
    """The value to put in another handle: under a capture, the variable that stands for it."""
    if mode.scope is not None and tensor._scope is not mode.scope:
        mode.scope.used_outside_tensor = True
    return tensor._value if mode.capture is None else mode.capture.read(tensor)


def constant(array: np.ndarray) -> Tensor:
    """A tensor on an array that nobody else holds."""
    return wrap(array if mode.capture is None else mode.capture.constant(array))


def as_tensor(data: Any, dtype: DTypeLike | None = None) -> Tensor:
    """`data` itself if it is a tensor of that dtype, else a new one. History is kept."""
    capture = mode.capture
    if isinstance(data, Tensor):
        tensor = data
    elif type(data) is LiveFloat:
        tensor = (
            wrap(capture.read_float(data)) if capture and data.is_open else as_tensor(data.fixed())
        )
    elif isinstance(data, list | tuple) and _holds_tensor(data):
        tensor = ops.stack(data)
    elif type(data) not in _BARE and (inner := bare(data)) is not data:
        tensor = as_tensor(inner, dtype)
    elif capture is not None and isinstance(data, np.ndarray) and data.dtype.isnative:
        tensor = wrap(capture.read_array(_numeric(data, data)))
    else:
        if capture is not None and isinstance(data, Symbolic):
            return as_tensor(data.placeholder(), dtype)
        array = _numeric(np.array(data, dtype), data)
        tensor = constant(array.astype(array.dtype.newbyteorder("="), copy=False))
    return tensor if dtype is None or tensor.dtype == dtype else ops.astype(tensor, dtype)


def _holds_tensor(items: list[Any] | tuple[Any, ...]) -> bool:
    kinds = set(map(type, items))
    if any(issubclass(kind, Tensor | LiveFloat | Symbol) for kind in kinds):
        return True
    nested = list in kinds or tuple in kinds
    return nested and any(_holds_tensor(x) for x in items if isinstance(x, list | tuple))


def _numeric(array: np.ndarray, data: Any) -> np.ndarray:
    if kind_of(array.dtype) not in "biufc":
        raise TypeError(
            f"A tensor holds numbers, but this {type(data).__name__} gives dtype {array.dtype}."
        )
    return array
