"""What a node claims is true for every feed, and what some feed can run is never refused."""

import math
import random

import numpy as np
import pytest

import pullback as pb
from pullback import graph, nn
from pullback.graph.known import fits
from pullback.nn import functional as F

REFUSALS = (ValueError, IndexError, TypeError, ZeroDivisionError)
SIZES = (0, 1, 2, 3, 6, 7, 12, 53, 210)


def of_shape(*shape, dtype=np.float32):
    return graph.placeholder(dtype, shape)


class Calling(nn.Module):
    """Makes one recorded call of a function, as a user's `forward` is."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


def random_step(rng):
    """A function of the latest array and of the first, with its text."""
    k, j, axis = rng.choice((1, 2, 3, 6, 200)), rng.choice((1, 2, 3)), rng.choice((0, 1, -1))
    start, stop = (rng.choice((None, None, 0, 1, 5, -1, -4, 200, -200)) for _ in "12")
    part = f"{start}:{stop}:{rng.choice((1, 1, 2, 3, -1, -2))}"
    text = rng.choice(
        [
            f"x[{part}]", f"x[..., {part}]", f"x[{part}][{part}]", f"x[{k}]", f"x[:, -{k}]",
            "x[None]", "x.T", "x.squeeze()", "x + first", "x * x.T", "x @ x.T", "first.T @ x",
            f"x + np.ones({k})", f"x @ np.ones(({k}, {j}))", f"x.reshape(-1, {k})",
            f"x.reshape({j}, -1, {j})", f"x.sum({axis})", f"x.max({axis}, keepdims=True)",
            f"pb.concatenate([x, first], {axis})", f"pb.stack([x, x[{part}]])",
            f"pb.split(x, {j}, {axis})[0]", f"pb.array_split(x, {j}, {axis})[-1]",
            f"pb.pad(x, {j})", f"pb.pad(x, {j}, 'reflect')", f"pb.tile(x, {j})",
            f"pb.repeat(x, {j}, {axis})", f"pb.roll(x, {k}, {axis})", f"pb.diagonal(x, {j - 2})",
            f"pb.diff(x, axis={axis})", "pb.einsum('ij,kj->ik', x, first)", "pb.fft.rfft(x).real",
            f"F.max_pool1d(x, {j + 1}, ceil_mode={k > 2})", f"F.avg_pool1d(x, {j}, {k})",
            f"F.conv1d(x[:, None], np.ones((2, 1, {j})), stride={j}, padding={k % 2})[:, 0]",
            f"F.interpolate(x[None], scale_factor={j / 2})[0]", f"F.adaptive_max_pool1d(x, {j})",
            "F.softmax(x, -1)", "pb.scan(lambda c, row: (c + row, c), x[0], x)[1]",
            # These read a size, so they work only inside a module.
            "x.reshape(x.shape[0], -1)", f"x[: x.shape[0] // {j}]", f"x[x.shape[0] % {k} :]",
            f"x[:2] if x.shape[0] > {k} else x[-2:]", "x[: first.shape[-1]]", "x / x.size",
            f"x[:{j}] if x.shape[0] * x.shape[-1] == 6 * {j} else x", "x.reshape(len(x), -1)",
            f"pb.zeros((x.size // max(first.shape[0], 1), min(x.shape[0], {k})))",
        ]
    )  # fmt: skip
    return text, eval(f"lambda x, first: {text}")


def real_shape(function, shape):
    """The shape of an eager result, or None where there is none."""
    try:
        with np.errstate(all="ignore"):
            return function(pb.zeros(shape)).shape
    except REFUSALS:
        return None


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(i, marks=pytest.mark.slow) for i in range(6, 100))]
)
def test_random_chains(seed):
    rng = random.Random(seed)
    for _ in range(25):
        texts, steps = zip(*(random_step(rng) for _ in range(rng.randint(1, 3))))
        declared = rng.choice([(None,), (None, 6), (3, None), (None, None), (None, 2, 3)])

        def chain(first, steps=steps):
            x = first
            for step in steps:
                x = step(x, first)
            return x

        feeds = {tuple(rng.choice(SIZES) if n is None else n for n in declared) for _ in range(12)}
        feeds |= {tuple(size if n is None else n for n in declared) for size in SIZES}
        small = [feed for feed in feeds if math.prod(feed) < 2000]
        found = {shape for feed in small if (shape := real_shape(chain, feed)) is not None}
        reads_sizes = any(word in text for text in texts for word in ("shape[", ".size", "len("))
        for build in [Calling(chain)] if reads_sizes else [Calling(chain), chain]:
            try:
                claimed = build(of_shape(*declared, dtype=float)).shape
            except REFUSALS:
                assert not found, (texts, declared)
            else:
                assert all(fits(claimed, shape) for shape in found), (texts, declared, claimed)


@pytest.mark.parametrize("seed", range(4))
def test_arithmetic_on_sizes_is_that_of_ints(seed):
    rng = random.Random(seed)

    def term(depth):
        if depth == 0:
            return rng.choice(["m", "n", "n", str(rng.randint(1, 6))])
        a, b = term(depth - 1), term(rng.randrange(depth))
        forms = [f"({a} {sign} {b})" for sign in ("+", "-", "*", "//", "%")]
        return rng.choice([*forms, f"min({a}, {b})", f"abs({a})"])

    for _ in range(40):
        text = f"{term(2)} {rng.choice(('<', '==', '>=', '!='))} {term(2)}"
        holds, m, n = eval(f"lambda m, n: {text}"), rng.randrange(9), rng.randrange(9)
        try:
            expected = holds(m, n)
        except ZeroDivisionError:
            continue

        def answer(x, holds=holds, sizes=(m, n)):
            result = holds(*x.shape)
            assert x.shape == sizes
            return pb.zeros(int(result))

        assert Calling(answer)(of_shape(None, None)).shape == (expected,), (text, m, n)


def heads(x):
    b, t, c = x.shape
    q = x.view(b, t, 2, c // 2).swapaxes(1, 2)
    scores = (q @ q.mT / math.sqrt(c)).masked_fill(pb.tril(pb.ones((t, t))) == 0, -np.inf)
    y = F.softmax(scores, -1) @ q + pb.zeros((300, 4), np.float32)[pb.arange(t)]
    return y.swapaxes(1, 2).reshape(b, t, -1) / t


@pytest.mark.parametrize(
    ("build", "shape"),
    [
        (lambda: of_shape(None)[200:], (None,)),
        (lambda: of_shape(None)[:1], (None,)),
        (lambda: of_shape(None)[3:3], (0,)),
        (lambda: of_shape(None, 3)[200:] + np.ones((5, 3)), (5, 3)),
        (lambda: of_shape(None, 3).squeeze(), None),
        (lambda: of_shape(None, 3).squeeze(0), (3,)),
        (lambda: pb.concatenate([of_shape(None, None), np.ones((2, 1009))]), (None, 1009)),
        (lambda: nn.Conv1d(1, 2, 500)(of_shape(None, 1, None)), (None, 2, None)),
        (lambda: nn.AdaptiveAvgPool2d(7)(of_shape(None, 3, None, None)), (None, 3, 7, 7)),
        (lambda: nn.Upsample(scale_factor=2)(of_shape(None, 3, None, 4)), (None, 3, None, 8)),
        (lambda: nn.TransformerEncoderLayer(8, 2, 4)(of_shape(None, None, 8)), (None, None, 8)),
        (lambda: Calling(heads)(of_shape(None, None, 8)), (None, None, 8)),
        (lambda: Calling(lambda x: x[: x.shape[0] % 1])(of_shape(None)), (0,)),
        (lambda: Calling(lambda x: x[:, : 1 + (x.size > 9000)])(of_shape(None, 3)), (None, None)),
        (lambda: pb.sum(graph.placeholder(), axis=(0, 1, 2, 3)), None),
    ],
)
def test_claims(build, shape):
    assert build().shape == shape


def test_a_size_is_a_python_int_to_an_array():
    y = Calling(lambda x: x * x.shape[0] / (x.shape[0] ** 0.5 + 1))(of_shape(None, 3))
    assert (y.shape, y.dtype) == ((None, 3), np.float32)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[:4][4],
        lambda x: pb.stack([x, pb.concatenate([x, np.ones(1)])]),
        lambda x: pb.tile(x, 2).reshape(7),
    ],
)
def test_what_no_feed_can_run_raises_at_once(function):
    with pytest.raises((pb.ShapeError, IndexError)):
        Calling(function)(of_shape(None))


def test_a_recurrent_layer_keeps_its_structure():
    output, (h, c) = nn.LSTM(8, 5, batch_first=True)(of_shape(None, None, 8, dtype=None))
    assert (output.shape, h.shape, c.shape) == ((None, None, 5), (1, None, 5), (1, None, 5))
    assert output.dtype == np.float32


def test_code_that_needs_an_int_gives_ranks_but_no_sizes():
    def steps(x):
        rows = [x[:, t] for t in range(x.shape[1])]
        return pb.stack(rows, 1)[:, 200:], {"last": rows[-1]}

    x = of_shape(None, None, 3)
    late, rest = Calling(steps)(x)
    assert (late.shape, rest["last"].shape) == ((None, None, None), (None, None))
    assert graph.Session().run(late, {x: np.ones((2, 203, 3))}).shape == (2, 3, 3)


def test_code_that_needs_an_int_may_insist_on_its_own():
    a, b = Calling(lambda x: (pb.stack(list(x)).reshape(1, -1) @ np.ones(37), x))(of_shape(None))
    assert (a.ndim, b.ndim) == (1, 1)


@pytest.mark.parametrize("late", [lambda x: (x, x, x), lambda x: (x[0], x)])
def test_a_run_refuses_another_structure(late):
    x = of_shape(None)
    first, _ = Calling(lambda x: late(x) if len(x) == 1000 else (x, x))(x)
    assert graph.Session().run(first, {x: [1, 2]}).tolist() == [1, 2]
    with pytest.raises(pb.CaptureError, match="when the graph was built"):
        graph.Session().run(first, {x: np.ones(1000)})


def swallowing(x):
    try:
        return x[: len(x) // 100]
    except BaseException:
        return x[:0]


def halving(x):
    while x.shape[0] > 1:
        x = x[::2]
    return x


@pytest.mark.parametrize(
    "function",
    [
        swallowing,
        halving,
        lambda x: x[: {5: 1}.get(x.shape[0], 0)],
        lambda x: x[: x.shape[0].bit_length()],
        lambda x: x[: int(math.sqrt(x.shape[0]))],
        lambda x: x[: np.prod(x.shape) // 2],
        lambda x: x[: int.__sub__(x.shape[0], 1)],
    ],
)
def test_no_use_of_a_size_is_refused_or_misread(function):
    x = of_shape(None)
    y = Calling(function)(x)
    for size in (0, 5, 300):
        shape = graph.Session().run(y, {x: np.ones(size)}).shape
        assert shape == function(np.ones(size)).shape and fits(y.shape, shape)


def test_a_function_may_take_what_was_cut_to_an_unknown_size():
    class Same(pb.Function):
        @staticmethod
        def forward(ctx, x):
            return x

    table, x = pb.asarray(np.arange(9.0)), of_shape(None)
    y = Calling(lambda x: Same.apply(table[: x.shape[0]].sum()))(x)
    assert graph.Session().run(y, {x: np.ones(4)}) == 6


def test_a_type_error_in_one_case_costs_no_size():
    scores, shares = of_shape(None, 3, 5), of_shape(None, 3, 5)
    assert F.cross_entropy(scores, shares, reduction="none").shape == (None, 5)


def test_a_stored_size_is_explained():
    sizes = []
    Calling(lambda x: sizes.append(x.shape[0]) or x)(of_shape(None))
    with pytest.raises(pb.CaptureError, match="instead of storing it"):
        sizes[0] + 1


def test_every_dtype_has_its_turn():
    free, table = of_shape(None, 4, dtype=None), nn.Embedding(9, 2)
    assert Calling(lambda x: table(x) if x.dtype == np.uint8 else x)(free).shape is None
    assert Calling(lambda x: x if x.dtype == np.float16 else x * 1j * 0 == 0)(free).dtype is None
    parts = [of_shape(None, 2, dtype=None) for _ in range(7)]
    assert pb.concatenate(parts, 1).shape == (None, 14)


def test_one_node_given_twice_has_one_size():
    x = of_shape(None)
    shorter = Calling(lambda a, b: pb.zeros(abs(a.shape[0] - b.shape[0])))
    assert (shorter(x, x).shape, shorter(x, x + 0).shape) == ((0,), (None,))
