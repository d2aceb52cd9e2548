"""Calling a module as a pure function of its parameters."""

from collections.abc import Mapping, Sequence
from typing import Any

from pullback.core.mode import mode
from pullback.core.tensor import Tensor, as_tensor, value_of
from pullback.nn.arguments import check_shape
from pullback.nn.members import Slot, slots, whole_tree
from pullback.nn.module import Module
from pullback.nn.parameter import Parameter


def functional_call(
    module: Module,
    parameter_and_buffer_dicts: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Calls the module with other values in place of its parameters and buffers.

    The module holds those values during the call, so no other thread may use it meanwhile.

    Args:
        module: What to call. It gets its own tensors back, also after an error.
        parameter_and_buffer_dicts: Values by dotted name, in one dict or several. A buffer that
            the module updates is updated in the tensor that is given here.
        args: The call's one argument, or a tuple of them.
        kwargs: The call's keyword arguments.
        tie_weights: A value for a shared tensor stands in under all of its names.
        strict: Every parameter and buffer must be given.

    Example:
        >>> layer = pb.nn.Linear(2, 1, bias=False)
        >>> loss = lambda values: pb.functional_call(layer, values, [3.0, 4.0]).sum()
        >>> pb.grad(loss)({"weight": np.ones((1, 2))})["weight"].tolist()
        [[3.0, 4.0]]
    """
    values, places = _merged(parameter_and_buffer_dicts), slots(whole_tree(module))
    if unknown := values.keys() - {slot.path for slot in places}:
        raise KeyError(f"{type(module).__name__} has no parameters or buffers {sorted(unknown)}.")

    def identity(slot: Slot) -> Any:
        return slot.tensor if tie_weights else (id(slot.owner), slot.name)

    given: dict[Any, Slot] = {}
    for slot in (slot for slot in places if slot.path in values):
        first = given.setdefault(identity(slot), slot)
        if values[first.path] is not values[slot.path]:
            raise ValueError(
                f"{first.path!r} and {slot.path!r} are one tensor, but were given two values. "
                "Give only one of them, as named_parameters() does."
            )
    if strict and (missing := [slot.path for slot in places if identity(slot) not in given]):
        raise KeyError(f"functional_call was given no values for {missing}.")

    stand_ins = {key: _stand_in(slot, values[slot.path]) for key, slot in given.items()}
    swapped = [slot for slot in places if identity(slot) in stand_ins]
    holders = _holders(module)
    try:
        for slot in swapped:
            vars(slot.owner)[slot.name] = stand_ins[identity(slot)]
        for names, name, holder in holders:
            new = {slot.tensor: stand_ins[identity(slot)] for slot in swapped}
            names[name] = holder._with_stand_ins(new)
        return module(*(args if isinstance(args, tuple) else (args,)), **(kwargs or {}))
    finally:
        for slot in swapped:
            vars(slot.owner)[slot.name] = slot.tensor
        for names, name, holder in holders:
            names[name] = holder


def _holders(module: Module) -> list[tuple[dict[str, Any], str, Any]]:
    """The attributes that may hold a parameter inside them, as a sparse matrix does."""
    return [
        (vars(owner), name, x)
        for _, owner in whole_tree(module)
        for name, x in vars(owner).items()
        if hasattr(type(x), "_with_stand_ins")
    ]


def _merged(dicts: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for values in [dicts] if isinstance(dicts, Mapping) else dicts:
        if not isinstance(values, Mapping):
            raise TypeError("functional_call takes a dict. Write dict(module.named_parameters()).")
        if twice := merged.keys() & values.keys():
            raise ValueError(f"{sorted(twice)} are given in more than one dict.")
        merged.update(values)
    return merged


def _stand_in(slot: Slot, value: Any) -> Tensor:
    tensor = check_shape(as_tensor(value), slot.tensor.shape, f"The value for {slot.path!r}")
    if not isinstance(slot.tensor, Parameter):
        return tensor
    # A parameter with the value's history, so that `forward` still finds it in `parameters()`.
    handle = object.__new__(slot.owner._own_class(Parameter))
    handle._value, handle._node = value_of(tensor), tensor._node
    handle._grad, handle._scope = None, mode.scope
    return handle
