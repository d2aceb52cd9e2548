"""Values that mathematics gives, edge cases, and errors."""

import numpy as np
import pytest
from scipy import signal, special

import pullback as pb
from pullback import nn
from pullback.nn import functional as F

EITHER_WAY = pytest.mark.parametrize(
    "run", [lambda f: f, lambda f: pb.jit(f)], ids=["eager", "compiled"]
)


def loss_and_gradient(run, logits, target, **options):
    loss = pb.value_and_grad(lambda x, y: F.cross_entropy(x, y, **options))
    return [x.tolist() for x in run(loss)(np.array(logits), np.array(target))]


@EITHER_WAY
@pytest.mark.filterwarnings("error")
def test_cross_entropy_of_extreme_logits(run):
    assert loss_and_gradient(run, [1000.0, 0.0], 1) == [1000, [1, -1]]
    assert loss_and_gradient(run, [1000.0, 0.0], [0, 1]) == [1000, [1, -1]]
    for target in (1, [0.0, 1.0, 0.0]):
        loss, gradient = loss_and_gradient(run, [-np.inf, 0.0, 0.0], target)
        assert (loss, gradient) == (pytest.approx(np.log(2)), pytest.approx([0, -0.5, 0.5]))


@EITHER_WAY
def test_an_ignored_row_may_hold_anything(run):
    loss, gradient = loss_and_gradient(run, [[np.nan, np.inf], [0.0, 0.0]], [-100, 0])
    assert (loss, gradient) == (pytest.approx(np.log(2)), [[0, 0], [-0.5, 0.5]])


@EITHER_WAY
def test_the_hessian_of_cross_entropy(run):
    hessian = run(pb.hessian(lambda x: F.cross_entropy(x, 1)))(np.zeros(2))
    np.testing.assert_allclose(hessian, [[0.25, -0.25], [-0.25, 0.25]])


@EITHER_WAY
@pytest.mark.parametrize("index", [10, -1])
@pytest.mark.parametrize("function", [F.cross_entropy, F.nll_loss, lambda w, i: F.embedding(i, w)])
def test_an_index_out_of_range(run, function, index):
    with pytest.raises(IndexError):
        run(function)(np.zeros((2, 10)), np.array([0, index]))


@EITHER_WAY
@pytest.mark.parametrize("g", [3.0, np.inf])
def test_max_pooling_sends_the_gradient_to_the_first_maximum(run, g):
    slope = run(lambda x: pb.vjp(lambda x: F.max_pool2d(x, 2), x)[1](pb.full((1, 1, 1), g))[0])
    assert slope(np.array([[[1.0, 4.0], [4.0, 4.0]]])).tolist() == [[[0, g], [0, 0]]]


def test_ties_stay_with_the_first_maximum_under_vmap():
    pooled = pb.vmap(lambda x: F.max_pool1d(x, 2))
    assert pb.grad(lambda x: pooled(x).sum())(np.ones((2, 1, 2))).tolist() == [[[1, 0]]] * 2


@EITHER_WAY
def test_a_query_that_sees_nothing_gives_zeros(run):
    def attend(x):
        return F.scaled_dot_product_attention(x, x, x, np.array([[True, False], [False, False]]))

    x = np.array([[1.0, 2.0], [3.0, 4.0]])
    assert run(attend)(x).tolist() == [[1, 2], [0, 0]]
    assert run(pb.grad(lambda x: attend(x).sum()))(x).tolist() == [[1, 1], [0, 0]]


def test_causal_attention_with_equal_scores_is_a_running_mean():
    values, zeros = np.array([[2.0], [4.0], [9.0]]), np.zeros((3, 2))
    result = F.scaled_dot_product_attention(zeros, zeros, values, is_causal=True)
    np.testing.assert_allclose(result.numpy().ravel(), [2, 3, 5])


def test_convolution_is_correlation_and_its_transpose_is_convolution():
    rng = np.random.default_rng(0)
    x, w = rng.standard_normal((1, 6, 7)), rng.standard_normal((1, 1, 3, 2))
    np.testing.assert_allclose(F.conv2d(x, w).numpy(), signal.correlate(x, w[0], "valid"))
    np.testing.assert_allclose(F.conv_transpose2d(x, w).numpy(), signal.convolve(x, w[0]))


def test_batch_norm_keeps_unbiased_running_statistics():
    norm = nn.BatchNorm1d(1, eps=0.0, momentum=0.5)
    assert norm([[1.0], [5.0]]).tolist() == [[-1], [1]]
    assert [x.item() for x in norm.buffers()] == [1.5, 4.5, 1]
    assert norm.eval()([[3.0]]).item() == pytest.approx(1.5 / 4.5**0.5)


def test_layer_norm_survives_a_large_offset():
    x = np.tile(np.float32([9999, 10001]), (600, 2))
    assert F.layer_norm(x, 4, eps=0.0).tolist() == [[-1, 1, -1, 1]] * 600


@pytest.mark.parametrize("norm", [F.layer_norm, F.rms_norm])
def test_norms_of_float16_do_not_overflow(norm):
    result = norm(np.float16([-512, 512]), 2)
    assert (result.dtype, result.tolist()) == (np.float16, [-1, 1])


def test_gelu_in_float32_blocks():
    x = np.linspace(-12, 12, 40_000).reshape(200, 200).T.astype(np.float32)
    exact = x.astype(np.float64)
    result, pull = pb.vjp(F.gelu, x)
    slope = special.ndtr(exact) + exact * np.exp(-exact * exact / 2) / np.sqrt(2 * np.pi)
    assert result.dtype == np.float32
    np.testing.assert_allclose(result, exact * special.ndtr(exact), atol=1e-6, rtol=1e-6)
    np.testing.assert_allclose(pull(np.ones_like(x))[0], slope, atol=1e-6)


def test_stable_formulas_have_no_kink():
    assert pb.grad(F.softplus)(0.0) == 0.5
    assert pb.grad(pb.grad(lambda x: F.binary_cross_entropy_with_logits(x, 1.0)))(0.0) == 0.25
    assert pb.grad(lambda x: F.normalize(x, dim=0, eps=0.5).sum())(np.zeros(2)).tolist() == [2, 2]


def test_dropout():
    pb.manual_seed(0)
    x = pb.Tensor(np.ones((50, 40, 2, 3), np.float32), requires_grad=True)
    result = F.dropout(x, 0.75)
    result.sum().backward()
    assert (result.dtype, set(result.ravel().tolist())) == (np.float32, {0, 4})
    assert result.mean().item() == pytest.approx(1, abs=0.06)
    assert x.grad.tolist() == result.tolist()
    assert set(F.dropout2d(x).sum((2, 3)).ravel().tolist()) == {0, 12}
    assert nn.Dropout().eval()(x) is x


def test_inplace_changes_the_tensor_and_keeps_the_gradient_right():
    x = pb.Tensor([-1.0, 2.0], requires_grad=True)
    y = 3 * x
    F.relu(y, inplace=True)
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([0, 6], [0, 3])


def test_one_hot():
    assert F.one_hot([2, 0]).tolist() == [[0, 0, 1], [1, 0, 0]]


def test_orthogonal_rows():
    w = nn.init.orthogonal_(pb.zeros((3, 2, 4)), gain=2).numpy().reshape(3, 8)
    np.testing.assert_allclose(w @ w.T, 4 * np.eye(3), atol=1e-12)


def test_a_broadcast_target_warns():
    with pytest.warns(UserWarning, match=r"\(3, 1\) with a target of shape \(3,\)"):
        F.mse_loss(np.ones((3, 1)), np.ones(3))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nn.Linear(3, 2)(np.ones((4, 5))), pb.ShapeError, r"\(2, 3\) to .* \(4, 5\)"),
        (lambda: nn.Conv2d(3, 2, 3)(np.ones((1, 5, 5, 3))), pb.ShapeError, "batch, 3, height"),
        (lambda: nn.Conv2d(1, 2, 3)(np.ones((1, 2, 2))), pb.ShapeError, "does not fit"),
        (lambda: nn.MaxPool2d(3)(np.ones((1, 2, 2))), pb.ShapeError, "does not fit"),
        (lambda: nn.Conv2d(1, 2, 3, 2, "same"), ValueError, "stride of 1"),
        (lambda: nn.BatchNorm1d(2)(np.ones((1, 2))), ValueError, "more than one value"),
        (lambda: nn.BatchNorm1d(1)(np.ones((3, 2))), pb.ShapeError, "running statistic"),
        (lambda: nn.LayerNorm(1)(np.ones((3, 2))), pb.ShapeError, "normalized shape"),
        (lambda: nn.LSTM(2, 3)(np.ones((4, 2)), np.ones((1, 3))), TypeError, "pair"),
        (lambda: nn.GRU(2, 3)(np.ones((4, 5, 2)), np.ones((1, 1, 3))), pb.ShapeError, "hidden"),
        (lambda: nn.Embedding(2, 3)([0.5]), TypeError, "integers"),
        (lambda: F.mse_loss([1.0], [1.0], "sum"), TypeError, "reduction='sum'"),
        (lambda: nn.GRU(2, 3, proj_size=1), ValueError, "LSTM"),
        (lambda: nn.EmbeddingBag(3, 2)([0, 1], [1]), ValueError, "start at 0"),
        (lambda: F.ctc_loss(np.ones((2, 3)), [1], 3, 1), ValueError, "between 0 and 2"),
        (lambda: F.max_unpool1d([[1.0]], [[2]], 2), IndexError, "2"),
        (lambda: F.interpolate(np.ones((1, 1, 2)), 4, antialias=True), ValueError, "antialias"),
        (lambda: F.binary_cross_entropy([1.5], [1.0]), ValueError, "with_logits"),
        (lambda: nn.Dropout(1.5), ValueError, "between 0 and 1"),
        (lambda: F.cross_entropy(np.ones((3, 2)), [[0], [1], [0]]), pb.ShapeError, r"\(3, 1\)"),
        (lambda: F.cross_entropy(np.ones(2), 0, reduction="avg"), ValueError, "'mean'"),
    ],
)
def test_errors_name_their_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_circular_padding_needs_something_left_to_come_round():
    x = pb.tensor([[[1.0, 2.0, 3.0]]])
    assert F.pad(x, (-2, 2), mode="circular").tolist() == [[[3.0, 3.0, 3.0]]]
    for margins in (-3, 2), (2, -3):
        with pytest.raises(pb.ShapeError, match="leaves nothing"):
            F.pad(x, margins, mode="circular")
