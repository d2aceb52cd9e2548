"""The functions that `accuracy_sweep` checks, each in one variable, beside mpmath's version."""

import math
from collections.abc import Callable
from typing import NamedTuple

import mpmath as mp
import numpy as np
import scipy.special

import pullback as pb
from pullback import special, stats
from pullback.nn import functional as F


class Domain(NamedTuple):
    """Magnitudes between two bounds, with either sign if `signed`, after `offset`."""

    low: float = 0
    high: float = math.inf
    signed: bool = False
    offset: float = 0


ALL, POSITIVE, UNIT = Domain(signed=True), Domain(), Domain(0, 1)
# Beyond these, exponentials are 0 or infinite, and mpmath is slow to say so.
MODERATE, LIMITED = Domain(0, 2000, signed=True), Domain(0, 2000)
WIDE, SHAPES = Domain(0, 1e30, signed=True), Domain(1e-3, 1e15)


class Case(NamedTuple):
    group: str
    ours: Callable
    exact: Callable
    domain: Domain


CASES = {}


def _add(group, name, ours, exact, domain):
    CASES[name] = Case(group, ours, exact, domain)


def _sigmoid(x):
    return 1 / (1 + mp.exp(-x))


def _softplus(x):
    return mp.log1p(mp.exp(x))


def _pair(x, other=0):
    return pb.stack([x, x * 0 + other], -1)


for name, exact, domain in [
    ("exp", mp.exp, MODERATE), ("expm1", mp.expm1, MODERATE), ("exp2", lambda x: 2**x, MODERATE),
    ("log", mp.log, POSITIVE), ("log1p", mp.log1p, POSITIVE), ("log10", mp.log10, POSITIVE),
    ("log2", lambda x: mp.log(x, 2), POSITIVE), ("sqrt", mp.sqrt, POSITIVE),
    ("cbrt", mp.cbrt, POSITIVE), ("reciprocal", lambda x: 1 / x, ALL), ("sin", mp.sin, ALL),
    ("cos", mp.cos, ALL), ("tan", mp.tan, ALL), ("arcsin", mp.asin, UNIT),
    ("arccos", mp.acos, UNIT), ("arctan", mp.atan, ALL), ("sinh", mp.sinh, MODERATE),
    ("cosh", mp.cosh, MODERATE), ("tanh", mp.tanh, MODERATE), ("arcsinh", mp.asinh, ALL),
    ("arccosh", mp.acosh, Domain(offset=1)), ("arctanh", mp.atanh, UNIT),
    ("sigmoid", _sigmoid, MODERATE), ("sinc", mp.sincpi, WIDE),
]:  # fmt: skip
    _add("elementwise", name, getattr(pb, name), exact, domain)

for name, ours, exact, domain in [
    ("x ** 2.5", lambda x: x**2.5, lambda x: x**2.5, POSITIVE),
    ("2.5 ** x", lambda x: 2.5**x, lambda x: 2.5**x, MODERATE),
    ("hypot(x, 3)", lambda x: pb.hypot(x, 3), lambda x: mp.hypot(x, 3), ALL),
    ("arctan2(x, 3)", lambda x: pb.arctan2(x, 3), lambda x: mp.atan2(x, 3), ALL),
    ("arctan2(3, x)", lambda x: pb.arctan2(3, x), lambda x: mp.atan2(3, x), ALL),
    ("logaddexp(0, x)", lambda x: pb.logaddexp(0, x), _softplus, MODERATE),
    ("logaddexp2(0, x)", lambda x: pb.logaddexp2(0, x), lambda x: _softplus(x * mp.ln2) / mp.ln2,
     MODERATE),
]:  # fmt: skip
    _add("elementwise", name, ours, exact, domain)

for name, ours, exact, domain in [
    ("norm([x, 3])", lambda x: pb.linalg.norm(_pair(x, 3), axis=-1), lambda x: mp.hypot(x, 3), ALL),
    ("logsumexp([x, 0])", lambda x: pb.logsumexp(_pair(x), -1), _softplus, MODERATE),
    ("special.softmax", lambda x: special.softmax(_pair(x), -1)[..., 0], _sigmoid, MODERATE),
    ("special.log_softmax", lambda x: special.log_softmax(_pair(x), -1)[..., 0],
     lambda x: -_softplus(-x), MODERATE),
    ("F.softmax", lambda x: F.softmax(_pair(x), -1)[..., 0], _sigmoid, MODERATE),
    ("F.log_softmax", lambda x: F.log_softmax(_pair(x), -1)[..., 0], lambda x: -_softplus(-x),
     MODERATE),
    ("F.cross_entropy", lambda x: F.cross_entropy(_pair(x), [0] * len(x), reduction="none"),
     lambda x: _softplus(-x), MODERATE),
    ("F.binary_cross_entropy_with_logits",
     lambda x: F.binary_cross_entropy_with_logits(x, pb.ones_like(x), reduction="none"),
     lambda x: _softplus(-x), MODERATE),
    ("F.soft_margin_loss", lambda x: F.soft_margin_loss(x, pb.ones_like(x), reduction="none"),
     lambda x: _softplus(-x), MODERATE),
]:  # fmt: skip
    _add("reductions and losses", name, ours, exact, domain)


def _gelu_tanh(x):
    return x * _sigmoid(2 * mp.sqrt(2 / mp.pi) * (x + mp.mpf("0.044715") * x**3))


for name, ours, exact, domain in [
    ("softplus", lambda x: F.softplus(x, threshold=math.inf), _softplus, MODERATE),
    ("logsigmoid", F.logsigmoid, lambda x: -_softplus(-x), MODERATE),
    ("silu", F.silu, lambda x: x * _sigmoid(x), MODERATE),
    ("mish", F.mish, lambda x: x * mp.tanh(_softplus(x)), MODERATE),
    ("elu", F.elu, lambda x: x if x > 0 else mp.expm1(x), MODERATE),
    ("softsign", F.softsign, lambda x: x / (1 + abs(x)), ALL),
    ("tanhshrink", F.tanhshrink, mp.extradps(700)(lambda x: x - mp.tanh(x)), MODERATE),
    ("gelu", F.gelu, lambda x: x * mp.ncdf(x), MODERATE),
    ("gelu (tanh)", lambda x: F.gelu(x, "tanh"), _gelu_tanh, MODERATE),
]:
    _add("activations", f"F.{name}", ours, exact, domain)


def _gamma_tail(a, x, upper):
    """Each by the series that converges on its side of the mean."""
    if x > a:
        tail = mp.exp(a * mp.log(x) - x - mp.loggamma(a)) * mp.hyperu(1, a + 1, x, maxterms=10**6)
        return tail if upper else 1 - tail
    tail = mp.exp(a * mp.log(x) - x - mp.loggamma(a + 1)) * mp.hyp1f1(1, a + 1, x, maxterms=10**6)
    return 1 - tail if upper else tail


def _betaln(a, b):
    return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)


def _beta_tail(a, b, x, upper):
    y = mp.fsub(1, x, exact=True)
    if x > mp.mpf(a + 1) / (a + b + 2):
        a, b, x, y, upper = b, a, y, x, not upper
    front = mp.exp(a * mp.log(x) + b * mp.log(y) - _betaln(a, b)) / a
    tail = front * mp.hyp2f1(a + b, 1, a + 1, x, maxterms=10**6)
    return 1 - tail if upper else tail


def _t_tail(t, upper, df):
    if t * t < df:
        half = _beta_tail(0.5, df / 2, t * t / (df + t * t), True) / 2
    else:
        half = _beta_tail(df / 2, 0.5, df / (df + t * t), False) / 2
    return half if (t > 0) == upper else 1 - half


def _inverse(function, guess):
    """By the secant method on logarithms, from SciPy's answer."""

    def inverse(y):
        start = mp.mpf(guess(float(y)))
        if abs(start) < 1e-300:
            return mp.nan
        starts = mp.mpf(0), mp.mpf(1e-17)
        error = lambda u: mp.log(function(start * mp.exp(u)) / y)  # noqa: E731
        return start * mp.exp(mp.findroot(error, starts, tol=mp.eps * 1e10, verify=False))

    return inverse


def _scaled(function, sign):
    return lambda x: function(x) * mp.exp(sign * abs(x))


def _of_order(function, order):
    return lambda x: function(order, x)


def _log_ndtr(x):
    return mp.log1p(-mp.ncdf(-x)) if x > 0 else mp.log(mp.ncdf(x))


_I0, _I1, _K0, _K1 = (_of_order(f, n) for f in (mp.besseli, mp.besselk) for n in (0, 1))
# mpmath takes long over the logarithmic Bessel functions.
_BESSEL, _SCALED = Domain(1e-20, 1e6), Domain(1e-20, 1e12)
for name, exact, domain in [
    ("erf", mp.erf, MODERATE), ("erfc", mp.erfc, MODERATE), ("ndtr", mp.ncdf, MODERATE),
    ("erfcx", lambda x: mp.erfc(x) * mp.exp(x * x), WIDE), ("log_ndtr", _log_ndtr, WIDE),
    ("erfinv", _inverse(mp.erf, scipy.special.erfinv), UNIT),
    ("erfcinv", _inverse(mp.erfc, scipy.special.erfcinv), UNIT),
    ("ndtri", _inverse(mp.ncdf, scipy.special.ndtri), UNIT),
    ("logit", lambda x: mp.log(x / (1 - x)), UNIT),
    ("log_expit", lambda x: -_softplus(-x), MODERATE), ("entr", lambda x: -x * mp.log(x), POSITIVE),
    ("gamma", mp.gamma, LIMITED), ("gammaln", mp.loggamma, POSITIVE),
    ("digamma", mp.digamma, POSITIVE), ("j0", _of_order(mp.besselj, 0), _BESSEL),
    ("j1", _of_order(mp.besselj, 1), _BESSEL), ("y0", _of_order(mp.bessely, 0), _BESSEL),
    ("y1", _of_order(mp.bessely, 1), _BESSEL), ("i0", _I0, MODERATE), ("i1", _I1, MODERATE),
    ("k0", _K0, _BESSEL), ("k1", _K1, _BESSEL), ("i0e", _scaled(_I0, -1), _SCALED),
    ("i1e", _scaled(_I1, -1), _SCALED), ("k0e", _scaled(_K0, 1), _SCALED),
    ("k1e", _scaled(_K1, 1), _SCALED),
]:  # fmt: skip
    _add("special", f"special.{name}", getattr(special, name), exact, domain)

for name, exact, domain in [
    ("jv", mp.besselj, _BESSEL), ("yv", mp.bessely, _BESSEL), ("iv", mp.besseli, _BESSEL),
    ("kv", mp.besselk, _BESSEL), ("ive", lambda v, x: mp.besseli(v, x) * mp.exp(-x), _SCALED),
    ("kve", lambda v, x: mp.besselk(v, x) * mp.exp(x), _SCALED), ("betaln", _betaln, POSITIVE),
    ("beta", lambda a, b: mp.exp(_betaln(a, b)), POSITIVE),
    ("xlogy", lambda a, x: a * mp.log(x), POSITIVE),
    ("rel_entr", lambda a, x: a * mp.log(a / x), POSITIVE),
    ("gammaincinv", lambda a, y: _inverse(
        lambda x: _gamma_tail(a, x, False), _of_order(scipy.special.gammaincinv, a))(y), UNIT),
    ("gammainccinv", lambda a, y: _inverse(
        lambda x: _gamma_tail(a, x, True), _of_order(scipy.special.gammainccinv, a))(y), UNIT),
]:  # fmt: skip
    ours = _of_order(getattr(special, name), 2.5)
    _add("special", f"special.{name}(2.5, x)", ours, _of_order(exact, 2.5), domain)


def _gamma_density(x, a):
    return (a - 1) * mp.log(x) - x - mp.loggamma(a)


def _beta_density(x, a, b):
    return (a - 1) * mp.log(x) + (b - 1) * mp.log1p(-x) - _betaln(a, b)


def _normal_density(x):
    return -x * x / 2 - mp.log(2 * mp.pi) / 2


def _hazard_tail(hazard, upper):
    return mp.exp(-hazard) if upper else -mp.expm1(-hazard)


# The logarithm of the density, and the tail, as `(x, upper, *shapes)`.
_LAWS = {
    "norm": (_normal_density, lambda x, upper: mp.ncdf(-x if upper else x)),
    "halfnorm": (
        lambda x: _normal_density(x) + mp.ln2,
        lambda x, upper: (mp.erfc if upper else mp.erf)(x / mp.sqrt(2)),
    ),
    "lognorm": (
        lambda x, s: _normal_density(mp.log(x) / s) - mp.log(s * x),
        lambda x, upper, s: mp.ncdf(mp.log(x) / s * (-1 if upper else 1)),
    ),
    "cauchy": (
        lambda x: -mp.log(mp.pi * (1 + x * x)),
        lambda x, upper: mp.atan2(1, x if upper else -x) / mp.pi,
    ),
    "t": (
        lambda x, df: -_betaln(df / 2, 0.5) - mp.log(df) / 2 - (df + 1) / 2 * mp.log1p(x * x / df),
        _t_tail,
    ),
    "expon": (lambda x: -x, _hazard_tail),
    "weibull_min": (
        lambda x, c: mp.log(c) + (c - 1) * mp.log(x) - x**c,
        lambda x, upper, c: _hazard_tail(x**c, upper),
    ),
    "gamma": (_gamma_density, lambda x, upper, a: _gamma_tail(a, x, upper)),
    "chi2": (
        lambda x, df: _gamma_density(x / 2, df / 2) - mp.ln2,
        lambda x, upper, df: _gamma_tail(df / 2, x / 2, upper),
    ),
    "beta": (_beta_density, lambda x, upper, a, b: _beta_tail(a, b, x, upper)),
    "poisson": (
        lambda k, mu: _gamma_density(mu, k + 1),
        lambda k, upper, mu: _gamma_tail(k + 1, mu, not upper),
    ),
    "binom": (
        lambda k, n, p: _beta_density(p, k + 1, n - k + 1) - mp.log(n + 1),
        lambda k, upper, n, p: _beta_tail(k + 1, n - k, p, not upper),
    ),
    "nbinom": (
        lambda k, n, p: _beta_density(p, n, k + 1) + mp.log(p / (n + k)),
        lambda k, upper, n, p: _beta_tail(n, k + 1, p, upper),
    ),
}


def _exact_method(law, method):
    density, tail = _LAWS[law]

    def exact(x, *shapes):
        if method.startswith(("logp", "p")):
            return density(x, *shapes) if method.startswith("log") else mp.exp(density(x, *shapes))
        upper = method.endswith("sf")
        found = tail(x, upper, *shapes)
        if not method.startswith("log"):
            return found
        return mp.log(found) if found < 0.5 else mp.log1p(-tail(x, not upper, *shapes))

    return exact


X = "x"  # the operand that varies
_FAR, _NEAR = Domain(0, 1e30), Domain(1e-3, 1e4)
for law, operands, domain, has_tails in [
    ("norm", [X], WIDE, True), ("halfnorm", [X], _FAR, True), ("cauchy", [X], ALL, True),
    ("lognorm", [X, 0.5], POSITIVE, True), ("lognorm", [2, X], SHAPES, True),
    ("t", [X, 2.5], ALL, True), ("t", [1, X], _NEAR, True), ("t", [1, X], SHAPES, False),
    ("expon", [X], _FAR, True), ("weibull_min", [X, 2.5], _FAR, True),
    ("weibull_min", [2, X], Domain(1e-3, 100), True), ("gamma", [X, 2.5], _FAR, True),
    ("gamma", [X, 1000.5], _FAR, True), ("gamma", [30, X], _NEAR, True),
    ("gamma", [2.0**40, X], SHAPES, False), ("chi2", [X, 3], _FAR, True),
    ("beta", [X, 2.5, 3.5], UNIT, True), ("beta", [X, 300.5, 2000.25], UNIT, True),
    ("beta", [0.25, X, 3.5], _NEAR, True), ("beta", [0.25, 2.5, X], _NEAR, True),
    ("beta", [2.0**-30, 2.5, X], SHAPES, False), ("beta", [X, 2.0**40, 2.0**40], UNIT, False),
    ("poisson", [0, X], _FAR, False), ("poisson", [7, X], _FAR, True),
    ("poisson", [2.0**40, X], SHAPES, False), ("binom", [0, 1000, X], UNIT, True),
    ("binom", [300, 1000, X], UNIT, True), ("nbinom", [2000, 2.5, X], UNIT, True),
    ("nbinom", [7, X, 0.25], _NEAR, True),
]:  # fmt: skip
    density = "pmf" if hasattr(getattr(stats, law), "pmf") else "pdf"
    for method in (f"log{density}", density, *("logcdf", "logsf", "cdf", "sf") * has_tails):

        def at(function, convert, operands=operands):
            return lambda x: function(*[x if y is X else convert(y) for y in operands])

        name = f"stats.{law}.{method}({', '.join(y if y is X else f'{y:g}' for y in operands)})"
        ours, exact = getattr(getattr(stats, law), method), _exact_method(law, method)
        group = "log-densities and log-tails" if method.startswith("log") else "densities and tails"
        _add(group, name, at(ours, float), at(exact, mp.mpf), domain)


def points(domain, dtype, count, rng):
    """A third spread over all exponents, a third over moderate ones, and a third evenly."""
    info, share = np.finfo(dtype), -(-count // 3)
    low, high = max(domain.low, float(info.tiny)), min(domain.high, float(info.max) / 4)
    spans = [(low, high), (max(low, 1e-3), min(high, 1e4))]
    parts = [np.exp(rng.uniform(math.log(a), math.log(b), share)) for a, b in spans]
    x = np.concatenate([*parts, rng.uniform(low, min(high, 50), share)])
    if domain.signed:
        x *= rng.choice([-1, 1], x.size)
    if domain.high == 1:
        x = np.where(rng.random(x.size) < 0.3, 1 - np.maximum(x, info.eps), x)
    return (np.maximum(x, info.eps) + domain.offset if domain.offset else x).astype(dtype)
