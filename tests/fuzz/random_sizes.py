"""Seeded programs that are called with many shapes, and so run padded, against eager code."""

import contextlib
from unittest import mock

import numpy as np

import pullback as pb
from fuzz.random_calls import assert_close
from pullback.nn import functional as F
from pullback.nn.functional import attention, attention_blocks
from pullback.staging.launch import varying

TABLE = np.random.default_rng(0).normal(size=(400, 4))
KERNEL = TABLE[:12].reshape(4, 4, 3) / 3


def _written(x):
    x = x.copy()
    x[:, -1] = x[:, 0] * 2
    x[1:, 1:-1:2] = 0.5
    return x


def _scattered(x):
    rows = np.arange(x.shape[1]) * 5 % x.shape[1] - 1
    total = pb.zeros(x.shape)
    np.add.at(total, (slice(None), rows), x)
    return total


def _assigned(x):
    """With places that repeat, of which the last wins."""
    rows, columns = np.indices(x.shape[:2])
    y = x.copy()
    y[rows // 2 - 1, columns * 2 % x.shape[1] // 2] = np.cos(x)
    return y


def _convolved(f, x, **options):
    return f(x.mT, KERNEL, **options).mT


def _scanned(x, reverse=False):
    def step(state, row):
        state = np.tanh(state @ TABLE[:4] + row - state.mean(0))
        return state, state * row

    last, rows = pb.scan(step, x[:, -1], x.transpose(1, 0, 2), reverse=reverse)
    return rows.transpose(1, 0, 2) + last[:, None]


def _recurrence(x):
    def step(i, x):
        x[:, i] = np.sin(x[:, i - 1]) + x[:, i] / x.shape[1]
        return x

    return pb.fori_loop(1, x.shape[1], step, x.copy())


def _halved(x):
    def step(y):
        return y / 2 - y.mean(1, keepdims=True) / 9

    return x * pb.while_loop(lambda y: abs(y).max() > 0.7, step, x.detach())


# Each takes an array of (batch, length, 4) and gives another.
STEPS = [
    lambda x: np.tanh(x @ TABLE[:4]),
    lambda x: x + pb.asarray(TABLE)[: x.shape[1]],
    lambda x: x * np.cos(np.arange(x.shape[1]) / x.shape[0])[:, None],
    lambda x: x / x.shape[1] ** 0.5 + pb.full(x.shape, len(x) / 10),
    lambda x: x - x.mean((0, 1)),
    lambda x: x / (1 + x.std(1, keepdims=True, ddof=1)),
    lambda x: x * (x.max(1, keepdims=True) - x.min()),
    lambda x: x * (1 + np.tanh(x.detach()) / 9).prod(1, keepdims=True),
    lambda x: x + (x > -9).all(1, keepdims=True) + (x > 1).any(0),
    lambda x: x + np.take_along_axis(x, x.argmax(1, keepdims=True), 1),
    lambda x: x + x.argmin(0) / 9,
    lambda x: np.cumsum(x, 1) / 3,
    lambda x: x[:, ::-1] + x[-1],
    lambda x: x[:, 1:] - x[:, :-1] if x.shape[1] > 3 else x,
    lambda x: x[:, 1::2] if x.shape[1] > 5 else x,
    lambda x: np.concatenate([x[:, -2:], x, x[:, :1]], 1),
    lambda x: np.roll(x, 2, 1),
    lambda x: np.pad(x, ((0, 1), (2, 1), (0, 0)), constant_values=1.0),
    lambda x: (x.reshape(-1, 4) @ TABLE[:4]).reshape(x.shape),
    lambda x: np.cumsum(x.reshape(len(x), -1), 1).reshape(x.shape) / 9,
    lambda x: x.reshape(x.shape[1], len(x), 4).transpose(1, 0, 2),
    lambda x: x.transpose(1, 0, 2),
    lambda x: np.tril(x @ x.mT) @ x / 9,
    lambda x: F.softmax(x, 1) + F.log_softmax(x, 0),
    lambda x: x * F.cross_entropy(x[..., 0], np.arange(len(x)) % x.shape[1]),
    lambda x: F.layer_norm(F.gelu(x), (4,)),
    lambda x: F.batch_norm(x.mT, None, None, training=True, eps=0.1).mT,
    lambda x: F.dropout(x, 0.3) + pb.random.normal(size=x.shape[1:]),
    lambda x: x + F.embedding((abs(x[..., 0]) * 9).astype(int) % 50, TABLE),
    lambda x: F.scaled_dot_product_attention(x, x, x, None, 0.2, True),
    lambda x: F.scaled_dot_product_attention(x[:, :3], x, x, x[..., :1].mT.detach() > -1),
    lambda x: _convolved(F.conv1d, x, padding=2, stride=2),
    lambda x: _convolved(F.conv_transpose1d, x),
    lambda x: F.max_pool1d(x.mT, 3, 1, 1).mT,
    lambda x: np.sort(x, 1),  # which has no rule
    _written,
    _scattered,
    _assigned,
    _scanned,
    lambda x: _scanned(x, reverse=True),
    lambda x: pb.scan(lambda y, w: (np.tanh(y * w - y.mean(1)[:, None]), None), x, TABLE[:3])[0],
    lambda x: pb.cond(x.mean() > 0, lambda y: y - y.max(1)[:, None], lambda y: y / len(y), x),
    _recurrence,
    _halved,
]


def _with_junk(array, shape):
    whole = np.full(shape, 99 if array.dtype.kind in "biu" else np.nan, array.dtype)
    whole[tuple(map(slice, array.shape))] = array
    return whole


@contextlib.contextmanager
def always_padded():
    """From the second shape on, with junk beyond each input, and attention by small blocks."""
    with (
        mock.patch.object(varying._Family, "is_crowded_at", lambda *_: True),
        mock.patch.object(varying, "with_zeros", _with_junk),
        mock.patch.object(attention, "BLOCK", 16),
        mock.patch.object(attention_blocks, "BLOCK", 16),
    ):
        yield


def compare(steps, shapes, rng):
    """Returns the compiled function."""

    def f(x):
        pb.manual_seed(0)
        for step in steps:
            x = step(x)
        return np.sin(x).mean(), x

    def both(x):
        (loss, y), slope = pb.value_and_grad(f, has_aux=True)(x)
        return loss, y, slope

    compiled = pb.jit(both)
    for shape in shapes:
        x = rng.normal(size=(*shape, 4))
        with always_padded():
            actual = compiled(x)
        assert_close(actual, both(x), 1e-9, f"steps {list(map(STEPS.index, steps))} at {shape}")
    return compiled


def check(seed):
    rng = np.random.default_rng([seed, 0x5])
    steps = [STEPS[i] for i in rng.integers(len(STEPS), size=rng.integers(1, 4))]
    batches, start = rng.choice([2, 3, 5, 7], 3), rng.choice([2, 9, 18])
    compare(steps, zip(batches, start + rng.integers(0, 7, 3)), rng)
