"""Common parametrizations: weight norm, spectral norm and orthogonality."""

import functools
from typing import Any

import numpy as np

from pullback import linalg, ops, random
from pullback.core.tensor import Tensor, as_tensor
from pullback.nn import functional as F
from pullback.nn.arguments import check_choice, check_shape
from pullback.nn.module import Module
from pullback.nn.utils import scaling
from pullback.nn.utils.parametrize import register_parametrization

__all__ = ["orthogonal", "spectral_norm", "weight_norm"]


def _tensor_of(module: Module, name: str) -> Tensor:
    if not isinstance(tensor := getattr(module, name, None), Tensor):
        raise ValueError(f"{type(module).__name__} has no parameter or buffer {name!r}.")
    return tensor


class _WeightNorm(Module):
    def __init__(self, dim: int | None) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, weight_g: Tensor, weight_v: Tensor) -> Tensor:
        return scaling.with_lengths(weight_v, weight_g, self.dim)

    def right_inverse(self, weight: Any) -> tuple[Tensor, Tensor]:
        return scaling.lengths(as_tensor(weight), self.dim), as_tensor(weight)


def _rename_older_keys(name: str, _: Module, state: dict[str, Any], prefix: str, *__: Any) -> None:
    for i, suffix in enumerate("gv"):
        if (key := f"{prefix}{name}_{suffix}") in state:
            state[f"{prefix}parametrizations.{name}.original{i}"] = state.pop(key)


def weight_norm(module: Any, name: str = "weight", dim: int | None = 0) -> Any:
    """Trains a weight's lengths along `dim` apart from its directions.

    The module also loads a state that was saved with `nn.utils.weight_norm`.
    """
    register_parametrization(module, name, module._own_class(_WeightNorm)(dim), unsafe=True)
    module.register_load_state_dict_pre_hook(functools.partial(_rename_older_keys, name))
    return module


class _SpectralNorm(Module):
    _u: Tensor
    _v: Tensor

    def __init__(self, weight: Tensor, n_power_iterations: int, dim: int, eps: float) -> None:
        super().__init__()
        self.n_power_iterations, self.dim, self.eps = n_power_iterations, dim, eps
        if weight.ndim > 1:
            matrix = scaling.as_matrix(weight, dim)
            vectors = self._own_values(scaling.unit_vectors(matrix, eps, n_power_iterations))
            for name, vector in zip(("_u", "_v"), vectors):
                self.register_buffer(name, vector)
            scaling.iterate(matrix, self._u, self._v, eps, 15)

    def forward(self, weight: Tensor) -> Tensor:
        if weight.ndim == 1:
            return F.normalize(weight, dim=0, eps=self.eps)
        matrix = scaling.as_matrix(weight, self.dim)
        scaling.iterate(matrix, self._u, self._v, self.eps, self.n_power_iterations * self.training)
        return weight / ops.vdot(self._u, matrix @ self._v)

    def right_inverse(self, value: Tensor) -> Tensor:
        return value


def spectral_norm(
    module: Any,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> Any:
    """Divides a weight by its largest singular value. In training, each read refines that."""
    settings = (n_power_iterations, scaling.output_axis(module, dim), eps)
    norm = module._own_class(_SpectralNorm)(_tensor_of(module, name), *settings)
    return register_parametrization(module, name, norm)


def _reflections(x: Tensor, eye: Tensor) -> Tensor:
    """The first columns of the product of the reflections that are stored below x's diagonal.

    That product is `I - V T V'`, where the inverse of T is the upper triangle of `V' V` with half
    its diagonal.
    """
    vectors, columns = ops.tril(x, -1) + eye, x.shape[-1]
    products = vectors.mT @ vectors
    triangle = ops.triu(products) - products * eye[:columns] / 2
    q = eye - vectors @ linalg.solve(triangle, vectors[..., :columns, :].mT)
    return q * ops.trunc(ops.diagonal(x, 0, -2, -1).detach())[..., None, :]


class _Orthogonal(Module):
    base: Any

    def __init__(self, weight: Tensor, orthogonal_map: str, use_trivialization: bool) -> None:
        super().__init__()
        self.shape, self.orthogonal_map = weight.shape, orthogonal_map
        self.use_trivialization = use_trivialization
        self.register_buffer("base", None)

    def forward(self, X: Tensor) -> Tensor:
        is_wide = X.shape[-2] < X.shape[-1]
        x = X.mT if is_wide else X
        rows, columns = x.shape[-2:]
        eye = ops.eye(rows, dtype=x.dtype)
        if self.orthogonal_map == "householder":
            q = _reflections(x, eye[:, :columns])
        else:
            lower = F.pad(ops.tril(x), (0, rows - columns))
            skew = lower - ops.conj(lower.mT)
            if self.orthogonal_map == "cayley":
                q = linalg.solve(eye - skew / 2, eye + skew / 2)[..., :columns]
            else:
                q = linalg.expm(skew)[..., :columns]
        q = q if self.base is None else self.base @ q
        return q.mT if is_wide else q

    def right_inverse(self, Q: Any) -> Tensor:
        given = check_shape(as_tensor(Q), self.shape, "The matrix").numpy()
        is_wide = given.shape[-2] < given.shape[-1]
        tall = given.swapaxes(-2, -1) if is_wide else given
        *lead, rows, columns = tall.shape
        if self.use_trivialization:  # all goes into `base`, and the map starts at the identity
            rest = random.normal(size=(*lead, rows, rows - columns)).numpy()
            q, r = np.linalg.qr(np.concatenate([tall, rest], axis=-1))
            q = q * np.sign(np.diagonal(r, 0, -2, -1))[..., None, :]
            self.base = self._own_values(as_tensor(q, given.dtype))
            return as_tensor(
                np.broadcast_to(-np.eye(self.shape[-2], self.shape[-1]), self.shape), given.dtype
            )
        if self.orthogonal_map != "householder":
            raise NotImplementedError("Assigning to this map needs use_trivialization=True.")
        stored, scales = np.linalg.qr(tall, mode="raw")
        stored, i = stored.swapaxes(-2, -1).copy(), np.arange(columns)
        stored[..., i, i] = np.sign(stored[..., i, i]) * np.where(scales == 0, -1, 1)
        return as_tensor(stored.swapaxes(-2, -1) if is_wide else stored)


def orthogonal(
    module: Any,
    name: str = "weight",
    orthogonal_map: str | None = None,
    *,
    use_trivialization: bool = True,
) -> Any:
    """Keeps a matrix's columns orthonormal, or its rows if it has fewer of those.

    `orthogonal_map` is "matrix_exp", the default for square or complex matrices, "householder" or
    "cayley". With `use_trivialization` the map's result multiplies a fixed starting matrix.
    """
    weight = _tensor_of(module, name)
    if weight.ndim < 2:
        raise ValueError(f"Only matrices can be orthogonal, not a tensor of shape {weight.shape}.")
    is_real = weight.dtype.kind != "c"
    if orthogonal_map is None:
        is_oblong = weight.shape[-2] != weight.shape[-1]
        orthogonal_map = "householder" if is_oblong and is_real else "matrix_exp"
    check_choice(
        "orthogonal_map", orthogonal_map, "matrix_exp", "cayley", *["householder"][:is_real]
    )
    kind = module._own_class(_Orthogonal)
    steps = kind(weight, orthogonal_map, use_trivialization)
    return register_parametrization(module, name, steps, unsafe=True)
