"""`assert_close`, for programs that check their own numbers."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pullback.core.tensor import Tensor
from pullback.torch._spelling import absent, refuse

__all__ = ["assert_close"]

__getattr__ = absent(__name__)

_TOLERANCES = {
    "float16": (1e-3, 1e-5), "bfloat16": (1.6e-2, 1e-5), "float32": (1.3e-6, 1e-5),
    "complex64": (1.3e-6, 1e-5), "float64": (1e-7, 1e-7), "complex128": (1e-7, 1e-7),
}  # fmt: skip


def assert_close(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_dtype: bool = True,
    check_device: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: Any = None,
) -> None:
    """Raises `AssertionError` unless tensors, or lists or dicts of them, agree."""
    refuse("assert_close", check_stride=check_stride)
    if (rtol is None) != (atol is None):
        raise ValueError("Give both rtol and atol, or neither.")
    try:
        for pair in _pairs(actual, expected):
            _compare(*pair, (rtol, atol), equal_nan, check_dtype)
    except AssertionError as error:
        raise AssertionError(msg(str(error)) if callable(msg) else msg or str(error)) from None


def _pairs(actual: Any, expected: Any) -> list[tuple[Any, Any]]:
    if isinstance(actual, Mapping) and isinstance(expected, Mapping):
        if actual.keys() != expected.keys():
            raise AssertionError(f"The keys differ: {sorted(actual.keys() ^ expected.keys())}.")
        actual, expected = [*actual.values()], [expected[key] for key in actual]
    if not (isinstance(actual, Sequence) and isinstance(expected, Sequence)):
        return [] if actual is None and expected is None else [(actual, expected)]
    if len(actual) != len(expected):
        raise AssertionError(f"The lengths differ: {len(actual)} and {len(expected)}.")
    return [pair for parts in zip(actual, expected) for pair in _pairs(*parts)]


def _compare(actual: Any, expected: Any, given: Any, equal_nan: bool, check_dtype: bool) -> None:
    a, b = (x.numpy() if isinstance(x, Tensor) else np.asarray(x) for x in (actual, expected))
    if a.shape != b.shape or (check_dtype and a.dtype != b.dtype):
        raise AssertionError(f"{a.dtype} of shape {a.shape} is not {b.dtype} of shape {b.shape}.")
    usual = max(_TOLERANCES.get(x.dtype.name, (0, 0)) for x in (a, b))
    rtol, atol = usual if given[0] is None else given
    a, b = (x.astype(np.float32) if x.dtype.name.endswith("float16") else x for x in (a, b))
    if rtol == atol == 0 and not equal_nan:
        np.testing.assert_array_equal(a == b, True)
    np.testing.assert_allclose(a * 1, b * 1, rtol, atol, equal_nan)
