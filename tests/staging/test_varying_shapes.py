"""Many shapes share a few padded programs, and give eager's numbers."""

import contextlib
import copy
import sys
import warnings
import weakref

import numpy as np
import pytest

import pullback as pb
from fuzz import random_sizes
from pullback import nn, optim
from pullback.compiler.passes.padding import rounded
from pullback.nn import functional as F
from pullback.staging.launch import varying


def is_padded(f):
    return f._latest.repaid_after < np.inf


@pytest.mark.parametrize("number", range(len(random_sizes.STEPS)))
def test_each_op(number):
    step = random_sizes.STEPS[number]
    # A loop's gradient recomputes a sum of up to 16 elements, so a batch of 4 gives another graph.
    f = random_sizes.compare([step], [(6, 19), (5, 27), (5, 28)], np.random.default_rng(number))
    assert is_padded(f) != ("sort" in step.__code__.co_names)


def test_sizes_round_up_by_little():
    sizes = [rounded(n) for n in range(1, 129)]
    assert sorted(set(sizes)) == [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 80, 96, 112, 128]
    assert all(n <= rounded(n) < 1.25 * n for n in range(64, 5000))


def test_training_on_many_lengths_compiles_a_few_programs():
    pb.manual_seed(0)
    layer = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)
    start = nn.Sequential(nn.Embedding(20, 8), layer, nn.Linear(8, 20)).double()

    def trained(jit):
        pb.manual_seed(1)
        rng, model = np.random.default_rng(0), copy.deepcopy(start)
        optimizer = optim.SGD(model.parameters(), lr=0.1, momentum=0.9)

        @jit
        def step(text):
            optimizer.zero_grad()
            loss = F.cross_entropy(model(text[:, :-1]).reshape(-1, 20), text[:, 1:].ravel())
            loss.backward()
            optimizer.step()
            return loss

        losses = [step(pb.tensor(rng.integers(20, size=(2, n)))).item() for n in range(34, 49)]
        return step, losses

    step, losses = trained(pb.jit)
    np.testing.assert_allclose(losses, trained(lambda f: f)[1], rtol=1e-10)
    assert step._compilations <= 4


def test_a_few_shapes_and_a_sweep_are_compiled_exactly():
    f = pb.jit(lambda x: x.sum())
    for n in (100, 90, 1000, 2000, 4000):
        assert f(np.ones(n)) == n and not is_padded(f)
    assert f(np.ones(95)) == 95 and is_padded(f)


def test_a_frequent_shape_gets_its_own_program(monkeypatch):
    monkeypatch.setattr("pullback.staging.launch.varying._PER_COMPILE", 1e5)
    monkeypatch.setattr("pullback.staging.launch.varying._PER_COMPILED_EQUATION", 0)
    calls = pb.zeros(())
    f = pb.jit(lambda x: (calls.add_(1), x.mean())[1])
    for n in (20, 21, 22):
        f(np.ones(n))
    assert is_padded(f)
    assert [f(np.arange(22.0)).item() for _ in range(10)] == [10.5] * 10
    assert not is_padded(f) and calls.item() == 13


def test_an_index_beyond_the_true_size_is_an_error():
    f = pb.jit(lambda x, i: x[i])
    for n in (17, 18, 19):
        assert f(np.arange(n) * 1.0, np.array([-1, 3])).tolist() == [n - 1, 3]
    assert is_padded(f)
    with pytest.raises(IndexError, match="index 20 is out of bounds for size 19"):
        f(np.ones(19), np.array([0, 20]))


def test_hundreds_of_lengths_are_all_kept_and_do_not_warn():
    captures = []
    f = pb.jit(lambda x: (captures.append(len(x)), x.mean())[1])
    with warnings.catch_warnings(action="error"):
        for n in [*range(300, 400)] * 2:
            assert f(np.arange(n) * 1.0) == pytest.approx((n - 1) / 2)
    assert len(captures) == 100 and f._compilations == 5


def test_a_later_backward_pass_sees_the_true_sizes():
    weight = pb.Tensor([2.0], requires_grad=True)
    f = pb.jit(lambda x: np.exp(x * weight))
    for n in (9, 10, 11):
        weight.grad = None
        f(np.ones(n)).sum().backward()
        assert weight.grad.item() == pytest.approx(n * np.exp(2))
    assert is_padded(f) and "kernel" in f.explain()


def test_a_large_bias_on_the_keys_gives_junk_queries_no_weight():
    def loss(x):
        alibi = 10.0 * np.arange(len(x), dtype=np.float32)
        return F.scaled_dot_product_attention(x, x, x, alibi, is_causal=True).sum()

    f, rng = pb.jit(pb.grad(loss)), np.random.default_rng(0)
    for n in (18, 19):
        x = rng.normal(size=(n, 2)).astype(np.float32)
        with random_sizes.always_padded():
            slope = f(x)
        np.testing.assert_allclose(slope, pb.grad(loss)(x), atol=1e-4)
    assert is_padded(f)


def test_a_single_random_number_whose_dtype_varies_too():
    def noisy(x):
        pb.manual_seed(0)
        return x * pb.random.uniform(dtype=x.dtype)

    f = pb.jit(noisy)
    for x in (np.ones(3, np.float32), np.ones(5)):
        with random_sizes.always_padded():
            np.testing.assert_array_equal(f(x), noisy(x))


@pytest.mark.parametrize("lines", range(1, 16))
def test_ctrl_c_at_any_line_of_a_padded_run_keeps_the_state_whole(lines):
    calls, last, left = pb.zeros(()), {"y": None}, [lines]

    @pb.jit
    def f(x):
        calls.add_(1)
        last["y"] = pb.asarray(x) + 1

    def interrupt(frame, event, _):
        left[0] -= event == "line"
        if left[0] == 0:
            raise KeyboardInterrupt
        return interrupt if frame.f_code.co_filename == varying.__file__ else None

    with random_sizes.always_padded():
        for n in (18, 19, 19):
            f(np.zeros(n))
    assert is_padded(f)
    x, before = np.full(19, float(lines)), sys.gettrace()
    with contextlib.suppress(KeyboardInterrupt):
        sys.settrace(interrupt)
        f(x)
    sys.settrace(before)
    assert last["y"].tolist() == [{3: 1, 4: lines + 1}[calls.item()]] * 19


def test_state_is_never_written_at_a_padded_size():
    kept = {n: pb.ones(n) for n in (5, 7)}

    @pb.jit
    def f(x):
        kept[len(x)].data = x * (kept[5].sum() + kept[7].sum())

    with random_sizes.always_padded():
        f(np.ones(5))
        f(np.ones(7))
    assert kept[7].tolist() == [67] * 7 and not is_padded(f)


@pytest.mark.parametrize("layer", [nn.LSTM, nn.GRU])
def test_a_recurrent_network_trains_on_many_lengths_with_a_few_programs(layer):
    def trained(jit):
        pb.manual_seed(0)
        rnn, rng = layer(3, 5, bidirectional=True, dtype=np.float64), np.random.default_rng(0)
        optimizer = optim.SGD(rnn.parameters(), lr=0.1, momentum=0.5)

        @jit
        def step(x):
            optimizer.zero_grad()
            loss = ((rnn(x)[0] - x[..., :1]) ** 2).mean()
            loss.backward()
            optimizer.step()
            return loss

        return step, [step(pb.tensor(rng.normal(size=(n, 2, 3)))).item() for n in range(17, 23)]

    step, losses = trained(pb.jit)
    np.testing.assert_allclose(losses, trained(lambda f: f)[1], rtol=1e-10)
    assert step._compilations == 3


def test_a_loop_makes_no_further_turns_but_raises_in_a_true_one():
    table = pb.arange(40.0)

    @pb.jit
    def walk(strides):
        return pb.scan(lambda at, stride: (at + stride, table[at]), pb.asarray(0), strides)[1]

    with random_sizes.always_padded():
        for n in (17, 19, 20):
            assert walk(np.full(n, 2)).tolist() == list(range(0, 2 * n, 2))
        with pytest.raises(IndexError, match="40"):
            walk(np.full(21, 2))
    assert is_padded(walk)


def test_an_empty_array_whose_other_axis_varies():
    f = pb.jit(lambda x: x[::-1].sum(1) + 1)
    with random_sizes.always_padded():
        for n in (5, 7):
            assert f(np.ones((n, 0))).tolist() == [1] * n
    assert is_padded(f)


def test_a_flattened_batch_is_rounded_as_its_length_is():
    f = pb.jit(lambda x: np.cumsum(x.reshape(-1))[-1])
    for n in (40, 41, *range(33, 49)):
        assert f(np.ones((11, n))) == 11 * n
    assert f._compilations == 3


def test_once_shapes_vary_a_distant_one_is_padded_too():
    f = pb.jit(lambda x: x.sum())
    for n in (100, 90, 95, 1000):
        assert f(np.ones(n)) == n
    assert is_padded(f)


def test_variants_refill_one_gradient_unless_it_is_held():
    layer = nn.Linear(3, 2)
    step = pb.jit(lambda x: (layer.zero_grad(), layer(x).sum().backward()))
    addresses = set()
    for n in (20, 21, 22, 23, 20):
        step(np.ones((n, 3), np.float32))
        addresses.add(layer.weight.grad.numpy().ctypes.data)
        assert layer.bias.grad.tolist() == [n, n]
    held, numbers = layer.bias.grad, layer.weight.grad.numpy()
    step(np.ones((24, 3), np.float32))
    assert len(addresses) == 1 and layer.bias.grad.tolist() == [24, 24]
    assert held.tolist() == [20, 20] and numbers.tolist() == [[20] * 3] * 2


def test_variants_keep_two_large_results_between_them():
    f, made = pb.jit(lambda table, x: table + x.sum()), []
    for n in range(30, 40):
        table = f(np.zeros(1 << 15), np.ones(n))
        assert table[0] == n
        made.append(weakref.ref(table))
    assert len({id(ref()) for ref in made if ref() is not None}) == 2
