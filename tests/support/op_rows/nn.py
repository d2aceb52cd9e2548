"""The primitives of `pullback.nn`, through the functions that use them."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from pullback.core.halves import widened
from pullback.nn import functional as F
from pullback.nn.functional.activations import gate_p, squash_p
from pullback.nn.functional.attention_rules import attention_gradient_p, attention_p
from pullback.nn.functional.normalization import rescale_p, standardize_p
from pullback.ops.elementwise.family import scale_p
from support.op_table import Row, integers, normal


def windows(x):
    return sliding_window_view(x, (3, 2), (-2, -1))[..., ::2, ::2, :, :]


def standardize(x, axes, eps):
    mean, variance = x.mean(axes, keepdims=True), x.var(axes, keepdims=True)
    return [(x - mean) / np.sqrt(variance + eps), mean, variance]


def cross_entropy(x, labels):
    return special.logsumexp(x, axis=1) - x[np.arange(len(x)), labels]


def gelu_tanh(x):
    return 0.5 * x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))


def attention(q, k, v):
    return special.softmax(q @ k.mT, axis=-1) @ v


def by_blocks(q, k, v):
    return attention_p(q.astype(widened(q.dtype)), k, v, causal=False, has_bias=False)


def value_gradient(g, q, k, v):
    saved = [x.detach() for x in by_blocks(q, k, v)]
    g, q = (x.astype(widened(x.dtype)) for x in (g, q))
    return attention_gradient_p(g, *saved, q, k, v, causal=False, has_bias=False)[2].astype(v.dtype)


HEADS = normal(2, 3, 2), normal(1, 4, 2), normal(2, 4, 3)

ROWS = [
    Row(
        "nn.attention",
        *HEADS,
        function=lambda q, k, v: by_blocks(q, k, v)[0].astype(q.dtype),
        expect=attention,
    ),
    Row(
        "nn.attention_gradient",
        normal(2, 3, 3),
        *HEADS,
        function=value_gradient,
        expect=lambda g, q, k, v: special.softmax(q @ k.mT, axis=-1).mT @ g,
    ),
    Row("nn.softmax", normal(3, 4), 0, function=F.softmax, expect=special.softmax),
    Row("nn.softmax", normal(3, 4), -1, function=F.softmax, expect=special.softmax),
    Row("nn.log_softmax", normal(3, 4), 1, function=F.log_softmax, expect=special.log_softmax),
    Row(
        "nn.cross_entropy",
        normal(4, 3),
        integers(0, 3, 4),
        function=lambda x, labels: F.cross_entropy(x, labels, reduction="none"),
        expect=cross_entropy,
    ),
    Row("scale", normal(5), normal(), function=scale_p, expect=np.multiply),
    Row("nn.hardtanh", normal(9), -0.5, 1.0, function=F.hardtanh, expect=np.clip),
    Row("nn.gelu", normal(5), function=F.gelu, expect=lambda x: x * special.ndtr(x)),
    Row("nn.gate", normal(5), function=gate_p, expect=special.expit),
    Row("nn.squash", normal(5), function=squash_p, expect=np.tanh),
    Row("nn.softsign", normal(5), function=F.softsign, expect=lambda x: x / (1 + abs(x))),
    Row("nn.tanhshrink", normal(9), function=F.tanhshrink, expect=lambda x: x - np.tanh(x)),
    Row("nn.gelu_tanh", normal(5), function=lambda x: F.gelu(x, "tanh"), expect=gelu_tanh),
    Row("nn.softplus", normal(5), function=F.softplus, expect=lambda x: np.logaddexp(x, 0)),
    Row(
        "nn.rescale",
        normal(2, 3, 2, 2),
        normal(1, 3, 1, 1),
        normal(1, 3, 1, 1),
        function=rescale_p,
        expect=lambda x, weight, bias: x * weight + bias,
    ),
    Row(
        "nn.standardize",
        normal(3, 2, 4),
        function=standardize_p,
        expect=standardize,
        axes=(0, 2),
        eps=0.1,
    ),
    Row(
        "nn.max_pool",
        normal(2, 5, 4),
        function=lambda x: F.max_pool2d(x, (3, 2), 2),
        expect=lambda x: windows(x).max((-2, -1)),
    ),
    Row(
        "nn.correlate",
        normal(2, 5, 4),
        normal(3, 2, 3, 2),
        function=lambda x, w: F.conv2d(x, w, stride=2),
        expect=lambda x, w: np.einsum("cxyuv,ocuv->oxy", windows(x), w),
    ),
    Row(
        "nn.sum_pool",
        normal(2, 5, 4),
        function=lambda x: F.avg_pool2d(x, (3, 2), 2),
        expect=lambda x: windows(x).mean((-2, -1)),
    ),
]
