"""Pullback as an Array API namespace, against array-api-strict and in other libraries."""

import inspect
import os
import subprocess
import sys

import array_api_strict as strict
import einops.array_api
import numpy as np
import opt_einsum
import pytest

import pullback as pb

# What array-api-strict has for itself, or from a later version of the standard.
NOT_STANDARD = ("__version", "array_api_strict", "ArrayAPIStrict", "Device", "ModuleType")
DTYPES = list(np.__array_namespace_info__().dtypes())


@pytest.fixture(autouse=True)
def version():
    with strict.ArrayAPIStrictFlags(api_version=pb.__array_api_version__):
        yield


def standard_names():
    yield from (name for name in strict.__all__ if not any(part in name for part in NOT_STANDARD))
    for package in ("linalg", "fft"):
        yield from (f"{package}.{name}" for name in getattr(strict, package).__all__)


def find(namespace, name):
    for part in name.split("."):
        namespace = getattr(namespace, part)
    return namespace


@pytest.mark.parametrize("name", list(standard_names()))
def test_each_name_is_there_and_takes_the_standards_arguments(name):
    ours, theirs = find(pb, name), find(strict, name)
    if not inspect.isfunction(theirs):
        return
    parameters = inspect.signature(theirs).parameters.values()
    by_place = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    keywords = {p.name: None for p in parameters if p.kind is p.KEYWORD_ONLY}
    inspect.signature(ours).bind(*by_place, **keywords)
    named = {p.name: None for p in by_place if p.kind is p.POSITIONAL_OR_KEYWORD}
    inspect.signature(ours).bind(*by_place[: len(by_place) - len(named)], **named, **keywords)


def test_a_tensor_has_every_member_of_the_standards_array():
    array = strict.ones(1)
    members = {name for name in dir(array) if not name.startswith("_") or name.endswith("__")}
    assert members - set(dir(pb.ones(1))) <= {"__annotations__", "__buffer__", "__dict__"}


def elementwise_names():
    homes = {name: getattr(getattr(strict, name), "__module__", "") for name in strict.__all__}
    return [name for name, home in homes.items() if "elementwise" in home and name != "clip"]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "name", [*elementwise_names(), "sum", "prod", "mean", "var", "sort", "max"]
)
def test_values_and_dtypes_for_every_dtype(name):
    count, compared = 2 if "x2" in inspect.signature(getattr(strict, name)).parameters else 1, 0
    for dtype in DTYPES:
        is_float = np.dtype(dtype).kind == "f"
        values = np.array(
            [0, -0.0, 0.5, -2.5, np.inf, -np.inf, np.nan] if is_float else [0, 1, 2, 5]
        )
        args = [values.astype(dtype), values.astype(dtype)[:, None]][:count]
        if is_float and "shift" in name:
            continue
        try:
            expected = np.from_dlpack(getattr(strict, name)(*map(strict.asarray, args)))
        except TypeError:
            continue  # the standard leaves this dtype out
        got = getattr(pb, name)(*map(pb.asarray, args))
        np.testing.assert_allclose(got.numpy(), expected, rtol=1e-6, strict=True)
        compared += 1
    assert compared


def test_inspection():
    x, info = pb.ones(2, pb.float32), pb.__array_namespace_info__()
    assert x.__array_namespace__(api_version="2024.12") is pb
    assert info.devices() == [info.default_device()] == [x.to_device(x.device).device]
    assert list(info.dtypes(kind="real floating")) == ["float32", "float64"]
    assert (pb.finfo(x).bits, pb.iinfo(pb.int8).max, pb.result_type(x, 1.0)) == (
        32,
        127,
        pb.float32,
    )
    assert pb.isdtype(x.dtype, "real floating")
    assert not pb.can_cast(x, pb.int64)
    with pytest.raises(ValueError, match="1999"):
        x.__array_namespace__(api_version="1999.12")


def test_dlpack_cannot_change_a_tensor():
    x = pb.from_dlpack(strict.asarray([1.0, 2.0]))
    if np.from_dlpack(np.ones(1)).flags.writeable:  # NumPy 2.2.0 makes every import read-only
        np.from_dlpack(x)[0] = 9
    assert not np.from_dlpack(x, copy=False).flags.writeable
    assert x.tolist() == [1, 2]


def test_einops_keeps_gradients():
    def f(x):
        x = einops.array_api.rearrange(x, "(a b) -> b a", a=2)
        x = einops.array_api.repeat(x, "b a -> b a c", c=3)
        return einops.array_api.reduce(x, "b a c -> b", "max") @ np.array([1, 2])

    assert pb.grad(f)(np.array([1.0, 5.0, 2.0, 3.0])) == pytest.approx([0, 2, 1, 0])


def test_opt_einsum_keeps_gradients():
    a, b, c = np.random.default_rng(0).random((3, 4, 4))
    gradient = pb.grad(lambda a: opt_einsum.contract("ij,jk,ki->", a, pb.asarray(b), c))(a)
    np.testing.assert_allclose(gradient, (b @ c).T)


SCIPY_SCRIPT = """
import numpy as np, pullback as pb, scipy.fft, scipy.optimize, scipy.special
from numpy.testing import assert_allclose

x = np.array([0.5, -1.0, 2.0, 0.25])
assert_allclose(pb.grad(scipy.special.logsumexp)(x), scipy.special.softmax(x))
assert_allclose(pb.grad(scipy.optimize.rosen)(x), scipy.optimize.rosen_der(x))
assert_allclose(pb.grad(lambda x: pb.sum(abs(scipy.fft.fft(x)) ** 2))(x), 2 * len(x) * x)
"""


def test_scipys_array_api_mode_keeps_gradients():
    environment = {**os.environ, "SCIPY_ARRAY_API": "1"}
    subprocess.run([sys.executable, "-c", SCIPY_SCRIPT], env=environment, check=True)


def test_dlpack_shares_with_a_consumer_from_before_versions():
    x = pb.asarray([1.0, 2.0])

    class Old:
        def __dlpack__(self, **_):
            return x.__dlpack__(copy=False)

    assert np.shares_memory(np.from_dlpack(Old()), x.numpy())
