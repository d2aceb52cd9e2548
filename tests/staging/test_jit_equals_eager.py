"""Awkward programs, each run with and without `jit`. A program yields what it observes."""

import collections
import dataclasses
import sys
import types

import numpy as np
import pytest
import scipy.sparse

import pullback as pb
from pullback import nn, optim
from pullback.core import tree

X = np.array([1.0, 2.0, 3.0])


def agree(program):
    def observed(jit):
        pb.manual_seed(0)
        return [[pb.asarray(x).tolist() for x in tree.flatten(step)[0]] for step in program(jit)]

    for eager, compiled in zip(observed(lambda f: f), observed(pb.jit), strict=True):
        for a, b in zip(eager, compiled, strict=True):
            np.testing.assert_allclose(b, a, rtol=1e-5, atol=1e-7)


@dataclasses.dataclass
class Config:
    scale: int = 1

    def __mul__(self, x):
        return x * self.scale

    def __bool__(self):
        return self.scale > 1

    def __enter__(self):
        return self.scale

    def __exit__(self, *exception):
        pass


def entered(c, x):
    with c as scale:
        return x * scale


@pytest.mark.parametrize(
    "use",
    [
        lambda c, x: x * getattr(c, "scale", 1),
        lambda c, x: x * getattr(c, "SCALE".lower()),
        lambda c, x: x * hasattr(c, "late"),
        lambda c, x: x * vars(c)["scale"],
        lambda c, x: x * c.__dict__["scale"],
        lambda c, x: x * dataclasses.asdict(c)["scale"],
        lambda c, x: c * x,
        lambda c, x: x if c else -x,
        entered,
    ],
)
def test_an_attribute_that_is_read_without_a_dot_is_a_key(use):
    def program(jit):
        c = Config()
        f = jit(lambda x: use(c, x))
        yield f(X)
        c.scale = c.late = 2
        yield f(X)

    agree(program)


def test_getattr_with_a_plain_name_makes_no_other_key():
    c = types.SimpleNamespace(scale=2, step=0)
    f = pb.jit(lambda x: x * getattr(c, "scale", 1))
    assert [f(X)[0] for c.step in range(3)] == [2, 2, 2] and f._compilations == 1


@pytest.mark.parametrize("kind", ["UserDict", "ChainMap", "proxy", "sparse", "import"])
def test_a_librarys_container_and_a_local_import_are_keys(kind, monkeypatch):
    module = types.ModuleType("settings")
    module.__file__ = __file__
    monkeypatch.setitem(sys.modules, "settings", module)
    user, plain, matrix = collections.UserDict(), {}, scipy.sparse.csr_array(np.eye(3))
    chain, proxy = collections.ChainMap(plain), types.MappingProxyType(plain)

    def imported(x):
        from settings import scale

        return x * scale

    uses = {
        "UserDict": lambda x: x * user["scale"],
        "ChainMap": lambda x: x * chain["scale"],
        "proxy": lambda x: x * proxy["scale"],
        "sparse": lambda x: x * matrix.diagonal(),
        "import": imported,
    }
    f = pb.jit(uses[kind])
    for scale in (2, 3):
        user["scale"] = plain["scale"] = matrix.data[:] = module.scale = scale
        assert f(X)[0] == scale


def numbers_of_an_operand_decide_a_shape(jit):
    counts = np.array([1, 2, 1])
    f = jit(lambda x: np.repeat(x, counts).sum() + (x * counts).sum())
    g = jit(lambda x: (x * counts)[: max(counts)])
    for counts[:] in ([1, 2, 1], [3, 1, 1]):
        yield f(X), g(X)


def counters(jit):
    box, clock = [0], types.SimpleNamespace(t=0, decay=np.ones(3))

    def boxed(x):
        box[0] += 1
        return x * box[0]

    def chained(x):
        clock.t = t = clock.t + 1
        return x * t

    def decayed(x):
        clock.decay = clock.decay / 2
        return x * clock.decay

    for f in map(jit, (boxed, chained, decayed)):
        yield f(X), f(X), f(X), box, clock.t, clock.decay


def a_counter_in_an_argument(jit):
    @jit
    def f(state):
        state["t"] += 1
        return state["x"] * state["t"]

    state = {"x": X, "t": 0}
    yield f(state), f(state), state


def lists_that_grow_and_shrink(jit):
    cache, queue, window, scratch = [], [1, 2, 3, 4], collections.deque(maxlen=2), []

    @jit
    def f(x):
        cache.append(x * queue.pop())
        window.append(x * 2)
        scratch.clear()
        scratch.extend([x + 1, x + 2])
        return sum(cache) + sum(window) + sum(scratch)

    for i in range(4):
        yield f(pb.asarray(X + i)), cache, queue, list(window), scratch


def branches_on_floats(jit):
    f = jit(lambda x, s: x * divmod(s, 2)[1] if np.isfinite(s) and s > np.float64(1) else -x)
    yield [f(X, s) for s in (2.5, 3.5, 0.5, np.inf)]


def an_unused_head_is_not_decayed(jit):
    heads = nn.ModuleList([nn.Linear(3, 1), nn.Linear(3, 1)])
    optimizer = optim.SGD(heads.parameters(), lr=0.1, weight_decay=1.0)
    jit(lambda x: [head(x) for head in heads])(X)[0].sum().backward()
    optimizer.step()
    yield heads[1].weight.grad is None, list(heads.parameters())


def gradients_with_respect_to_results(jit):
    w = pb.Tensor(X, requires_grad=True)

    def f():
        first = w * 2
        first.retain_grad()
        second = pb.sin(first) * w
        return first, second, pb.sum(first * second * first.detach())

    first, second, loss = jit(f)()
    slopes = pb.autograd.grad(loss + first.sum(), [first, second, w], create_graph=True)
    yield slopes
    (loss + sum(slope.sum() for slope in slopes)).backward()
    yield w.grad
    first, _, loss = jit(f)()
    loss.backward()
    yield first.grad


@pytest.mark.parametrize(
    "program",
    [
        numbers_of_an_operand_decide_a_shape,
        counters,
        a_counter_in_an_argument,
        lists_that_grow_and_shrink,
        branches_on_floats,
        an_unused_head_is_not_decayed,
        gradients_with_respect_to_results,
    ],
)
def test_compiled_equals_eager(program):
    agree(program)


def test_advancing_an_outside_iterator_names_its_line_and_takes_nothing():
    batches = iter([X, 2 * X])

    @pb.jit
    def f(x, more):
        scale = next(iter([2]))
        return x * next(batches) if more else x * scale

    assert f(X, False).tolist() == [2, 4, 6]
    with pytest.raises(pb.CaptureError, match=r"next\(batches\)"):
        f(X, True)
    assert len(list(batches)) == 2 and sys.getprofile() is None
