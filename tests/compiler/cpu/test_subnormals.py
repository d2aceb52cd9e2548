import numpy as np
import pytest

import pullback as pb
from pullback.compiler.cpu.processor import host
from support.compiler_modes import small_machine, threads

pytestmark = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def operands(dtype, rows=53):
    """Two factors whose product is 1 throughout, and subnormal numbers of that shape."""
    tiny = np.finfo(dtype).smallest_subnormal * np.arange(1, 38, dtype=dtype)
    return np.ones((rows, 64), dtype), np.full((64, 37), 1 / 64, dtype), np.tile(tiny, (rows, 1))


@pytest.mark.skipif(not host().is_x86, reason="only x86 is slow on subnormal numbers")
@pytest.mark.parametrize("finish", [lambda y: y, lambda y: y * 3], ids=["plain", "fused"])
def test_a_product_takes_them_for_zero(dtype, finish):
    a, b, tiny = operands(dtype)
    assert not pb.jit(lambda a, b: finish(a @ b))(a * tiny.max(), b * 64).any()


@pytest.mark.parametrize("rows", [2, 53])
@pytest.mark.parametrize("weight", ["light", "heavy"])
def test_elementwise_work_fused_into_a_product_is_exact(dtype, rows, weight):
    def f(a, b, tiny):
        row = tiny[0] * 2
        return (
            (a @ b) * tiny if weight == "light" else np.maximum((a @ b) * tiny + row, 0) * 3 - row
        )

    arrays = operands(dtype, rows)
    np.testing.assert_array_equal(pb.jit(f)(*arrays), f(*arrays))


def test_every_thread_is_left_in_its_mode(dtype):
    a, b, tiny = operands(dtype, 500)
    with small_machine(), threads(2):
        plain, fused = pb.jit(lambda a, b: a @ b), pb.jit(lambda a, b: np.tanh(a @ b))
        doubled = pb.jit(lambda x: x * 2)
        for product in [plain, fused] * 10:
            product(a, b)
            assert np.all(
                doubled(tiny).view(f"i{tiny.itemsize}") == 2 * tiny.view(f"i{tiny.itemsize}")
            )
            assert np.count_nonzero((tiny * 2).view(np.uint8))
