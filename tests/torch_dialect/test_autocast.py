"""Autocast on the CPU. `autocast_samples` sweeps all functions."""

import numpy as np
import pytest

import pullback.torch as torch
from pullback.torch import nn
from pullback.torch.nn import functional as F


def test_products_are_rounded_and_losses_are_not():
    x = torch.tensor([[1 + 2**-9, 1.0]], requires_grad=True)

    def dtypes():
        product = x @ x.T
        loss = F.mse_loss(product, torch.zeros(1, 1))
        return (
            product.dtype,
            product.item(),
            loss.dtype,
            (x * x).dtype,
            x.double().mm(x.T.double()).dtype,
        )

    with torch.autocast("cpu"):
        assert dtypes() == (torch.bfloat16, 2, torch.float32, torch.float32, torch.float64)
        with torch.autocast("cpu", enabled=False):
            assert dtypes()[0] == torch.float32
        with torch.cuda.amp.autocast():
            assert torch.is_autocast_enabled("cpu") and not torch.is_autocast_enabled()
        result = x @ x.T
    result.backward()
    assert (x.grad.dtype, x.grad.tolist()) == (torch.float32, [[2, 2]])
    assert torch.autocast("cpu", torch.float16)(dtypes)()[:2] == (torch.float16, 2 + 2**-8)


def test_a_compiled_layer_follows_the_region_that_it_is_called_in():
    layer, x = nn.Linear(3, 2), torch.randn(2, 3)
    compiled = torch.compile(layer)
    for enabled in (False, True, False):
        with torch.autocast("cpu", enabled=enabled), torch.no_grad():
            torch.testing.assert_close(compiled(x), layer(x))
            assert layer(x).dtype == (torch.bfloat16 if enabled else torch.float32)


def test_a_function_may_ask_for_float32():
    class Gram(torch.autograd.Function):
        @staticmethod
        @torch.amp.custom_fwd(device_type="cpu", cast_inputs=torch.float32)
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x @ x.T

        @staticmethod
        @torch.amp.custom_bwd(device_type="cpu")
        def backward(ctx, gradient):
            return (gradient + gradient.T) @ ctx.saved_tensors[0]

    x = torch.ones(1, 2, dtype=torch.bfloat16, requires_grad=True)
    with torch.autocast("cpu"):
        y = Gram.apply(x)
    y.backward()
    assert (y.dtype, x.grad.tolist()) == (torch.float32, [[2, 2]])


def layers(nn):
    """Layers for input of shape (2, 4, 6)."""
    return [
        nn.Linear(6, 3),
        nn.Conv1d(4, 2, 3, padding=1, padding_mode="reflect"),
        nn.ConvTranspose1d(4, 2, 2),
        nn.PReLU(),
        nn.LayerNorm(6),
        nn.RMSNorm(6),
        nn.BatchNorm1d(4),
        nn.GroupNorm(2, 4),
        nn.InstanceNorm1d(4, affine=True),
        nn.ReplicationPad1d(1),
        nn.ZeroPad1d(1),
        nn.Softmax(-1),
        nn.MaxPool1d(2),
        nn.Upsample(scale_factor=2, mode="linear"),
        nn.TransformerEncoderLayer(6, 2, 8, dropout=0),
        nn.TransformerEncoderLayer(6, 2, 8, dropout=0, norm_first=True),
        nn.RNN(6, 3),
        nn.LSTM(6, 3),
        nn.GRU(6, 3),
    ]


@pytest.mark.peers
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_layers_give_pytorchs_dtypes_and_gradients(dtype):
    peer = pytest.importorskip("torch")
    peer.manual_seed(0)
    numbers = np.random.default_rng(0).normal(size=(2, 4, 6))

    def run(library, layer):
        x = library.tensor(numbers).to(getattr(library, dtype)).requires_grad_()
        with library.autocast("cpu"):
            y = layer(x)
        y = y[0] if isinstance(y, tuple) else y
        (y * library.arange(y.numel()).sin().view_as(y)).sum().backward()
        return str(y.dtype), [t.detach().float().numpy() for t in (y, x.grad)]

    for mine, theirs in zip(layers(nn), layers(peer.nn)):
        is_onednn = isinstance(mine, nn.LSTM) and dtype == "float32"
        if is_onednn and not peer.ops.mkldnn._is_mkldnn_bf16_supported():
            continue  # on this processor, PyTorch's own layer raises under autocast
        mine.load_state_dict({k: torch.tensor(x.numpy()) for k, x in theirs.state_dict().items()})
        (got_dtype, got), (wanted_dtype, wanted) = run(torch, mine), run(peer, theirs)
        assert got_dtype == wanted_dtype, theirs
        for a, b in zip(got, wanted):
            assert np.linalg.norm(a - b) < 0.05 * np.linalg.norm(b), theirs


@pytest.mark.peers
def test_a_slice_of_the_sweep():
    pytest.importorskip("torch")
    from torch_dialect.autocast_samples import differences, offered

    functions = [f"nn.functional.{name}" for name in ("pad", "cross_entropy", "conv2d")]
    names = ["einsum", "matmul", "addmm", "prod", "cat", "linalg.solve", *functions]
    assert [line for op in offered(names) for line in differences(op)] == []
