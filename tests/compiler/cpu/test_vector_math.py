import numpy as np
import pytest
import scipy.special

import pullback as pb
from pullback.core.primitive import PRIMITIVES
from support.native import compiled_natively
from support.ulp_sweep import FUNCTIONS, worst_error

DTYPES = [np.float32, np.float64]


def special_values(dtype):
    info = np.finfo(dtype)
    sizes = np.array([0, 1, 0.5, 2, 3, 2.5, np.inf, info.max, info.smallest_subnormal], dtype)
    return np.concatenate([np.stack([sizes, -sizes], 1).ravel(), [np.nan]], dtype=dtype)


def assert_agree(got, wanted, ulps, name=""):
    assert got.dtype == wanted.dtype
    info = np.finfo(got.dtype)
    np.testing.assert_allclose(got, wanted, ulps * info.eps, info.smallest_subnormal, err_msg=name)
    zeros = (wanted == 0) & (got == 0)
    np.testing.assert_array_equal(np.signbit(got[zeros]), np.signbit(wanted[zeros]), err_msg=name)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_error_is_within_its_bound(name, dtype):
    slack = np.finfo(np.longdouble).eps / np.finfo(dtype).eps  # where long double is double
    assert worst_error(name, dtype, 20_000) <= FUNCTIONS[name].bound + 2 * slack


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name != "betaln"])
@np.errstate(all="ignore")
def test_special_values_are_numpys_and_scipys(name, dtype):
    x, function = special_values(dtype), FUNCTIONS[name].ours
    if name == "gammaln":
        x = x[x != np.finfo(dtype).smallest_subnormal]  # SciPy overflows there
    operands = (x[:, None], x) if name in ("power", "arctan2") else (x,)
    got, wanted = compiled_natively(function, *operands), function(*operands).numpy()
    if hasattr(np, name):
        assert_agree(got, wanted, 4)
    else:
        np.testing.assert_allclose(
            got, wanted, max(4 * np.finfo(dtype).eps, 1e-12), np.finfo(dtype).tiny
        )


@pytest.mark.parametrize("dtype", DTYPES)
def test_results_that_are_floats_are_exact(dtype):
    def exactly(k):
        return (
            10**k,
            (-3) ** k,
            2 ** (9 * k),
            np.exp2(-k),
            np.cbrt(k * k * k),
            (k * k) ** (k**0 / 2),
        )

    k = np.arange(11 if dtype == np.float32 else 23)
    wanted = [[10**i, (-3) ** i, 2 ** (9 * i), 0.5**i, i, i] for i in k.tolist()]
    got = compiled_natively(exactly, k.astype(dtype))
    np.testing.assert_array_equal(np.transpose(got), np.array(wanted, dtype))
    logarithms = compiled_natively(lambda a, b: (np.log10(a), np.log2(b)), got[0], got[2])
    np.testing.assert_array_equal(logarithms, [k, 9 * k])


@pytest.mark.parametrize("dtype", DTYPES)
@np.errstate(all="ignore")
def test_constant_powers(dtype):
    exponents = [0, 9, 12, 31, 32, 33, 101, -1, -6, -7.0, -32, -33, -0.5, 1.5, -1.5, 7.5, 8.5, 0.3]
    exponents += [np.inf, -np.inf, np.nan]
    x = np.random.default_rng(0).uniform(-2, 2, 50).astype(dtype)
    x = np.concatenate([x, special_values(dtype)])
    for exponent, got in zip(exponents, compiled_natively(lambda x: [x**e for e in exponents], x)):
        assert_agree(got, np.power(x, np.full_like(x, exponent)), 32, str(exponent))


def test_whole_powers_of_integers_wrap_around():
    x, exponents = np.arange(-9, 9, dtype=np.int32), [0, 9, 13, 1000]
    got = compiled_natively(lambda x: [x**e for e in exponents], x)
    np.testing.assert_array_equal(got, [x**e for e in exponents], strict=False)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int64])
def test_powers_of_integers_by_integers(dtype):
    def powers(x, k):
        series = pb.fori_loop(0, 9, lambda i, total: total + (-1) ** i / (i + 1), 0.0)
        return x[:, None] ** k, 2**k, (k > 3) ** k, series

    x, k = np.arange(-4, 7).astype(dtype), np.array([0, 1, 2, 7, 63, 100], dtype)
    for got, wanted in zip(compiled_natively(powers, x, k), powers(x, k)):
        np.testing.assert_array_equal(got, wanted, strict=True)


def test_a_negative_power_of_an_integer_raises_and_changes_nothing():
    total = pb.Tensor(np.ones(3, int))

    @pb.jit
    def step(k):
        total[:] += 1
        return pb.scan(lambda _, i: (None, 2**i), None, k)[1]

    np.testing.assert_array_equal(step(np.array([0, 3])), [1, 8])
    with pytest.raises(ValueError, match="negative integer powers"):
        step(np.array([1, -1]))
    assert total.tolist() == [2, 2, 2]


@pytest.mark.parametrize("order", [0, 1, 2, 3, 7, 30])
def test_polygamma_on_both_sides(order):
    x = np.concatenate([np.random.default_rng(order).uniform(-30, 60, 200), [-4, 0, 1e6]])
    got = compiled_natively(lambda x: pb.special.polygamma(order, x), x)
    np.testing.assert_allclose(got, scipy.special.polygamma(order, x), rtol=1e-11)


@np.errstate(all="ignore")
def test_betaln_outside_the_positive_numbers():
    x = np.array([-np.inf, -3, -2.5, -0.3, 0, 0.7, 1, 6, 40, 1e305, np.inf, np.nan])
    got = compiled_natively(pb.special.betaln, x[:, None], x)
    np.testing.assert_allclose(got, scipy.special.betaln(x[:, None], x), 1e-13, 1e-15)


def test_the_normal_tails_have_native_derivatives():
    def slopes(x):
        first = pb.grad(lambda x: pb.sum(pb.special.log_ndtr(x) + pb.special.erfcx(x / 9)))
        return first(x), pb.grad(lambda x: pb.sum(first(x)))(x)

    x = np.concatenate([np.linspace(-40, 20, 121), [1e6]])
    np.testing.assert_allclose(compiled_natively(slopes, x), slopes(x), 1e-10, 1e-20)


BY_POINTER = [
    name
    for name in pb.special.__all__
    if name not in FUNCTIONS and name != "polygamma" and f"special.{name}" in PRIMITIVES
]


@pytest.mark.parametrize("name", BY_POINTER)
@np.errstate(all="ignore")
def test_other_special_functions_are_scipys_own(name):
    rng, reference = np.random.default_rng(1), getattr(scipy.special, name)
    values = np.concatenate([rng.uniform(-1, 4, 30), rng.random(30), [0, 1, -1, np.inf, np.nan]])
    dtype = DTYPES[len(name) % 2]
    operands = [rng.permutation(values).astype(dtype) for _ in range(reference.nin)]
    wanted = reference(*[x.astype(float) for x in operands]).astype(dtype)
    assert_agree(compiled_natively(getattr(pb.special, name), *operands), wanted, 1)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_special_functions_of_complex_numbers_are_scipys_own(dtype):
    def functions(special, z):
        unary = ["erf", "erfc", "erfcx", "ndtr", "log_ndtr", "gamma", "loggamma", "digamma"]
        results = [getattr(special, name)(z) for name in unary]
        results += [getattr(special, name)(1.5, z) for name in ("jv", "yv", "iv", "ive", "kv")]
        return [*results, special.kve(z.real, z), special.gamma(z[0])]

    z = np.random.default_rng(2).uniform(-3, 3, 22).view(complex).astype(dtype)
    results = compiled_natively(lambda z: functions(pb.special, z), z)
    for got, wanted in zip(results, functions(scipy.special, z.astype(complex))):
        np.testing.assert_array_equal(got, wanted.astype(dtype), strict=True)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64", "uint64", "float32", "float64"])
@np.errstate(all="ignore")
def test_exact_functions_of_every_dtype(dtype):
    def functions(xp, x):
        unary = ["floor", "ceil", "trunc", "isnan", "isinf", "isfinite", "signbit"]
        binary = ["fmod", "nextafter"] if x.dtype.kind == "f" else ["fmod", "gcd", "lcm"]
        results = [getattr(xp, name)(y) for name in unary for y in (x, x > 1)]
        return [*results, abs(x > 1), *(getattr(xp, name)(x[:, None], x) for name in binary)]

    if np.dtype(dtype).kind == "f":
        x = special_values(dtype)
    else:
        info, fibonacci = np.iinfo(dtype), [89, 144, 233, 4660046610375530309, 7540113804746346429]
        x = np.array([0, 1, -1, 6, -15, *fibonacci]).astype(dtype)
        x = np.concatenate([x, np.array([info.min, info.max], dtype)])
    for got, wanted in zip(compiled_natively(lambda x: functions(pb, x), x), functions(np, x)):
        np.testing.assert_array_equal(got, wanted, strict=True)
