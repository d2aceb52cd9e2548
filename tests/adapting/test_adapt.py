"""Code that was written for NumPy, `math` and SciPy differentiates with no edit."""

import cmath
import copy
import dataclasses
import functools
import math
import sys
import traceback
import types
from math import exp
from math import sqrt as root

import numpy as np
import pytest
import scipy.interpolate
import scipy.linalg
import scipy.sparse.linalg
import scipy.stats
from numpy import array, zeros
from scipy import special
from scipy.special import logsumexp

import pullback as pb

X = np.array([0.7, 1.3, 0.4])
START = np.linspace(1.0, 2.0, 5)
DOSES = {0.5: 2.0}
SOLVERS = {"stack": np.array, "grow": math.exp}


def assembled(p):
    a, b, c = p
    return np.array([[a, b * c], [1, np.sin(a)]]) @ np.asarray([c, 2.0])


def filled(p):
    out = zeros((2, 3))
    row = out[1]
    for i in range(3):
        out[0, i] = exp(p[i])
        row[i] += root(p[i]) * i
    return out


def joined(p):
    return np.r_[p[0], 0, p[1:] ** 2, 1:3] + np.c_[[p[0]], [p[1]]].sum() + np.sum([p[0], p[2]])


def by_math(p):
    a, b, c = p
    parts = [math.hypot(a, b, c), math.atan2(a, b), math.log(a, 3), math.lgamma(b), math.erf(c)]
    parts += [math.fsum(x * x for x in p), abs(cmath.exp(complex(a, b))), float(c) ** 2]
    return array([*parts, max(a, b) * min(p), math.pow(a, c), math.floor(10.5 * b) * a])


def by_scipy(p):
    matrix = np.array([[2 + p[0], p[1]], [p[1], 3.0]])
    return np.hstack([
        logsumexp([p[0], p[1]]), special.expit([p[2], 1.0]), scipy.linalg.cholesky(matrix)[0],
        scipy.linalg.solve(matrix, p[:2], assume_a="pos", check_finite=False),
        scipy.linalg.qr(matrix[:, :1])[1][:, 0], scipy.linalg.eigh(matrix, eigvals_only=True),
        scipy.stats.norm.logpdf(1.0, loc=p[0], scale=p[1]), scipy.stats.gamma(2.0).cdf(p[2]),
        scipy.stats.norm(p[0], 2).pdf(0.3),
    ])  # fmt: skip


def stepped(p):
    """Its arrays start from plain ones, and Python branches on its grid."""
    times, u, v = np.linspace(0, 1, 3), START.copy(), 2 * np.sin(START)
    forcing = scipy.interpolate.interp1d(times, times**2)
    for i, t in enumerate(times):
        if t in DOSES and times[i] > 0.1:
            u[0] += DOSES[t] * p[1]
        u[1:-1] += p[0] * (u[2:] - 2 * u[1:-1] + u[:-2]) + forcing(t)
        v[int(np.ceil(times[-1]))] = p[2] * u[1]
    return u * v


def _fill(target, p):
    import numpy

    target[:2] = numpy.array([p[1], p[0] * p[2]])


@functools.cache
def _cached(x):
    return math.sin(x)


def through_helpers(p, extra=functools.partial(_fill)):  # noqa: B008
    out = np.ones(3)
    extra(out, p)
    out[2] = SOLVERS["grow"](_cached(p[0])) + sum(map(math.cos, p))
    return SOLVERS["stack"]([*(x * x for x in out)])


@dataclasses.dataclass
class Vector:
    x: float
    y: float

    def __post_init__(self):
        self.both = np.array([self.x, self.y])

    def __add__(self, other):
        return Vector(*(self.both + other.both))

    def __rmul__(self, scale):
        return Vector(scale * self.x, scale * self.y)

    @property
    def length(self):
        return math.sqrt(self.x**2 + self.y**2)


class Base:
    def __init__(self, rate):
        self.rate = math.exp(rate)

    def __call__(self, x):
        return np.array([self.rate * x, 1.0])


class Derived(Base):
    def __init__(self, rate):
        super().__init__(2 * rate)

    def __call__(self, x):
        return super().__call__(x) * self.twice(x)

    @staticmethod
    def twice(x):
        return 2 * float(x)


MODEL = Derived(0.1)


def with_objects(p):
    length = (Vector(p[0], p[1]) + 2.0 * Vector(p[2], 1.0)).length
    return Derived(p[0])(length) + MODEL(p[1])


def checking_types(p):
    if not isinstance(p, np.ndarray) or type(p) is not np.ndarray or np.isscalar(p):
        return zeros(3)
    first = p[0] if isinstance(p[0], float) and np.isscalar(p[0]) else 0.0
    return array(copy.deepcopy({"p": p})["p"].tolist()) * p[1].item() * first + START[:3].dot(p)


def with_statements(p):
    def each():
        yield from (np.float64(x) for x in p)

    try:
        with np.errstate(all="ignore"):
            assert len(p) == 3, "three"
            values = {i: math.cos(x) for i, x in enumerate(each())}
            raise KeyError(*values, **{})
    except KeyError as error:
        return np.array([values[i] for i in error.args], **{"dtype": float})


def by_sparse_solver(p):
    matrix = scipy.sparse.diags_array([p[:2], 2 + p], offsets=[-1, 0], format="csc")
    return scipy.sparse.linalg.spsolve(matrix + scipy.sparse.eye_array(3), np.ones(3))


def with_numpys_own_python(p):
    return np.polynomial.chebyshev.chebval(0.3, p) * np.vectorize(math.exp)(p)


PROGRAMS = [
    assembled, filled, joined, by_math, by_scipy, stepped, through_helpers, with_objects,
    checking_types, with_statements, with_numpys_own_python, by_sparse_solver,
]  # fmt: skip


def differences(f, x, h=1e-5):
    return np.stack([(f(x + d) - f(x - d)) / (2 * h) for d in h * np.eye(len(x))], -1)


@pytest.mark.parametrize("f", PROGRAMS)
def test_derivatives_match_differences_of_the_original(f):
    adapted = pb.adapt(f)
    result = adapted(X)
    assert type(result) is np.ndarray and np.array_equal(result, f(X))
    for jacobian in (pb.jacrev, pb.jacfwd):
        np.testing.assert_allclose(jacobian(adapted)(X), differences(f, X), atol=1e-7)
    slope = pb.grad(lambda p: np.sum(adapted(p) ** 2))
    np.testing.assert_allclose(pb.jacobian(slope)(X), differences(slope, X), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("f", PROGRAMS)
def test_it_is_captured(f):
    batch = np.stack([X, X[::-1]])
    np.testing.assert_allclose(pb.vmap(pb.adapt(f))(batch), [f(x) for x in batch])


@pytest.mark.parametrize("f", [stepped, through_helpers, with_objects])
def test_it_compiles_once(f):
    compiled = pb.jit(pb.adapt(f))
    for scale in (1.0, 0.5, 0.7, 0.9, 1.1):
        np.testing.assert_allclose(compiled(scale * X), f(scale * X))
    assert compiled._compilations == 1


def module_of(source):
    module = types.ModuleType("legacy")
    exec(source, vars(module))  # it has no file, like code from a prompt
    return module


LEGACY = """
import math, numpy as np
RATE, DATA, LOG = 2.0, np.arange(3.0), []
def _helper(x):
    return np.array([math.exp(RATE * x), x])
def run(x):
    LOG.append(1)
    return np.sum(_helper(x)) + np.sum(x * DATA.T)
def noisy(x):
    return x * np.random.rand()
class Tank:
    def __init__(self, k):
        self.k = k
    def level(self, t):
        return np.array([math.exp(-self.k * t)])[0]
def make(k):
    return lambda x: math.sin(k * x)
"""


def test_a_module_is_adapted_and_nothing_is_patched():
    legacy = module_of(LEGACY)
    before = dict(vars(legacy)), np.array, math.exp, legacy.run.__code__
    adapted = pb.adapt(legacy)
    assert pb.grad(adapted.run)(0.0) == 6
    assert pb.grad(lambda k: adapted.Tank(k).level(3.0))(0.0) == -3
    assert pb.grad(adapted.make(2.0))(0.0) == 2
    assert adapted.RATE == 2 and isinstance(adapted.Tank(1), legacy.Tank)
    assert before[0].keys() == vars(legacy).keys()
    assert before[1:] == (np.array, math.exp, legacy.run.__code__)
    with pytest.raises(pb.GradientError, match=r"pb\.adapt"):
        pb.grad(legacy.run)(0.0)


def test_compiled_code_sees_what_changes_and_keeps_its_inputs():
    legacy = module_of(LEGACY)
    slope = pb.jit(pb.grad(pb.adapt(legacy.run)))
    assert slope(0.0) == 6
    legacy.DATA[0] = 10
    assert slope(0.0) == 16 and slope._compilations == 1
    legacy.RATE = 5.0
    assert slope(0.0) == 19
    with pytest.raises(pb.CaptureError, match="random generator"):
        pb.jit(pb.adapt(legacy.noisy))(X)


def test_float_arguments_of_jit_stay_inputs():
    f = pb.jit(pb.adapt(lambda a, x: np.array([math.exp(a), a]) * x))
    for a in (0.0, 1.0, 2.0):
        np.testing.assert_allclose(f(a, X[:2]), [math.exp(a) * X[0], a * X[1]])
    assert f._compilations == 1


def test_a_tensor_that_an_object_holds_gets_its_gradient():
    k = pb.Tensor(0.0, requires_grad=True)
    pb.adapt(module_of(LEGACY).Tank)(k).level(3.0).backward()
    assert k.grad.item() == -3


def test_on_plain_arrays_it_writes_where_the_original_does():
    def clear(a):
        np.asarray(a)[0] = 0

    data = np.ones(2)
    pb.adapt(clear)(data)
    assert data.tolist() == [0, 1]


def test_the_errors_of_math_can_still_be_caught():
    def guarded(x):
        try:
            return math.log(x)
        except ValueError:
            return 3 * x

    assert [pb.grad(pb.adapt(guarded))(x) for x in (0.5, -1.0)] == [2, 3]


def test_an_array_from_outside_cannot_take_a_gradient():
    work = np.zeros(2)

    def f(x):
        work[:] = x
        return np.sum(work)

    with pytest.raises(pb.GradientError):
        pb.grad(pb.adapt(f))(X[:2])


def test_an_option_of_scipys_is_never_ignored():
    f = pb.adapt(lambda a: scipy.linalg.qr(a, pivoting=True)[1].sum())
    with pytest.raises(NotImplementedError, match="pivoting"):
        pb.grad(f)(np.eye(2))


def test_a_traceback_shows_the_users_line():
    def f(x):
        return x.nothing

    line = sys._getframe().f_lineno - 2
    with pytest.raises(AttributeError) as caught:
        pb.grad(pb.adapt(f))(1.0)
    assert (__file__, line) in [(x.filename, x.lineno) for x in traceback.extract_tb(caught.tb)]


def test_a_number_can_be_logged():
    lines = []
    assert pb.grad(pb.adapt(lambda x: lines.append("%.2f" % x) or x))(0.5) == 1  # noqa: UP031
    assert lines == ["0.50"]


def test_data_is_refused():
    with pytest.raises(TypeError, match="function, a class or a module"):
        pb.adapt([1])
