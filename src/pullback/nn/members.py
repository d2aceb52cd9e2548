"""A module's members: how they are kept, in which order, and the walks over their tree.

These are functions and not methods, so that no attribute of a user's module can get in their way.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from pullback.core.mode import mode
from pullback.core.released_order import note_listed
from pullback.core.tensor import Tensor, as_tensor
from pullback.nn.parameter import Buffer, Parameter


class Holder:
    """Keeps parameters, buffers and submodules as ordinary attributes, in PyTorch's order.

    There a name takes its place when it first holds a member, or is registered as None.
    """

    _kept_places: Mapping[str, str] = {}  # the names that are None and keep a place, and for what
    _may_hide = False  # whether a plain container may hold parameters that are not listed
    _first_set: tuple[str, ...] = ()  # the names in their first order, once any has moved

    def __setattr__(self, name: str, value: Any) -> None:
        old, role = self.__dict__.get(name), _role(value)
        if isinstance(old, Parameter) and not isinstance(value, Parameter | None):
            raise TypeError(
                f"{type(self).__name__}.{name} is a parameter, and a {type(value).__name__} in "
                f"its place would not be trained. Write .{name}.data = value to change its "
                "numbers, or assign an nn.Parameter."
            )
        if role:
            _forget_buffer(self, name)
            if name in self.__dict__ and role != (_role(old) or self._kept_places.get(name)):
                move_to_end(self, name)
        elif value is None:
            if _role(old):
                keep_place(self, name, _role(old))
        elif isinstance(value, Buffer) and value is not old:
            declare_buffer(self, name, value.persistent)
        elif name in buffer_names(self):
            value = as_tensor(value)
        object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        _forget_buffer(self, name)
        if name in self._first_set:
            self._first_set = tuple(x for x in self._first_set if x != name)
        if name in self._kept_places:
            self._kept_places = {k: role for k, role in self._kept_places.items() if k != name}

    def _as_member(self, value: Any) -> Any:
        """What is kept when this is given as a member."""
        return value

    def _parameter_orders(self) -> tuple[list[Tensor], list[Tensor]]:
        """Its parameters as it lists them now, and as version 0.1.0 did."""
        now = [x for _, owner in descend(self) for x in members(owner, Parameter).values()]
        return list(dict.fromkeys(now)), list(dict.fromkeys(_as_first_set(self, ())))


class Slot(NamedTuple):
    """A parameter or buffer, and where it is kept."""

    path: str
    owner: Any
    name: str
    tensor: Tensor


def _role(value: Any) -> str:
    if isinstance(value, Parameter):
        return "parameter"
    return "module" if isinstance(value, Holder) else ""


def keep_place(module: Holder, name: str, role: str) -> None:
    """Lets a name that is None keep its place for a "parameter" or a "module"."""
    module._kept_places = {**module._kept_places, name: role}


def _first_order(module: Holder) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*module._first_set, *vars(module)]))


def move_to_end(module: Holder, name: str) -> None:
    """Makes a member the last, and remembers the order before."""
    module._first_set = _first_order(module)
    vars(module)[name] = vars(module).pop(name)


def _as_first_set(module: Holder, above: tuple[int, ...]) -> Iterator[Tensor]:
    values, above = [vars(module).get(x) for x in _first_order(module)], (*above, id(module))
    yield from (x for x in values if isinstance(x, Parameter))
    for child in values:
        if isinstance(child, Holder) and id(child) not in above:
            yield from _as_first_set(child, above)


def note_listing(root: Holder, listed: list[Any]) -> None:
    """Tells optimizers of a listing from these modules, if their order is not the released one."""
    if any(module._first_set for module in listed):
        note_listed(root)


def buffer_names(module: Holder) -> Mapping[str, bool]:
    """Each buffer's name, and whether it is saved. The dict is replaced and never changed."""
    return vars(module).get("_buffers", {})


def declare_buffer(module: Holder, name: str, persistent: bool) -> None:
    vars(module)["_buffers"] = {**buffer_names(module), name: persistent}


def _forget_buffer(module: Holder, name: str) -> None:
    if name in (names := buffer_names(module)):
        vars(module)["_buffers"] = {key: saved for key, saved in names.items() if key != name}


def register(module: Holder, name: str, value: Any, kind: type) -> None:
    """Sets a member of this type, or None, under any name."""
    if not isinstance(value := module._as_member(value), kind | None):
        raise TypeError(f"{name!r} must be a {kind.__name__}, not a {type(value).__name__}.")
    if not isinstance(name, str) or not name or "." in name:
        raise KeyError(f"A member's name is a string with no dot in it, not {name!r}.")
    if hasattr(type(module), name):
        raise KeyError(f"{type(module).__name__} already has an attribute {name!r}.")
    if value is None and kind is not Tensor:
        keep_place(module, name, "parameter" if kind is Parameter else "module")
    setattr(module, name, value)


def watch(module: Holder) -> None:
    """Tells an open capture that what it records depends on this module's attributes."""
    if mode.capture is not None:
        mode.capture.watch(module)


def members(module: Holder, kind: type = Holder) -> dict[str, Any]:
    """The attributes of this type; by default the submodules."""
    watch(module)
    return {name: value for name, value in vars(module).items() if isinstance(value, kind)}


def own_tensors(module: Holder) -> list[tuple[str, Tensor]]:
    """The module's own parameters, and then its buffers."""
    parameters = members(module, Parameter)
    buffers = [(x, vars(module).get(x)) for x in buffer_names(module) if x not in parameters]
    return [*parameters.items(), *((name, x) for name, x in buffers if x is not None)]


def join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def distinct(pairs: list[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """The first pair for each member."""
    first: dict[int, tuple[str, Any]] = {}
    for pair in pairs:
        first.setdefault(id(pair[1]), pair)
    return iter(first.values())


def children(module: Holder) -> list[Any]:
    """The modules directly below this one, each once."""
    return [child for _, child in distinct(list(members(module).items()))]


def descend(
    module: Holder, path: str = "", above: tuple[int, ...] = ()
) -> Iterator[tuple[str, Any]]:
    yield path, module
    above = (*above, id(module))
    for name, child in members(module).items():
        if id(child) not in above:  # a module may refer back to one that holds it
            yield from descend(child, join(path, name), above)


def whole_tree(module: Holder, prefix: str = "") -> list[tuple[str, Any]]:
    """This module and all below it. A shared one appears under each of its names."""
    found = list(descend(module, prefix))
    _check_nothing_is_hidden(found)
    return found


def slots(owners: list[tuple[str, Any]]) -> list[Slot]:
    """Every parameter and buffer that these modules hold themselves."""
    return [
        Slot(join(path, name), owner, name, tensor)
        for path, owner in owners
        for name, tensor in own_tensors(owner)
    ]


_PLAIN = (list, tuple, dict, set)


def _loose_tensors(value: Any, seen: set[int]) -> Iterator[Tensor]:
    """The parameters and buffers that can be reached from a plain container."""
    if id(value) in seen:
        return
    if isinstance(value, Parameter):
        yield value
    elif isinstance(value, Holder):
        yield from (x for _, owner in descend(value) for _, x in own_tensors(owner))
    elif isinstance(value, _PLAIN):
        seen.add(id(value))
        for item in value.values() if isinstance(value, dict) else value:
            yield from _loose_tensors(item, seen)


def _check_nothing_is_hidden(modules: list[tuple[str, Any]]) -> None:
    """Raises if a plain container holds a parameter that the tree does not list."""
    loose = [
        (join(path, name), value, tensor)
        for path, module in modules
        if not module._may_hide
        for name, value in vars(module).items()
        if isinstance(value, _PLAIN)
        for tensor in _loose_tensors(value, set())
    ]
    listed = {x for _, module in modules for _, x in own_tensors(module)} if loose else ()
    for path, container, tensor in loose:
        if tensor not in listed:
            kind = "Dict" if isinstance(container, dict) else "List"
            raise TypeError(
                f"The attribute {path!r} is a plain {type(container).__name__}, so the parameters "
                f"in it would be neither trained nor saved. Write nn.Module{kind}(...) for "
                f"modules, or nn.Parameter{kind}(...) for parameters."
            )
