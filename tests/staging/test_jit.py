"""Compiled functions: arguments, results, state and errors."""

import collections
import random
import sys
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pullback as pb
from pullback import nn
from pullback.core import capture


def leaf(data):
    return pb.Tensor(data, requires_grad=True)


# Arguments and results


def test_numpy_in_numpy_out():
    slope = pb.jit(pb.grad(lambda x: np.sum(np.tanh(x) ** 2)))
    for x in (np.arange(3.0), np.arange(6.0)[::-2], np.arange(3.0).astype(">f8")):
        got = slope(x)
        assert type(got) is np.ndarray and got.flags.writeable
        assert_allclose(got, 2 * np.tanh(x) / np.cosh(x) ** 2, atol=1e-14)


def test_tensors_come_back_if_one_was_given_or_used():
    w = pb.Tensor([1.0, 2.0])
    assert isinstance(pb.jit(lambda x: x + 1)(w), pb.Tensor)
    assert isinstance(pb.jit(lambda x: x + w)(np.ones(2)), pb.Tensor)
    assert type(pb.jit(lambda x: x + pb.random.normal(size=2))(np.ones(2))) is np.ndarray


def test_trees_keywords_and_other_results_pass_through():
    Pair = collections.namedtuple("Pair", "a b")

    @pb.jit
    def f(params, *, scale, name):
        total = params["w"][0] + params["w"][1].a
        return {name: Pair(total * scale, None), "rest": [scale * 2, "text", 3, np.zeros(2)]}

    for scale in (2.0, 3.0):
        got = f({"w": [np.ones(2), Pair(np.ones(2), None)]}, scale=scale, name="'\n")
        assert got["'\n"].a.tolist() == [2 * scale] * 2 and got["'\n"].b is None
        assert got["rest"][:3] == [2 * scale, "text", 3] and type(got["rest"][0]) is float
        assert got["rest"][3].tolist() == [0, 0]
        got["rest"][3][0] = 7
    assert f._compilations == 1


def test_python_arguments():
    add = pb.jit(lambda x, n: x + n)
    x = np.zeros(())
    for n in range(1, 6):
        x = add(x, n)
    assert x == 15
    assert [add(np.array([1]), n).dtype.kind for n in (1, 1.0, True)] == ["i", "f", "i"]


def test_floats_are_inputs_that_never_widen_and_branches_on_them_are_keys():
    f = pb.jit(lambda x, a: x * (a / 2) if a > 0 else -x)
    x = np.ones(2, np.float32)
    assert [f(x, a)[0] for a in (1.0, 3.0, -1.0, 5.0, -2.0)] == [0.5, 1.5, -1, 2.5, -1]
    assert f(x, 1.0).dtype == np.float32 and f._compilations == 2


def test_an_error_in_float_arithmetic_is_the_users_own():
    f = pb.jit(lambda x, a: x * (1 / a))
    assert f(np.ones(()), 2.0) == 0.5
    with pytest.raises(ZeroDivisionError):
        f(np.ones(()), 0.0)


@pytest.mark.parametrize("size", [2, 40_000])
def test_results_are_never_overwritten(size):
    double = pb.jit(lambda x: 2 * x)
    kept = [double(np.full(size, float(i))) for i in range(4)]
    views = [double(np.full(size, float(i)))[:1] for i in range(4)]
    for _ in range(3):
        double(np.zeros(size))
    assert [y[0] for y in kept] == [y[0] for y in views] == [0, 2, 4, 6]


def test_a_returned_argument_is_a_copy_of_an_array_and_the_tensor_itself():
    same, x, t = pb.jit(lambda x: x), np.ones(2), pb.Tensor([1.0])
    assert not np.shares_memory(same(x), x)
    assert same(t) is t and same(u := pb.Tensor([2.0])) is u


def test_no_fast_math():
    assert pb.jit(lambda x: pb.isnan(x / x))(np.zeros(()))
    assert np.isnan(pb.jit(lambda x: 1 + 0 * x)(np.array(np.nan)))


def test_compiled_functions_nest():
    inner = pb.jit(lambda x: x * x)
    assert pb.jit(lambda x: inner(x) + inner(np.full(2, 2.0)))(np.ones(2)).tolist() == [5, 5]
    assert pb.vmap(inner)(np.arange(3.0)).tolist() == [0, 1, 4]
    assert inner._compilations == 0


def test_detect_anomaly_runs_the_function_eagerly():
    log = pb.jit(lambda x: np.log(x))
    assert log(np.ones(1)) == 0
    with pb.detect_anomaly(), pytest.raises(pb.AnomalyError), np.errstate(all="ignore"):
        log(-np.ones(1))


# State


def test_each_call_takes_exactly_one_step_even_if_nothing_is_returned():
    w = leaf([1.0, 2.0])

    @pb.jit
    def step(rate):
        w.grad = None
        (w * w).sum().backward()
        w.data -= rate * w.grad

    for i in range(1, 4):
        assert step(0.25) is None
        assert w.tolist() == [0.5**i, 2 * 0.5**i] and w.is_leaf and w.requires_grad
        assert w.grad.tolist() == [4 * 0.5**i, 8 * 0.5**i]


def test_state_is_updated_in_place_unless_somebody_holds_it():
    w = leaf([1.0, 2.0])

    @pb.jit
    def step():
        w.grad = None
        (w * w).sum().backward()
        w.data += 1

    step()
    addresses = w._value.ctypes.data, w.grad._value.ctypes.data
    step()
    assert (w._value.ctypes.data, w.grad._value.ctypes.data) == addresses
    for hold in (lambda x: x.numpy(), lambda x: x.detach(), lambda x: x.numpy()[:1]):
        held = hold(w), hold(w.grad)
        before = [x.tolist() for x in held]
        step()
        assert [x.tolist() for x in held] == before
    grad, row, pending = w.grad, w[:1], (w * w).sum()
    before = grad.tolist(), (2 * w).tolist()
    step()
    assert grad.tolist() == before[0] and row.item() == w[0].item()
    assert pb.autograd.grad(pending, w)[0].tolist() == before[1]


def test_gradients_accumulate():
    w = leaf([1.0, 2.0])
    accumulate = pb.jit(lambda x: (w * x).sum().backward())
    for _ in range(2):
        w.grad = None
        for i in range(1, 4):
            accumulate(np.array([1.0, 10.0]))
            assert w.grad.tolist() == [i, 10 * i]
    assert accumulate._compilations == 2


@pytest.mark.filterwarnings("ignore:An ndarray argument is written")
def test_writes_reach_a_tensor_argument_and_not_an_array():
    @pb.jit
    def bump(x):
        x[0] += 1
        return x.sum()

    a, b, array = pb.Tensor([0.0, 0.0]), pb.Tensor([5.0, 0.0]), np.zeros(2)
    assert [bump(x).item() for x in (a, b, a, array, array)] == [1, 6, 2, 1, 1]
    assert (a.tolist(), b.tolist(), array.tolist()) == ([2, 0], [6, 0], [0, 0])
    matrix = pb.zeros((2, 2))
    for row in (0, 1, 1):
        bump(matrix[row])
    assert matrix.tolist() == [[1, 0], [2, 0]]


def test_an_argument_receives_its_gradient():
    descend = pb.jit(lambda w: (w * w).sum().backward())
    a, b = leaf([1.0]), leaf([3.0])
    for w in (a, b, a):
        descend(w)
    assert (a.grad.item(), b.grad.item()) == (4, 6)


@pytest.mark.parametrize("order", [(0, 1, 2, 3, 4, 5), (5, 4, 3, 2, 1, 0)])
@pytest.mark.parametrize("hidden", [False, True])
def test_aliasing(order, hidden):
    def run(transform):
        a, b, w = (pb.Tensor([float(i), 1.0]) for i in (1, 10, 100))
        box = type("Box", (), {"w": w})()
        get = (lambda name="w": getattr(box, name)) if hidden else lambda: w

        @transform
        def f(x, y):
            x += 1
            v = get()[:]
            v *= 2
            return x + 3 * y + 7 * v

        cases = [(a, b), (a, a), (w, b), (a, w), (a, a[::-1]), (b, w[::-1])]
        return [f(*cases[i]).tolist() for i in order * 2], [x.tolist() for x in (a, b, w)]

    assert run(pb.jit) == run(lambda f: f)


def test_a_tensor_that_is_passed_and_also_read_by_a_hidden_way():
    box = type("Box", (), {"hidden": pb.Tensor([1.0])})()
    f = pb.jit(lambda x, name: x + 10 * getattr(box, name))
    assert f(box.hidden, "hidden").item() == 11
    assert f(pb.Tensor([2.0]), "hidden").item() == 12


def test_a_rebound_attribute_is_state():
    class Recurrent(nn.Module):
        def __init__(self):
            super().__init__()
            self.state = None

        def forward(self, x):
            h, c = self.state or (pb.zeros_like(x), pb.ones_like(x))
            self.state = h + x, c * 2
            return h + c

    model = Recurrent()
    compiled = pb.jit(model)
    for _ in range(2):
        assert [compiled(np.ones(1)).item() for _ in range(4)] == [1, 3, 6, 11]
        assert [x.item() for x in model.state] == [4, 16]
        model.state = None
    assert compiled._compilations == 2


def test_rebound_variables_and_entries_are_state():
    total, last = pb.zeros(()), {}

    @pb.jit
    def add(x):
        nonlocal total
        total = total + x
        last["x"] = x * 2

    kept = []
    for i in range(1, 5):
        add(np.array(float(i)))
        kept.append(total)
    assert [x.item() for x in kept] == [1, 3, 6, 10] and last["x"].item() == 8
    assert add._compilations == 2


@pytest.mark.filterwarnings("ignore:An ndarray argument is written")
def test_tensors_that_are_put_in_an_arguments_container_reach_it():
    @pb.jit
    def f(state, *, log):
        state["h"][0] = state["h"][0] + 1
        state["array"] = state["array"] + 1
        log.append(state["h"][0] * 2)

    state, log = {"h": [pb.zeros(())], "array": np.zeros(())}, []
    f(state, log=log)
    f(state, log=log)
    assert (state["h"][0].item(), state["array"], [x.item() for x in log]) == (2, 0, [2, 4])


def test_state_that_is_replaced_between_calls_compiles_twice_at_most():
    h, w = None, None

    @pb.jit
    def f(x):
        h[...] = h + x
        (w * h).backward()

    for i in range(4):
        h, w = pb.Tensor(float(i)), leaf(1.0)
        f(10.0)
        assert h.item() == w.grad.item() == i + 10
    assert f._compilations == 2


def test_a_switch_that_the_call_sets_is_set_on_every_call():
    model, w = nn.Dropout(0.5), pb.zeros(())
    model.ready = False

    @pb.jit
    def f(x):
        nonlocal w
        if not model.ready:
            w, model.ready = w + 100, True
        model.eval()
        return model(x) + w

    for _ in range(3):
        model.train()
        assert f(np.ones(2)).tolist() == [101, 101] and not model.training


def test_a_layer_may_be_made_inside():
    f = pb.jit(lambda x: nn.LayerNorm(2)(nn.ReLU()(x)))
    for _ in range(2):
        assert_allclose(f(np.array([-1.0, 2.0])), [-1, 1], rtol=1e-4)
    assert f._compilations == 1


def test_a_call_that_raises_changes_nothing():
    w, model = leaf([1.0, 2.0, 3.0]), nn.Identity()
    optimizer = pb.optim.SGD([w], lr=0.5)
    schedule = pb.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)

    @pb.jit
    def step(index, fail):
        optimizer.zero_grad()
        w.sum().backward()
        optimizer.step()
        schedule.step()
        model.last = w * 2
        if fail:
            raise KeyError
        return w[index].detach()

    def state():
        return w.tolist(), w.grad.tolist(), model.last.tolist(), schedule.state_dict()

    step(np.array(0), False)
    step(np.array(1), False)
    w.grad = np.zeros(3)
    before = state()
    with pytest.raises(IndexError):
        step(np.array(5), False)
    with pytest.raises(KeyError):
        step(np.array(0), True)
    assert state() == before and optimizer.param_groups[0]["lr"] == 0.125


# Errors


def here(offset):
    return f"test_jit.py:{sys._getframe(1).f_lineno + offset}"


@pytest.mark.parametrize("use", [bool, lambda x: x.item(), lambda x: x[x > 0]])
def test_needing_the_numbers_names_the_line(use):
    with pytest.raises(pb.CaptureError, match=r"test_jit\.py"):
        pb.jit(lambda x: use(x))(np.ones(1))


def test_a_value_that_is_kept_after_the_call_names_its_line():
    losses = []
    made = here(1)
    f = pb.jit(lambda x: losses.append(x.sum()))
    f(np.ones(2))
    f(np.ones(2))
    with pytest.raises(pb.CaptureError, match=made):
        losses[0].item()


@pytest.mark.parametrize("source", ["numpy", "python", "generator"])
def test_a_foreign_draw_names_its_line_and_is_taken_back(source):
    owner = {"numpy": np.random, "python": random, "generator": np.random.default_rng(0)}[source]
    line = here(4)

    def noisy(x):
        y = x * 2
        noise = owner.random()
        return y + noise

    np.random.seed(0)
    random.seed(0)
    with pytest.raises(pb.CaptureError, match=line):
        pb.jit(noisy)(np.ones(2))
    fresh = {"numpy": np.random.RandomState, "python": random.Random}
    assert owner.random() == fresh.get(source, np.random.default_rng)(0).random()


def test_a_graph_that_is_too_large_is_refused(monkeypatch):
    def endless(x):
        while True:
            x = x + 1

    monkeypatch.setattr(capture, "MAX_EQUATIONS", 100)
    with pytest.raises(pb.CaptureError, match=r"100 operations.*pb\.scan"):
        pb.jit(endless)(np.ones(1))


def test_bad_input():
    with pytest.raises(TypeError, match="function or a module"):
        pb.jit(3)
    with pytest.raises(pb.CaptureError, match="inside a SimpleNamespace"):
        pb.jit(lambda x: types.SimpleNamespace(y=x + 1))(np.ones(1))
    double = pb.jit(lambda x: 2 * x)
    assert_array_equal(double(np.ma.array([1.0, 2.0])), [2, 4])
    with pytest.raises(TypeError, match="mask"):
        double(np.ma.array([1.0, 2.0], mask=[True, False]))
