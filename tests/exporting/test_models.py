"""Whole networks and their gradients, in onnxruntime."""

import collections

import numpy as np
import pytest
from exporting.running import Exported, agrees

import pullback as pb
from pullback import nn
from pullback.nn import functional as F

pytestmark = pytest.mark.peers

rng = np.random.default_rng(0)
BATCH, BOTH = {0: "batch"}, {0: "batch", 1: "length"}


def normal(*shape, dtype=np.float32):
    return rng.standard_normal(shape).astype(dtype)


@pytest.fixture(autouse=True)
def seeded():
    pb.manual_seed(0)


def convolution(inputs, outputs, size, stride):
    norm = nn.BatchNorm2d(outputs)
    with pb.no_grad():
        norm.running_mean += 0.1 * normal(outputs)
        norm.running_var *= rng.uniform(0.3, 0.6, outputs).astype(np.float32)
        norm.bias += 0.1 * normal(outputs)
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), norm)


class Residual(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.first = convolution(inputs, outputs, 3, stride)
        self.second = convolution(outputs, outputs, 3, 1)
        self.shortcut = nn.Identity() if stride == 1 else convolution(inputs, outputs, 1, stride)

    def forward(self, x):
        return F.relu(self.second(F.relu(self.first(x))) + self.shortcut(x))


def resnet18():
    layers, width = [convolution(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)], 64
    for outputs in (64, 128, 256, 512):
        layers += [Residual(width, outputs, outputs // width), Residual(outputs, outputs, 1)]
        width = outputs
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000))


def test_resnet18_takes_any_batch_and_size_of_image():
    network = resnet18().eval()
    axes = {0: {0: "batch", 2: "height", 3: "width"}}
    model = Exported(network, (normal(2, 3, 40, 40),), axes)
    for shape in [(2, 3, 40, 40), (1, 3, 37, 20)]:
        model.check(normal(*shape), tolerance=1e-4)
    counts = collections.Counter(model.ops)
    assert [counts[op] for op in ("Conv", "MaxPool", "MatMul", "Pad", "If")] == [20, 1, 1, 0, 0]
    assert "0.0.weight" in [x.name for x in model.model.graph.initializer]


def test_transformer_encoder_with_a_dynamic_batch_and_length():
    layer = nn.TransformerEncoderLayer(16, 4, 32, activation="gelu", batch_first=True)
    encoder = nn.TransformerEncoder(layer, 2).eval()

    def f(x, padding):
        return encoder(x, src_key_padding_mask=padding)

    def batch(size, length):
        return normal(size, length, 16), np.arange(length) > rng.integers(length, size=(size, 1))

    model = Exported(f, batch(2, 5), {0: BOTH, 1: BOTH})
    for sizes in [(2, 5), (1, 1), (1, 7), (4, 4), (3, 1), (2, 300)]:
        model.check(*batch(*sizes))
    assert {"Softmax", "LayerNormalization", "Gelu", "MatMul"} <= set(model.ops)
    assert "If" not in model.ops


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(30, 8), nn.Parameter(normal(12, 8))
        self.norm, self.mix = nn.LayerNorm(8), nn.Linear(8, 24)
        self.register_buffer("seen", pb.tril(pb.ones((12, 12), bool)))

    def forward(self, tokens):
        batch, length = tokens.shape
        x = self.words(tokens) + self.places[:length]
        parts = self.mix(self.norm(x)).reshape(batch, length, 3, 2, 4)
        q, k, v = parts.transpose(2, 0, 3, 1, 4)
        by_mask = F.scaled_dot_product_attention(q, k, v, self.seen[:length, :length])
        by_flag = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + (by_mask + by_flag).swapaxes(1, 2).reshape(batch, length, -1)
        return x.reshape(batch * length, -1) @ self.words.weight.T


def test_a_decoder_is_right_up_to_the_length_of_its_table_and_refuses_more():
    model = Exported(Decoder(), (rng.integers(30, size=(2, 5)),), {0: BOTH})
    for shape in [(2, 5), (1, 1), (3, 12), (1, 11), (5, 2)]:
        model.check(rng.integers(30, size=shape))
    with pytest.raises(Exception, match=r"length >= 13|12 by 13"):
        model(rng.integers(30, size=(2, 13)))
    for token in (30, -1):
        with pytest.raises(Exception, match="index is out of range"):
            model(np.array([[token]]))


def test_the_gradient_of_a_decoder_at_every_size():
    decoder = Decoder()

    def gradients(tokens):
        decoder.zero_grad()
        F.cross_entropy(decoder(tokens), tokens.ravel()).backward()
        return {name: x.grad for name, x in decoder.named_parameters()}

    model = Exported(gradients, (rng.integers(30, size=(2, 5)),), {0: BOTH})
    assert all(x.grad is None for x in decoder.parameters())
    assert model.model.graph.output[0].name == "output.places"
    for shape in [(2, 5), (1, 1), (1, 12), (3, 1)]:
        model.check(rng.integers(30, size=shape))


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_a_recurrent_network_is_one_loop_for_each_direction(kind):
    network = kind(3, 5, num_layers=2, batch_first=True, bidirectional=True)
    model = Exported(network, (normal(2, 4, 3),), {0: BOTH})
    for shape in [(2, 4), (1, 1), (3, 17)]:
        model.check(normal(*shape, 3))
    assert model.ops.count("Loop") == 4


def test_the_gradient_of_an_lstm():
    network = nn.LSTM(3, 5).double()
    slope = pb.grad(lambda x: pb.mean(network(x)[0] ** 2))
    model = Exported(slope, (normal(4, 2, 3, dtype=float),), {0: {0: "steps", 1: "batch"}})
    for shape in [(4, 2), (1, 1), (6, 1), (1, 3)]:
        model.check(normal(*shape, 3, dtype=float))


def with_gradients(f):
    def both(*args):
        out, pull = pb.vjp(f, *args)
        return out, pull(pb.sin(out) + pb.arange(out.size, dtype=out.dtype).reshape(out.shape) % 3)

    return both


LAYERS = {
    "strided": (lambda x, w: F.conv2d(x, w, None, (2, 3), (1, 2), (2, 1)), (4, 9, 8), (6, 4, 3, 2)),
    "grouped": (lambda x, w: F.conv2d(x, w, None, 2, 1, groups=2), (4, 6, 7), (6, 2, 3, 3)),
    "same": (lambda x, w: F.conv1d(x, w, padding="same"), (2, 7), (3, 2, 4)),
    "volume": (lambda x, w: F.conv3d(x, w), (2, 4, 3, 5), (3, 2, 2, 2, 2)),
    "unbatched": (lambda x, w: F.conv1d(x[0], w, stride=2), (2, 8), (3, 2, 3)),
    "transposed": (
        lambda x, w: F.conv_transpose2d(x, w, None, 2, 1, 1, 2),
        (4, 3, 4),
        (4, 3, 3, 3),
    ),
    "max": (lambda x, w: F.max_pool2d(x, 3, 2, 1, ceil_mode=True) * w, (2, 8, 7), (1,)),
    "dilated max": (lambda x, w: F.max_pool1d(x, 2, 3, 1, 3, True) * w, (2, 11), (1,)),
    "mean": (lambda x, w: F.avg_pool2d(x, 3, 2, 1, True, False) * w, (2, 8, 7), (1,)),
    "adaptive": (lambda x, w: F.adaptive_max_pool2d(x, (3, 2)) * w, (2, 7, 4), (1,)),
    "resized": (lambda x, w: F.interpolate(x, (5, 9), mode="bilinear") * w, (2, 3, 4), (1,)),
    "group norm": (lambda x, w: F.group_norm(x, 2, w), (4, 3, 2), (4,)),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", LAYERS)
def test_layers_and_their_gradients(name, dtype):
    f, image, weight = LAYERS[name]
    w = normal(*weight, dtype=dtype)
    model = Exported(with_gradients(f), (normal(2, *image, dtype=dtype), w), {0: BATCH})
    for batch in (1, 3):
        model.check(normal(batch, *image, dtype=dtype), w, tolerance=1000 * np.finfo(dtype).eps)


def test_long_attention_leaves_as_whole_products():
    def f(q, k):
        return F.scaled_dot_product_attention(q, k, 2 * k, is_causal=True)

    model = agrees(with_gradients(f), normal(1, 600, 4), normal(1, 600, 4), tolerance=1e-4)
    assert "Loop" not in model.ops


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_size_weights_are_stored_so(dtype):
    network = nn.Sequential(nn.Linear(20, 30), nn.GELU(), nn.LayerNorm(30)).to(getattr(pb, dtype))
    model = agrees(lambda x: network(x).astype(np.float32), normal(3, 20), tolerance=0.04)
    assert max(len(x.raw_data) for x in model.model.graph.initializer) == 2 * 600
