"""The dialect's tensor. `_methods` gives it PyTorch's methods, and `_askers` says who gets them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pullback.core import tensor as plain
from pullback.core import views
from pullback.core.tensor import DIALECTS, value_of, wrap
from pullback.torch._askers import Either, EitherProperty, either_operator
from pullback.torch._types import NotSupported

_GRAD = vars(plain.Tensor)["grad"]
_CALLED_WITH_KEYWORDS = ("__init__", "__array__", "__array_ufunc__", "__dlpack__")


class Absent(NotSupported, AttributeError):
    """A name that is not offered. `hasattr` says no to it."""


class _Kind(type):
    """Lets `type(x) == torch.Tensor` hold for views too, and for tensors that share numbers."""

    def __eq__(cls, other: object) -> bool:
        return vars(cls).get("_public", cls) is getattr(other, "__dict__", {}).get("_public", other)

    def __ne__(cls, other: object) -> bool:
        return not cls == other

    __hash__ = type.__hash__


class Tensor(plain.Tensor, metaclass=_Kind):
    """A `pullback.Tensor` whose methods and operators have PyTorch's meaning.

    `Tensor(2, 3)` takes sizes, and `Tensor([1, 2])` data. Both give the default dtype.
    """

    __slots__ = ()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "__torch_function__" in vars(cls) or "__torch_dispatch__" in vars(cls):
            raise NotSupported(
                f"Overriding ops by __torch_function__ or __torch_dispatch__, as {cls.__name__} "
                "does, is not supported by pullback.torch."
            )
        DIALECTS.add(cls)

    def _update(self, operation: Any, other: Any) -> Any:
        self._write(operation, other)  # even a tensor with no axes changes in place
        return self

    def _set_grad(self, gradient: Any) -> None:
        _GRAD.__set__(self, gradient)
        if (given := self._grad) is not None and type(given) not in DIALECTS:
            self._grad = fresh(wrap(value_of(given), given._node))

    grad = property(_GRAD.fget, _set_grad, lambda self: self._set_grad(None), _GRAD.__doc__)  # pyright: ignore[reportAssignmentType, reportIncompatibleMethodOverride]

    if TYPE_CHECKING:

        def __init__(self, *args: Any, **kwargs: Any) -> None: ...

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise Absent(f"Tensor.{name} is not supported by pullback.torch.")


class View(views.View, Tensor):  # pyright: ignore[reportIncompatibleVariableOverride]
    """One that shows part of another."""

    __slots__ = ()

    _public = Tensor


View.__name__ = "Tensor"
Tensor._ordinary, Tensor._viewing = Tensor, View
DIALECTS.add(Tensor)


def offer(name: str, meaning: Any, kind: type = Tensor) -> None:
    """Gives tensors a method or a property. Where plain ones have that name, it means either."""
    owners = [base for base in kind.__mro__ if base not in DIALECTS and name in vars(base)]
    if owners:
        usual = vars(owners[0])[name]
        if isinstance(meaning, property):
            meaning = EitherProperty(usual, meaning)
        elif name.startswith("__") and name not in _CALLED_WITH_KEYWORDS:
            meaning = either_operator(usual, meaning)
        else:
            meaning = Either(usual, meaning)
    setattr(kind, name, meaning)


def fresh(new: Any) -> Any:
    """Changes a tensor that nobody else holds into one of the dialect, and returns it."""
    if (kind := type(new)) is plain.Tensor or kind is views.View:
        new.__class__ = Tensor if kind is plain.Tensor else View
    return new if type(new) in DIALECTS else dialect(new)


_same: Callable[..., Any] = lambda x, _: x  # noqa: E731
SAME = views.Lens(lambda x, _: wrap(value_of(x), x._node), lambda _, new, __: new, _same, True)


def dialect(x: plain.Tensor) -> Any:
    """`x` if it is of the dialect, or else a view of all of it that is. `x` stays as it was."""
    return x if type(x) in DIALECTS else fresh(views.view(x, SAME, None))
