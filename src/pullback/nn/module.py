"""Modules: trees of layers, with their parameters and buffers."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from pullback.core.dispatch import find_symbol
from pullback.core.errors import ShapeError
from pullback.core.halves import bfloat16, kind_of
from pullback.core.mode import mode
from pullback.core.tensor import Tensor, as_tensor
from pullback.nn.arguments import parameter_dtype
from pullback.nn.parameter import Entry, Parameter, assign, without_history


class IncompatibleKeys(NamedTuple):
    """What `load_state_dict` could not match."""

    missing_keys: list[str]
    unexpected_keys: list[str]


class Slot(NamedTuple):
    """A parameter or buffer, and where it is kept."""

    path: str
    owner: Module
    name: str
    tensor: Tensor


class HookHandle:
    """Removes a hook, by `remove()` or at the end of a `with` block."""

    def __init__(self, module: Module, kind: str, hook: Callable[..., Any]) -> None:
        self._module, self._kind, self.hook = module, kind, hook
        setattr(module, kind, (*getattr(module, kind), self))

    def remove(self) -> None:
        others = [handle for handle in getattr(self._module, self._kind) if handle is not self]
        setattr(self._module, self._kind, tuple(others))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


class Module:
    """A function with parameters. Subclasses set attributes and define `forward`.

    Parameters and submodules are ordinary attributes, found by their type.

    Example:
        >>> class Scale(Module):
        ...     def __init__(self):
        ...         super().__init__()
        ...         self.factor = Parameter(3.0)
        ...     def forward(self, x):
        ...         return self.factor * x
        >>> Scale()(2.0).item()
        6.0
    """

    # These defaults make a module work whether or not it calls `super().__init__()`.
    training: bool = True
    _buffers: Mapping[str, bool] = {}  # each buffer's name, and whether it is saved
    _pre_hooks: tuple[HookHandle, ...] = ()
    _hooks: tuple[HookHandle, ...] = ()
    _shown: tuple[str, ...] = ()  # the attributes that `repr` lists

    def __init__(self) -> None:
        self.training = True

    if TYPE_CHECKING:
        forward: Callable[..., Any]
    else:

        def forward(self, *args: Any, **kwargs: Any) -> Any:
            """What calling the module computes."""
            raise NotImplementedError(f"{type(self).__name__} has no forward method.")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        symbol = find_symbol((*args, *kwargs.values()) if kwargs else args)
        if symbol is not None:
            return symbol.record_call(self, args, kwargs)
        self._watch()
        for handle in self._pre_hooks:
            if (changed := handle.hook(self, args)) is not None:
                args = changed if isinstance(changed, tuple) else (changed,)
        result = self.forward(*args, **kwargs)
        for handle in self._hooks:
            if (changed := handle.hook(self, args, result)) is not None:
                result = changed
        return result

    def _watch(self) -> None:
        """Tells an open capture that what it records depends on this module's attributes."""
        if mode.capture is not None:
            mode.capture.watch(self)

    def __setattr__(self, name: str, value: Any) -> None:
        was_parameter = isinstance(self.__dict__.get(name), Parameter)
        if was_parameter and not isinstance(value, Parameter | None):
            raise TypeError(
                f"{type(self).__name__}.{name} is a parameter, and a {type(value).__name__} in "
                f"its place would not be trained. Write .{name}.data = value to change its "
                "numbers, or assign an nn.Parameter."
            )
        if name in self._buffers and value is not None:
            value = as_tensor(value)
        object.__setattr__(self, name, value)

    # Registering

    def _register(self, name: str, value: Any, kind: type) -> None:
        if not isinstance(value, kind | None):
            raise TypeError(f"{name!r} must be a {kind.__name__}, not a {type(value).__name__}.")
        if not isinstance(name, str) or not name or "." in name:
            raise KeyError(f"A member's name is a string with no dot in it, not {name!r}.")
        if hasattr(type(self), name):
            raise KeyError(f"{type(self).__name__} already has an attribute {name!r}.")
        setattr(self, name, value)

    def add_module(self, name: str, module: Module | None) -> None:
        """Sets a submodule under any name."""
        self._register(name, module, Module)

    register_module = add_module

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Sets a parameter under any name."""
        self._register(name, param, Parameter)

    def register_buffer(self, name: str, tensor: Any, persistent: bool = True) -> None:
        """Sets a tensor that is state but is not trained. A persistent one is saved."""
        self._register(name, None if tensor is None else as_tensor(tensor), Tensor)
        self._buffers = {**self._buffers, name: persistent}

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Calls `hook(module, args)` before `forward`. It may return other arguments."""
        return HookHandle(self, "_pre_hooks", hook)

    def register_forward_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Calls `hook(module, args, result)` after `forward`. It may return another result."""
        return HookHandle(self, "_hooks", hook)

    # Walking the tree

    def _members(self, kind: type) -> dict[str, Any]:
        """The attributes of this type, in the order in which they were first set."""
        self._watch()
        return {name: value for name, value in self.__dict__.items() if isinstance(value, kind)}

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The modules directly below this one, each once, with their names."""
        return _distinct(list(self._members(Module).items()))

    def children(self) -> Iterator[Module]:
        """The modules directly below this one, each once."""
        return (child for _, child in self.named_children())

    def named_modules(
        self, *, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all below it, with their dotted names."""
        found = list(_descend(self, prefix, ()))
        _check_nothing_is_hidden(found)
        return _distinct(found) if remove_duplicate else iter(found)

    def modules(self) -> Iterator[Module]:
        """This module and all below it, each once."""
        return (module for _, module in self.named_modules())

    def _slots(self, prefix: str = "", recurse: bool = True) -> list[Slot]:
        """Every parameter and buffer. A shared one appears under each of its names."""
        owners = self.named_modules(prefix=prefix, remove_duplicate=False) if recurse else None
        return [
            Slot(_join(path, name), owner, name, tensor)
            for path, owner in owners or [(prefix, self)]
            for name, tensor in owner._own_tensors()
        ]

    def _own_tensors(self) -> list[tuple[str, Tensor]]:
        tensors = self._members(Tensor).items()
        parameters = [(name, x) for name, x in tensors if isinstance(x, Parameter)]
        others = [(name, x) for name, x in tensors if not isinstance(x, Parameter)]
        return [*parameters, *((name, x) for name, x in others if name in self._buffers)]

    def _named_tensors(
        self, trained: bool, prefix: str, recurse: bool, remove_duplicate: bool
    ) -> Iterator[tuple[str, Any]]:
        slots = self._slots(prefix, recurse)
        found = [(x.path, x.tensor) for x in slots if isinstance(x.tensor, Parameter) == trained]
        return _distinct(found) if remove_duplicate else iter(found)

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters with their dotted names. A shared one appears once."""
        return self._named_tensors(True, prefix, recurse, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """The parameters, each once."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The buffers with their dotted names."""
        return self._named_tensors(False, prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """The buffers, each once."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def get_submodule(self, target: str) -> Module:
        """The module with this dotted name."""
        return _look_up(self.named_modules(remove_duplicate=False), target, "submodule")

    def get_parameter(self, target: str) -> Parameter:
        """The parameter with this dotted name."""
        return _look_up(self.named_parameters(remove_duplicate=False), target, "parameter")

    def get_buffer(self, target: str) -> Tensor:
        """The buffer with this dotted name."""
        return _look_up(self.named_buffers(remove_duplicate=False), target, "buffer")

    # Changing the whole tree

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Calls `fn` on each module below this one, and then on this one."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        """Switches this module and all below it to training, or back to evaluation."""
        if not isinstance(mode, bool):
            raise ValueError(f"train takes True or False, not {mode!r}.")
        self._watch()
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """Switches dropout off and makes batch norm use its running statistics."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freezes all parameters, or thaws them."""
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clears the gradient of each parameter."""
        for parameter in self.parameters():
            keep = not set_to_none and parameter.grad is not None
            parameter.grad = np.zeros(parameter.shape, parameter.dtype) if keep else None

    def to(self, device: Any = None, dtype: Any = None, non_blocking: bool = False) -> Self:
        """Casts the floating parameters and buffers in place. The only device is "cpu"."""
        if isinstance(device, np.dtype | type):
            device, dtype = None, device
        target = parameter_dtype(device, dtype)
        for tensor in () if dtype is None else (slot.tensor for slot in self._slots()):
            if kind_of(tensor.dtype) == "f" and tensor.dtype != target:
                gradient = tensor.grad
                tensor.data = tensor.detach().astype(target)
                tensor.grad = gradient
        return self

    def cpu(self) -> Self:
        """This module, which is always on the CPU."""
        return self

    def float(self) -> Self:
        """Casts the floating parameters and buffers to float32."""
        return self.to(np.float32)

    def double(self) -> Self:
        """Casts the floating parameters and buffers to float64."""
        return self.to(np.float64)

    def half(self) -> Self:
        """Casts the floating parameters and buffers to float16."""
        return self.to(np.float16)

    def bfloat16(self) -> Self:
        """Casts the floating parameters and buffers to bfloat16."""
        return self.to(bfloat16())

    # Saving and loading

    def _saved(self, prefix: str = "") -> dict[str, Tensor]:
        slots = self._slots()
        return {prefix + x.path: x.tensor for x in slots if x.owner._buffers.get(x.name, True)}

    def state_dict(self, *, prefix: str = "", keep_vars: bool = False) -> dict[str, Tensor]:
        """The parameters and persistent buffers by dotted name.

        The result is a snapshot that later training leaves alone, though writes into its tensors
        reach the module. With `keep_vars` it holds the module's own tensors instead.
        """
        saved = self._saved(prefix)
        entries = {x: x if keep_vars else Entry(x) for x in saved.values()}  # tied ones stay tied
        return {name: entries[x] for name, x in saved.items()}

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True
    ) -> IncompatibleKeys:
        """Copies the values into this module's tensors, which keep their dtypes.

        Nothing changes unless everything fits.

        Raises:
            RuntimeError: With `strict`, a key is missing or unexpected.
            ShapeError: A value has another shape than its tensor.
        """
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"A state dict is a mapping, not a {type(state_dict).__name__}.")
        own, failure = self._saved(), f"{type(self).__name__} cannot load this state."
        keys = IncompatibleKeys(
            [name for name in own if name not in state_dict],
            [name for name in state_dict if name not in own],
        )
        if strict and any(keys):
            kinds = zip(("Missing", "Unexpected"), keys)
            lines = [f"{kind} keys: {', '.join(map(repr, of))}." for kind, of in kinds if of]
            raise RuntimeError(" ".join([failure, *lines]))
        values = {
            name: _loaded(state_dict[name], tensor, f"{failure} {name!r}")
            for name, tensor in own.items()
            if name in state_dict
        }
        for name, value in values.items():
            assign(own[name], value)
        return keys

    # Printing

    def extra_repr(self) -> str:
        """The settings that `print` shows between the brackets."""
        values = {name: getattr(self, name) for name in self._shown}
        if "bias" in values:
            values["bias"] = values["bias"] is not None and values["bias"] is not False
        return ", ".join(f"{name}={value!r}" for name, value in values.items())

    def __repr__(self) -> str:
        children = [f"({name}): {child!r}" for name, child in self._members(Module).items()]
        lines = [*self.extra_repr().splitlines(), *children]
        if not children and len(lines) <= 1:
            return f"{type(self).__name__}({''.join(lines)})"
        body = textwrap.indent("\n".join(lines), "  ")
        return f"{type(self).__name__}(\n{body}\n)"


def _join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _distinct(pairs: list[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    first: dict[int, tuple[str, Any]] = {}
    for pair in pairs:
        first.setdefault(id(pair[1]), pair)
    return iter(first.values())


def _look_up(pairs: Iterator[tuple[str, Any]], target: str, kind: str) -> Any:
    for name, member in pairs:
        if name == target:
            return member
    raise AttributeError(f"There is no {kind} named {target!r}.")


def _descend(module: Module, path: str, above: tuple[int, ...]) -> Iterator[tuple[str, Module]]:
    yield path, module
    above = (*above, id(module))
    for name, child in module._members(Module).items():
        if id(child) not in above:  # a module may refer back to one that holds it
            yield from _descend(child, _join(path, name), above)


_PLAIN = (list, tuple, dict, set)


def _loose_tensors(value: Any, seen: set[int]) -> Iterator[Tensor]:
    """The parameters and buffers that can be reached from a plain container."""
    if id(value) in seen:
        return
    if isinstance(value, Parameter):
        yield value
    elif isinstance(value, Module):
        yield from (x for _, owner in _descend(value, "", ()) for _, x in owner._own_tensors())
    elif isinstance(value, _PLAIN):
        seen.add(id(value))
        for item in value.values() if isinstance(value, dict) else value:
            yield from _loose_tensors(item, seen)


def _check_nothing_is_hidden(modules: list[tuple[str, Module]]) -> None:
    """Raises if a plain container holds a parameter that the tree does not list."""
    loose = [
        (_join(path, name), value, tensor)
        for path, module in modules
        for name, value in module.__dict__.items()
        if isinstance(value, _PLAIN)
        for tensor in _loose_tensors(value, set())
    ]
    listed = {x for _, module in modules for _, x in module._own_tensors()} if loose else ()
    for path, container, tensor in loose:
        if tensor not in listed:
            kind = "Dict" if isinstance(container, dict) else "List"
            raise TypeError(
                f"The attribute {path!r} is a plain {type(container).__name__}, so the parameters "
                f"in it would be neither trained nor saved. Write nn.Module{kind}(...) for "
                f"modules, or nn.Parameter{kind}(...) for parameters."
            )


def _loaded(value: Any, target: Tensor, what: str) -> Tensor:
    try:
        tensor = without_history(as_tensor(value), "load_state_dict")
    except (TypeError, ValueError) as error:
        raise TypeError(f"{what} is not an array of numbers.") from error
    if tensor.shape != target.shape:
        raise ShapeError(f"{what} has shape {tensor.shape}, but needs {target.shape}.")
    if tensor.dtype.kind == "c" and target.dtype.kind != "c":
        raise TypeError(f"{what} is {tensor.dtype}, but needs {target.dtype}.")
    return as_tensor(tensor, target.dtype)
