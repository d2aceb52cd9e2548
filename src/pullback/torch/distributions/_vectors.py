"""Distributions of real vectors."""

from typing import Any, ClassVar

from pullback.core.tensor import Tensor
from pullback.torch import _functions as torch
from pullback.torch import linalg
from pullback.torch._askers import speak_torch
from pullback.torch._tensor import dialect
from pullback.torch.distributions import constraints
from pullback.torch.distributions._located import LOG_ROOT_TWO_PI
from pullback.torch.distributions._positive import inside_unit
from pullback.torch.distributions.distribution import Distribution, Family
from pullback.torch.distributions.utils import _draw, _in_double, lazy_property

__all__ = ["Dirichlet", "LowRankMultivariateNormal", "MultivariateNormal"]

speak_torch(__name__)


def log_beta(concentration: Any) -> Any:
    return torch.lgamma(concentration).sum(-1) - torch.lgamma(concentration.sum(-1))


def mean_logs(concentration: Any) -> Any:
    """The mean logarithm of each of a Dirichlet draw's shares."""
    return torch.digamma(concentration) - torch.digamma(concentration.sum(-1, keepdim=True))


class Dirichlet(Family):
    """Shares that sum to 1, along the last axis."""

    arg_constraints: ClassVar[Any] = {
        "concentration": constraints.independent(constraints.positive, 1)
    }
    support, has_rsample = constraints.simplex, True

    def __init__(self, concentration: Any, validate_args: Any = None) -> None:
        if not (isinstance(concentration, Tensor) and concentration.ndim):
            raise ValueError("concentration must be a tensor with at least one axis.")
        self.concentration = a = dialect(concentration)
        super().__init__(a.shape[:-1], a.shape[-1:], validate_args)

    @property
    def mean(self) -> Any:
        return self.concentration / self.concentration.sum(-1, keepdim=True)

    @property
    def mode(self) -> Any:
        """Where every corner is a peak, the first."""
        excess = torch.clamp(self.concentration - 1, min=0)
        corner = (torch.arange(excess.shape[-1]) == 0).to(excess.dtype)
        has_peaks = (self.concentration < 1).all(-1, keepdim=True)
        return torch.where(has_peaks, corner, excess / excess.sum(-1, keepdim=True))

    @property
    def variance(self) -> Any:
        a, total = self.concentration, self.concentration.sum(-1, keepdim=True)
        return a * (total - a) / (total**2 * (total + 1))

    def rsample(self, sample_shape: Any = ()) -> Any:
        a = self.concentration
        return inside_unit(_draw("dirichlet", self._extended_shape(sample_shape)[:-1], a, a))

    def log_prob(self, value: Any) -> Any:
        a, x = self.concentration, self._checked(value)
        return _in_double(lambda a, x: torch.xlogy(a - 1, x).sum(-1) - log_beta(a), a, x)

    def entropy(self) -> Any:
        a = self.concentration
        return _in_double(lambda a: log_beta(a) - ((a - 1) * mean_logs(a)).sum(-1), a)


def whitened(factor: Any, matrices: Any) -> Any:
    """`inv(factor) @ matrices`."""
    return linalg.solve_triangular(factor, matrices, upper=False)


def _inverse_of(factor: Any) -> Any:
    return whitened(factor, torch.eye(factor.shape[-1], dtype=factor.dtype))


class MultivariateNormal(Family):
    """The normal distribution of vectors.

    It takes one of `covariance_matrix`, its inverse `precision_matrix`, and its Cholesky factor
    `scale_tril`.
    """

    arg_constraints: ClassVar[Any] = {
        "loc": constraints.real_vector,
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }
    support, has_rsample = constraints.real_vector, True

    def __init__(
        self,
        loc: Any,
        covariance_matrix: Any = None,
        precision_matrix: Any = None,
        scale_tril: Any = None,
        validate_args: Any = None,
    ) -> None:
        names, matrices = (
            list(self.arg_constraints)[1:],
            (covariance_matrix, precision_matrix, scale_tril),
        )
        given = {name: x for name, x in zip(names, matrices) if x is not None}
        if len(given) != 1:
            raise ValueError(f"MultivariateNormal takes exactly one of {', '.join(names)}.")
        ((name, matrix),) = given.items()
        if not all(isinstance(x, Tensor) and x.ndim >= n for x, n in ((loc, 1), (matrix, 2))):
            raise ValueError(f"loc must be a tensor with at least one axis, and {name} with two.")
        loc, matrix = dialect(loc), dialect(matrix)
        batch = torch.broadcast_shapes(loc.shape[:-1], matrix.shape[:-2])
        self.loc = loc.expand((*batch, loc.shape[-1]))
        setattr(self, name, matrix.expand((*batch, *matrix.shape[-2:])))
        Distribution.__init__(self, batch, loc.shape[-1:], validate_args)
        if precision_matrix is not None:
            # With rows and columns reversed, the factor is an upper one of the precision.
            matrix = _inverse_of(linalg.cholesky(matrix.flip(-2, -1)).flip(-2, -1).mT)
        self._unbroadcasted_scale_tril = (
            matrix if covariance_matrix is None else linalg.cholesky(matrix)
        )

    def _for_batch(self, matrix: Any) -> Any:
        return matrix.expand((*self._batch_shape, *matrix.shape[-2:]))

    def _half_log_determinant(self) -> Any:
        return linalg.diagonal(self._unbroadcasted_scale_tril).log().sum(-1)

    @lazy_property
    def scale_tril(self) -> Any:
        return self._for_batch(self._unbroadcasted_scale_tril)

    @lazy_property
    def covariance_matrix(self) -> Any:
        return self._for_batch(self._unbroadcasted_scale_tril @ self._unbroadcasted_scale_tril.mT)

    @lazy_property
    def precision_matrix(self) -> Any:
        inverse = _inverse_of(self._unbroadcasted_scale_tril)
        return self._for_batch(inverse.mT @ inverse)

    @property
    def mean(self) -> Any:
        return self.loc

    @property
    def mode(self) -> Any:
        return self.loc

    @property
    def variance(self) -> Any:
        return (self._unbroadcasted_scale_tril**2).sum(-1).expand(self.loc.shape)

    def rsample(self, sample_shape: Any = ()) -> Any:
        noise = _draw("standard_normal", self._extended_shape(sample_shape), self.loc)
        return self.loc + (self._unbroadcasted_scale_tril @ noise.unsqueeze(-1)).squeeze(-1)

    def log_prob(self, value: Any) -> Any:
        z = whitened(
            self._unbroadcasted_scale_tril, (self._checked(value) - self.loc).unsqueeze(-1)
        )
        constant = self._event_shape[0] * LOG_ROOT_TWO_PI
        return -0.5 * (z * z).sum((-2, -1)) - self._half_log_determinant() - constant

    def entropy(self) -> Any:
        constant = self._event_shape[0] * (0.5 + LOG_ROOT_TWO_PI)
        return (self._half_log_determinant() + constant).expand(self._batch_shape)


class LowRankMultivariateNormal(Family):
    """Normal vectors whose covariance is `cov_factor @ cov_factor.mT + diag(cov_diag)`."""

    arg_constraints: ClassVar[Any] = {
        "loc": constraints.real_vector,
        "cov_factor": constraints.independent(constraints.real, 2),
        "cov_diag": constraints.independent(constraints.positive, 1),
    }
    support, has_rsample = constraints.real_vector, True

    def __init__(self, loc: Any, cov_factor: Any, cov_diag: Any, validate_args: Any = None) -> None:
        loc, factor, diagonal = map(dialect, (loc, cov_factor, cov_diag))
        if not (loc.ndim and loc.shape[-1:] == factor.shape[-2:-1] == diagonal.shape[-1:]):
            raise ValueError(
                "loc and cov_diag are vectors, and cov_factor has a row for each entry."
            )
        shape = torch.broadcast_shapes(loc.shape, factor.shape[:-1], diagonal.shape)
        self.loc, self.cov_diag = loc.expand(shape), diagonal.expand(shape)
        self.cov_factor = factor.expand((*shape, factor.shape[-1]))
        Distribution.__init__(self, shape[:-1], shape[-1:], validate_args)
        # By Woodbury's identity, only a matrix of the rank's size is factored.
        self._scaled = factor.mT / diagonal.unsqueeze(-2)
        identity = torch.eye(factor.shape[-1], dtype=factor.dtype)
        self._core = linalg.cholesky(identity + self._scaled @ factor)

    def _half_log_determinant(self) -> Any:
        return linalg.diagonal(self._core).log().sum(-1) + self.cov_diag.log().sum(-1) / 2

    @lazy_property
    def covariance_matrix(self) -> Any:
        return self.cov_factor @ self.cov_factor.mT + torch.diag_embed(self.cov_diag)

    @lazy_property
    def scale_tril(self) -> Any:
        return linalg.cholesky(self.covariance_matrix)

    @lazy_property
    def precision_matrix(self) -> Any:
        part = whitened(self._core, self._scaled)
        return torch.diag_embed(1 / self.cov_diag) - part.mT @ part

    @property
    def mean(self) -> Any:
        return self.loc

    @property
    def mode(self) -> Any:
        return self.loc

    @property
    def variance(self) -> Any:
        return (self.cov_factor**2).sum(-1) + self.cov_diag

    def rsample(self, sample_shape: Any = ()) -> Any:
        shape, rank = self._extended_shape(sample_shape), self.cov_factor.shape[-1]
        shared = self.cov_factor @ _draw("standard_normal", (*shape[:-1], rank, 1), self.loc)
        own = self.cov_diag.sqrt() * _draw("standard_normal", shape, self.loc)
        return self.loc + shared.squeeze(-1) + own

    def log_prob(self, value: Any) -> Any:
        gap = self._checked(value) - self.loc
        explained = whitened(self._core, self._scaled @ gap.unsqueeze(-1))
        distance = (gap**2 / self.cov_diag).sum(-1) - (explained**2).sum((-2, -1))
        constant = self._event_shape[0] * LOG_ROOT_TWO_PI
        return -0.5 * distance - self._half_log_determinant() - constant

    def entropy(self) -> Any:
        return self._half_log_determinant() + self._event_shape[0] * (0.5 + LOG_ROOT_TWO_PI)
