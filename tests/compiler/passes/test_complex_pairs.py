import itertools

import numpy as np
import pytest

import pullback as pb
from pullback.compiler.cpu.processor import host
from pullback.compiler.loop_ir import Control, leaf_steps
from pullback.compiler.passes.complex_math import FORMULAS
from pullback.compiler.program import Program
from pullback.compiler.stages import plan
from pullback.transforms.tracing import trace
from support.native import compiled_natively

BINARY = [name for name in FORMULAS if getattr(getattr(np, name, None), "nin", 1) == 2]
UNARY = [name for name in FORMULAS if name not in (*BINARY, "chain", "sigmoid")]


def cases(names, in_single_too):
    return [(name, np.complex128) for name in names] + [(x, np.complex64) for x in in_single_too]


def numbers(seed, shape, dtype=np.complex128):
    rng = np.random.default_rng(seed)
    return (rng.normal(size=shape) + 1j * rng.normal(size=shape)).astype(dtype)


def grid(parts, dtype):
    parts = [np.nan, *parts, *(-x for x in parts)]
    return np.array([complex(*pair) for pair in itertools.product(parts, parts)], dtype)


def assert_parts_agree(got, wanted, ulps, signs=True):
    """Each part is the same infinity or NaN, or is close when measured by the larger part."""
    assert got.dtype == wanted.dtype
    if got.dtype == bool:
        return np.testing.assert_array_equal(got, wanted)
    info, parts = np.finfo(got.dtype), np.stack([wanted.real, wanted.imag])
    size = np.where(np.isfinite(parts), abs(parts), 0).max(axis=0)
    for x, y in zip((got.real, got.imag), parts):
        is_exact = (x == y) | (np.isnan(x) & np.isnan(y))
        is_right = is_exact | (abs(x - y) <= ulps * (info.eps * size + info.smallest_subnormal))
        is_right &= ~(signs & (y == 0) & (x == 0)) | (np.signbit(x) == np.signbit(y))
        assert is_right.all(), (np.flatnonzero(~is_right), got[~is_right], wanted[~is_right])


@pytest.mark.parametrize(("name", "dtype"), cases(UNARY, ["sqrt", "exp", "log", "cos", "arctan"]))
@np.errstate(all="ignore")
def test_functions_have_numpys_values_cuts_and_limits(name, dtype):
    info = np.finfo(dtype)
    edge = np.log(info.max) + 0.2
    z = grid([0.0, 0.5, 1, 2, 30, edge, info.tiny / 8, 1e-20, 1e20, info.max, np.inf], dtype)
    if name == "square":  # what overflows in NumPy depends on whether it fuses multiply and add
        z = grid([0.0, 1, 2, np.inf], dtype)
    z = np.concatenate([z, numbers(0, 200, dtype)])
    got, wanted = compiled_natively(getattr(pb, name), z), getattr(np, name)(z)
    is_finite = np.isfinite(z)
    assert_parts_agree(got[is_finite], wanted[is_finite], 8)
    got, wanted = got[~is_finite], wanted[~is_finite]
    if wanted.dtype.kind == "c":  # beside a NaN, C leaves the sign of an infinity open
        for x in (got, wanted):
            x[:] = np.where(np.isnan(wanted), abs(x.view(info.dtype)).view(dtype), x)
    assert_parts_agree(got, wanted, 8, signs=False)


@pytest.mark.parametrize(("name", "dtype"), cases(BINARY, ["multiply", "divide"]))
@np.errstate(all="ignore")
def test_arithmetic_and_order_are_numpys(name, dtype):
    z = np.concatenate([grid([0.0, 1, 2.5, np.inf], dtype), numbers(1, 10, dtype)])
    z = z[np.isfinite(z)] if name == "power" else z
    a, b = z[:, None], z
    assert_parts_agree(
        compiled_natively(getattr(pb, name), a, b), getattr(np, name)(a, b), 16, name != "power"
    )


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 4, 11, -1, -6, 2.0, 3 + 0j, 0.5, 1j])
@np.errstate(all="ignore")
def test_powers(exponent):
    z = np.concatenate([grid([0.0, 1, 2.5, np.inf], complex), numbers(2, 10)])
    z = z[np.isfinite(z)] if exponent in (0.5, 1j) else z
    got = compiled_natively(lambda z: pb.power(z, exponent), z)
    assert_parts_agree(got, np.power(z, exponent), 16, signs=False)


def test_the_sigmoid_is_the_analytic_one():
    z = numbers(10, 20) * 3
    for got in (pb.sigmoid(z).numpy(), compiled_natively(pb.sigmoid, z)):
        np.testing.assert_allclose(got, 1 / (1 + np.exp(-z)), rtol=1e-13)


def _written(z, x):
    z = z * 1
    z[1:, ::2] = x[1:, ::2]
    z[[0, 0, 2]] += 1j
    z.imag[3] = 7
    np.add.at(z, ([1, 1], [2, 2]), z[0, :2])
    return z


def _loops(z, x):
    def turn(state, row):
        new = pb.cond(row[0].real > 0, lambda w: w * row, lambda w: w.conj() + x[0], state[1])
        return (state[0] + 1, new / 2), new.sum()

    (count, last), sums = pb.scan(turn, (0, z[0]), z)
    halved = pb.while_loop(lambda w: abs(w).max() > 0.1, lambda w: w * 0.5j, pb.stop_gradient(last))
    return halved.sum() * count + sums


PROGRAMS = {
    "products": lambda z, x: (z @ z.conj().T) @ x + 2j * (x @ x.T) @ z,
    "einsum": lambda z, x: np.einsum("ij,kj,k->i", z, z.conj(), x[:, 0]),
    "reductions": lambda z, x: z.sum(0) * z.prod(0) + z.mean() + z.var() + z[:0].prod(),
    "extremes": lambda z, x: z.max(0) * z.round().min(1)[0],
    "cumsum": lambda z, x: np.cumsum(z, 1)[::-1].T.reshape(-1),
    "joins": lambda z, x: np.pad(np.concatenate([z, x, np.full((1, 7), 2j, z.dtype)]), 1),
    "gathers": lambda z, x: z[np.argmax(x, 0), 1:] * z[2, 3],
    "writes": _written,
    "parts": lambda z, x: np.angle(z) + z.real * z.imag + abs(z) ** 2 + np.linalg.norm(z),
    "selection": lambda z, x: np.where(x > 0, z, 1j) + np.where(z, x, z) + np.sign(z),
    "casts": lambda z, x: z.astype(np.complex64).astype(z.dtype) + (x > 0) * 1j + (x > 0) * z,
    "waves": lambda z, x: np.exp(1j * x) * np.sqrt(z) / np.cosh(z) + 2**z,
    "loops": _loops,
}


@pytest.mark.parametrize(("name", "dtype"), cases(PROGRAMS, ["products", "casts"]))
def test_programs_and_their_gradients_never_call_python(name, dtype):
    z, x = numbers(3, (5, 7), dtype), numbers(4, (5, 7), dtype).real

    def both(z, x):
        out, pull = pb.vjp(PROGRAMS[name], z, x)
        return out, *pull(out)

    for got, wanted in zip(compiled_natively(both, z, x), both(z, x)):
        assert got.dtype == wanted.dtype
        tolerance = 100 * np.finfo(np.float32 if name == "casts" else dtype).eps
        np.testing.assert_allclose(got, wanted, atol=tolerance * abs(wanted).max())


def test_a_real_factor_halves_the_work_of_a_product():
    z, x = numbers(5, (40, 40)), numbers(6, (40, 40)).real
    kernels = Program(trace(lambda z, x: x @ z, [z, x])[0].graph).kernels()
    assert sum(kernel.kind == "matmul" for kernel in kernels) == 2


def test_a_loop_that_writes_elements_has_no_work_as_long_as_its_array():
    def total(z):
        def turn(i, x):
            x[i] = x[i - 1].conj() * x.imag[i] + x.real[i] * z[i]
            return x

        return abs(pb.fori_loop(1, len(z), turn, z * 1j).sum())

    block = plan(trace(pb.grad(total), [numbers(11, 500)])[0].graph, {}, host())[1]
    bodies = [body for step in block.steps if isinstance(step, Control) for body in step.blocks]
    assert max(kernel.size for body in bodies for kernel in leaf_steps(body)) == 1


def test_state_and_library_routines_keep_numpys_layout():
    state = pb.Tensor(wanted := numbers(7, (3, 8)))

    @pb.jit
    def step(x):
        state[:] = np.fft.ifft(np.fft.fft(state * 1j).T[::-1].T * x) + state

    for x in numbers(8, (3, 8)):
        step(x)
        wanted = np.fft.ifft(np.fft.fft(wanted * 1j)[:, ::-1] * x) + wanted
    np.testing.assert_allclose(state.numpy(), wanted)


def test_an_index_is_still_checked():
    with pytest.raises(IndexError):
        pb.jit(lambda z, i: (z * z)[i].imag)(numbers(9, 4), np.array([1, 4]))
