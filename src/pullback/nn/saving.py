"""A module's state as a dict, and back, by the steps that PyTorch lets a subclass override."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor
from pullback.nn import hooks
from pullback.nn.hooks import hooks_of
from pullback.nn.members import buffer_names, members, own_tensors, slots, whole_tree
from pullback.nn.parameter import Entry, Parameter, Uninitialized, assign, without_history

EXTRA = "_extra_state"
ASSIGN = "assign_to_params_buffers"


class IncompatibleKeys(NamedTuple):
    """What `load_state_dict` could not match."""

    missing_keys: list[str]
    unexpected_keys: list[str]


class StateShapeError(ShapeError, RuntimeError):
    """A value of a state has another shape than its tensor. PyTorch raises a `RuntimeError`."""


def _saved(module: Any) -> dict[str, Tensor]:
    return {name: x for name, x in own_tensors(module) if buffer_names(module).get(name, True)}


def save_own(module: Any, state: dict[str, Any], prefix: str, keep_vars: bool) -> None:
    for name, x in _saved(module).items():
        is_itself = keep_vars or isinstance(x, Uninitialized)
        state[prefix + name] = x if is_itself else module._own_class(Entry)(x)
    if hasattr(type(module), "get_extra_state"):
        state[prefix + EXTRA] = module.get_extra_state()


def save_tree(
    module: Any, state: dict[str, Any], prefix: str, keep_vars: bool, above: tuple[int, ...] = ()
) -> None:
    for handle in hooks_of(module, hooks.BEFORE_SAVING):
        handle.hook(module, prefix, keep_vars)
    module._save_to_state_dict(state, prefix, keep_vars)
    above = (*above, id(module))
    for name, child in members(module).items():
        if id(child) not in above:
            child._save_as_child(state, f"{prefix}{name}.", keep_vars, above)
    for handle in hooks_of(module, hooks.AFTER_SAVING):
        handle.hook(module, state, prefix, {"version": module._version})


def tie_entries(state: dict[str, Any]) -> None:
    """Gives a tensor that has several names one entry, so that a write under each counts."""
    first: dict[int, Entry] = {}
    for name, x in state.items():
        if isinstance(x, Entry) and (source := x._origin) is not None:
            state[name] = first.setdefault(id(source), x)


def _loaded(value: Any, target: Tensor, what: str, keeps_dtype: bool) -> Tensor:
    try:
        tensor = without_history(as_tensor(value), "load_state_dict")
    except (TypeError, ValueError) as error:
        raise TypeError(f"{what} is not an array of numbers.") from error
    if tensor.shape != target.shape and not isinstance(target, Uninitialized):
        raise StateShapeError(f"{what} has shape {tensor.shape}, but needs {target.shape}.")
    if not keeps_dtype:
        return tensor
    if tensor.dtype.kind == "c" and target.dtype.kind != "c":
        raise TypeError(f"{what} is {tensor.dtype}, but needs {target.dtype}.")
    return as_tensor(tensor, target.dtype)


def load_own(
    module: Any, state: dict[str, Any], prefix: str, options: Any, keys: IncompatibleKeys
) -> None:
    """Loads the tensors that the module holds itself, and notes the keys that do not match."""
    own, replaces = _saved(module), options.get(ASSIGN, False)
    for name, tensor in own.items():
        if (key := prefix + name) not in state:
            keys.missing_keys.append(key)
        elif isinstance(state[key], Uninitialized) and isinstance(tensor, Uninitialized):
            continue
        else:
            value = _loaded(state[key], tensor, f"The state's {key!r}", not replaces)
            if not replaces:
                if isinstance(tensor, Uninitialized):
                    tensor.materialize(value.shape)
                assign(tensor, value)
            elif isinstance(tensor, Parameter):
                setattr(module, name, module._own_class(Parameter)(value, tensor.requires_grad))
            else:
                setattr(module, name, module._own_values(value))
    known = {*own}
    if hasattr(type(module), "set_extra_state"):
        known.add(EXTRA)
        if prefix + EXTRA in state:
            module.set_extra_state(state[prefix + EXTRA])
        else:
            keys.missing_keys.append(prefix + EXTRA)
    below = members(module)
    for key in state:
        first, dot, _ = str(key).removeprefix(prefix).partition(".")
        if str(key).startswith(prefix) and first not in (below if dot else known):
            keys.unexpected_keys.append(key)


class _Loading:
    """One call of `load_state_dict`."""

    def __init__(self, replaces: bool) -> None:
        self.keys, self.errors, self.replaces = IncompatibleKeys([], []), list[str](), replaces

    def visit(self, module: Any, state: dict[str, Any], prefix: str, above: set[int]) -> None:
        options, above = {"version": module._version, ASSIGN: self.replaces}, {*above, id(module)}
        module._load_from_state_dict(state, prefix, options, True, *self.keys, self.errors)
        for name, child in members(module).items():
            path = f"{prefix}{name}."
            part = {key: x for key, x in state.items() if str(key).startswith(path)}
            if id(child) in above:
                self.keys.unexpected_keys.extend(part)
            else:
                self.visit(child, part, path, above)
        for handle in hooks_of(module, hooks.AFTER_LOADING):
            handle.hook(module, self.keys)


def load_tree(module: Any, state: Any, strict: bool, replaces: bool) -> IncompatibleKeys:
    """Loads the state. If that fails, every tensor gets its place and its value back."""
    if not isinstance(state, Mapping):
        raise TypeError(f"A state dict is a mapping, not a {type(state).__name__}.")
    before = [(x, type(x.tensor), x.tensor.detach()) for x in slots(whole_tree(module))]
    loading = _Loading(replaces)
    try:
        loading.visit(module, dict(state), "", set())
        kinds = zip(("Missing", "Unexpected"), loading.keys if strict else ())
        lines = [f"{kind} keys: {', '.join(map(repr, of))}." for kind, of in kinds if of]
        if lines := [*lines, *loading.errors]:
            raise RuntimeError(
                " ".join([f"{type(module).__name__} cannot load this state.", *lines])
            )
    except BaseException:
        for slot, kind, value in before:
            vars(slot.owner)[slot.name] = slot.tensor
            slot.tensor.data = value
            if issubclass(kind, Uninitialized):
                slot.tensor.__class__ = kind
        raise
    return loading.keys
