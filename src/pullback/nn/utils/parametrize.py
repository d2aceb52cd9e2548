"""Tensors of a module that are computed from others each time that they are read."""

import contextlib
import copy
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pullback.core.mode import mode, no_grad
from pullback.core.tensor import Tensor
from pullback.nn.containers import ModuleDict, ModuleList
from pullback.nn.members import own_tensors, watch
from pullback.nn.module import Module
from pullback.nn.parameter import Parameter, assign

__all__ = [
    "ParametrizationList", "cached", "is_parametrized", "register_parametrization",
    "remove_parametrizations", "type_before_parametrizations",
]  # fmt: skip


class _Cache(threading.local):
    values: dict[tuple[int, Any], tuple[Module, Tensor]] | None = None


_cache = _Cache()


@contextlib.contextmanager
def cached() -> Iterator[None]:
    """Within this `with` block, each parametrized tensor is computed only once."""
    outer = _cache.values
    _cache.values = {} if outer is None else outer
    try:
        yield
    finally:
        _cache.values = outer


def _set_member(module: Module, name: str, tensor: Tensor) -> None:
    if isinstance(tensor, Parameter):
        module.register_parameter(name, tensor)
    else:
        module.register_buffer(name, tensor)


def _check_alike(new: Any, old: Tensor) -> None:
    if not isinstance(new, Tensor) or (new.shape, new.dtype) != (old.shape, old.dtype):
        got = f"{new.dtype} {new.shape}" if isinstance(new, Tensor) else type(new).__name__
        raise ValueError(
            f"A parametrization must keep {old.dtype} {old.shape}, but gives {got}. If that is "
            "meant, pass unsafe=True."
        )


class ParametrizationList(ModuleList):
    """The tensors that are kept, and the modules that are applied to them in turn.

    One tensor is `original`. If the first module's `right_inverse` gives several, they are
    `original0`, `original1` and so on.
    """

    original: Tensor

    def __init__(self, modules: Iterable[Module], original: Tensor, unsafe: bool = False) -> None:
        super().__init__(modules)
        before, kept = original.detach(), original
        with no_grad():
            for module in reversed(list(self)):
                if hasattr(module, "right_inverse"):
                    with contextlib.suppress(NotImplementedError):  # which means that it has none
                        kept = module.right_inverse(kept)
        self.unsafe, self.is_tensor = unsafe, isinstance(kept, Tensor)
        self.ntensors = 1 if self.is_tensor else len(kept)
        if self.is_tensor:
            original.data = kept.detach()
            _set_member(self, "original", original)
        for i, part in enumerate(() if self.is_tensor else kept):
            if isinstance(original, Parameter):
                part = self._own_class(Parameter)(part.detach(), original.requires_grad)
            _set_member(self, f"original{i}", part)
        if not unsafe:
            try:
                _check_alike(self(), before)
            except Exception:
                original.data = before
                raise

    def _originals(self) -> list[Tensor]:
        if self.is_tensor:
            return [self.original]
        return [getattr(self, f"original{i}") for i in range(self.ntensors)]

    @no_grad()
    def right_inverse(self, value: Any) -> None:
        """Changes the tensors that are kept, so that they give this value."""
        for module in reversed(list(self)):
            if not hasattr(module, "right_inverse"):
                raise RuntimeError(f"{type(module).__name__} has no right_inverse to assign with.")
            value = module.right_inverse(value)
        parts: Sequence[Any] = [value] if self.is_tensor else value
        for original, part in zip(self._originals(), parts, strict=True):
            assign(original, part)

    def forward(self) -> Tensor:
        values = self._originals()
        for module in self:
            values = [module(*values)]
        return values[0]


def _computed(name: str) -> property:
    def get(module: Any) -> Tensor:
        watch(module)
        steps, known = module.parametrizations[name], _cache.values
        if known is None:
            return steps()
        if (key := (id(steps), mode.capture)) not in known:
            known[key] = steps, steps()
        return known[key][1]

    return property(get, lambda module, value: module.parametrizations[name].right_inverse(value))


def _cannot_pickle(module: Module, *_: Any) -> Any:
    raise RuntimeError("A parametrized module cannot be pickled. Save its state_dict().")


def _deep_copy(module: Module, memo: dict[int, Any]) -> Module:
    twin = memo[id(module)] = object.__new__(type(module))
    vars(twin).update(copy.deepcopy(vars(module), memo))
    return twin


def _reclass(module: Any, base: type, names: Iterable[str]) -> None:
    """Gives the module a class with a property for each name. Its copies keep theirs."""
    fields: dict[str, Any] = {name: _computed(name) for name in names}
    extras = {"__reduce_ex__": _cannot_pickle, "__deepcopy__": _deep_copy, "_unparametrized": base}
    extras["__module__"] = __name__
    module.__class__ = (
        type(f"Parametrized{base.__name__}", (base,), fields | extras) if fields else base
    )


def type_before_parametrizations(module: Module) -> type:
    """The class that the module had."""
    return vars(type(module)).get("_unparametrized", type(module))


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether this tensor of the module has a parametrization, or by default whether any has."""
    known = getattr(module, "parametrizations", None)
    if not isinstance(known, ModuleDict):
        return False
    return len(known) > 0 if tensor_name is None else tensor_name in known


def register_parametrization(
    module: Any, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> Any:
    """Makes `module.<tensor_name>` the result of `parametrization` on what it was.

    The tensor moves to `module.parametrizations.<tensor_name>.original`. If the parametrization
    has a method `right_inverse`, that gives what to keep there, now and at each assignment.
    `unsafe` lets it change the shape or the dtype.
    """
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        if not unsafe:
            value = getattr(module, tensor_name)
            _check_alike(parametrization(value), value)
        module.parametrizations[tensor_name].append(parametrization)
        return module
    if (original := dict(own_tensors(module)).get(tensor_name)) is None:
        raise ValueError(f"{type(module).__name__} has no parameter or buffer {tensor_name!r}.")
    steps = module._own_class(ParametrizationList)([parametrization], original, unsafe)
    delattr(module, tensor_name)
    if not is_parametrized(module):
        module.parametrizations = module._own_class(ModuleDict)()
    module.parametrizations[tensor_name] = steps
    _reclass(module, type_before_parametrizations(module), module.parametrizations)
    return module


def remove_parametrizations(module: Any, tensor_name: str, leave_parametrized: bool = True) -> Any:
    """Makes the tensor an ordinary one again: with its present value, or else the original's."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"{type(module).__name__} has no parametrization of {tensor_name!r}.")
    steps = module.parametrizations[tensor_name]
    if not (steps.is_tensor or leave_parametrized):
        raise ValueError(f"{tensor_name!r} is made from several tensors, so it has no original.")
    tensor = steps._originals()[0]
    if leave_parametrized:
        value = steps().detach()
        if steps.is_tensor:
            tensor.data = value
        elif isinstance(tensor, Parameter):
            tensor = module._own_class(Parameter)(value, tensor.requires_grad)
        else:
            tensor = value
    del module.parametrizations[tensor_name]
    _reclass(module, type_before_parametrizations(module), module.parametrizations)
    if not is_parametrized(module):
        del module.parametrizations
    _set_member(module, tensor_name, tensor)
    return module
