"""What selects a variant, what is an input, and the cache itself."""

import concurrent.futures
import copy
import dataclasses
import functools
import gc
import multiprocessing
import os
import pickle
import types
import warnings
import weakref

import numpy as np
import pytest

import pullback as pb
from pullback import nn
from pullback.staging import function

ONE = np.ones(())
SCALE = 2


def scaled(x):
    return x * SCALE


class Scaler(nn.Module):
    def forward(self, x):
        return scaled(x)


class Scale(pb.Function):
    @staticmethod
    def forward(ctx, x):
        return x

    @staticmethod
    def backward(ctx, grad):
        return grad * SCALE


def hooked():
    layer = nn.Identity()
    layer.register_forward_hook(lambda module, args, result: scaled(result))
    return layer


@pytest.mark.parametrize(
    "f",
    [
        scaled,
        lambda x: sum([scaled(y) for y in [x]]),
        pb.grad(scaled),
        functools.partial(lambda g, x: g(x), scaled),
        lambda x, g=pb.jit(scaled): g(x),  # noqa: B008
        Scaler().forward,
        nn.Sequential(nn.Identity(), Scaler()),
        hooked(),
    ],
)
def test_a_global_is_a_key_however_it_is_reached(f, monkeypatch):
    compiled = pb.jit(f)
    for scale in (2, 3, 2, 3):
        monkeypatch.setitem(globals(), "SCALE", scale)
        assert compiled(ONE).item() == scale
    assert compiled._compilations == 2


def test_what_a_functions_backward_reads_needs_no_key(monkeypatch):
    compiled = pb.jit(pb.grad(lambda x: Scale.apply(x)))
    for scale in (2, 3, 2, 3):
        monkeypatch.setitem(globals(), "SCALE", scale)
        assert compiled(ONE).item() == scale
    assert compiled._compilations == 1


class Slotted:
    __slots__ = ("scale",)


class Inherited:
    scale = 0

    @property
    def through_property(self):
        return self.scale


class Dynamic(dict):
    __getattr__, __setattr__ = dict.__getitem__, dict.__setitem__


def read(config):
    return config.scale


@pytest.mark.parametrize(
    "make", [types.SimpleNamespace, Slotted, Inherited, Dynamic, lambda: types.ModuleType("m")]
)
def test_attributes_are_keys(make):
    cfg = make()
    if isinstance(cfg, types.ModuleType):
        cfg.__file__ = __file__
    direct, aliased = pb.jit(lambda x: x * cfg.scale), pb.jit(lambda x: x * read(cfg))
    passed = pb.jit(lambda x, c: x * c.scale)
    for cfg.scale in (2.0, 3.0, 2.0):
        assert direct(ONE) == aliased(ONE) == passed(ONE, cfg) == cfg.scale
    assert direct._compilations == aliased._compilations == passed._compilations == 2


def test_class_attributes_properties_and_containers_are_keys(monkeypatch):
    cfg, options, many = Inherited(), {"sizes": [1, 2]}, list(range(1000))
    f = pb.jit(lambda x: x + cfg.through_property + sum(options["sizes"]) + many[-1])
    assert f(ONE) == 1003
    monkeypatch.setattr(Inherited, "scale", 10)
    assert f(ONE) == 1013
    options["sizes"].append(100)
    assert f(ONE) == 1113
    many[-1] = 0
    assert f(ONE) == 114


@pytest.mark.parametrize("wrap", [lambda f: f, staticmethod, classmethod])
def test_a_method_that_is_replaced_is_a_key(wrap):
    class Parent:
        rate = wrap(lambda *_: 1)

    class Child(Parent):
        pass

    model = Child()
    f = pb.jit(lambda x: x * model.rate())
    assert f(ONE) == f(ONE) == f._compilations == 1
    for value, owner in enumerate([Parent, Child, model], start=2):
        owner.rate = lambda *_, value=value: value
        assert f(ONE) == value


def test_a_module_follows_a_new_forward(monkeypatch):
    compiled = pb.jit(nn.Sequential(Scaler()))
    assert compiled(ONE).item() == 2
    monkeypatch.setattr(Scaler, "forward", lambda self, x: 5 * x)
    assert compiled(ONE).item() == 5


def test_what_is_not_named_is_no_key_and_neither_is_a_side_effect():
    cfg, options = types.SimpleNamespace(scale=2, step=0), {"shift": 1, "epoch": 0}
    log, count = [], 0

    @pb.jit
    def f(x):
        nonlocal count
        count += 1
        log.append("captured")
        return x * cfg.scale + options["shift"]

    for cfg.step in range(3):
        options["epoch"] += 1
        assert [f(np.ones(n))[0] for n in (1, 2)] == [3, 3]
    assert count == len(log) == 2


def test_a_counter_that_the_result_depends_on_is_never_stale():
    count, clock, state = 0, types.SimpleNamespace(t=0), {"step": 0}

    @pb.jit
    def f(x):
        nonlocal count
        count += 1
        clock.t += 10
        state["step"] += 100
        return x * count + clock.t + state["step"]

    assert [f(ONE) for _ in range(3)] == [111, 222, 333]
    count, clock.t, state["step"] = 0, 0, 0
    assert [f(ONE) for _ in range(3)] == [111, 222, 333] and f._compilations == 3


def test_a_frozen_dataclass_is_a_key_by_value():
    Config = dataclasses.make_dataclass("Config", ["scale"], frozen=True)
    f = pb.jit(lambda x, config: x * config.scale)
    assert [f(ONE, Config(scale)) for scale in (2, 3, 2)] == [2, 3, 2]
    assert f._compilations == 2


def test_named_operands_are_inputs():
    data, shift = np.ones(2), pb.zeros(2)
    f = pb.jit(lambda x: (x * data + shift).sum() / len(data))
    assert f(ONE).item() == 1
    data[:] = 3
    assert f(ONE).item() == 3
    data, shift = np.full(2, 5.0), pb.ones(2)
    assert f(ONE).item() == 6
    assert f._compilations == 1
    data, shift = np.ones(3), pb.ones(3)
    assert f(ONE).item() == 2


def test_a_view_of_a_named_array_follows_it():
    matrix = np.eye(2)
    f = pb.jit(lambda x: matrix.T @ x)
    assert f(np.ones(2)).tolist() == [1, 1]
    matrix[0, 1] = 5
    assert f(np.ones(2)).tolist() == [1, 6] and f._compilations == 1
    matrix = 2 * np.eye(2)
    assert f(np.ones(2)).tolist() == [2, 2]


@pytest.mark.parametrize(
    "use",
    [
        lambda x, a: x * (a + 1),
        lambda x, a: x * a / a.sum(),
        lambda x, a: x * a + (a * 2)[::-1],
        lambda x, a: x * a * float(np.sum(a)),
        lambda x, a: x if a[0] > 1 else -x,
    ],
)
def test_what_numpy_computes_from_a_named_array_is_never_stale(use):
    data = np.array([1.0, 2.0])
    f = pb.jit(lambda x: use(x, data))
    for data[0] in (1, 5, 1):
        np.testing.assert_allclose(f(np.ones(2)), use(np.ones(2), data))
    assert f._compilations == 2


def test_an_operand_that_python_branches_on_is_never_stale():
    data = np.array([1.0, 2.0])
    f = pb.jit(lambda x: x * data if np.any(data > 2) else -x * data)
    assert f(ONE).tolist() == [-1, -2]
    data[0] = 5
    assert f(ONE).tolist() == [5, 2]


def test_of_a_list_that_is_only_measured_only_the_length_is_a_key():
    data = [1, 2]
    f = pb.jit(lambda x: x / len(data))
    assert f(ONE) == 0.5
    data[0] = 3
    assert f(ONE) == 0.5 and f._compilations == 1
    data += data
    assert f(ONE) == 0.25


def test_grad_mode_and_requires_grad_are_keys():
    w = pb.Tensor([1.0], requires_grad=True)
    f = pb.jit(lambda x: x * w)
    assert f(ONE).requires_grad
    with pb.no_grad():
        assert not f(ONE).requires_grad
    w.requires_grad = False
    assert not f(ONE).requires_grad
    w.requires_grad = True
    f(ONE).sum().backward()
    assert w.grad.item() == 1 and f._compilations == 3


def test_a_change_to_a_modules_members_is_seen():
    model = nn.Sequential(nn.Linear(1, 1, bias=False))
    f, x = pb.jit(model), np.ones((1, 1), np.float32)
    f(x)
    model[0].weight = nn.Parameter(np.float32([[-3.0]]))
    assert f(x).item() == -3
    model.append(nn.ReLU())
    assert f(x).item() == 0
    model.double()
    assert f(x).dtype == np.float64 and len(list(f.parameters())) == 1


class Model(nn.Module):
    def __init__(self, weight):
        super().__init__()
        self.weight = nn.Parameter(weight)

    @pb.jit
    def forward(self, x):
        return self.weight * x


def test_each_instance_uses_its_own_weights_and_is_not_kept_alive():
    a, b = Model(2.0), Model(3.0)
    assert [m(ONE).item() for m in (a, b, a, copy.copy(b), copy.deepcopy(a))] == [2, 3, 2, 3, 2]
    instance, weight = weakref.ref(a), weakref.ref(a.weight)
    del a
    gc.collect()
    assert instance() is None and weight() is None


def test_the_cache_is_bounded_and_warns_once(monkeypatch):
    monkeypatch.setattr(function, "MAX_VARIANTS", 4)
    f = pb.jit(lambda x: np.sort(x))  # which cannot be padded
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for size in range(2, 16):
            f(np.ones(1))
            f(np.ones(size))
    assert len(f._variants) == 4 and f._compilations == 15
    assert len(caught) == 1 and caught[0].filename == __file__
    assert "shape or dtype of argument 0" in str(caught[0].message)


def test_explain_says_why_it_recompiled():
    cfg = types.SimpleNamespace(scale=2)
    f = pb.jit(lambda x, index: np.tanh(x[index]) * cfg.scale)
    with pytest.raises(RuntimeError, match="Call it once"):
        f.explain()
    for cfg.scale in (2, 3):
        f(np.ones(1), np.zeros(2, int))
    assert "cfg.scale changed (it was 2)" in str(f.explain()) and "tanh" in str(f.explain())


@pb.jit
def square(x):
    return x * x


def test_pickling_and_copying():
    assert square(ONE * 3) == 9
    for twin in (pickle.loads(pickle.dumps(square)), copy.deepcopy(square)):
        assert pickle.loads(pickle.dumps(twin))(ONE * 4) == 16
    assert pickle.loads(pickle.dumps(Model(5.0).forward))(ONE).item() == 5
    compiled = pb.jit(Model(2.0))
    compiled(ONE)
    for twin in (pickle.loads(pickle.dumps(compiled)), copy.deepcopy(compiled)):
        twin.weight.data = 7.0
        assert (twin(ONE).item(), compiled(ONE).item()) == (7, 2)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_that_is_forked_while_another_thread_compiles_keeps_working():
    square(ONE)
    with concurrent.futures.ThreadPoolExecutor(1) as other:
        other.submit(function._CAPTURING.lock.acquire).result()
        try:
            with multiprocessing.get_context("fork").Pool(1) as pool:
                assert pool.apply_async(square, [np.full(5, 3.0)]).get(60).tolist() == [9] * 5
        finally:
            other.submit(function._CAPTURING.lock.release).result()


def test_twenty_threads_share_a_function_and_its_state():
    count, scale = pb.zeros(()), pb.Tensor(3.0)
    slope = pb.jit(pb.grad(lambda x: (scale * x * x).sum()))
    bump = pb.jit(lambda: count.__iadd__(1) is None)

    def work(i):
        x = np.full(1 + i % 3, float(i))
        return all(not bump() and slope(x).tolist() == (6 * x).tolist() for _ in range(50))

    with concurrent.futures.ThreadPoolExecutor(20) as pool:
        assert all(pool.map(work, range(20)))
    assert count.item() == 1000 and (slope._compilations, bump._compilations) == (3, 1)
