"""Writes the polynomials of the vector math: `python scripts/fit_polynomials.py`. Needs mpmath."""

from pathlib import Path

import mpmath as mp

mp.mp.dps = 60
TARGET = Path(__file__).parents[1] / "src/pullback/compiler/cpu/polynomials.py"
HEADER = '''"""Chebyshev fits for the vector math, highest power first, for 4- and 8-byte floats.

Written by scripts/fit_polynomials.py.
"""
'''
HALF_LN2, QUARTER_TURN = mp.log(2) / 2 * 1.001, (mp.pi / 4 * 1.01) ** 2
DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.46)


def of_root(f):
    return lambda z: f(mp.sqrt(z))


def of_inverse_root(f):
    return lambda z: f(1 / mp.sqrt(z))


# name: (what it approximates, the function, {bytes: (interval, number of terms)})
FITS = {
    "EXP": (
        "(exp(r) - 1 - r) / r**2",
        lambda r: (mp.expm1(r) - r) / r**2 if abs(r) > 1e-20 else mp.mpf(0.5),
        {4: ((-HALF_LN2, HALF_LN2), 5), 8: ((-HALF_LN2, HALF_LN2), 11)},
    ),
    "LOG": (
        "(2 atanh(s) - 2 s) / s**3, in s**2",
        of_root(lambda s: 2 * (mp.atanh(s) - s) / s**3),
        {4: ((0, 0.0295), 3), 8: ((0, 0.0295), 7)},
    ),
    "SIN": (
        "(sin(r) - r) / r**3, in r**2",
        of_root(lambda r: (mp.sin(r) - r) / r**3),
        {4: ((0, QUARTER_TURN), 4), 8: ((0, QUARTER_TURN), 7)},
    ),
    "COS": (
        "(cos(r) - 1) / r**2, in r**2",
        of_root(lambda r: (mp.cos(r) - 1) / r**2),
        {4: ((0, QUARTER_TURN), 4), 8: ((0, QUARTER_TURN), 7)},
    ),
    "ERF": (
        "erf(x) / x - 1 for |x| < 1, in x**2",
        of_root(lambda x: mp.erf(x) / x - 1),
        {4: ((0, 1), 7), 8: ((0, 1), 13)},
    ),
    "ERF_TAIL": (
        "log(erfc(x)) + x**2 for x >= 1, in 2 / (x + 1) - 0.75",
        lambda t: mp.log(mp.erfc(x := 2 / (t + 0.75) - 1)) + x**2,
        {4: ((-0.35, 0.25), 9), 8: ((-0.465, 0.25), 28)},
    ),
    "LOG_REST": (
        "(atanh(s) - s - s**3 / 3) / s**5, in s**2",
        of_root(lambda s: (mp.atanh(s) - s - s**3 / 3) / s**5),
        {8: ((0, 0.0295), 8)},
    ),
    "ARCTAN": (
        "(arctan(t) - t) / t**3, in t**2",
        of_root(lambda t: (mp.atan(t) - t) / t**3),
        {4: ((0, 0.1716), 5), 8: ((0, 0.1716), 11)},
    ),
    "ERFCX": (
        "erfcx(x) (x + 1 / 2) for x >= 0, in (x - 4) / (x + 4)",
        lambda t: mp.erfc(x := 4 * (1 + t) / (1 - t)) * mp.exp(x**2) * (x + 0.5),
        {8: ((-1, 1 - mp.mpf(10) ** -9), 25)},
    ),
    "GAMMALN": (
        "gammaln(2 + t) / t",
        lambda t: mp.loggamma(2 + t) / t if abs(t) > 1e-20 else mp.digamma(2),
        {8: ((-0.5, 0.5), 19)},
    ),
    "STIRLING": (
        "x (gammaln(x) - (x - 1 / 2) log(x) + x - log(2 pi) / 2) for x >= 5.5, in 1 / x**2",
        of_inverse_root(
            lambda x: x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)
        ),
        {8: ((0, 5.5**-2), 8)},
    ),
    "DIGAMMA": (
        "digamma(x) / (x - its root), in x - 1.5",
        lambda t: mp.digamma(t + 1.5) / (t + 1.5 - DIGAMMA_ROOT),
        {8: ((-0.5, 0.5), 22)},
    ),
    "DIGAMMA_TAIL": (
        "x**2 (digamma(x) - log(x) + 1 / (2 x)) for x >= 5.5, in 1 / x**2",
        of_inverse_root(lambda x: x**2 * (mp.digamma(x) - mp.log(x) + 0.5 / x)),
        {8: ((0, 5.5**-2), 8)},
    ),
}

if __name__ == "__main__":
    parts = [HEADER]
    for name, (meaning, function, sizes) in FITS.items():
        parts.append(f"\n# {meaning}\n{name} = {{\n")
        for size, (interval, terms) in sizes.items():
            coefficients = [repr(float(c)) for c in mp.chebyfit(function, interval, terms)]
            rows = [", ".join(coefficients[i : i + 3]) for i in range(0, terms, 3)]
            parts.append(
                f"    {size}: (\n" + "".join(f"        {row},\n" for row in rows) + "    ),\n"
            )
        parts.append("}  # fmt: skip\n")
    TARGET.write_text("".join(parts))
