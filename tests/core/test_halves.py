"""float16 and bfloat16 in eager code."""

import pickle
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import pullback as pb
from pullback import graph, nn, optim
from pullback.core.halves import BLOCK
from pullback.nn import functional as F

halves = pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])


def test_ml_dtypes_loads_only_when_it_is_named():
    script = (
        "import sys, pullback as pb; from pullback import *; pb.nn.Linear(2, 2).half()(pb.ones(2));"
        "assert 'ml_dtypes' not in sys.modules; assert pb.ones(1).bfloat16().dtype == pb.bfloat16"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_bfloat16_is_a_floating_dtype():
    x = pb.asarray([0.1, 257, -3], pb.bfloat16)
    assert x.tolist() == [205 / 2048, 256, -3]
    assert repr(x[1:]) == "Tensor([256, -3], dtype=bfloat16)"
    assert pickle.loads(pickle.dumps(x)).tolist() == x.tolist()
    assert pb.finfo(x).eps == 2**-7
    assert pb.isdtype(x.dtype, ("bool", "real floating")) and pb.isdtype(x.dtype, pb.bfloat16)
    assert pb.issubdtype(pb.bfloat16, pb.floating)
    assert not pb.isdtype(x.dtype, pb.float16) and not pb.issubdtype(x.dtype, pb.float16)
    assert pb.randn(3, dtype=pb.bfloat16).dtype == pb.rand(3, dtype=pb.bfloat16).dtype == x.dtype


@pytest.mark.parametrize("dtype", [ml_dtypes.uint1, ml_dtypes.float8_e4m3fn, "V2"])
def test_other_dtypes_of_that_kind_are_refused(dtype):
    with pytest.raises(TypeError, match="holds numbers"):
        pb.asarray(np.zeros(2, dtype))


@halves
def test_promotion(half):
    x = pb.asarray([1, 2], half)
    kept = [x * 0.5, 2 - x, x * (x > 1), pb.where(x > 1, -np.inf, x), pb.sigmoid(x), x @ x]
    kept.append(pb.jit(lambda x, fill: pb.where(x > 1, fill, x))(x, 0.5))
    assert {y.dtype for y in kept} == {np.dtype(half), pb.result_type(bool, x, 0.5)} == {x.dtype}
    assert (x * x.float()).dtype == (x @ x.float()).dtype == (x.half() + x.bfloat16()).dtype == "f"
    assert (x @ x.double()).dtype == (x * pb.arange(2)).dtype == np.float64


@halves
def test_gradients_keep_the_dtype(half):
    w = pb.Tensor([[1, 2], [3, 4]], requires_grad=True, dtype=half)
    (np.float32([1, 0.5]) @ (w * w)).sum().backward()
    assert (w.grad.dtype, w.grad.tolist()) == (half, [[2, 4], [3, 4]])
    slope = pb.grad(lambda x: x**3)(half(2))
    assert (slope.dtype, slope) == (half, 12)
    x = graph.placeholder(half, (None,))
    (dx,) = graph.Executor(graph.gradients(pb.sum(x * x), [x])).run({x: [1, 2]})
    assert (dx.dtype, dx.tolist()) == (half, [2, 4])


@halves
@pytest.mark.parametrize("stage", [lambda f: f, pb.jit], ids=["eager", "compiled"])
def test_sums_accumulate_in_float32(half, stage):
    count = 4096  # one at a time, the sum would stop at 256 or at 2048

    def sums(x, short, long):
        def rows(table):
            return pb.grad(lambda t: F.embedding(np.zeros(count, int), t).sum())(table)[0, 0]

        pooled = F.avg_pool2d(x[:, 0].reshape(1, 1, 64, 64), 64).sum() * count
        return x.sum(0)[0], x.cumsum(0)[-1, 0], (x.T @ x)[0, 0], pooled, rows(short), rows(long)

    found = stage(sums)(pb.ones((count, 2), half), pb.ones((2, 1), half), pb.ones((10**6, 1), half))
    assert [(y.dtype, y.item()) for y in found] == [(half, count)] * 6


@halves
def test_large_casts_and_products_in_any_layout(half):
    rng = np.random.default_rng(0)
    wide = rng.standard_normal((BLOCK // 100, 250), np.float32)
    for view in (lambda x: x, lambda x: x.T, lambda x: x[::-1, ::2]):
        narrow = view(pb.asarray(wide)).astype(half)
        assert narrow.tobytes() == view(wide).astype(half).tobytes()
        exact = narrow.numpy().astype(float)
        np.testing.assert_array_equal(narrow.float().numpy(), exact)
        product = (narrow @ narrow.T).numpy().astype(float)
        np.testing.assert_allclose(product, exact @ exact.T, float(pb.finfo(half).eps), 1e-4)


@pytest.mark.parametrize(("method", "half"), [("half", np.float16), ("bfloat16", pb.bfloat16)])
def test_a_module_is_cast_and_trained(method, half):
    pb.manual_seed(0)
    model = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.GELU(), nn.Linear(8, 1))
    assert getattr(model, method)() is model
    assert {x.dtype for x in model.state_dict().values()} == {np.dtype(half), np.dtype(np.int64)}
    optimizer, x = optim.Adam(model.parameters(), 0.05, eps=1e-3), pb.randn(16, 3)

    @pb.jit
    def step():
        optimizer.zero_grad()
        loss = F.mse_loss(model(x), x[:, :1])
        loss.backward()
        optimizer.step()
        return loss

    losses = [step().item() for _ in range(40)]
    assert losses[-1] < losses[0] / 10
    assert {p.dtype for p in model.parameters()} == {np.dtype(half)}
    assert {p.dtype for p in model.float().parameters()} == {np.dtype(np.float32)}
