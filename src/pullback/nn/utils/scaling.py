"""Weight norm and spectral norm: their formulas, and the form in which a hook applies them.

The hook sets the weight before each call. `parametrizations` has the newer form of both.
"""

import math
from typing import Any

from pullback import ops, random
from pullback.core.mode import no_grad
from pullback.core.tensor import Tensor, as_tensor
from pullback.nn import functional as F
from pullback.nn.arguments import wide
from pullback.nn.functional.normalization import p_norm
from pullback.nn.hooks import BEFORE, hooks_of
from pullback.nn.members import members
from pullback.nn.parameter import Parameter, Uninitialized, assign
from pullback.ops.axes import normalize_axis


def lengths(weight: Tensor, dim: int | None) -> Tensor:
    """The norm of each slice along `dim`. As in PyTorch, -1 means the whole, as None does."""
    if dim in (None, -1):
        return as_tensor(p_norm(weight, 2), weight.dtype)
    others = [axis for axis in range(weight.ndim) if axis != normalize_axis(dim, weight.ndim)]
    return as_tensor(p_norm(weight, 2, others, keepdims=True), weight.dtype)


def with_lengths(direction: Tensor, length: Tensor, dim: int | None) -> Tensor:
    return as_tensor(direction * (length / lengths(wide(direction), dim)), direction.dtype)


def output_axis(module: Any, dim: int | None) -> int:
    """The axis of the weight that counts outputs, unless `dim` gives one."""
    return int(getattr(module, "transposed", False) is True) if dim is None else dim


def as_matrix(weight: Tensor, dim: int) -> Tensor:
    moved = ops.moveaxis(weight, dim, 0)
    return moved.reshape((moved.shape[0], math.prod(moved.shape[1:])))


def unit_vectors(matrix: Tensor, eps: float, iterations: int) -> list[Tensor]:
    """A random start for the left and the right singular vector."""
    if iterations < 1:
        raise ValueError(f"n_power_iterations must be positive, not {iterations}.")
    draws = [as_tensor(random.normal(size=size), matrix.dtype) for size in matrix.shape]
    return [F.normalize(x, dim=0, eps=eps) for x in draws]


@no_grad()
def iterate(matrix: Tensor, left: Tensor, right: Tensor, eps: float, iterations: int) -> None:
    """The power method, in place. The left vector moves first."""
    for _ in range(iterations):
        assign(left, F.normalize(matrix @ right, dim=0, eps=eps))
        assign(right, F.normalize(ops.conj(matrix.T) @ left, dim=0, eps=eps))


def _weight_of(module: Any, name: str) -> Parameter:
    weight = members(module, Parameter).get(name)
    if weight is None or isinstance(weight, Uninitialized):
        raise ValueError(f"{type(module).__name__} has no parameter {name!r} with a shape.")
    return weight


class _Recomputed:
    """The hook that sets a weight before each call."""

    suffixes: tuple[str, ...]  # of the tensors that it is made from

    def __init__(self, name: str, dim: Any, n_power_iterations: int = 0, eps: float = 0.0) -> None:
        self.name, self.dim, self.n_power_iterations, self.eps = name, dim, n_power_iterations, eps

    def weight(self, training: bool, *parts: Tensor) -> Tensor:
        raise NotImplementedError

    def _weight_of(self, module: Any, training: bool) -> Tensor:
        return self.weight(training, *(getattr(module, self.name + x) for x in self.suffixes))

    def __call__(self, module: Any, inputs: Any) -> None:
        setattr(module, self.name, self._weight_of(module, module.training))

    @classmethod
    def remove(cls, module: Any, name: str) -> Any:
        for handle in hooks_of(module, BEFORE):
            if isinstance(handle.hook, cls) and handle.hook.name == name:
                weight = handle.hook._weight_of(module, training=False).detach()
                handle.remove()
                for suffix in ("", *cls.suffixes):
                    delattr(module, name + suffix)
                setattr(module, name, module._own_class(Parameter)(weight))
                return module
        raise ValueError(f"{type(module).__name__} has no {cls.__name__} of {name!r}.")


class WeightNorm(_Recomputed):
    suffixes = ("_v", "_g")

    def weight(self, training: bool, *parts: Tensor) -> Tensor:
        return with_lengths(parts[0], parts[1], self.dim)


class SpectralNorm(_Recomputed):
    suffixes = ("_orig", "_u", "_v")

    def weight(self, training: bool, *parts: Tensor) -> Tensor:
        weight, u, v = parts
        matrix = as_matrix(weight, self.dim)
        iterate(matrix.T, v, u, self.eps, self.n_power_iterations * training)
        return weight / (u @ (matrix @ v))


def weight_norm(module: Any, name: str = "weight", dim: int | None = 0) -> Any:
    """Trains a weight's lengths `<name>_g` along `dim` apart from its directions `<name>_v`."""
    weight, parameter = _weight_of(module, name).detach(), module._own_class(Parameter)
    hook, length = WeightNorm(name, dim), lengths(weight, dim)
    delattr(module, name)
    module.register_parameter(f"{name}_g", parameter(length))
    module.register_parameter(f"{name}_v", parameter(weight))
    setattr(module, name, ops.copy(weight))
    module.register_forward_pre_hook(hook)
    return module


def spectral_norm(
    module: Any,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> Any:
    """Divides a weight by its largest singular value, as estimated a little more on each call.

    The parameter becomes `<name>_orig`. The estimate moves in training only.
    """
    weight, dim = _weight_of(module, name), output_axis(module, dim)
    vectors = module._own_values(unit_vectors(as_matrix(weight, dim), eps, n_power_iterations))
    delattr(module, name)
    module.register_parameter(f"{name}_orig", weight)
    setattr(module, name, weight.data)  # so that setting starting values still reaches it
    for suffix, vector in zip("uv", vectors):
        module.register_buffer(f"{name}_{suffix}", vector)
    module.register_forward_pre_hook(SpectralNorm(name, dim, n_power_iterations, eps))
    return module


def remove_weight_norm(module: Any, name: str = "weight") -> Any:
    """Undoes `weight_norm`. The weight keeps its value."""
    return WeightNorm.remove(module, name)


def remove_spectral_norm(module: Any, name: str = "weight") -> Any:
    """Undoes `spectral_norm`. The weight keeps its divided value."""
    return SpectralNorm.remove(module, name)
