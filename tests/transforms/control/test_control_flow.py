"""`scan`, `cond`, `while_loop` and `checkpoint`."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pullback as pb
from pullback.transforms.tracing import build

X = np.array([1.0, 2.0, 3.0])
X32 = X.astype(np.float32)

both_ways = pytest.mark.parametrize(
    "wrap", [lambda f: f, lambda f: pb.jit(f)], ids=["eager", "jit"]
)


@both_ways
def test_scan_over_trees_in_reverse(wrap):
    def step(carry, x):
        total = carry["total"] * 10 + x[0] * x[1]
        return {"count": carry["count"] + 1, "total": total}, (total, None)

    last, ys = wrap(lambda x: pb.scan(step, {"total": 0.0, "count": 0}, (x, x), reverse=True))(X)
    assert last == {"total": 941.0, "count": 3} and last["count"].dtype == np.int64
    assert ys[0].tolist() == [941.0, 94.0, 9.0] and ys[1] is None


@both_ways
def test_scan_of_no_steps(wrap):
    def f(x):
        last, ys = pb.scan(lambda c, _: (c * x[np.array([7])], c), x, length=0)
        return last.sum() + ys.sum(), ys

    slope, ys = wrap(pb.grad(f, has_aux=True))(X)
    assert slope.tolist() == [1.0] * 3 and ys.shape == (0, 3)


def test_a_gradient_reaches_a_carry_only_after_some_turns():
    def f(x):
        return pb.scan(lambda c, _: ((c[1], c[2], c[0] * 2), None), (x, 0.0, 0.0), length=3)[0][0]

    assert pb.grad(f)(1.0) == pb.jvp(f, (1.0,), (1.0,))[1] == 2.0
    assert pb.vmap(f)(X).tolist() == [2.0, 4.0, 6.0]


def test_scan_of_complex_numbers():
    assert pb.gradcheck(lambda z: pb.scan(lambda c, x: (c * x + 1j, abs(c)), 1.0, z), X + 0.5j)


@pytest.mark.parametrize(
    ("step", "init", "xs", "dtypes"),
    [
        (lambda c, x: c + x, 0.0, X32, ["float32"]),
        (lambda c, x: c + x, 0, X32, ["float32"]),
        (lambda c, x: c + x, 0, X, ["float64"]),
        (lambda c, x: c + x, 0, np.arange(3), ["int64"]),
        (lambda c, x: c + 0.5, 0, X, ["float64"]),
        (lambda c, x: np.sin(c) * x, 1.0, X32, ["float32"]),
        (lambda c, x: x, 0.0, X32, ["float32"]),
        (lambda c, x: (c + x).astype(np.float64), 0.0, X32, ["float64"]),
        (lambda c, x: 0.0, np.float32(1), X, ["float32"]),
        (lambda c, x: c | (x > 2), False, X, ["bool"]),
        (lambda c, x: (c[0] + 0.1, c[1] + x), (0.0, 0.0), X32, ["float64", "float32"]),
        (lambda c, x: (c[0] + 0.1, c[1] + c[0] * x), (0.0, X32[0]), X32, ["float32"] * 2),
        (lambda c, x: (c[0] + 0.1, c[1] + c[0] * x), (0.0, 0.0), X32, ["float32"] * 2),
        (lambda c, x: (c[1], c[0] + x), (0, 0), X32, ["float32"] * 2),
    ],
)
def test_python_numbers_take_the_dtype_of_the_body(step, init, xs, dtypes):
    last, _ = pb.scan(lambda c, x: (step(c, x), None), init, xs)
    assert [x.dtype.name for x in (last if isinstance(last, tuple) else [last])] == dtypes


def test_a_float_argument_of_jit_is_a_python_number_too():
    f = pb.jit(lambda c, k, xs: pb.scan(lambda c, x: (c * k + x, None), c, xs)[0])
    assert [(y.item(), y.dtype) for y in (f(1.0, 2.0, X32), f(0.0, 1.0, X32))] == [
        (19.0, np.float32),
        (6.0, np.float32),
    ]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: pb.scan(lambda c, x: (c + X, x), 0.0, X), pb.ShapeError, r"from \(\) to \(3,\)"),
        (lambda: pb.scan(lambda c, x: (c + x, x), X32, X), TypeError, "float32 to float64"),
        (lambda: pb.scan(lambda c, x: ((c, c), x), (X,), X), ValueError, "structure"),
        (lambda: pb.scan(lambda c, x: c, X, X), TypeError, "pair"),
        (lambda: pb.scan(lambda c, x: (c, x), X, (X, X[:2])), pb.ShapeError, r"\[3, 2\]"),
        (lambda: pb.scan(lambda c, x: (c, x), X, [1.0, 2.0]), pb.ShapeError, "rows"),
        (lambda: pb.scan(lambda c, x: (c, x), X), ValueError, "xs or length"),
        (lambda: pb.cond(X > 0, np.sin, np.cos, X), pb.ShapeError, "one truth value"),
        (lambda: pb.vmap(lambda p: pb.cond(p, np.sum, np.sin, X))(X), pb.ShapeError, "shapes"),
        (lambda: pb.vmap(lambda p: pb.cond(p, lambda: X, lambda: X32))(X), TypeError, "dtypes"),
    ],
)
def test_misuse(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_eager_cond_and_while_loop_are_plain_python():
    assert pb.cond(X[0] > 0, lambda x: x.item(), lambda x: 1 / 0, X[1:2]) == 2.0

    def body(state):
        i, x = state
        return i + 1, x * X[i] if x > 0 else x

    assert pb.grad(lambda x: pb.while_loop(lambda s: s[0] < 3, body, (0, x))[1])(1.0) == 6.0


def test_cond_gives_a_python_number_the_dtype_of_the_other_branch():
    result = pb.vmap(lambda x: pb.cond(x > 1, lambda: {"a": x, "b": 1}, lambda: {"b": x, "a": 0}))
    assert {k: (y.tolist(), y.dtype) for k, y in result(X32).items()} == {
        "a": ([0, 2, 3], np.float32),
        "b": ([1, 1, 1], np.float32),
    }


@both_ways
def test_a_branch_never_meets_the_examples_it_guards_against(wrap):
    def f(table, i):
        return pb.cond(i < 3, lambda: table[i] @ table[i], lambda: table.sum() * 0)

    table = np.stack([X, X], 1)
    total = wrap(pb.value_and_grad(lambda t, i: pb.vmap(f, (None, 0))(t, i).sum()))
    value, slope = total(table, np.array([9, 1, 7]))
    assert value == 8 and slope.tolist() == [[0, 0], [4, 4], [0, 0]]
    assert total(table, np.array([9, 8, 7]))[0] == 0


def halvings(x, **options):
    return pb.while_loop(lambda s: s[1] > 1, lambda s: (s[0] + 1, s[1] / 2), (0, x), **options)


@both_ways
@pytest.mark.parametrize("options", [{}, {"max_steps": 4}])
def test_each_example_takes_its_own_number_of_steps(wrap, options):
    counts, values = wrap(pb.vmap(lambda x: halvings(x, **options)))(np.array([0.5, 12.0, 3.0]))
    assert (counts.tolist(), values.tolist()) == ([0, 4, 2], [0.5, 0.75, 0.75])


@both_ways
def test_a_finished_example_does_not_run_out_of_bounds(wrap):
    def total(start):
        step = lambda s: (s[0] + 1, s[1] + pb.asarray(X)[s[0]])  # noqa: E731
        return pb.while_loop(lambda s: s[0] < 3, step, (start, 0.0))[1]

    assert wrap(pb.vmap(total))(np.array([0, 2, 3])).tolist() == [6.0, 3.0, 0.0]


def test_a_captured_while_loop_has_both_modes_without_a_bound():
    last = pb.checkpoint(lambda x: halvings(x)[1])
    assert pb.jvp(last, (12.0,), (1.0,))[1] == 1 / 16
    assert pb.jit(pb.jacobian(lambda x: halvings(x)[1]))(12.0) == 1 / 16
    assert pb.grad(last)(12.0) == pb.jit(pb.grad(last))(12.0) == 1 / 16


@both_ways
def test_running_past_max_steps_raises(wrap):
    slope = wrap(pb.grad(lambda x: halvings(x, max_steps=4)[1]))
    assert slope(16.0) == 1 / 16
    with pytest.raises(RuntimeError, match="max_steps=4"):
        slope(17.0)


def test_an_effect_inside_a_subgraph_is_never_pruned():
    def f(xs):
        pb.scan(lambda _, x: (None, halvings(x, max_steps=1)), None, xs)
        return xs

    assert [eq.has_effect for eq in build(f, [X]).pruned().equations] == [True]
    assert build(f, [X]).pruned(effects=False).equations == []
    with pytest.raises(RuntimeError, match="max_steps"):
        pb.jit(f)(X)


# Each calls `f` on every element in order, and sums the results.
REPEATERS = {
    "scan": lambda f, xs: pb.scan(lambda c, x: (c + f(x), None), 0.0, xs)[0],
    "vmap": lambda f, xs: pb.vmap(f)(xs).sum(),
    "checkpoint": lambda f, xs: sum(pb.checkpoint(f)(x) for x in xs),
    "cond": lambda f, xs: pb.vmap(lambda x: pb.cond(x > 0, f, lambda x: x, x))(xs).sum(),
    "while_loop": lambda f, xs: pb.checkpoint(
        lambda xs: pb.while_loop(
            lambda s: s[0] < 3, lambda s: (s[0] + 1, s[1] + f(xs[s[0]])), (0, 0.0), max_steps=5
        )[1]
    )(xs),
}


@both_ways
@pytest.mark.parametrize("name", REPEATERS)
def test_random_draws_and_writes_are_those_of_a_python_loop(wrap, name):
    def outcome(repeat, wrap):
        pb.manual_seed(3)
        running, weight = pb.zeros(2), pb.Tensor([2.0], requires_grad=True)

        def f(x):
            running[1] = 0.5 * running[1] + x.detach()
            with pb.no_grad():
                weight[0] += 1
            return x * x * pb.random.random(4).sum() * weight[0] * running[1]

        @wrap
        def step(xs):
            xs = pb.Tensor(xs, requires_grad=True)
            loss = repeat(f, xs)
            loss.backward()
            return loss, xs.grad

        results = [*step(X), *step(X), running, weight, weight.grad, pb.random.random(1)]
        assert weight.is_leaf
        return np.concatenate([np.ravel(pb.asarray(x).numpy()) for x in results])

    expected = outcome(lambda f, xs: sum(f(x) for x in xs), lambda f: f)
    assert_allclose(outcome(REPEATERS[name], wrap), expected, rtol=1e-6)


@pytest.mark.parametrize("name", REPEATERS)
def test_a_write_to_an_outside_tensor_is_differentiated(name):
    def f(xs):
        total = pb.zeros(1)

        def add(x):
            total[0] = total[0] * 2 + x * x
            return x

        REPEATERS[name](add, xs)
        return total[0]

    assert_array_equal(pb.grad(f)(X), [8.0, 8.0, 6.0])


@pytest.mark.parametrize("name", REPEATERS)
def test_backward_into_an_outside_tensor_is_refused(name):
    w = pb.Tensor(2.0, requires_grad=True)

    def f(x):
        (w * x).backward()
        return x

    with pytest.raises(pb.CaptureError, match=r"\.grad"):
        REPEATERS[name](f, X)
    assert w.grad is None


def test_checkpoint_keeps_less_in_memory():
    def block(x):
        for _ in range(8):
            x = np.sin(x)
        return x

    def peak(f):
        tracemalloc.start()
        slope = pb.grad(lambda x: f(f(f(f(f(f(x)))))).sum())(np.ones(20_000))
        _, size = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return size, slope

    (plain, expected), (saving, slope) = peak(block), peak(pb.checkpoint(block))
    assert saving < plain / 2
    assert_allclose(slope, expected)


@pytest.mark.parametrize("wrap", [pb.checkpoint, pb.vmap])
def test_an_argument_requires_a_gradient_inside_as_it_does_outside(wrap):
    def lossy(x):
        counts = pb.zeros(1, int)
        counts[0] = x.sum()
        return counts

    x = pb.Tensor(X, requires_grad=True)
    slopes = wrap(lambda x: pb.autograd.grad((x**3).sum(), x, create_graph=True)[0])(x)
    assert pb.autograd.grad(slopes.sum(), x)[0].tolist() == [6.0, 12.0, 18.0]
    with pytest.raises(pb.GradientError, match="would drop"):
        wrap(lossy)(x)


def test_batch_norm_and_dropout_train_inside_scan_and_checkpoint():
    batches = np.random.default_rng(0).standard_normal((3, 4, 2))

    def outcome(repeat):
        pb.manual_seed(0)
        layers = pb.nn.Linear(2, 3), pb.nn.BatchNorm1d(3), pb.nn.Dropout(0.5)
        model = pb.nn.Sequential(*layers).double()
        for _ in range(2):
            repeat(lambda x: np.sin(model(x)).sum(), pb.asarray(batches)).backward()
        assert not layers[1].running_mean.requires_grad
        return pb.ravel_tree([dict(model.state_dict()), layers[0].weight.grad])[0].numpy()

    expected = outcome(lambda f, xs: sum(f(x) for x in xs))
    for name in ("scan", "checkpoint", "vmap"):
        assert_allclose(outcome(REPEATERS[name]), expected, atol=1e-12)


@pytest.mark.parametrize("max_steps", [None, 5])
def test_a_while_loop_carries_and_reads_views(max_steps):
    def f(p):
        start, rate = p[:2], p[2:].reshape(1)

        def step(s):
            return (s[0] + 1, s[1] * rate)

        return pb.while_loop(lambda s: s[0] < 2, step, (0, start), max_steps=max_steps)[1].sum()

    p = np.array([1.0, 2.0, 3.0])
    derivative = pb.jacfwd if max_steps is None else pb.grad
    assert pb.jit(derivative(f))(p).tolist() == [9, 9, 18]
    assert derivative(lambda p: pb.vmap(f)(p[None])[0])(p).tolist() == [9, 9, 18]


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize(
    "pick",
    [
        np.max,
        lambda v: np.sum(v * (v >= np.sort(v)[-1]).astype(float)),
        lambda v: np.sum(v * (v - np.sort(v)[-1] == 0)),
        lambda v: np.sum(v * (1 + np.sign(v - np.sort(v)[-1]))),
        lambda v: pb.cond(v[0] > 0, lambda v, m: v @ (v == m), lambda v, m: m, v, np.sort(v)[-1]),
    ],
)
def test_a_loop_finds_the_maximum_among_values_that_it_recomputes(pick, wrapped):
    weights = np.linspace(1, 1.001, 40)

    def top(row):
        return pick(row[:, -1].mean() * weights)

    def step(total, row):
        return total + (pb.cond(total < 1e9, top, np.sum, row) if wrapped else top(row)), ()

    slope = pb.jit(pb.grad(lambda x: pb.scan(step, 0.0, x.mT * 1.3, reverse=True)[0]))
    expected = np.zeros((30, 8, 8))
    expected[:, -1] = 1.3 * 1.001 / 8
    for x in np.random.default_rng(0).uniform(1, 2, (3, 30, 8, 8)):
        np.testing.assert_allclose(slope(x), expected)
