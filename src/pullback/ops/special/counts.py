"""The quantiles of the Poisson, binomial and negative binomial distributions, by exact search."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy

from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.elementwise.arithmetic import maximum, minimum, rint, square
from pullback.ops.elementwise.identity import stop_gradient
from pullback.ops.elementwise.transcendental import sqrt
from pullback.ops.rules import same_spec
from pullback.ops.shape.arranging import broadcast_arrays
from pullback.ops.shape.reshaping import with_batch_axis
from pullback.ops.special.normal import ndtri

FIRST_STEP = 2.0**-50  # of the count, so that a step changes even a huge one


class Family(NamedTuple):
    """SciPy's functions for the lower and the upper tail, and their operands at a count.

    `outline` gives the mean, the variance, the third cumulant over that, and the largest count.
    """

    tails: tuple[str, str]
    operands: Callable[..., tuple[Any, ...]]
    outline: Callable[..., tuple[Any, ...]]


FAMILIES = {
    "poisson": Family(
        ("gammaincc", "gammainc"), lambda k, mu: (k + 1, mu), lambda mu: (mu, mu, 1, math.inf)
    ),
    "binom": Family(
        ("betaincc", "betainc"),
        lambda k, n, p: (k + 1, n - k, p),
        lambda n, p: (n * p, n * p * (1 - p), 1 - 2 * p, n),
    ),
    "nbinom": Family(
        ("betainc", "betaincc"),
        lambda k, n, p: (n, k + 1, p),
        lambda n, p: (n * (1 - p) / p, n * (1 - p) / p / p, (2 - p) / p, math.inf),
    ),
}


def _search(q: np.ndarray, *others: np.ndarray, family: str, upper: bool) -> np.ndarray:
    """From a guess, in steps that double until they pass the answer, and then by bisection."""
    tail = getattr(scipy.special, FAMILIES[family].tails[upper])
    levels, (k, high, *shapes) = q.ravel(), (x.flatten() for x in others)
    low, step, rows = np.full_like(k, -1), 1 + np.floor(k * FIRST_STEP), np.arange(k.size)
    with np.errstate(all="ignore"):
        while (rows := rows[(low[rows] < k[rows]) & (k[rows] < high[rows])]).size:
            here = k[rows]
            found = tail(*FAMILIES[family].operands(here, *(x[rows] for x in shapes)))
            found = found.astype(q.dtype)  # as `cdf` rounds it, so that `ppf` undoes `cdf`
            is_enough = found <= levels[rows] if upper else found >= levels[rows]
            high[rows[is_enough]], low[rows[~is_enough]] = here[is_enough], here[~is_enough]
            further = here + np.where(is_enough, -step[rows], step[rows])
            is_inside = (low[rows] < further) & (further < high[rows])
            k[rows] = np.where(is_inside, further, np.floor((low[rows] + high[rows]) / 2))
            step[rows] *= 2
    return high.reshape(q.shape)


_search_p: Primitive = Primitive(
    "special.count_quantile",
    _search,
    spec=lambda q, guess, *others, **_: same_spec(guess),
    batch=lambda args, batched, **params: _search_p(*with_batch_axis(args, batched), **params),
    routine="count_quantile",
    can_raise=False,
)


def count_quantile(family: str, q: Tensor, upper: bool, *shapes: Any) -> Tensor:
    """The least count whose lower tail reaches `q`, or whose upper tail is within it, as float64.

    It is piecewise constant, and has no history. `q` lies strictly between 0 and 1.
    """
    q, shapes = stop_gradient(q), tuple(stop_gradient(as_tensor(x, np.float64)) for x in shapes)
    with np.errstate(all="ignore"):
        mean, variance, lean, top = FAMILIES[family].outline(*shapes)
        z = ndtri(as_tensor(q, np.float64)) * (-1 if upper else 1)
        guess = rint(mean + sqrt(variance) * z + lean * (square(z) - 1) / 6)  # Cornish and Fisher
        guess = minimum(maximum(guess, 0), top - 1)
    operands = broadcast_arrays(q, guess, as_tensor(top, np.float64), *shapes)
    return _search_p(*operands, family=family, upper=upper)
