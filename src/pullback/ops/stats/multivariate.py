"""The multivariate normal distribution."""

import math
from typing import Any

from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor
from pullback.ops.elementwise.arithmetic import square
from pullback.ops.elementwise.transcendental import exp, log
from pullback.ops.linalg.matrices import diagonal_matrix
from pullback.ops.linalg.products import diagonal
from pullback.ops.linalg.solving import cholesky, solve_triangular
from pullback.ops.reduce import reductions
from pullback.ops.shape.reshaping import broadcast_to, squeeze
from pullback.ops.special.evaluation import floats
from pullback.ops.stats.distribution import Frozen

__all__ = ["multivariate_normal"]


class MultivariateNormal:
    """The normal distribution of vectors."""

    def __repr__(self) -> str:
        return "pullback.stats.multivariate_normal"

    def __call__(self, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Frozen:
        """This distribution with its parameters fixed."""
        return Frozen(self, (mean, cov, allow_singular), {})

    @dispatched
    def logpdf(
        self, x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False
    ) -> Tensor:
        """The logarithm of the density. As in SciPy, the result has no axes of size 1.

        Args:
            x: Points along the last axis.
            mean: A vector or a stack of them; by default zeros.
            cov: A variance, a vector of variances, or positive definite matrices, of which the
                lower triangle is read.
            allow_singular: Must be false.
        """
        if allow_singular:
            raise NotImplementedError(
                "multivariate_normal needs a positive definite cov. Add a small diagonal to it."
            )
        x, center, cov = floats(x, 0 if mean is None else mean, cov)
        size = ((cov if mean is None else center).shape or (1,))[-1]
        if x.ndim == 0 or (x.ndim == 1 and size == 1):
            x = x[..., None]
        if x.shape[-1] not in (1, size) or any(n != size for n in cov.shape[-2:]):
            raise ShapeError(
                f"multivariate_normal has {size} dimensions, but x has shape {x.shape} and cov "
                f"has shape {cov.shape}."
            )
        if cov.ndim < 2:
            cov = diagonal_matrix(broadcast_to(cov, (size,)))
        factor, offsets = cholesky(cov), x - center
        offsets = broadcast_to(offsets, (*offsets.shape[:-1], size))
        if cov.ndim == 2:  # the points are the columns of one system
            columns = offsets.reshape(-1, size).mT
            white = solve_triangular(factor, columns, lower=True).mT.reshape(offsets.shape)
        else:
            white = solve_triangular(factor, offsets[..., None], lower=True)[..., 0]
        terms = 0.5 * square(white) + log(diagonal(factor))
        return squeeze(-reductions.sum(terms, axis=-1) - 0.5 * size * math.log(2 * math.pi))

    @dispatched
    def pdf(self, x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Tensor:
        """The density."""
        return exp(self.logpdf(x, mean, cov, allow_singular))


multivariate_normal = MultivariateNormal()
