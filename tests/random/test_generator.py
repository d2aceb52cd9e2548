import copy
import pickle

import numpy as np
import pytest
import scipy.stats

import pullback as pb
from pullback.random.threefry import random_bits_p, threefry


@pytest.mark.parametrize(
    ("rounds", "key", "block", "expected"),
    [  # the known answers of the Random123 library
        (13, (0, 0), (0, 0), (0x9D1C5EC6, 0x8BD50731)),
        (20, (0, 0), (0, 0), (0x6B200159, 0x99BA4EFE)),
        (20, (0x13198A2E, 0x03707344), (0x243F6A88, 0x85A308D3), (0xC4923A9C, 0x483DF7A0)),
    ],
)
def test_threefry_gives_the_published_answers(rounds, key, block, expected):
    words = threefry(key, *(np.array([word], np.uint32) for word in block), rounds)
    assert tuple(int(word[0]) for word in words) == expected


@pytest.mark.parametrize("dtype", [np.uint32, np.uint64])
@pytest.mark.parametrize("shape", [(), (0,), (3, 5), (70_001,)])
def test_the_decomposition_gives_the_same_bits(shape, dtype):
    operands = pb.asarray(-123456789123456789), pb.asarray(2**33 + 7)
    params = {"shape": shape, "dtype": np.dtype(dtype)}
    expected = random_bits_p(*operands, **params).numpy()
    np.testing.assert_array_equal(random_bits_p.decompose(*operands, **params), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("name", "args", "reference"),
    [
        ("random", (), scipy.stats.uniform()),
        ("uniform", (-1, 3), scipy.stats.uniform(-1, 4)),
        ("normal", (1, 2), scipy.stats.norm(1, 2)),
        ("lognormal", (0, 0.5), scipy.stats.lognorm(0.5)),
        ("exponential", (2,), scipy.stats.expon(scale=2)),
        ("gumbel", (1, 2), scipy.stats.gumbel_r(1, 2)),
        ("laplace", (1, 2), scipy.stats.laplace(1, 2)),
        ("logistic", (1, 2), scipy.stats.logistic(1, 2)),
    ],
)
def test_draws_follow_their_distribution(name, args, reference, dtype):
    draws = getattr(pb.Generator(0), name)(*args, size=20_000, dtype=dtype).numpy()
    assert draws.dtype == dtype
    assert scipy.stats.kstest(draws, reference.cdf).pvalue > 1e-3


def assert_frequencies(draws, probabilities):
    counts, possible = np.bincount(draws, minlength=len(probabilities)), np.array(probabilities) > 0
    assert not counts[~possible].any()
    expected = np.array(probabilities)[possible] * len(draws)
    assert scipy.stats.chisquare(counts[possible], expected).pvalue > 1e-3


def test_discrete_draws_follow_their_probabilities():
    rng, p = pb.Generator(1), [0, 0.2, 0, 0.5, 0.3, 0]
    assert_frequencies(rng.integers(-2, 4, 6000, np.int8).numpy() + 2, [1 / 6] * 6)
    assert_frequencies(rng.integers(3, size=6000, endpoint=True).numpy(), [1 / 4] * 4)
    assert_frequencies(rng.bernoulli(0.3, 6000).numpy(), [0.7, 0.3])
    assert_frequencies(rng.choice(6, 6000, p=p).numpy(), p)
    rows = np.tile(p, (6000, 1))
    for replacement in (False, True):
        assert_frequencies(pb.multinomial(rows, 2, replacement, generator=rng).numpy()[:, 0], p)
    with np.errstate(divide="ignore"):
        assert_frequencies(rng.categorical(np.log(rows)).numpy(), p)


def test_orders_keep_every_entry():
    rng, x = pb.Generator(2), pb.arange(40).reshape(2, 20).copy()
    assert sorted(rng.choice(9, 9, replace=False).tolist()) == list(range(9))
    rng.shuffle(x, axis=1)
    assert x[0].tolist() != list(range(20)) == sorted(x[0].tolist())
    assert (x[1] - x[0] == 20).all()


def test_draws_seeds_and_streams_are_unrelated():
    first, other_stream = pb.Generator(0), pb.Generator(0)
    other_stream._use_stream(1)
    rows = [g.random(5000).numpy() for g in (first, first, pb.Generator(1), other_stream)]
    assert np.abs(np.corrcoef(rows) - np.eye(4)).max() < 0.05


def test_a_state_continues_the_sequence():
    rng, other = pb.Generator(3), pb.Generator()
    rng.random(5)
    state, twins = rng.state_dict(), [copy.deepcopy(rng), pickle.loads(pickle.dumps(rng)), other]
    expected = rng.normal(size=4).tolist()
    other.load_state_dict(state)
    assert [twin.normal(size=4).tolist() for twin in twins] == [expected] * 3
    with pytest.raises(ValueError, match="int64"):
        rng.load_state_dict({"key": 0.5, "draws": 0})


def test_compiled_draws_equal_eager_ones_and_reseeding_does_not_recompile():
    captures = []

    def draw():
        return pb.rand(7, 9), pb.random.integers(10, size=33), pb.random.normal(size=5)

    compiled = pb.jit(lambda: captures.append(1) or draw())
    for seed in (0, 1):
        pb.manual_seed(seed)
        expected = [draw() for _ in range(3)]
        pb.manual_seed(seed)
        for uniform, whole, normal in expected:
            got = compiled()
            np.testing.assert_array_equal(got[0], uniform)
            np.testing.assert_array_equal(got[1], whole)
            np.testing.assert_allclose(got[2], normal, atol=1e-12)
    assert len(captures) == 1


def test_a_draw_is_no_tensor_from_outside():
    def noisy(x):
        return x * pb.random.normal()

    assert type(pb.grad(noisy)(1.0)) is np.ndarray
    assert type(pb.jit(noisy)(np.ones(2))) is np.ndarray


def test_gradients_reach_the_parameters():
    loc, scale = pb.grad(lambda a, b: pb.Generator(4).normal(a, b, 6).sum(), (0, 1))(1.0, 2.0)
    assert loc == 6
    assert scale == pytest.approx(pb.Generator(4).standard_normal(6).sum().item())


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda rng: rng.normal(0, -1), "negative"),
        (lambda rng: rng.normal(np.zeros(3), 1, 2), "broadcast"),
        (lambda rng: rng.random(-1), "shape"),
        (lambda rng: rng.integers(3, 3), "no range"),
        (lambda rng: rng.integers(300, dtype=np.uint8), "no range"),
        (lambda rng: rng.choice(3, 4, replace=False), "4 of 3"),
        (lambda rng: rng.choice(2, p=[0.5, 0.6]), "sum"),
        (lambda rng: rng.choice(2, 2, replace=False, p=[1, 0]), "2 of 1"),
    ],
)
def test_bad_arguments_are_named(draw, message):
    with pytest.raises(ValueError, match=message):
        draw(pb.Generator(0))
