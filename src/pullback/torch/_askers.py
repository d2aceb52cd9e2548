"""The rule of the dialect: what an attribute of its tensors means depends on who asks for it.

Pullback's and NumPy's own code is written in NumPy's spellings, and always gets those. All other
code gets PyTorch's. So a tensor of the dialect can go anywhere that a plain one can, as it is.
"""

import sys
from collections.abc import Callable
from typing import Any

_frame = sys._getframe


class _Modules(dict[Any, bool]):
    """For each module's name, whether its code means PyTorch's spellings."""

    def __missing__(self, name: Any) -> bool:
        self[name] = str(name).partition(".")[0] not in ("pullback", "numpy")
        return self[name]


MEANS_TORCH = _Modules()


def speak_torch(module: str) -> None:
    """Gives one of Pullback's own modules PyTorch's meanings: `speak_torch(__name__)`."""
    MEANS_TORCH[module] = True


def asker() -> Any:
    """The module of the code that called the function that calls this."""
    return _frame(2).f_globals.get("__name__")


class Either:
    """A method or a property with two meanings. The code that fetches it decides."""

    def __init__(self, numpy: Any, torch: Any) -> None:
        self.numpy, self.torch, self.__doc__ = numpy, torch, torch.__doc__

    def __get__(self, tensor: Any, kind: type | None = None) -> Any:
        meaning = self.torch if MEANS_TORCH[_frame(1).f_globals.get("__name__")] else self.numpy
        return meaning.__get__(tensor, kind)


class EitherProperty(Either):
    """One that can be set too."""

    def __set__(self, tensor: Any, value: Any) -> None:
        meaning = self.torch if MEANS_TORCH[_frame(1).f_globals.get("__name__")] else self.numpy
        meaning.__set__(tensor, value)


def either_operator(numpy: Callable[..., Any], torch: Callable[..., Any]) -> Callable[..., Any]:
    """The same for an operator, which is called where it is fetched. A function is quicker."""

    def operator(*operands: Any) -> Any:
        return (torch if MEANS_TORCH[_frame(1).f_globals.get("__name__")] else numpy)(*operands)

    return operator
