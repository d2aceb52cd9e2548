"""`module._modules` and its like: the dicts in which PyTorch keeps members, as live views."""

from collections.abc import Callable, Iterator, MutableMapping
from typing import Any

from pullback.nn import members
from pullback.nn.hooks import HookHandle, hooks_of
from pullback.nn.parameter import Parameter


class _Table(MutableMapping[Any, Any]):
    def __init__(
        self,
        module: Any,
        read: Callable[..., Any],
        put: Callable[..., Any],
        drop: Callable[..., Any],
    ) -> None:
        self._module, self._read, self._put, self._drop = module, read, put, drop

    def copy(self) -> dict[Any, Any]:
        members.watch(self._module)
        return self._read(self._module)

    def __getitem__(self, key: Any) -> Any:
        return self.copy()[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._put(self._module, key, value)

    def __delitem__(self, key: Any) -> None:
        if key not in self.copy():
            raise KeyError(key)
        self._drop(self._module, key)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.copy())

    def __reversed__(self) -> Iterator[Any]:
        return reversed(self.copy())

    def __len__(self) -> int:
        return len(self.copy())

    def keys(self) -> Any:
        return self.copy().keys()

    def values(self) -> Any:
        return self.copy().values()

    def items(self) -> Any:
        return self.copy().items()

    def __repr__(self) -> str:
        return repr(self.copy())


def _table(*ways: Callable[..., Any]) -> Any:
    """A property for the table that these functions read, put into and drop from."""

    def replace(module: Any, items: Any) -> None:
        new, table = dict(items), _Table(module, *ways)
        table.clear()
        table.update(new)

    return property(lambda module: _Table(module, *ways), replace)


def _of_role(kind: type, role: str) -> Any:
    def read(module: Any) -> dict[str, Any]:
        places, found = module._kept_places, vars(module).items()
        return {k: x for k, x in found if isinstance(x, kind) or places.get(k) == role}

    def put(module: Any, name: str, value: Any) -> None:
        if not isinstance(value, kind):  # such as a tensor with history in a parameter's place
            members.keep_place(module, name, role)
        vars(module)[name] = value

    return _table(read, put, delattr)


def _put_buffer(module: Any, name: str, value: Any) -> None:
    module.register_buffer(name, value, members.buffer_names(module).get(name, True))


MODULES, PARAMETERS = _of_role(members.Holder, "module"), _of_role(Parameter, "parameter")
BUFFERS = _table(
    lambda module: {name: vars(module).get(name) for name in members.buffer_names(module)},
    _put_buffer,
    delattr,
)


def of_hooks(kind: str) -> Any:
    """The property for the hooks of one kind."""
    return _table(
        lambda module: {id(x): x.hook for x in hooks_of(module, kind)},
        lambda module, _, hook: HookHandle(module, kind, hook),
        lambda module, key: next(x for x in hooks_of(module, kind) if id(x) == key).remove(),
    )
