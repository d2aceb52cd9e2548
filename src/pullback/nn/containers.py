"""Modules that hold other modules or parameters, in a list or under keys."""

from __future__ import annotations

import operator
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Self

from pullback.nn.module import Module
from pullback.nn.parameter import Parameter


class _Container(Module):
    """Keeps its items as attributes, so that the walks of `Module` find them."""

    _kind: type = Module

    def _items(self) -> dict[str, Any]:
        return self._members(self._kind)

    def _checked(self, item: Any) -> Any:
        if self._kind is Parameter and not isinstance(item, Parameter | Module):
            return Parameter(item)
        if not isinstance(item, self._kind):
            raise TypeError(
                f"{type(self).__name__} holds {self._kind.__name__}s, not a {type(item).__name__}."
            )
        return item

    def _put(self, name: str, item: Any) -> None:
        self._register(name, self._checked(item), self._kind)

    def __len__(self) -> int:
        return len(self._items())

    def extra_repr(self) -> str:
        parameters = self._members(Parameter).items()
        return "\n".join(f"({name}): Parameter {x.dtype}{list(x.shape)}" for name, x in parameters)


class _List(_Container):
    def __iter__(self) -> Iterator[Any]:
        return iter(self._items().values())

    def _name(self, index: int) -> str:
        names = list(self._items())
        if not -len(names) <= operator.index(index) < len(names):
            raise IndexError(f"index {index} is out of range for {len(names)} items")
        return names[index]

    def _with(self, items: Iterable[Any]) -> Self:
        return type(self)().extend(items)

    def _renumber(self, items: list[Any]) -> None:
        for name in self._items():
            delattr(self, name)
        self.extend(items)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._with(list(self)[index])
        return getattr(self, self._name(index))

    def __setitem__(self, index: int, item: Any) -> None:
        self._put(self._name(index), item)

    def __delitem__(self, index: int | slice) -> None:
        items = list(self)
        del items[index]
        self._renumber(items)

    def __add__(self, other: Iterable[Any]) -> Self:
        return self._with([*self, *other])

    def __iadd__(self, other: Iterable[Any]) -> Self:
        return self.extend(other)

    def append(self, item: Any) -> Self:
        """Adds one item at the end."""
        return self.extend([item])

    def extend(self, items: Iterable[Any]) -> Self:
        """Adds these items at the end."""
        number = sum(isinstance(item, self._kind) for item in vars(self).values())
        for item in [self._checked(item) for item in items]:
            while str(number) in self.__dict__:
                number += 1
            self._put(str(number), item)
        return self

    def insert(self, index: int, item: Any) -> Self:
        """Adds one item before this position."""
        items = list(self)
        items.insert(index, self._checked(item))
        self._renumber(items)
        return self

    def pop(self, index: int = -1) -> Any:
        """Removes one item and returns it."""
        item = self[index]
        del self[index]
        return item


class _Dict(_Container):
    def __iter__(self) -> Iterator[str]:
        return iter(self._items())

    def __contains__(self, key: str) -> bool:
        return key in self._items()

    def __getitem__(self, key: str) -> Any:
        return self._items()[key]

    def __setitem__(self, key: str, item: Any) -> None:
        self._put(key, item)

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def keys(self) -> KeysView[str]:
        """The keys, in the order in which they were added."""
        return self._items().keys()

    def values(self) -> ValuesView[Any]:
        """The items, in that order."""
        return self._items().values()

    def items(self) -> ItemsView[str, Any]:
        """Each key with its item."""
        return self._items().items()

    def update(self, items: Any) -> None:
        """Adds the items of a mapping, or pairs of key and item."""
        for key, item in dict(items).items():
            self._put(key, item)

    def pop(self, key: str) -> Any:
        """Removes one item and returns it."""
        item = self[key]
        delattr(self, key)
        return item

    def clear(self) -> None:
        """Removes all items."""
        for key in self._items():
            delattr(self, key)


class Sequential(_List):
    """Calls its modules in turn, each on the result of the one before.

    One dict of modules gives them names instead of numbers.
    """

    def __init__(self, *modules: Module | Mapping[str, Module]) -> None:
        super().__init__()
        if len(modules) == 1 and isinstance(modules[0], Mapping):
            for name, module in modules[0].items():
                self._put(name, module)
        else:
            self.extend(modules)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):  # a part keeps its names, and so its state's keys
            return Sequential(dict(list(self._items().items())[index]))
        return super().__getitem__(index)

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input


class ModuleList(_List):
    """A list of modules whose parameters are trained and saved."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(() if modules is None else modules)


class ParameterList(_List):
    """A list of parameters that are trained and saved."""

    _kind = Parameter

    def __init__(self, values: Iterable[Any] | None = None) -> None:
        super().__init__()
        self.extend(() if values is None else values)


class ModuleDict(_Dict):
    """A dict of modules whose parameters are trained and saved."""

    def __init__(self, modules: Any = None) -> None:
        super().__init__()
        self.update(modules or {})


class ParameterDict(_Dict):
    """A dict of parameters that are trained and saved."""

    _kind = Parameter

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self.update(parameters or {})
