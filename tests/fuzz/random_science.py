"""Random chains with what scientists use: complex numbers, special functions, linear algebra."""

import numpy as np
import scipy.linalg
import scipy.special

import pullback as pb
from fuzz import random_chains


def _special(xp):
    return scipy.special if xp is np else pb.special


def _inside(xp, x):
    """Smooth, and of a size below 0.9, which keeps clear of poles and branch points."""
    return 0.9 * x / xp.sqrt(1 + (x * xp.conj(x)).real)


def _near(name, centre=0.0, module=lambda xp: xp):
    return lambda xp, x: getattr(module(xp), name)(centre + _inside(xp, x))


def _power(exponent):
    return lambda xp, x: (1 + _inside(xp, x) / (2 + abs(exponent))) ** exponent


_AT_ZERO = "exp exp2 expm1 log1p sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arctanh"
ANALYTIC = {
    **{name: _near(name) for name in _AT_ZERO.split()},
    **{name: _near(name, 2.0) for name in ("log", "log2", "log10", "sqrt", "arccosh")},
    **{f"power {p}": _power(p) for p in (2, 3, 12, 45, -1, -6, 1.5, -2.5, 0.37)},
    **{name: _near(name, 0.0, _special) for name in ("erf", "erfc", "erfcx", "ndtr", "log_ndtr")},
    **{name: _near(name, 2.0, _special) for name in ("gamma", "loggamma")},
    "bessel": lambda xp, x: _special(xp).jv(1, 2 + _inside(xp, x)),
    "reciprocal": _near("reciprocal", 2.0),
}
REAL = {
    **ANALYTIC,
    **{name: _near(name, 1.2, _special) for name in ("gammaln", "digamma", "j0", "i0e", "k1")},
    "cbrt": _near("cbrt", -2.0),
    "wide gammaln": lambda xp, x: _special(xp).gammaln(5 + 5 * _inside(xp, x)) / 9,
    "polygamma": lambda xp, x: _special(xp).polygamma(2, 2 + _inside(xp, x)).astype(x.dtype),
    "tail": lambda xp, x: _special(xp).log_ndtr(12 * _inside(xp, x)) / 50,
}
COMPLEX = {
    **ANALYTIC,
    "conj": lambda xp, z: xp.conj(z) * (0.6 - 0.8j),
    "swap": lambda xp, z: z.imag + 1j * z.real,
    "abs": lambda xp, z: abs(z + 0.123j) - 0.5j,
    "phase": lambda xp, z: xp.exp(3j * xp.angle(2j + _inside(xp, z))),
    "real": lambda xp, z: z.real.astype(z.dtype),
}
PAIRS = {
    "add": lambda xp, x, y: x + y,
    "subtract": lambda xp, x, y: x - y * 0.5,
    "multiply": lambda xp, x, y: x * _inside(xp, y),
    "by a real": lambda xp, x, y: x * _inside(xp, y.real),
    "divide": lambda xp, x, y: x / (_inside(xp, y) - 2),
    "where": lambda xp, x, y: xp.where(x.real > y.real + 0.173, x, y + 0.173),
    "power": lambda xp, x, y: (_inside(xp, x) + 2) ** _inside(xp, y),
}
REAL_PAIRS = {
    **PAIRS,
    "arctan2": lambda xp, x, y: xp.arctan2(x, 1 + _inside(xp, y)),
    "betaln": lambda xp, x, y: _special(xp).betaln(1 + _inside(xp, x), 6 + 5 * _inside(xp, y)),
}
# Each takes matrices near the identity.
OF_MATRICES = {
    "inv": lambda xp, a: xp.linalg.inv(a),
    "det": lambda xp, a: xp.linalg.det(a),
    "slogdet": lambda xp, a: xp.linalg.slogdet(a)[1].astype(a.dtype),
    "solve": lambda xp, a: xp.linalg.solve(a, xp.swapaxes(a, -1, -2)[..., :2]),
    "cholesky": lambda xp, a: xp.linalg.cholesky(a @ xp.conj(xp.swapaxes(a, -1, -2))),
    "expm": lambda xp, a: (scipy if xp is np else pb).linalg.expm(a),
}


class Real(random_chains.Generator):
    smooth, binary, may_be_exact = REAL, REAL_PAIRS, False

    def bounded(self, xp, x):
        return _inside(xp, x)

    def make_convolution(self, i, x):
        return None

    def make_linear_algebra(self, i, x):
        if x.ndim < 2 or not x.size:
            return None
        n, f = min(*x.shape[-2:], 12), self.pick(list(OF_MATRICES.values()))
        return lambda xp, v: f(
            xp, np.eye(n, dtype=x.dtype) + _inside(xp, v[i][..., :n, :n]) / (2 * n)
        )

    def make_fourier(self, i, x):
        if not x.ndim or not x.size:
            return None
        axis, n = int(self.rng.integers(x.ndim)), self.pick([2, 5, 8, 12, 17, 64])

        def step(xp, v):
            if x.dtype.kind == "c":
                return xp.fft.fft(v[i], n, axis, "ortho")
            return xp.fft.irfft(_inside(xp, xp.fft.rfft(v[i], n, axis)) * (1 - 0.5j), n + 1, axis)

        return step

    def make_cumprod(self, i, x):
        if not x.ndim or x.size > 2000:
            return None
        axis = int(self.rng.integers(x.ndim))
        return lambda xp, v: xp.cumprod(1 + _inside(xp, v[i]) / x.shape[axis], axis)

    def make_recurrence(self, i, x):
        """A loop that reads windows of an array and writes its rows, by a traced index."""
        if not x.ndim or not 2 < len(x) < 300:
            return None
        rules = [self.pick(list(self.binary.values())) for _ in range(2)]

        def step(xp, v):
            def turn(k, y):
                y, (first, second) = xp.array(y), y[k - 2 : k]
                if xp is pb:
                    new = pb.switch(k % 2, [lambda f=f: f(pb, first, second) for f in rules])
                else:
                    new = rules[k % 2](np, first, second)
                y[k] += _inside(xp, new) / 4
                return y

            if xp is pb:
                return pb.fori_loop(2, len(x), turn, v[i])
            y = v[i]
            for k in range(2, len(x)):
                y = turn(k, y)
            return y

        return step

    def make_while(self, i, x):
        f, turns = self.pick(list(self.smooth.values())), int(self.rng.integers(4))

        def step(xp, v):
            def body(state):
                return state[0] + 1, _inside(xp, f(xp, state[1]) + v[i])

            state = (0, v[i])
            if xp is pb:
                return pb.while_loop(lambda state: state[0] < turns, body, state)[1]
            for _ in range(turns):
                state = body(state)
            return state[1]

        return step


class Complex(Real):
    smooth, binary, dtypes = COMPLEX, PAIRS, ("complex64", "complex128")


def check(seed):
    random_chains.check(seed // 2, Complex if seed % 2 else Real)
