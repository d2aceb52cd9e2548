"""What adapted code calls in place of each thing that it names."""

import functools
import itertools
import weakref
from collections.abc import Callable
from inspect import getattr_static
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any, cast

import numpy as np

from pullback import ops
from pullback.adapting import guards, libraries, python
from pullback.adapting.rewriting import Hooks, rewritten
from pullback.adapting.values import demoted, holds, is_live, promoted, reaches
from pullback.core.foreign import is_sparse
from pullback.core.mode import mode
from pullback.core.tensor import Tensor
from pullback.ops.numpy_api.conversions import is_tracked
from pullback.staging.discovery.authors import Author, author_of, package_of
from pullback.transforms.boundary import map_tensors

Function = Callable[..., Any]

# What `adapt` has returned, with its original.
ORIGINALS: weakref.WeakKeyDictionary[Function, Function] = weakref.WeakKeyDictionary()
_COPIES: weakref.WeakKeyDictionary[FunctionType, FunctionType] = weakref.WeakKeyDictionary()

_CALL_THEIR_ARGUMENT = (
    map, filter, functools.reduce, itertools.accumulate, itertools.starmap, np.apply_along_axis,
    np.fromfunction, np.piecewise,
)  # fmt: skip
_NUMERICAL = ("colorsys", "matplotlib", "numpy", "scipy", "statistics")
_NUMPY_OBJECTS = (np.ndarray, np.ufunc, np.random.Generator, np.random.RandomState)
_IN_PLACE = ("iadd", "isub", "imul", "itruediv")
_CACHED = type(functools.cache(len))


def counterpart(package: str, callee: Any, *args: Any) -> Any:
    """What code of that package calls instead, given these arguments. Often the callee itself."""
    kind = type(callee)
    if kind is FunctionType and callee in ORIGINALS:
        return counterpart(package_of(callee), ORIGINALS[callee], *args)
    if kind is functools.partial:
        inner = counterpart(package, callee.func, *callee.args, *args, callee.keywords)
        return callee if inner is callee.func else kind(inner, *callee.args, **callee.keywords)
    if kind is MethodType and not _is_known_as_a_whole(callee.__self__):
        inner = counterpart(package, callee.__func__, callee.__self__, *args)
        return callee if inner is callee.__func__ else MethodType(inner, callee.__self__)
    if kind is _CACHED or hasattr(kind, "py_func") or hasattr(kind, "nopython_signatures"):
        inner = getattr(callee, "py_func", None) or callee.__wrapped__
        return counterpart(package, inner, *args) if holds(args) else callee
    if kind.__name__ == "fortran":
        return functools.partial(libraries.of_fortran, callee) if holds(args) else callee
    if kind is np.vectorize:
        return functools.partial(_vectorized, callee) if holds(args, is_tracked) else callee
    return _of_library(callee, args) or _of_python_code(package, callee, args)


def _is_known_as_a_whole(owner: Any) -> bool:
    """Whether we choose by the object and its method together."""
    return package_of(type(owner)) == "scipy" or type(owner) in _NUMPY_OBJECTS


def _of_library(callee: Any, args: tuple[Any, ...]) -> Function | None:
    """Ours for a function of Python's, NumPy's or SciPy's."""
    if not (callable(callee) and type(callee).__hash__):
        return None
    owner = getattr(callee, "__self__", None)
    if isinstance(owner, dict) and getattr(callee, "__name__", "") == "get" and holds(args[:1]):
        return lambda key, *default: callee(guards.as_key(key, owner), *default)
    home = package_of(type(owner) if isinstance(owner, _NUMPY_OBJECTS) else callee)
    if type(callee) is np.ufunc and getattr(np, callee.__name__, None) is not callee:
        home = "scipy"
    if type(callee) in (BuiltinFunctionType, FunctionType, type) and callee in python.COUNTERPARTS:
        if holds(args) or (callee in python.OF_ITEMS and args and not np.isscalar(args[0])):
            return python.COUNTERPARTS[callee]
        if home == "math" and any(map(is_live, args)):
            return functools.partial(_on_every_call, callee)
        return None
    calls_back = holds(args, _is_function)
    ours = None
    if home == "numpy":
        ours = libraries.of_numpy(callee, args)
    elif home == "scipy":
        ours = libraries.of_scipy(callee, args, calls_back)
        if calls_back and not ours:
            _refuse_search(callee, args)
    if calls_back and (
        ours or home == "pullback" or any(callee is f for f in _CALL_THEIR_ARGUMENT)
    ):
        return functools.partial(_with_adapted_arguments, ours or callee)
    return ours


def _of_python_code(package: str, callee: Any, args: tuple[Any, ...]) -> Any:
    """The rewritten function, method, constructor or callable object, or else the callee."""
    kind = type(callee)
    if kind is FunctionType:
        return _copy(callee) if _is_followed(package, callee, args) else callee
    if type(inner := getattr(callee, "_implementation", None)) is FunctionType:  # NumPy's
        return _copy(inner) if holds(args, is_tracked) else callee
    if kind is MethodType:
        inner = _of_python_code(package, callee.__func__, (callee.__self__, *args))
        return callee if inner is callee.__func__ else MethodType(inner, callee.__self__)
    if type(method := getattr_static(kind, "__call__", None)) is FunctionType:
        inner = counterpart(package, method, callee, *args)
        return callee if inner is method else MethodType(inner, callee)
    if isinstance(callee, type) and type(start := callee.__init__) is FunctionType:
        # A dataclass's is generated, but its `__post_init__` is the user's.
        is_users = author_of(callee) is Author.USER and author_of(start) is not Author.PULLBACK
        inner = _copy(cast(FunctionType, start)) if is_users else counterpart(package, start, *args)
        return callee if inner is start else functools.partial(_construct, callee, inner)
    return callee


def _is_followed(package: str, function: FunctionType, args: tuple[Any, ...]) -> bool:
    """The user's code always is. Another package's is when its gradient is needed."""
    who, home = author_of(function), str(function.__globals__.get("__name__")).partition(".")[0]
    is_library = who is Author.LIBRARY or home in _NUMERICAL
    return who is Author.USER or (is_library and (home == package or reaches(args)))


def _copy(function: FunctionType) -> FunctionType:
    package = str(function.__globals__.get("__name__")).partition(".")[0]
    code, copy = rewritten(function.__code__, package, _HOOKS), _COPIES.get(function)
    if code is function.__code__:
        return function
    if copy is None or copy.__code__ is not code:
        copy = FunctionType(
            code, function.__globals__, function.__name__, None, function.__closure__
        )
        _COPIES[function] = copy
    copy.__defaults__, copy.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    return copy


def _construct(kind: Any, start: Function, /, *args: Any, **kwargs: Any) -> Any:
    made = kind.__new__(kind, *args, **kwargs)
    if isinstance(made, kind):
        (start if type(made) is kind else type(made).__init__)(made, *args, **kwargs)
    return made


def _on_every_call(function: Function, *args: Any) -> Any:
    """`math` on `jit`'s float arguments, which so stay run-time inputs."""
    return next(filter(is_live, args)).tape.run("value", function, *args)


def _refuse_search(callee: Any, args: tuple[Any, ...]) -> None:
    """The derivative of a search's steps is not that of its solution, and is often zero."""
    is_search = type(callee) is FunctionType and callee.__module__.startswith("scipy.optimize.")
    if is_search and reaches(args):
        raise NotImplementedError(
            f"Pullback cannot differentiate scipy.optimize.{callee.__name__}. Use minimize, "
            "minimize_scalar, least_squares, curve_fit, root or root_scalar."
        )


def _is_function(x: Any) -> bool:
    return callable(x) and not isinstance(x, type) and package_of(x) != "pullback"


def _with_adapted_arguments(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    def convert(x: Any) -> Any:
        if type(x) in (list, tuple) and holds(x, _is_function):
            return type(x)(map(convert, x))
        if (kind := type(x)) is dict and holds(x.values(), _is_function):  # a constraint
            return kind(zip(x, map(convert, x.values())))
        return _deciding(x) if _is_function(x) and not hasattr(x, "forward") else x

    return function(*map(convert, args), **{name: convert(x) for name, x in kwargs.items()})


def _deciding(callee: Function) -> Function:
    @functools.wraps(callee)
    def function(*args: Any, **kwargs: Any) -> Any:
        return call(callee, args, kwargs)

    return function


def call(callee: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Makes a call as adapted code of the callee's own package would."""
    return counterpart(package_of(callee), callee, *args, *kwargs.values())(*args, **kwargs)


def _vectorized(original: np.vectorize, /, *args: Any, **kwargs: Any) -> Any:
    if original.signature or original.excluded:
        raise NotImplementedError("Pullback cannot follow np.vectorize's signature or excluded.")
    arrays = ops.broadcast_arrays(*args, *kwargs.values())
    results = []
    for index in np.ndindex(arrays[0].shape):
        row = tuple(demoted(x[index]) for x in arrays)
        results.append(call(original.pyfunc, row[: len(args)], dict(zip(kwargs, row[len(args) :]))))

    def gather(items: Any, position: int) -> Tensor:
        # As in NumPy, the first result decides the dtype.
        dtype = original.otypes[position] if original.otypes else ops.asarray(items[0]).dtype
        return ops.astype(ops.array(list(items)), dtype).reshape(arrays[0].shape)

    if type(results[0]) is tuple:
        return tuple(gather(items, i) for i, items in enumerate(zip(*results)))
    return gather(results, 0)


class _Answer:
    """Takes an operand's place, and gives a result that is already known to whatever is asked."""

    def __init__(self, result: Any) -> None:
        self.result = result

    def __getattribute__(self, name: str) -> Any:
        return object.__getattribute__(self, "result")

    def __getitem__(self, other: Any) -> Any:
        return self.result

    __add__ = __sub__ = __mul__ = __truediv__ = __pow__ = __getitem__
    __matmul__ = __floordiv__ = __mod__ = __getitem__


@functools.lru_cache(maxsize=4096)
def _defines(kind: type, name: str) -> bool:
    return any(name in vars(base) for base in kind.__mro__ if base.__module__ != "builtins")


def _operator(name: str, left: Any, right: Any) -> Any:
    """Runs the adapted method for `left + right` or `left[right]`, if a class defines one."""
    if name in _IN_PLACE:
        return _in_place(name, left, right)
    if name == "getitem":
        if isinstance(left, dict) and (key := guards.as_key(right, left)) is not right:
            return _Answer(left[key])
        if type(left) is np.ndarray and mode.capture is not None and holds([right], is_tracked):
            return ops.asarray(left)
        if left is np.r_ or left is np.c_:
            ours = ops.r_ if left is np.r_ else ops.c_
            return _Answer(ours[right] if holds([right]) else promoted(left[right]))
    if name == "mod" and type(left) is str and mode.capture is None and holds([right]):
        return _Answer(left % map_tensors(Tensor.numpy, right))  # text has no gradient to lose
    owner, other = left, right
    if isinstance(left, Tensor | int | float) and not isinstance(right, Tensor):
        name, owner, other = f"r{name}", right, left
    if isinstance(owner, Tensor) or not _defines(type(owner), f"__{name}__"):
        return left
    return _by_method(name, owner, other) or left


def _in_place(name: str, left: Any, right: Any) -> Any:
    """The same for `left += right`."""
    if type(left) in (Tensor, np.ndarray, float, int, list, str):
        return left
    if is_sparse(type(left)) and package_of(type(left)) == "scipy":
        if name in ("imul", "itruediv") and isinstance(right, Tensor) and not right.ndim:
            return _Answer(guards.scaled(left, name, right))
    elif _defines(type(left), f"__{name}__"):
        return _by_method(name, left, right) or left
    return left if isinstance(left, Tensor) else _operator(name[1:], left, right)


def _by_method(name: str, owner: Any, *others: Any) -> _Answer | None:
    method = getattr_static(type(owner), f"__{name}__")
    if type(method) is FunctionType and author_of(method) in (Author.USER, Author.LIBRARY):
        inner = counterpart("", method, owner, *others)
        if inner is not method and (result := inner(owner, *others)) is not NotImplemented:
            return _Answer(result)
    return None


def _attribute(name: str, owner: Any) -> Any:
    """Runs the adapted getter, if the attribute is a property."""
    if name == "flags" and isinstance(owner, Tensor):
        return _Answer(guards.Flags())
    if not isinstance(owner, Tensor) and _defines(type(owner), name):
        member: Any = getattr_static(type(owner), name)
        if type(member) is property and package_of(member.fget) not in ("numpy", "scipy"):
            getter = counterpart("", member.fget, owner)
            return owner if getter is member.fget else _Answer(getter(owner))
        if (
            type(member) is functools.cached_property
            and name not in vars(owner)
            and reaches([owner])
        ):
            vars(owner)[name] = call(member.func, (owner,), {})
    return owner


_HOOKS = Hooks(
    call=counterpart,
    operator=_operator,
    attribute=_attribute,
    computed=lambda _, x: promoted(x),
    found=lambda _, x: demoted(x),
    key=lambda _, key, container: guards.as_key(key, container),
    handled=lambda _, kinds, error: guards.handled(kinds, error),
    caught=lambda _, error: guards.caught(error),
    matched=lambda _, kind, subject: python.matched(kind, subject),
)
