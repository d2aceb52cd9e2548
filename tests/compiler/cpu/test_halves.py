"""Casts of float16 and bfloat16 in native code."""

from unittest import mock

import ml_dtypes
import numpy as np
import pytest

from pullback.compiler import program, stages
from pullback.compiler.cpu.body import signature
from pullback.compiler.cpu.codegen import module_source
from pullback.compiler.cpu.processor import aarch64, host, x86
from pullback.transforms.tracing import trace
from support.native import compiled_natively

pytestmark = [
    pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16]),
    pytest.mark.filterwarnings("ignore:.* encountered in cast"),
]


@pytest.fixture(params=["host", "sse2"])
def cast(request):
    if request.param == "sse2" and not host().is_x86:
        pytest.skip("The processor is no x86.")
    cpu = host() if request.param == "host" else x86("x86-64", "+sse2", host().triple)
    with mock.patch.object(program, "host", lambda: cpu):
        yield lambda x, dtype: compiled_natively(lambda x: x.astype(dtype), x)


def every(half):
    return np.arange(1 << 16, dtype=np.uint16).view(half)


def assert_same(got, wanted):
    assert got.dtype == wanted.dtype
    got, wanted = got.astype(float), wanted.astype(float)
    np.testing.assert_array_equal(got, wanted)
    np.testing.assert_array_equal(np.signbit(got), np.signbit(wanted))


@pytest.mark.parametrize("wide", [np.float32, np.float64])
def test_every_value_goes_there_and_back(cast, half, wide):
    exact = every(half).astype(wide)
    assert_same(cast(every(half), wide), exact)
    assert_same(cast(exact, half), every(half))


@pytest.mark.parametrize("wide", [np.float32, np.float64])
def test_rounding_at_and_beside_every_tie(cast, half, wide):
    bits = np.arange(np.array(np.inf, half).view(np.uint16), dtype=np.uint16)
    low = bits.view(half).astype(float)
    gaps = np.diff(low)
    ties = (low + np.append(gaps, gaps[-1]) / 2).astype(wide)
    x = np.stack([np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf)])
    wanted = np.stack([bits, bits + bits % 2, bits + 1]).view(half)
    assert_same(cast(np.stack([x, -x]), half), np.stack([wanted, -wanted]))


def test_values_far_outside_the_range(cast, half):
    nans = np.uint32([0x7F800001, 0x7FFFFFFF, 0xFFFFFFFF]).view(np.float32)
    assert np.isnan(cast(nans, half).astype(float)).all()
    x = np.array([1e300, -1e300, 1e-300, -1e-300])
    assert_same(cast(x, half), np.array([np.inf, -np.inf, 0.0, -0.0], half))
    x = np.random.default_rng(0).integers(1 << 32, size=9999, dtype=np.uint32).view(np.float32)
    assert_same(cast(x, half), x.astype(half))


@pytest.mark.parametrize("other", ["?", "i1", "u2", "i4", "i8", "e", ml_dtypes.bfloat16, "D"])
def test_casts_to_and_from_other_dtypes(half, other):
    x = np.array([0, 1, 2.5, 3, 100.25, 127, 0.001], half)
    whole = np.array([0, 1, 100, 257, 2049, 2051, 30001]).astype(other)
    there, back = compiled_natively(lambda x, y: (x.astype(other), y.astype(half)), x, whole)
    assert there.tobytes() == x.astype(other).tobytes()
    assert_same(back, whole.real.astype(half))


@pytest.mark.parametrize("cpu", [x86("x86-64", "+sse2"), aarch64()], ids=["sse2", "neon"])
def test_no_library_is_called(half, cpu):
    graph = trace(lambda x, y: x * x + y.astype(half), [np.ones(35, half), np.ones(35)])[0].graph
    kernels = [signature(step, False)[0] for step in stages.plan(graph, {}, cpu)[1].steps]
    words = cpu.assembly(module_source(kernels, cpu)[0]).split()
    assert kernels and not {"callq", "bl", "blr"} & set(words)


@pytest.mark.parametrize(
    ("rows", "depth", "columns"), [(13, 34, 70), (9, 33, 20), (40, 3000, 17), (1, 64, 50)]
)
def test_products_of_small_whole_numbers_are_exact(half, rows, depth, columns):
    rng = np.random.default_rng(0)
    a, b = rng.integers(-3, 4, (2, rows, depth)), rng.integers(-3, 4, (depth, columns))
    found = compiled_natively(
        lambda a, b, c: (a @ b, a @ c.T), a.astype(half), b.astype(half), b.T.copy().astype(half)
    )
    for product in found:
        assert_same(product, (a @ b).astype(np.float32).astype(half))


def test_a_processor_with_products_of_pairs_uses_them(half):
    cpu = x86("znver4", "+avx512f,+avx512vl,+avx512dq,+avx512bw,+avx512bf16")
    graph = trace(lambda x: x @ x, [np.ones((32, 32), half)])[0].graph
    kernels = [signature(step, False)[0] for step in stages.plan(graph, {}, cpu)[1].steps]
    assembly = cpu.assembly(module_source(kernels, cpu)[0])
    assert ("vdpbf16ps" in assembly) == (half != np.float16)
