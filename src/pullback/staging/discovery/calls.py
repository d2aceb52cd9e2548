"""What a call reads of its arguments, if the code that it runs is not watched."""

from __future__ import annotations

import contextvars
import functools
import io
import sys
import weakref
from types import BuiltinFunctionType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from pullback.core.foreign import is_sparse
from pullback.core.interpreter import frames
from pullback.core.live import LiveFloat
from pullback.staging.discovery.authors import WATCHED, Author, author_of, package_of
from pullback.staging.discovery.places import COLLECTIONS, MISSING, is_atom
from pullback.staging.discovery.reads import class_member

if TYPE_CHECKING:
    from pullback.staging.discovery.follower import Follower

# Functions by what they need of their arguments. To leave one out only makes more keys.
_ONLY_TYPES = {
    "isinstance", "issubclass", "type", "callable", "super", "partial", "ref", "shape", "ndim",
    "size", "result_type", "iscomplexobj", "zeros_like", "ones_like", "empty_like",
}  # fmt: skip
_ONLY_ITEMS = {
    "list", "tuple", "dict", "zip", "enumerate", "reversed", "iter", "next", "chain", "product",
    "islice", "pairwise", "SimpleNamespace", "OrderedDict", "deque", "__new__", "__init__",
}  # fmt: skip
_VIEWS = {
    "reshape", "ravel", "transpose", "swapaxes", "moveaxis", "squeeze", "expand_dims", "asarray",
    "broadcast_to", "atleast_1d", "atleast_2d",
}  # fmt: skip
_FILLS = {"append", "appendleft", "add", "insert", "clear", "discard"}
_COMPARES_ITEMS = {"index", "count", "remove", "sort", "__eq__", "__repr__", "__contains__"}
# What an audit must not do twice, and what only an audit can notice.
_WRITES = (
    "write", "send", "save", "dump", "system", "execute", "to_csv", "tofile", "mkdir", "unlink",
)  # fmt: skip
_READS = ("read", "load", "fromfile", "genfromtxt", "now", "today", "stat", "exists", "urandom")
_ASKS = ("get", "recv", "is_", "result", "map", "check_output", "run")  # of other threads
_STARTS = ("submit", "map", "imap", "starmap", "apply", "apply_async", "__init__")  # a worker
_WRITE_TEXT = ("logging", "warnings", "_warnings", "pprint")
_CACHED = type(functools.cache(len))


def call(follower: Follower, op: frames.Instruction) -> None:
    """Notes what the call that is about to be made may read."""
    callee, *args = follower.operands()
    if op.name == "CALL_FUNCTION_EX":
        follower.move(args)
        args = [x for group in args for x in _unpacked(group)]
    callee, args = _unwrapped(follower, callee, args)
    who = author_of(callee)
    if who is Author.PULLBACK:
        is_blind = getattr(callee, "__name__", "") in _ONLY_TYPES
        return follower.hand_over([] if is_blind else args)
    name, package = str(getattr(callee, "__name__", "")), package_of(callee)
    if who in WATCHED and (package != "logging" or name.startswith(("get", "is", "_"))):
        return None
    first = args[0] if args else None
    is_method = not name.startswith("__") and hasattr(type(first), name)
    who = author_of(type(first)) if is_method and package == "builtins" else who
    if who is Author.OUTPUT or package == "logging" or callee is print:
        if name.startswith("recv") or (name.startswith("get") and hasattr(type(first), "put")):
            follower.refuse_next(first)
        return _output(follower, op, name, args, callee is print or package in _WRITE_TEXT)
    if isinstance(first, io.IOBase) and name.startswith(("write", "flush")):
        return _output(follower, op, name, args, is_text=True)
    if package == "builtins" and _reads_one_place(follower, op, name, args):
        return None
    if isinstance(callee, (_CACHED, weakref.ref)) or type(first) is contextvars.ContextVar:
        return _look_up(follower, op, callee, args)
    if name in _ONLY_TYPES and package in ("builtins", "functools", "weakref", "numpy"):
        follower.watcher.needs_plain_floats |= callee is type and type(first) is LiveFloat
        follower.watcher.typed.update([id(first)] if name in ("isinstance", "type") else [])
        return follower.reads.class_of(first)
    is_tuple = isinstance(callee, type) and issubclass(callee, tuple) and callee is not tuple
    if is_tuple or (name in _ONLY_ITEMS and package != "numpy"):
        return follower.move([] if is_tuple else args)
    if name in _VIEWS and isinstance(first, np.ndarray):
        return follower.take_view(first, args[1:])
    watcher = follower.watcher
    watcher.has_output |= name.startswith(_WRITES) and not name.endswith("dumps")
    watcher.reads_the_world |= follower.is_users and (package == "time" or name.startswith(_READS))
    shared = (np.random.random.__self__,) if package == "scipy" else ()
    is_ours = package in ("numpy", "_operator") or type(callee) is np.ufunc
    is_ours |= name == "dot" and is_sparse(type(first))  # which is only `@`
    return follower.hand_over([callee, *args], shared, opens_objects=True, takes_operands=is_ours)


def _unpacked(group: Any) -> Any:
    if isinstance(group, dict):
        return group.values()
    return group if isinstance(group, COLLECTIONS) else [group]


def _unwrapped(follower: Follower, callee: Any, args: list[Any]) -> tuple[Any, list[Any]]:
    """The function that will run, and its arguments with `self` among them."""
    while True:
        kind = type(callee)
        if kind is MethodType:
            callee, args = callee.__func__, [callee.__self__, *args]
        elif kind is functools.partial:
            follower.move([callee.keywords])
            callee, args = callee.func, [*callee.args, *args, *callee.keywords.values()]
        elif kind in (BuiltinFunctionType, MethodWrapperType):
            is_method = not isinstance(callee.__self__, ModuleType | type | None)
            return callee, [callee.__self__, *args] if is_method else args
        elif type(method := class_member(kind, "__call__")) is FunctionType:
            callee, args = method, [callee, *args]
        elif issubclass(kind, type):
            for name in ("__init__", "__new__"):
                follower.reads.read(follower.reads.member(callee, name))
            start = class_member(callee, "__init__")
            if type(start) is not FunctionType:
                start = getattr(class_member(callee, "__new__"), "__func__", None)
            is_python = type(start) is FunctionType and author_of(start) is not Author.UNWATCHED
            bases = (base for base in callee.__mro__ if author_of(base) not in WATCHED)
            return start if is_python else next(bases), args
        else:
            return callee, args


def _reads_one_place(follower: Follower, op: frames.Instruction, name: str, args: Any) -> bool:
    """Notes a call of a built-in that stands for one instruction, as `getattr` does."""
    reads, (first, second, third, *_) = follower.reads, [*args, MISSING, MISSING, MISSING]
    is_collection = issubclass(type(first), COLLECTIONS)
    is_outside = reads.label(first) is not None
    if name in ("getattr", "hasattr", "__getattribute__") and type(second) is str:
        follower.load_attribute(first, second)
    elif name in ("setattr", "delattr", "__setattr__", "__delattr__") and type(second) is str:
        follower.store_attribute(first, second, third)
    elif name == "vars" and args:
        follower.load_attribute(first, "__dict__")
    elif name in ("vars", "locals", "eval", "exec"):
        function = frames.function_of(follower.frame)
        for variable, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            if id(cell) in reads.outside:
                reads.read(reads.note(cell, "attribute", "cell_contents", variable))
    elif name in ("len", "__len__"):
        follower.measure(first)
    elif name == "id":
        reads.fixed.add(id(first))
    elif not (is_collection and hasattr(type(first), name)) or name in _COMPARES_ITEMS:
        return False
    elif name in ("get", "__getitem__"):
        follower.load_item(first, second)
    elif name == "__setitem__":
        follower.store_item(first, second, third)
    else:
        if is_outside:
            saved = reads.collection(first)
            saved.library = follower.library or saved.library
            if name in _FILLS or name in ("extend", "update"):
                follower.watcher.host_tape.forget_text(follower.frame.f_code.co_filename, op.lines)
            else:
                reads.whole(first)
        follower.move([] if name in _FILLS or name in ("setdefault", "pop") else args[1:])
    return True


def _output(
    follower: Follower, op: frames.Instruction, name: str, args: list[Any], is_text: bool
) -> None:
    """Text for people does not reach the result, so what it is made from is no key."""
    watcher, host = follower.watcher, follower.watcher.host_tape
    is_print = name == "print"
    watcher.has_output |= not is_print or any(
        isinstance(x, io.IOBase) and x not in (sys.stdout, sys.stderr) for x in args
    )
    if not is_text:
        watcher.reads_the_world |= follower.is_users and name.startswith(_ASKS)
        runs = name in _STARTS and any(map(callable, args))
        return follower.hand_over(
            args, opens_objects=runs, runs_functions=runs, takes_operands=False
        )
    start, file = len(host.steps), follower.frame.f_code.co_filename
    follower.is_muted = True
    follower.after.append(lambda _: host.forget_text(file, op.lines, start))
    return None


def _look_up(follower: Follower, op: frames.Instruction, callee: Any, args: list[Any]) -> None:
    """A cached function, a weak reference or a context variable: each call asks it again."""
    reads = follower.reads
    if args and type(args[0]) is contextvars.ContextVar:
        variable = args[0]
        reads.read(reads.note(variable.get, "call", (), f"the context variable {variable.name}"))
        return
    label = reads.label(callee)
    is_plain = op.name == "CALL" and all(is_atom(x) or reads.label(x) is not None for x in args)

    def after(has_result: bool) -> None:
        if has_result:
            reads.reach(follower.result(), f"the result of {label}")
            if is_plain and (follower.is_users or not args):
                reads.read(reads.note(callee, "call", tuple(args), f"the result of {label}"))

    if label is not None:
        follower.after.append(after)
