"""Modules: trees of layers, with their parameters and buffers."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from pullback.core.dispatch import find_symbol
from pullback.core.halves import bfloat16, kind_of
from pullback.core.tensor import Tensor, as_tensor
from pullback.nn import hooks, members, saving
from pullback.nn.arguments import parameter_dtype
from pullback.nn.hooks import HookHandle
from pullback.nn.members import Holder, distinct, register, slots, watch, whole_tree
from pullback.nn.parameter import Parameter
from pullback.nn.saving import IncompatibleKeys
from pullback.printing.text import printable

T = TypeVar("T")
Hook = Callable[..., Any]


class Module(Holder):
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
    _module_hooks: hooks.Hooks | None = None
    _shown: tuple[str, ...] = ()  # the attributes that `repr` lists
    _version = 1

    def __init__(self) -> None:
        self.training = True

    def __setstate__(self, state: dict[str, Any]) -> None:
        own = vars(self)
        own.update(state)
        for name in (hooks.BEFORE, hooks.AFTER):  # where version 0.1.0 kept its hooks
            if type(own.get(name)) is tuple and all(type(x) is HookHandle for x in own[name]):
                self._module_hooks = hooks.Hooks(*hooks.handles_of(self), *own.pop(name))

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
        watch(self)
        if self._module_hooks:
            return hooks.call_with_hooks(self, args, kwargs)
        return self.forward(*args, **kwargs)

    # `pullback.torch.nn` overrides these three, and so has layers whose parts are its own.

    @classmethod
    def _own_class(cls, kind: T) -> T:
        """What to make a parameter, a submodule or the like with."""
        return kind

    @classmethod
    def _own_values(cls, values: T) -> T:
        """A tree of new tensors, as this module would return them."""
        return values

    @classmethod
    def _own_dtype(cls, device: Any, dtype: Any) -> np.dtype:
        """The dtype that a layer's `device=` and `dtype=` ask for."""
        return parameter_dtype(device, dtype)

    # Registering

    def add_module(self, name: str, module: Module | None) -> None:
        """Sets a submodule under any name."""
        register(self, name, module, Module)

    register_module = add_module

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Sets a parameter under any name."""
        register(self, name, param, Parameter)

    def register_buffer(self, name: str, tensor: Any, persistent: bool = True) -> None:
        """Sets a tensor that is state but is not trained. A persistent one is saved."""
        register(self, name, None if tensor is None else as_tensor(tensor), Tensor)
        members.declare_buffer(self, name, persistent)

    def register_forward_pre_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> HookHandle:
        """Calls `hook(module, args)` before `forward`. It may return other arguments.

        With `with_kwargs` it also gets the keyword arguments, and may return both.
        """
        return HookHandle(self, hooks.BEFORE, hook, prepend, with_kwargs=with_kwargs)

    def register_forward_hook(
        self,
        hook: Hook,
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> HookHandle:
        """Calls `hook(module, args, result)` after `forward`. It may return another result.

        With `with_kwargs` the keyword arguments come before the result. With `always_call` it
        runs after an error too.
        """
        flags = {"with_kwargs": with_kwargs, "always_call": always_call}
        return HookHandle(self, hooks.AFTER, hook, prepend, **flags)

    def register_full_backward_pre_hook(self, hook: Hook, prepend: bool = False) -> HookHandle:
        """Calls `hook(module, grad_output)` in a backward pass. It may return other gradients."""
        return HookHandle(self, hooks.BEFORE_BACKWARD, hook, prepend)

    def register_full_backward_hook(self, hook: Hook, prepend: bool = False) -> HookHandle:
        """Calls `hook(module, grad_input, grad_output)` in a backward pass.

        Each is a tuple, with a gradient or None for each positional argument or result. The hook
        may return another `grad_input`.
        """
        return HookHandle(self, hooks.AFTER_BACKWARD, hook, prepend)

    def register_state_dict_pre_hook(self, hook: Hook) -> HookHandle:
        """Calls `hook(module, prefix, keep_vars)` before the module's state is taken."""
        return HookHandle(self, hooks.BEFORE_SAVING, hook)

    def register_state_dict_post_hook(self, hook: Hook) -> HookHandle:
        """Calls `hook(module, state, prefix, metadata)` after that. It may change the state."""
        return HookHandle(self, hooks.AFTER_SAVING, hook)

    def register_load_state_dict_pre_hook(self, hook: Hook) -> HookHandle:
        """Calls `hook(module, state, prefix, metadata, strict, missing, unexpected, errors)`."""
        return HookHandle(self, hooks.BEFORE_LOADING, hook)

    def register_load_state_dict_post_hook(self, hook: Hook) -> HookHandle:
        """Calls `hook(module, incompatible_keys)` once it is loaded. It may change those lists."""
        return HookHandle(self, hooks.AFTER_LOADING, hook)

    # Walking the tree

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The modules directly below this one, each once, with their names."""
        members.note_listing(self, [self])
        return distinct(list(members.members(self).items()))

    def children(self) -> Iterator[Module]:
        """The modules directly below this one, each once."""
        return (child for _, child in self.named_children())

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all below it, with their dotted names.

        Those in `memo` are left out with all below them, and the others are added to it.
        """
        found = _listing(self, prefix, recurse=True)
        if memo is not None:
            known = tuple(members.join(path, "") for path, module in found if module in memo)
            found = [pair for pair in found if not f"{pair[0]}.".startswith(known)]
            memo.update(module for _, module in found if remove_duplicate)
        return distinct(found) if remove_duplicate else iter(found)

    def modules(self, remove_duplicate: bool = True) -> Iterator[Module]:
        """This module and all below it, each once."""
        return (module for _, module in self.named_modules(remove_duplicate=remove_duplicate))

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters with their dotted names. A shared one appears once."""
        return _named_tensors(_listing(self, prefix, recurse), True, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """The parameters, each once."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The buffers with their dotted names."""
        owners = whole_tree(self, prefix) if recurse else [(prefix, self)]
        return _named_tensors(owners, False, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """The buffers, each once."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def get_submodule(self, target: str) -> Module:
        """The module with this dotted name."""
        return _look_up(iter(whole_tree(self)), target, "submodule")

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Puts a module under this dotted name. With `strict`, one must be there already."""
        path, _, name = target.rpartition(".")
        if strict:
            self.get_submodule(target)
        self.get_submodule(path).add_module(name, module)

    def get_parameter(self, target: str) -> Parameter:
        """The parameter with this dotted name."""
        return _look_up(_named_tensors(whole_tree(self), True, False), target, "parameter")

    def get_buffer(self, target: str) -> Tensor:
        """The buffer with this dotted name."""
        return _look_up(self.named_buffers(remove_duplicate=False), target, "buffer")

    # Changing the whole tree

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Calls `fn` on each module below this one, and then on this one."""
        for child in members.children(self):
            child.apply(fn)
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        """Switches this module and all below it to training, or back to evaluation."""
        if not isinstance(mode, bool):
            raise ValueError(f"train takes True or False, not {mode!r}.")
        watch(self)
        self.training = mode
        for child in members.children(self):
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
        target = self._own_dtype(device, dtype)
        for tensor in () if dtype is None else (slot.tensor for slot in slots(whole_tree(self))):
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

    def state_dict(
        self, destination: dict[str, Any] | None = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Tensor]:
        """The parameters and persistent buffers by dotted name, added to `destination` if given.

        The result is a snapshot that later training leaves alone, though writes into its tensors
        reach the module. With `keep_vars` it holds the module's own tensors instead. A module that
        defines `get_extra_state()` and `set_extra_state(state)` saves that too.
        """
        state = self._own_class(dict)() if destination is None else destination
        whole_tree(self)  # raises if a parameter would be left out
        saving.save_tree(self, state, prefix, keep_vars)
        saving.tie_entries(state)
        return state

    def _save_as_child(self, state: Any, prefix: str, keep_vars: bool, above: Any) -> None:
        saving.save_tree(self, state, prefix, keep_vars, above)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        saving.save_own(self, destination, prefix, keep_vars)

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copies the values into this module's tensors, which keep their dtypes.

        With `assign` the module gets new tensors in the values' dtypes, so make its optimizer
        afterwards. No tensor changes unless everything fits.

        Raises:
            RuntimeError: With `strict`, a key is missing or unexpected.
            ShapeError: A value has another shape than its tensor.
        """
        return saving.load_tree(self, state_dict, strict, assign)

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        keys = IncompatibleKeys(missing_keys, unexpected_keys)
        for handle in hooks.hooks_of(self, hooks.BEFORE_LOADING):
            handle.hook(self, state_dict, prefix, local_metadata, strict, *keys, error_msgs)
        saving.load_own(self, state_dict, prefix, local_metadata, keys)

    # Printing

    def extra_repr(self) -> str:
        """The settings that `print` shows between the brackets."""
        values = {name: getattr(self, name) for name in self._shown}
        if "bias" in values:
            values["bias"] = values["bias"] is not None and values["bias"] is not False
        return ", ".join(f"{name}={value!r}" for name, value in values.items())

    def __repr__(self) -> str:
        below = members.members(self).items()
        children = [f"({printable(name)}): {child!r}" for name, child in below]
        lines = [*map(printable, self.extra_repr().splitlines()), *children]
        if not children and len(lines) <= 1:
            return f"{type(self).__name__}({''.join(lines)})"
        body = textwrap.indent("\n".join(lines), "  ")
        return f"{type(self).__name__}(\n{body}\n)"


def _listing(module: Module, prefix: str, recurse: bool) -> list[tuple[str, Module]]:
    """The modules for a listing whose order an optimizer may come to rely on."""
    found = whole_tree(module, prefix) if recurse else [(prefix, module)]
    members.note_listing(module, [owner for _, owner in found])
    return found


def _named_tensors(
    owners: list[tuple[str, Any]], trained: bool, remove_duplicate: bool
) -> Iterator[tuple[str, Any]]:
    found = [
        (x.path, x.tensor) for x in slots(owners) if isinstance(x.tensor, Parameter) == trained
    ]
    return distinct(found) if remove_duplicate else iter(found)


def _look_up(pairs: Iterator[tuple[str, Any]], target: str, kind: str) -> Any:
    for name, member in pairs:
        if name == target:
            return member
    raise AttributeError(f"There is no {kind} named {target!r}.")
