import numpy as np
import pytest
import scipy.special

import pullback as pb
from support.ulp_sweep import FUNCTIONS, worst_error


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_error_is_within_its_bound(name, dtype):
    slack = np.finfo(np.longdouble).eps / np.finfo(dtype).eps  # where long double is double
    assert worst_error(name, dtype, 50_000) <= FUNCTIONS[name][2] + 2 * slack


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_special_values(dtype):
    info = np.finfo(dtype)
    x = np.array(
        [0, -0.0, 1, -1, np.inf, -np.inf, np.nan, info.max, info.smallest_subnormal], dtype
    )
    references = {"erf": scipy.special.erf, "sigmoid": scipy.special.expit}
    results = pb.jit(lambda x: {name: row[0](x) for name, row in FUNCTIONS.items()})(x)
    for name, got in results.items():
        with np.errstate(all="ignore"):
            wanted = (references.get(name) or getattr(np, name))(x)
        np.testing.assert_allclose(got, wanted, rtol=4 * info.eps, err_msg=name)
        np.testing.assert_array_equal(np.signbit(got[:2]), np.signbit(wanted[:2]), err_msg=name)
