"""State changes between calls, and the compiled function gives eager's numbers or says why not."""

import collections
import concurrent.futures
import configparser
import contextvars
import dataclasses
import decimal
import fractions
import functools
import json
import math
import os
import queue
import statistics
import types
import warnings

import numpy as np
import pytest
import scipy.stats

import pullback as pb
from pullback.staging.discovery.authors import Author, author

X = np.array([1.0, 2.0, 3.0, 4.0])


@pytest.fixture(autouse=True)
def without_audits(monkeypatch):
    """Watching alone must find all of these."""
    monkeypatch.setenv("PULLBACK_CHECK", "0")


@pytest.mark.parametrize(
    ("formula", "first", "second"),
    [
        (lambda x, d: np.sum(x * d) / len(np.unique(d)), 7.5, 19.5),
        (lambda x, d: (x * d)[np.argmax(d)], 4, 48),
        (lambda x, d: sum((x * d)[1] for _ in range(np.max(d))), 8, 216),
        (lambda x, d: (x * d)[3] if np.all(d) else (x * d)[1], 4, 18),
        (lambda x, d: (x * d)[2] * int(d[0]), 6, 0),
        (lambda x, d: (x * d)[2] * np.count_nonzero(d), 24, 36),
    ],
)
def test_numpy_reduces_a_closed_over_array(formula, first, second):
    d = np.array([1, 2, 2, 1])
    f = pb.jit(lambda x: formula(x, d))
    assert f(X) == first
    d[:] = [0, 9, 4, 12]
    assert f(X) == second


def test_an_array_that_is_only_an_operand_is_no_key():
    d = np.ones((2, 4))
    f = pb.jit(lambda x: np.sum(x * d[1]) + np.sum(d @ x))
    for value in (1, 2, 3):
        d[:] = value
        assert f(X) == 30 * value
    assert f._compilations == 1


def adam(counts):
    weights = [pb.Tensor([1.0, -2.0], requires_grad=True), pb.Tensor([3.0], requires_grad=True)]
    m, v = ([pb.zeros_like(w) for w in weights] for _ in range(2))

    def step():
        loss = sum((w**4).sum() for w in weights)
        loss.backward()
        with pb.no_grad():
            for i, w in enumerate(weights):
                counts[i] += 1
                m[i] = 0.9 * m[i] + 0.1 * w.grad
                v[i] = 0.99 * v[i] + 0.01 * w.grad**2
                w -= 0.1 * m[i] / (1 - 0.9 ** counts[i]) / pb.sqrt(v[i] / (1 - 0.99 ** counts[i]))
                w.grad = None
        return loss

    return step


@pytest.mark.parametrize("make", [lambda: [0, 0], lambda: {0: 0, 1: 0.0}, collections.Counter])
def test_a_counter_in_a_container_counts_without_compiling_each_step(make):
    eager, compiled = adam(make()), pb.jit(adam(counts := make()))
    for _ in range(30):
        assert compiled().item() == pytest.approx(eager().item(), rel=1e-5)
    assert (counts[0], counts[1]) == (30, 30)
    assert type(counts[0]) is int
    assert compiled._compilations <= 4


def test_a_counter_in_an_ndarray_is_right_until_it_is_refused():
    eager, compiled = adam(np.zeros(2)), pb.jit(adam(counts := np.zeros(2)))
    for _ in range(2):
        assert compiled().item() == pytest.approx(eager().item(), rel=1e-5)
    with pytest.raises(pb.CaptureError, match=r"counts\[i\] \+= 1.*Make it a tensor"):
        compiled()
    assert counts.tolist() == [2, 2]


class Lazy:
    @functools.cached_property
    def settings(self):
        return {"scale": 2}


@dataclasses.dataclass
class Point:
    scale: int


def behind_cache():
    settings = functools.cache(lambda: {"scale": 2})
    return lambda: settings()["scale"], lambda: settings().update(scale=5)


def behind_cached_property():
    lazy = Lazy()
    return lambda: lazy.settings["scale"], lambda: lazy.settings.update(scale=5)


def in_chain_map():
    chain = collections.ChainMap({}, {"scale": 2})
    return lambda: chain["scale"], lambda: chain.maps[0].update(scale=5)


def in_config_parser():
    parser = configparser.ConfigParser()
    parser.read_dict({"model": {"scale": "2"}})
    return lambda: parser.getint("model", "scale"), lambda: parser.set("model", "scale", "5")


def in_class_pattern():
    point = Point(2)

    def read():
        match point:
            case Point(scale):
                return scale

    return read, lambda: setattr(point, "scale", 5)


def in_environment():
    return lambda: int(os.getenv("SCALE", "2")), lambda: os.environ.update(SCALE="5")


def in_context_variable():
    scale = contextvars.ContextVar("scale", default=2)
    return lambda: scale.get(), lambda: scale.set(5)


def by_computed_name():
    cfg = types.SimpleNamespace()

    def read(cfg=cfg, name="scale", default=2):
        return getattr(cfg, name, default)

    return read, lambda: setattr(cfg, "scale", 5)


def by_eval():
    point = Point(2)
    return lambda: eval("p.scale", {"p": point}), lambda: setattr(point, "scale", 5)


def by_equality():
    point = Point(2)
    return lambda: 2 if point == Point(2) else 5, lambda: setattr(point, "scale", 5)


class Wrapping(dict):
    def __getattr__(self, name):
        return Wrapping(self[name]) if type(self[name]) is dict else self[name]


def in_wrapping_dict():
    cfg = Wrapping(model={"scale": 2})
    return lambda: cfg.model.scale, lambda: cfg["model"].update(scale=5)


def in_worker_thread():
    point = Point(2)

    def read():
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            return pool.submit(lambda: point.scale).result()

    return read, lambda: setattr(point, "scale", 5)


def in_sparse_matrix():
    matrix = scipy.sparse.csr_array([[2.0, 0.0]])
    return lambda: matrix.sum(), lambda: matrix.data.fill(5)


@pytest.mark.parametrize(
    "make",
    [
        behind_cache, behind_cached_property, in_chain_map, in_config_parser, in_class_pattern,
        in_environment, in_context_variable, by_computed_name, by_eval, by_equality,
        in_sparse_matrix, in_wrapping_dict, in_worker_thread,
    ],
)  # fmt: skip
def test_state_that_no_name_leads_to_is_current(make, monkeypatch):
    monkeypatch.setenv("SCALE", "2")
    read, change = make()
    f = pb.jit(lambda x: x.sum() * read())
    assert [f(X) for _ in range(4)] == [20] * 4
    change()
    assert [f(X) for _ in range(4)] == [50] * 4
    assert f._compilations <= 3


@dataclasses.dataclass(frozen=True)
class C:
    value: object


@pytest.mark.parametrize("wrap", [C, lambda x: C((x,)), lambda x: C(C(x))])
def test_equal_keys_that_are_not_the_same_select_different_variants(wrap):
    def value(c):
        return value(c.value) if isinstance(c, C) else c[0] if isinstance(c, tuple) else c

    f, ones = pb.jit(lambda x, c: x * value(c)), np.ones(2, np.int32)
    assert [f(ones, wrap(x)).dtype for x in (2, 2.0, 2)] == [np.int32, np.float64, np.int32]
    assert [np.signbit(f(X, wrap(x))[0]) for x in (0.0, -0.0)] == [False, True]
    assert f._compilations == 3  # the float is a run-time input


DRAWS = {
    "qmc": lambda: functools.partial(scipy.stats.qmc.Halton(1).random, 4),
    "frozen": lambda: _with_own_generator(scipy.stats.norm()).rvs,
    "shared": lambda: scipy.stats.norm.rvs,
    "generator": lambda: np.random.default_rng(0).normal,
    "legacy": lambda: np.random.rand,
}


def _with_own_generator(distribution):
    distribution.random_state = np.random.default_rng(0)
    return distribution


@pytest.mark.parametrize("name", DRAWS)
def test_a_draw_that_would_repeat_is_refused(name):
    draw = DRAWS[name]()
    with pytest.raises(pb.CaptureError, match=r"x \+ draw\(\).*pb\.random"):
        pb.jit(lambda x: x + draw())(X)


@pytest.mark.parametrize("name", DRAWS)
def test_a_draw_in_a_body_that_runs_once_warns(name):
    draw = DRAWS[name]()
    with pytest.warns(RuntimeWarning, match=r"x \+ draw\(\).*vmap runs.*pb\.random"):
        pb.vmap(lambda x: x + draw())(X)
    with pytest.warns(RuntimeWarning, match=r"scan runs.*pb\.random"):
        pb.scan(lambda total, x: (total + x + np.sum(draw()), None), 0.0, X)


def test_a_generator_with_a_fixed_seed_inside_draws_what_eager_does():
    def f(x):
        return x + np.random.default_rng(0).normal()

    with warnings.catch_warnings(action="error"):
        for g in (pb.jit(f), pb.vmap(f)):
            np.testing.assert_allclose(g(X), f(X))


def test_a_write_to_an_ndarray_argument_warns():
    @pb.jit
    def f(x):
        x += 1
        return x

    with pytest.warns(RuntimeWarning, match=r"x \+= 1.*does not reach the caller's array"):
        assert f(array := np.zeros(2)).tolist() == [1, 1]
    assert array.tolist() == [0, 0]


@pytest.mark.parametrize(
    "use",
    [
        lambda w: np.exp(1j * w),
        lambda w: (w + 2j).imag * abs(w - 1j),
        lambda w: (-w) ** 0.5,
        lambda w: complex(w, 1),
        lambda w: len(json.dumps({"w": w})),
        lambda w: float(decimal.Decimal(w)),
        lambda w: float(fractions.Fraction(w) + fractions.Fraction(1, 3) * w),
        lambda w: float(f"{w:.1f}") + len(str(w)),
        lambda w: w.as_integer_ratio()[0] + w.is_integer() + len(w.hex()),
        lambda w: 1 if type(w) is float else 0,
        lambda w: {2.0: 1}.get(w, 7),
        lambda w: statistics.mean([w, 1.0]) + math.fsum([w, w]) + round(w, 1),
        lambda w: sum(divmod(w, 0.75)) + max(w, 3) + math.floor(w),
    ],
)
def test_a_float_argument_does_all_that_a_float_does(use):
    f = pb.jit(lambda x, w: x * use(w))
    for w in (2.0, 3.125, 2.0):
        np.testing.assert_allclose(f(X, w), X * use(w), rtol=1e-14)


def test_numpys_own_functions_are_no_keys():
    f = pb.jit(lambda x: np.sum(np.tanh(x)))
    assert f(X) == pytest.approx(np.tanh(X).sum())
    assert "__module__" not in repr(f._latest.launch.__globals__.values())


@pytest.mark.peers
def test_another_librarys_tensor_is_current():
    t = pytest.importorskip("torch").ones(4)
    f = pb.jit(lambda x: x * (t * 2).numpy())
    assert [f(X)[0], f(X)[0]] == [2, 2]
    t.mul_(3)
    assert f(X)[0] == 6


def test_reading_a_queue_is_refused_and_takes_nothing():
    (items := queue.Queue()).put(1.0)
    with pytest.raises(pb.CaptureError, match=r"a queue is read.*items.get"):
        pb.jit(lambda x: x + items.get())(X)
    assert items.qsize() == 1


def test_a_clock_and_a_meters_count_go_on_though_the_result_does_not_use_them():
    world, meter = types.SimpleNamespace(time=0.0), {"total": pb.zeros(()), "count": 0}

    @pb.jit
    def step(x):
        world.time += 0.5
        meter["total"] += x.sum()
        meter["count"] += 1

    for _ in range(20):
        step(X)
    assert (world.time, meter["total"].item(), meter["count"]) == (10, 200, 20)
    assert step._compilations <= 4


def test_a_count_that_was_a_side_effect_warns_once_it_is_used():
    state = types.SimpleNamespace(count=0, is_used=False)

    @pb.jit
    def f(x):
        state.count += 1
        return x * (state.count if state.is_used else 1)

    f(X), f(X), f(X)
    state.is_used = True
    with pytest.warns(RuntimeWarning, match=r"now uses state.count.*state.count \+= 1"):
        f(X)


def test_a_number_that_the_caller_keeps_changing_becomes_an_input():
    state = types.SimpleNamespace(step=0)
    f = pb.jit(lambda x: x * state.step / 100 if state.step % 3 else x)
    for state.step in range(40):
        assert f(X)[0] == (state.step / 100 if state.step % 3 else 1)
        assert type(state.step) is int
    assert f._compilations <= 5


def test_changes_to_an_arguments_lists_and_dicts_reach_the_caller():
    def step(x, state):
        state["time"] += 0.5
        state["stack"].pop() if state["stack"] else state["stack"].append(2)
        state.pop("once", None)
        return x * state["time"] * len(state["stack"])

    eager, state = ({"time": 0.0, "stack": [1], "once": "a"} for _ in range(2))
    compiled = pb.jit(step)
    for _ in range(9):
        assert compiled(X, state).tolist() == step(X, eager).tolist()
        assert state == eager
    assert compiled._compilations == 3


def test_replacing_an_ndarray_among_the_arguments_warns():
    f = pb.jit(lambda state: state.update(u=state["u"] + 1))
    with pytest.warns(RuntimeWarning, match="written to or replaced"):
        f(state := {"u": X})
    assert state["u"] is X


def test_the_text_of_a_tensor_warns_unless_it_is_only_shown():
    with pytest.warns(RuntimeWarning, match=r"turned into text.*len\(str"):
        pb.jit(lambda x: x * len(str(x)))(X)
    with warnings.catch_warnings(action="error"):
        pb.jit(lambda x: print(x, f"{x}"))(X)


def test_numpy_is_known_wherever_it_is_installed():
    assert author("numpy._core._ufunc_config", "/cluster/numpy/_core/x.py") is Author.UNWATCHED
