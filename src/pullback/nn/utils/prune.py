"""Pruning: a mask holds chosen entries of a parameter at zero while the others are trained.

The parameter becomes `<name>_orig`, and the mask the buffer `<name>_mask`. A hook sets `<name>` to
their product before each call. An amount is a count, or as a float a share, of what is not yet
pruned.
"""

import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from pullback import linalg, ops, random
from pullback.core.errors import ShapeError
from pullback.core.mode import no_grad
from pullback.core.tensor import Tensor, as_tensor
from pullback.nn.hooks import BEFORE, HookHandle, hooks_of
from pullback.nn.members import members
from pullback.nn.parameter import Parameter, assign
from pullback.ops.axes import normalize_axis

__all__ = [
    "BasePruningMethod", "CustomFromMask", "Identity", "L1Unstructured", "LnStructured",
    "RandomStructured", "RandomUnstructured", "custom_from_mask", "global_unstructured", "identity",
    "is_pruned", "l1_unstructured", "ln_structured", "random_structured", "random_unstructured",
    "remove",
]  # fmt: skip


def _handle_of(module: Any, name: str) -> HookHandle | None:
    pruning = (x for x in hooks_of(module, BEFORE) if isinstance(x.hook, BasePruningMethod))
    return next((x for x in pruning if getattr(x.hook, "_tensor_name") == name), None)  # noqa: B009


def _mask_so_far(module: Any, name: str) -> Tensor:
    is_masked = _handle_of(module, name) is not None
    mask = getattr(module, f"{name}_mask") if is_masked else ops.ones_like(getattr(module, name))
    return module._own_values(ops.copy(mask))


def _scores(weight: Tensor, given: Any) -> Tensor:
    if given is not None and given.shape != weight.shape:
        raise ShapeError(f"Scores of shape {given.shape} do not fit a weight of {weight.shape}.")
    return weight if given is None else given


class BasePruningMethod:
    """A way to choose what to prune. A subclass gives `compute_mask` and `PRUNING_TYPE`.

    When a tensor is pruned again, an "unstructured" method sees the remaining entries as a vector,
    a "structured" one the remaining slices along its `dim`, and a "global" one everything.
    """

    PRUNING_TYPE: str
    _tensor_name: str
    dim: int

    def compute_mask(self, t: Any, default_mask: Any) -> Any:
        """`default_mask` with further zeros, chosen by the scores `t`."""
        raise NotImplementedError(f"{type(self).__name__} must define compute_mask.")

    def apply_mask(self, module: Any) -> Tensor:
        """The module's pruned tensor."""
        weight = getattr(module, f"{self._tensor_name}_orig")
        return as_tensor(getattr(module, f"{self._tensor_name}_mask"), weight.dtype) * weight

    def __call__(self, module: Any, inputs: Any) -> None:
        setattr(module, self._tensor_name, self.apply_mask(module))

    def prune(self, t: Any, default_mask: Any = None, importance_scores: Any = None) -> Tensor:
        """A tensor with the chosen entries at zero."""
        mask = ops.ones_like(t) if default_mask is None else default_mask
        return t * self.compute_mask(_scores(t, importance_scores), mask)

    def _narrowed(self, scores: Any, mask: Any) -> Tensor:
        """The mask, with this method applied to what it has left."""
        if self.PRUNING_TYPE == "unstructured":
            left: Any = mask == 1
        elif self.PRUNING_TYPE == "structured":
            axis = normalize_axis(self.dim, mask.ndim)
            left = (*[slice(None)] * axis, ops.any(_slices(mask, axis) != 0, 1))
        elif self.PRUNING_TYPE == "global":
            left = ...
        else:
            raise ValueError(f"There is no PRUNING_TYPE {self.PRUNING_TYPE!r}.")
        mask[left] = self.compute_mask(scores[left], mask[left].copy())
        return mask

    @classmethod
    def apply(
        cls, module: Any, name: str, *args: Any, importance_scores: Any = None, **kwargs: Any
    ) -> Any:
        """Prunes a module's parameter by the method that these arguments make, and returns that."""
        method, earlier = cls(*args, **kwargs), _handle_of(module, name)
        if earlier is None and name not in members(module, Parameter):
            raise ValueError(f"{type(module).__name__} has no parameter {name!r} to prune.")
        method._tensor_name, weight = name, getattr(module, name)
        choose = method.compute_mask if earlier is None else method._narrowed
        with no_grad():
            mask = choose(_scores(weight, importance_scores), _mask_so_far(module, name))
        if earlier is None:
            delattr(module, name)
            module.register_parameter(f"{name}_orig", weight)
        else:
            earlier.remove()
        module.register_buffer(f"{name}_mask", mask)
        module.register_forward_pre_hook(method)
        method(module, ())
        return method


def _slices(x: Any, dim: int) -> Tensor:
    """One row for each slice along `dim`."""
    if x.ndim < 2:
        raise ValueError(f"Structured pruning needs two axes or more, not the shape {x.shape}.")
    return ops.moveaxis(x, dim, 0).reshape((x.shape[dim], -1))


class _ByAmount(BasePruningMethod):
    PRUNING_TYPE = "unstructured"

    def __init__(self, amount: float) -> None:
        if not isinstance(amount, numbers.Real):
            raise TypeError(f"amount is a count or a share, not a {type(amount).__name__}.")
        if not 0 <= amount <= (np.inf if isinstance(amount, numbers.Integral) else 1):
            raise ValueError(f"amount is a count, or a share from 0 to 1, not {amount}.")
        self.amount: Any = amount

    def _kept(self, scores: Tensor) -> Tensor:
        """For each of a vector's scores, whether it is not among the lowest."""
        is_count = isinstance(self.amount, numbers.Integral)
        count = self.amount if is_count else round(self.amount * scores.size)
        if count > scores.size:
            raise ValueError(f"{count} cannot be pruned where only {scores.size} are left.")
        return ops.argsort(ops.argsort(scores)) >= count


class RandomUnstructured(_ByAmount):
    """Prunes entries at random."""

    def compute_mask(self, t: Any, default_mask: Any) -> Any:
        return default_mask * self._kept(random.uniform(size=t.size)).reshape(t.shape)


class L1Unstructured(_ByAmount):
    """Prunes the entries that are nearest to zero."""

    def compute_mask(self, t: Any, default_mask: Any) -> Any:
        return default_mask * self._kept(ops.abs(t).ravel()).reshape(t.shape)


class RandomStructured(_ByAmount):
    """Prunes whole slices along `dim` at random."""

    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, dim: int = -1) -> None:
        super().__init__(amount)
        self.dim = dim

    def _worth(self, rows: Tensor) -> Tensor:
        return random.uniform(size=len(rows))

    def compute_mask(self, t: Any, default_mask: Any) -> Any:
        axis = normalize_axis(self.dim, t.ndim)
        kept = self._kept(self._worth(_slices(t, axis)))
        return default_mask * kept.reshape((-1, *[1] * (t.ndim - axis - 1)))


class LnStructured(RandomStructured):
    """Prunes the slices along `dim` whose `n`-norms are least."""

    def __init__(self, amount: float, n: Any, dim: int = -1) -> None:
        super().__init__(amount, dim)
        self.n = n

    def _worth(self, rows: Tensor) -> Tensor:
        return linalg.vector_norm(rows, axis=1, ord=2 if self.n == "fro" else self.n)


class CustomFromMask(BasePruningMethod):
    """Prunes where a given mask is zero."""

    PRUNING_TYPE = "global"

    def __init__(self, mask: Any) -> None:
        self.mask = mask

    def compute_mask(self, t: Any, default_mask: Any) -> Any:
        return default_mask * as_tensor(_scores(t, self.mask), default_mask.dtype)


class Identity(BasePruningMethod):
    """Prunes nothing."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Any, default_mask: Any) -> Any:
        return default_mask


def identity(module: Any, name: str) -> Any:
    """Gives a parameter a mask of ones, so that the module can load a pruned one's state."""
    Identity.apply(module, name)
    return module


def random_unstructured(module: Any, name: str, amount: float) -> Any:
    """Prunes entries of a parameter at random."""
    RandomUnstructured.apply(module, name, amount)
    return module


def l1_unstructured(module: Any, name: str, amount: float, importance_scores: Any = None) -> Any:
    """Prunes the entries of a parameter that, or whose scores, are nearest to zero."""
    L1Unstructured.apply(module, name, amount, importance_scores=importance_scores)
    return module


def random_structured(module: Any, name: str, amount: float, dim: int) -> Any:
    """Prunes slices of a parameter along `dim` at random."""
    RandomStructured.apply(module, name, amount, dim)
    return module


def ln_structured(
    module: Any, name: str, amount: float, n: Any, dim: int, importance_scores: Any = None
) -> Any:
    """Prunes the slices of a parameter along `dim` whose `n`-norms are least."""
    LnStructured.apply(module, name, amount, n, dim, importance_scores=importance_scores)
    return module


def custom_from_mask(module: Any, name: str, mask: Any) -> Any:
    """Prunes a parameter where the mask is zero."""
    CustomFromMask.apply(module, name, mask)
    return module


def global_unstructured(
    parameters: Iterable[tuple[Any, str]],
    pruning_method: type[BasePruningMethod],
    importance_scores: Mapping[tuple[Any, str], Any] | None = None,
    **kwargs: Any,
) -> None:
    """Prunes several parameters, each given as (module, name), as if they were one vector."""
    method, places, given = pruning_method(**kwargs), list(parameters), importance_scores or {}
    if method.PRUNING_TYPE != "unstructured":
        raise TypeError(f"{pruning_method.__name__} is not an unstructured method.")
    with no_grad():
        scores = [_scores(getattr(*place), given.get(place)) for place in places]
        masks = [_mask_so_far(*place) for place in places]
        joined = [ops.concatenate(parts, axis=None) for parts in (scores, masks)]
        rest = method._narrowed(*joined)
    for (module, name), old in zip(places, masks):
        custom_from_mask(module, name, rest[: old.size].reshape(old.shape))
        rest = rest[old.size :]


def remove(module: Any, name: str) -> Any:
    """Writes the zeros into the parameter, gives it its name back, and drops the mask."""
    handle: Any = _handle_of(module, name)
    if handle is None:
        raise ValueError(f"{type(module).__name__}.{name} is not pruned.")
    weight = getattr(module, f"{name}_orig")
    with no_grad():
        assign(weight, handle.hook.apply_mask(module))
    handle.remove()
    for suffix in ("", "_orig", "_mask"):
        delattr(module, name + suffix)
    module.register_parameter(name, weight)
    return module


def is_pruned(module: Any) -> bool:
    """Whether the module, or one below it, has a pruned parameter."""
    handles = (handle for below in module.modules() for handle in hooks_of(below, BEFORE))
    return any(isinstance(handle.hook, BasePruningMethod) for handle in handles)
