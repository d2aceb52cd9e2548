"""Kullback and Leibler's divergence, for the pairs of distributions that have a formula."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pullback.ops.reduce.refusals import refuse
from pullback.torch import _functions as torch
from pullback.torch._askers import speak_torch
from pullback.torch._spelling import unsupported
from pullback.torch.distributions._choices import Categorical, OneHotCategorical
from pullback.torch.distributions._composed import Independent, TransformedDistribution
from pullback.torch.distributions._counts import Bernoulli, Binomial, Geometric, Poisson
from pullback.torch.distributions._located import (
    LOG_ROOT_TWO_PI,
    Cauchy,
    Gumbel,
    Laplace,
    Normal,
    Uniform,
)
from pullback.torch.distributions._positive import Beta, Exponential, Gamma
from pullback.torch.distributions._vectors import (
    Dirichlet,
    MultivariateNormal,
    log_beta,
    mean_logs,
    whitened,
)
from pullback.torch.distributions.utils import _in_double, _softplus, _sum_rightmost

__all__ = ["kl_divergence", "register_kl"]

speak_torch(__name__)

_FORMULAS: dict[tuple[type, type], Callable[[Any, Any], Any]] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[Any], Any]:
    """A decorator that makes a function of `(p, q)` the formula for these two classes."""

    def register(formula: Any) -> Any:
        _FORMULAS[type_p, type_q] = formula
        return formula

    return register


def kl_divergence(p: Any, q: Any) -> Any:
    """The mean of `p.log_prob(x) - q.log_prob(x)` over draws from `p`, for each of the batch."""
    for first in type(p).__mro__:
        for second in type(q).__mro__:
            if (first, second) in _FORMULAS:
                return _FORMULAS[first, second](p, q)
    unsupported(f"kl_divergence of {type(p).__name__} and {type(q).__name__}")


def _weighted(p: Any, q: Any, log_ratio: Any, has_logits: bool) -> Any:
    """One outcome's term. It is 0 if `p` excludes the outcome, and else infinite if `q` does.

    A `q` that comes from logits may have underflowed, and the ratio is infinite if need be.
    """
    term = p * log_ratio
    return torch.where(p == 0, 0, term if has_logits else torch.where(q == 0, math.inf, term))


@register_kl(Categorical, Categorical)
@register_kl(OneHotCategorical, OneHotCategorical)
def _of_choices(p: Any, q: Any) -> Any:
    return _weighted(p.probs, q.probs, p.logits - q.logits, q._is_logits).sum(-1)


@register_kl(Bernoulli, Bernoulli)
def _of_trials(p: Any, q: Any) -> Any:
    won = _weighted(p.probs, q.probs, _softplus(-q.logits) - _softplus(-p.logits), q._is_logits)
    lost = _weighted(p._misses, q._misses, _softplus(q.logits) - _softplus(p.logits), q._is_logits)
    return won + lost


@register_kl(Binomial, Binomial)
def _of_binomials(p: Any, q: Any) -> Any:
    refuse(p.total_count < q.total_count, "This divergence has no formula if q has more trials.")
    return torch.where(p.total_count > q.total_count, math.inf, p.total_count * _of_trials(p, q))


@register_kl(Geometric, Geometric)
def _of_geometrics(p: Any, q: Any) -> Any:
    return _of_trials(p, q) / p.probs


@register_kl(Poisson, Poisson)
def _of_poissons(p: Any, q: Any) -> Any:
    return _in_double(lambda a, b: torch.xlogy(a, a) - torch.xlogy(a, b) + b - a, p.rate, q.rate)


@register_kl(Normal, Normal)
def _of_normals(p: Any, q: Any) -> Any:
    ratio, gap = p.scale / q.scale, (p.loc - q.loc) / q.scale
    return 0.5 * gap * gap + (0.5 * (ratio - 1) * (ratio + 1) - ratio.log())


@register_kl(Laplace, Normal)
@register_kl(Uniform, Normal)
@register_kl(Gumbel, Normal)
@register_kl(Exponential, Normal)
@register_kl(Gamma, Normal)
@register_kl(Beta, Normal)
def _to_normal(p: Any, q: Any) -> Any:
    """A normal log-density is quadratic, so its mean needs only two moments."""
    spread = (p.variance + (p.mean - q.loc) ** 2) / (2 * q.scale**2)
    return spread + q.scale.log() + LOG_ROOT_TWO_PI - p.entropy()


@register_kl(Laplace, Laplace)
def _of_laplaces(p: Any, q: Any) -> Any:
    gap = (p.loc - q.loc).abs()
    return (gap + p.scale * torch.exp(-gap / p.scale)) / q.scale - (p.scale / q.scale).log() - 1


@register_kl(Normal, Laplace)
def _of_normal_and_laplace(p: Any, q: Any) -> Any:
    z = (p.loc - q.loc) / (math.sqrt(2) * p.scale)
    distance = math.sqrt(2) * p.scale * (z * torch.erf(z) + torch.exp(-z * z) / math.sqrt(math.pi))
    return distance / q.scale + (2 * q.scale).log() - p.entropy()


@register_kl(Cauchy, Cauchy)
def _of_cauchys(p: Any, q: Any) -> Any:
    return torch.log(((p.scale + q.scale) ** 2 + (p.loc - q.loc) ** 2) / (4 * p.scale * q.scale))


@register_kl(Gumbel, Gumbel)
def _of_gumbels(p: Any, q: Any) -> Any:
    ratio, gap = p.scale / q.scale, (p.loc - q.loc) / q.scale
    tail = torch.exp(torch.lgamma(1 + ratio) - gap)
    return gap + tail + np.euler_gamma * (ratio - 1) - ratio.log() - 1


@register_kl(Uniform, Uniform)
def _of_uniforms(p: Any, q: Any) -> Any:
    return torch.where((q.low > p.low) | (q.high < p.high), math.inf, q.entropy() - p.entropy())


@register_kl(Exponential, Exponential)
def _of_exponentials(p: Any, q: Any) -> Any:
    ratio = q.rate / p.rate
    return ratio - ratio.log() - 1


@register_kl(Gamma, Gamma)
def _of_gammas(p: Any, q: Any) -> Any:
    def formula(a: Any, b: Any, own: Any, other: Any) -> Any:
        shapes = (a - b) * torch.digamma(a) + torch.lgamma(b) - torch.lgamma(a)
        return shapes + a * (other / own - 1) - b * (other / own).log()

    return _in_double(formula, p.concentration, q.concentration, p.rate, q.rate)


def _of_concentrations(a: Any, b: Any) -> Any:
    return _in_double(
        lambda a, b: log_beta(b) - log_beta(a) + ((a - b) * mean_logs(a)).sum(-1), a, b
    )


@register_kl(Dirichlet, Dirichlet)
def _of_dirichlets(p: Any, q: Any) -> Any:
    return _of_concentrations(p.concentration, q.concentration)


@register_kl(Beta, Beta)
def _of_betas(p: Any, q: Any) -> Any:
    return _of_concentrations(
        *(torch.stack([x.concentration1, x.concentration0], -1) for x in (p, q))
    )


@register_kl(MultivariateNormal, MultivariateNormal)
def _of_multivariate_normals(p: Any, q: Any) -> Any:
    if p.event_shape != q.event_shape:
        raise ValueError(f"The events have different shapes: {p.event_shape} and {q.event_shape}.")
    factor = q._unbroadcasted_scale_tril
    parts = (p._unbroadcasted_scale_tril, (p.loc - q.loc).unsqueeze(-1))
    spread, gap = ((whitened(factor, x) ** 2).sum((-2, -1)) for x in parts)
    volumes = q._half_log_determinant() - p._half_log_determinant()
    return volumes + 0.5 * (spread + gap - p.event_shape[0])


@register_kl(Independent, Independent)
def _of_independents(p: Any, q: Any) -> Any:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        unsupported("kl_divergence of events with different numbers of axes")
    return _sum_rightmost(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)


@register_kl(TransformedDistribution, TransformedDistribution)
def _of_transformed(p: Any, q: Any) -> Any:
    if p.transforms != q.transforms or p.event_shape != q.event_shape:
        unsupported("kl_divergence of distributions with different transforms")
    return kl_divergence(p.base_dist, q.base_dist)
