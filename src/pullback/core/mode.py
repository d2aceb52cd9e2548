"""What is switched on in this thread: gradients, a capture, a transform."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable, Generator, Sequence
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, TypeVar, cast

from pullback.core import pandas_products

if TYPE_CHECKING:
    from pullback.core.capture import Capture
    from pullback.core.primitive import Primitive
    from pullback.core.tape import Node
    from pullback.core.tensor import Tensor

P = ParamSpec("P")
R = TypeVar("R")


class Scope:
    """One call of an outermost transform. Tensors remember the scope that made them."""

    __slots__ = ("used_outside_tensor",)

    def __init__(self) -> None:
        self.used_outside_tensor = False
        pandas_products.wrap_if_loaded()


# Stands for the scope of a tensor that came from parameters but has no history to show for it, as
# `p > 0` does. A static graph refuses such a tensor, since it could not follow their updates.
FROM_PARAMETERS = Scope()


class Observer(Protocol):
    """Sees every eager step of the forward and backward passes."""

    def forward(
        self, primitive: Primitive, args: Sequence[Any], out: Any, node: Node | None
    ) -> None: ...

    def backward(self, node: Node, cotangent: Any, gradients: Sequence[Any]) -> None: ...

    def call(self, function: Callable[..., R], args: Any, kwargs: dict[str, Any]) -> R:
        """Makes a call of a public function."""
        ...


class Sharing(Protocol):
    """A data-parallel step, which combines each backward pass's gradients with other ranks'."""

    weight: Tensor  # this rank's share of the batch

    def gradients(self, found: dict[Tensor, Tensor]) -> dict[Tensor, Tensor]: ...

    def total(self, tree: Any) -> Any:
        """The sum of these arrays over all ranks."""

    def average(self, tree: Any) -> Any:
        """Their mean, in which each rank counts by its weight."""


class Casting(Protocol):
    """An `autocast` region, which chooses the dtypes that some functions compute in."""

    def call(self, function: Callable[..., R], args: Any, kwargs: dict[str, Any]) -> R:
        """Makes a call of a public function."""
        ...


class _Mode(threading.local):
    def __init__(self) -> None:
        self.grad = True
        self.capture: Capture | None = None
        self.scope: Scope | None = None
        self.observer: Observer | None = None
        self.sharing: Sharing | None = None
        self.casting: Casting | None = None
        self.differentiating = False  # a derivative rule is running


mode = _Mode()


class setting:
    """Sets fields of `mode` for a `with` block, or for each call of a decorated function."""

    def __init__(self, **fields: Any) -> None:
        self._fields = fields
        self._saved: list[dict[str, Any]] = []

    def __enter__(self) -> None:
        current = mode.__dict__
        saved = {}
        for name in self._fields:  # a comprehension would be a call, before Python 3.12
            saved[name] = current[name]
        self._saved.append(saved)
        current.update(self._fields)

    def __exit__(self, *exception: object) -> None:
        mode.__dict__.update(self._saved.pop())

    def __call__(self, function: Callable[P, R]) -> Callable[P, R]:
        @functools.wraps(function)
        def decorated(*args: P.args, **kwargs: P.kwargs) -> R:
            with setting(**self._fields):
                return function(*args, **kwargs)

        @functools.wraps(function)
        def generating(*args: P.args, **kwargs: P.kwargs) -> Any:
            return (yield from self._resuming(cast(Any, function(*args, **kwargs))))

        return generating if inspect.isgeneratorfunction(function) else decorated

    def _resuming(self, generator: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """The fields are set while the generator's body runs, and not between its items."""
        resume = functools.partial(generator.send, None)
        while True:
            try:
                with setting(**self._fields):
                    item = resume()
            except StopIteration as stop:
                return stop.value
            try:
                resume = functools.partial(generator.send, (yield item))
            except BaseException as error:  # closing too
                resume = functools.partial(generator.throw, error)


def suspended(**fields: Any) -> setting:
    """A region that no capture, transform or observer around it sees. It may set other fields."""
    return setting(capture=None, scope=None, observer=None, **fields)


class _GradMode(setting):
    def __new__(cls, function: Callable[..., Any] | None = None) -> Any:
        """As a decorator it needs no parentheses."""
        return super().__new__(cls) if function is None else cls()(function)


class no_grad(_GradMode):
    """Records no history inside a `with` block or a decorated function."""

    def __init__(self) -> None:
        super().__init__(grad=False)


class enable_grad(_GradMode):
    """Records history again inside a `no_grad` region."""

    def __init__(self) -> None:
        super().__init__(grad=True)


def is_grad_enabled() -> bool:
    """Whether operations on this thread record their history."""
    return mode.grad
