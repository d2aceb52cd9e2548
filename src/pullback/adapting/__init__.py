"""`adapt`: differentiates code that was written for NumPy, `math` and SciPy alone.

`rewriting` puts hooks into a copy of a function's code. `calls` has those hooks, which choose what
is really called: a counterpart from `python` or `libraries`, or the next rewritten function.
`matrices` and `tables` have more of SciPy's. `values` says which of the results are tensors, and
`guards` keeps Python from treating those unlike arrays in silence.
"""

import functools
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any, TypeVar, cast

from pullback.adapting.calls import ORIGINALS, call
from pullback.adapting.values import is_tensor, reaches
from pullback.core.mode import mode
from pullback.staging.discovery.authors import Author, author_of

__all__ = ["adapt"]

T = TypeVar("T")


def adapt(f: T) -> T:
    """A copy of a function, class or module in which NumPy, `math` and SciPy mean Pullback's.

    That holds in everything that it calls, too. The original is not changed. Outside a transform
    and with no tensor in reach, the copy runs the original's code.

    Example:
        >>> import math
        >>> def rotation(angle):
        ...     return np.array([math.cos(angle), math.sin(angle)])
        >>> pb.jacobian(adapt(rotation))(math.pi / 2).round(9).tolist()
        [-1.0, 0.0]
    """
    if isinstance(f, ModuleType):
        return cast(T, f if isinstance(f, _AdaptedModule) else _AdaptedModule(f))
    if isinstance(f, type):
        return cast(T, _adapted_class(f))
    if callable(f):
        return cast(T, _adapted_function(f))
    raise TypeError(
        f"adapt takes a function, a class or a module, not a {type(f).__name__}. For an object, "
        "adapt its class or the method that you call."
    )


def _adapted_function(original: Callable[..., Any]) -> Callable[..., Any]:
    if type(original) is FunctionType and original in ORIGINALS:
        return original

    @functools.wraps(original, updated=("__dict__",) if type(original) is FunctionType else ())
    def adapted(*args: Any, **kwargs: Any) -> Any:
        if mode.scope is not None or reaches([original, *args, *kwargs.values()], is_tensor):
            return call(original, args, kwargs)
        result = original(*args, **kwargs)
        return _adapted_function(result) if type(result) is FunctionType else result

    ORIGINALS[adapted] = original
    return adapted


def _adapted_member(member: Any) -> Any:
    if isinstance(member, staticmethod | classmethod):
        return type(member)(_adapted_function(member.__func__))
    if type(member) is property and member.fget is not None:
        return member.getter(_adapted_function(member.fget))
    return _adapted_function(member) if type(member) is FunctionType else None


# Python calls these on its own account, or to get at the attributes that we look through.
_LEFT_ALONE = (
    "__class_getitem__", "__del__", "__delattr__", "__eq__", "__getattr__", "__getattribute__",
    "__hash__", "__init_subclass__", "__new__", "__setattr__",
)  # fmt: skip


def _adapted_class(original: type) -> type:
    """A subclass with each method adapted, or the class itself if it has none."""
    members = {
        name: _adapted_member(member) if author_of(base) is not Author.PULLBACK else None
        for base in reversed(original.__mro__)
        for name, member in vars(base).items()
    }
    members = {name: x for name, x in members.items() if x is not None and name not in _LEFT_ALONE}
    if not members or issubclass(original, BaseException) or hasattr(original, "__members__"):
        return original
    names = {name: getattr(original, name) for name in ("__module__", "__qualname__", "__doc__")}
    metaclass: Any = type(original)
    return metaclass(original.__name__, (original,), {**members, **names, "__slots__": ()})


class _AdaptedModule(ModuleType):
    """Its functions, classes and modules are adapted. Its variables are the original's."""

    def __init__(self, original: ModuleType) -> None:
        super().__init__(original.__name__, original.__doc__)
        vars(self).update(__wrapped__=original, __adapted__={})

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.__wrapped__, name)
        is_code = isinstance(value, ModuleType | type) or hasattr(value, "__name__")
        if name.startswith("__") or not is_code:
            return value
        if name not in self.__adapted__ or self.__adapted__[name][0] is not value:
            self.__adapted__[name] = value, adapt(value)
        return self.__adapted__[name][1]

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.__wrapped__, name, value)

    def __dir__(self) -> list[str]:
        return dir(self.__wrapped__)
