"""Modules that hold other modules or parameters, in a list or under keys."""

from __future__ import annotations

import operator
from collections import OrderedDict
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Self

from pullback.nn.members import members, move_to_end, note_listing, register
from pullback.nn.module import Module
from pullback.nn.parameter import Parameter
from pullback.printing.text import printable


class _Container(Module):
    """Keeps its items as attributes, so that the walks of `Module` find them."""

    _kind: type = Module

    def _items(self) -> dict[str, Any]:
        """The items. A name that was given None, or set to it, keeps its place."""
        empty = {} if isinstance(self, Sequential) else self._kept_places
        found = members(self, object if empty else self._kind)
        if not empty:
            return found
        role = "parameter" if self._kind is Parameter else "module"
        return {
            name: x
            for name, x in found.items()
            if isinstance(x, self._kind) or (x is None and empty.get(name) == role)
        }

    def _checked(self, item: Any) -> Any:
        if item is None and not isinstance(self, Sequential):
            return None
        if self._kind is Parameter and not isinstance(item, Parameter | Module):
            return self._own_class(Parameter)(item)
        if not isinstance(item := self._as_member(item), self._kind):
            raise TypeError(
                f"{type(self).__name__} holds {self._kind.__name__}s, not a {type(item).__name__}."
            )
        return item

    def _put(self, name: str, item: Any) -> None:
        register(self, name, self._checked(item), self._kind)

    def __len__(self) -> int:
        return len(self._items())

    def extra_repr(self) -> str:
        shown = [(printable(name), x) for name, x in members(self, Parameter).items()]
        return "\n".join(f"({name}): Parameter {x.dtype}{list(x.shape)}" for name, x in shown)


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
        return iter(self._listed())

    def _listed(self) -> dict[str, Any]:
        note_listing(self, [self])
        return self._items()

    def __contains__(self, key: str) -> bool:
        return key in self._items()

    def __getitem__(self, key: str) -> Any:
        return self._items()[key]

    def __setitem__(self, key: str, item: Any) -> None:
        self._put(key, item)

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def keys(self) -> KeysView[str]:
        """The keys, in order."""
        return self._listed().keys()

    def values(self) -> ValuesView[Any]:
        """The items, in that order."""
        return self._listed().values()

    def items(self) -> ItemsView[str, Any]:
        """Each key with its item."""
        return self._listed().items()

    def update(self, items: Any) -> None:
        """Adds the items of a mapping, or pairs of key and item."""
        pairs = dict(items)
        added = [key for key in pairs if key not in vars(self)]
        for key, item in pairs.items():
            self._put(key, item)
        is_plain = isinstance(items, Mapping) and not isinstance(items, OrderedDict)
        if is_plain and self._kind is Parameter and added != sorted(added):
            for key in sorted(added):
                move_to_end(self, key)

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
            return self._own_class(Sequential)(dict(list(self._items().items())[index]))
        return super().__getitem__(index)

    def __mul__(self, times: int) -> Sequential:
        return self._own_class(Sequential)(*list(self) * times)

    __rmul__ = __mul__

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
    """A dict of parameters that are trained and saved.

    As in PyTorch, the keys of a plain dict are added in sorted order.
    """

    _kind = Parameter

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self.update(parameters or {})
