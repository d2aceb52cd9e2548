"""Values and two derivatives against mpmath: `python -m support.accuracy_sweep [NAME ...]`.

An error is in units of what rounding alone would cause: the precision times `|f| + |x f'|`, where
`f` is the value or the derivative in question. A derivative counts only where the orders below it
are in range. It prints each case beyond `LIMITS`, and the worst of the others in each group.
"""

import argparse
import itertools
import zlib

import mpmath as mp
import numpy as np

import pullback as pb
from support.accuracy_cases import CASES, points

LIMITS = {np.float32: 2e3, np.float64: 2e6}
DTYPES = tuple(LIMITS)


def exact_derivatives(function, x):
    """Orders 0 to 3, by differences in as many digits as it takes, or until they are negligible."""
    digits = 110 + 3 * int(max(np.log10(abs(x)), 0))
    while True:
        with mp.workdps(digits):
            h = mp.mpf(min(abs(x), 1)) * mp.mpf(10) ** -24
            a, b, c, d = (function(mp.mpf(x) + k * h) for k in (-1, 0, 1, 2))
            found = [b, (c - a) / (2 * h), (c - 2 * b + a) / h**2, (d - 3 * (c - b) - a) / h**3]
            noise = [abs(b) * mp.mpf(10) ** (20 - digits) / h**k for k in range(4)]
            noise[3] *= abs(x) * 1e-20  # it only sets the scale
            sizes = [*map(abs, found[:3]), abs(found[2]) + abs(x * found[3])]
            if digits > 1500 or not any(n > max(y, mp.mpf("1e-330")) for n, y in zip(noise, sizes)):
                return found
        digits *= 2


def _reverse(f):
    return pb.grad(lambda x: pb.sum(f(x)))


def _forward(f):
    return lambda x: pb.jvp(f, (x,), (pb.ones_like(x),))[1]


def our_derivatives(f, x, compiled):
    """Pairs of an order and a result, for each mix of the two modes."""

    def everything(x):
        modes = (_reverse, _forward)
        second = [outer(inner(f))(x) for outer, inner in itertools.product(modes, modes)]
        return [f(x), *(mode(f)(x) for mode in modes), *second]

    with np.errstate(all="ignore"):
        found = [run(pb.asarray(x)) for run in (everything, pb.jit(everything))[: 1 + compiled]]
    return [pair for results in found for pair in zip((0, 1, 1, 2, 2, 2, 2), results)]


def _error(got, exact, following, x, info):
    largest = mp.mpf(float(info.max))
    if mp.isnan(exact) or (abs(exact) > largest and not np.isfinite(got)):
        return 0.0
    if np.isnan(got):
        return np.inf
    gap = abs(mp.mpf(float(np.clip(got, -info.max, info.max))) - max(min(exact, largest), -largest))
    scale = float(info.eps) * (abs(exact) + abs(x * following)) + float(info.tiny)
    return float(gap / scale)


def worst_errors(name, dtype, count, compiled=True):
    """For each order, the largest error and where it is."""
    case, info = CASES[name], np.finfo(dtype)
    xs = points(case.domain, dtype, count, np.random.default_rng(zlib.crc32(name.encode())))
    exact = [exact_derivatives(case.exact, x) for x in xs.tolist()]
    worst = [(0.0, 0.0)] * 3
    for order, got in our_derivatives(case.ours, xs, compiled):
        assert got.dtype == dtype
        for x, y, row in zip(xs.tolist(), got.tolist(), exact):
            if all(float(info.tiny) < abs(lower) < float(info.max) for lower in row[:order]):
                worst[order] = max(worst[order], (_error(y, *row[order : order + 2], x, info), x))
    return worst


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="parts of the names of the cases to run")
    parser.add_argument("--points", type=int, default=30)
    parser.add_argument("--eager", action="store_true", help="leave compiled code out")
    options, groups = parser.parse_args(), {}
    for name, case in CASES.items():
        if options.names and not any(part in name for part in options.names):
            continue
        found = [
            (error, x, error > limit)
            for dtype, limit in LIMITS.items()
            for error, x in worst_errors(name, dtype, options.points, not options.eager)
        ]
        if any(is_beyond for *_, is_beyond in found):
            cells = [f"{error:.2g}" + f" at {x:.3g}" * is_beyond for error, x, is_beyond in found]
            print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
        groups.setdefault(case.group, []).append([error * (not flag) for error, _, flag in found])
    for group, rows in groups.items():
        cells = [f"{error:.2g}" for error in np.nanmax(rows, axis=0)]
        print(f"| {group} | {len(rows)} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
