"""`fori_loop`, `switch`, and slices whose ends are captured."""

import functools
import itertools
import operator

import numpy as np
import pytest

import pullback as pb

A = np.arange(1.0, 7.0)
GRID = np.random.default_rng(0).standard_normal((6, 7, 5))


@pytest.mark.parametrize(("span", "step"), [(2, 1), (3, 2), (-2, -1), (0, 1), (6, 1)])
def test_a_captured_slice_is_pythons_or_an_error(span, step):
    def bump(a, i):
        a = a.copy()
        a[i : i + span : step] += 10
        return a

    read, write = pb.jit(lambda a, i: a[i : i + span : step]), pb.jit(bump)
    for i in range(-9, 9):
        expected = A[i : i + span : step]
        if len(expected) == len(range(0, span, step)):
            np.testing.assert_array_equal(read(A, np.array(i)), expected)
            np.testing.assert_array_equal(write(A, np.array(i)), bump(A, i))
            continue
        for f in (read, write):
            with pytest.raises(IndexError):
                f(A, np.array(i))


INDICES = [
    lambda i, p: np.s_[i - 1 : i + 2],
    lambda i, p: np.s_[2 * i : 2 * (i + 1), 1],
    lambda i, p: np.s_[..., i : np.int64(2) + i],
    lambda i, p: np.s_[i : i + 2, i + 1 : i + 4, ::2],
    lambda i, p: np.s_[i, None, i : i + 2],
    lambda i, p: np.s_[[0, 3, 3], i : i + 2, [1, 2, 2]],
    lambda i, p: np.s_[i : i + 2, [[1], [2]], [0, 4]],
    lambda i, p: np.s_[p[i] : p[i] + 2, :, i],
    lambda i, p: np.s_[-i - 3 : -i - 1, i % 2 : i % 2 + 3],
    lambda i, p: np.s_[:, i, 1:3],
    lambda i, p: np.s_[i, :, 0],
]


@pytest.mark.parametrize("index", INDICES)
def test_captured_slices_mix_with_other_indices(index):
    def f(x, i, p):
        x, part = x.copy(), x[index(i, p)]
        x[index(i, p)] = np.sin(part) * np.arange(part.size).reshape(part.shape)
        return np.sum(x * GRID)

    both, p = pb.value_and_grad(f), np.array([0, 3, 1])
    assert both(GRID, 1, p)[0] == pytest.approx(f(GRID, 1, p))
    for got, expected in zip(pb.jit(both)(GRID, np.array(1), p), both(GRID, 1, p)):
        np.testing.assert_allclose(got, expected, atol=1e-12)
    batched = pb.vmap(lambda i: f(pb.asarray(GRID), i, pb.asarray(p)))(np.array([1, 2]))
    np.testing.assert_allclose(batched, [f(GRID, i, p) for i in (1, 2)])


def test_a_captured_slice_is_a_view():
    @pb.jit
    def f(a, i):
        a = a.copy()
        pair = a[i : i + 2]
        pair[0] = 0.0
        a[i + 1] = -1.0
        return a, pair

    a, pair = f(A, np.array(2))
    assert a.tolist() == [1, 2, 0, -1, 5, 6] and pair.tolist() == [0, -1]


def test_the_ends_may_come_from_outside_the_loop():
    @pb.jit
    def f(a, i, width):
        stop = i + width
        return pb.fori_loop(0, 2, lambda k, total: total + a[i + k : stop + k].sum(), 0.0)

    assert [f(A, np.array(1), width) for width in (1, 2, 3)] == [5, 12, 21]


@pytest.mark.parametrize(
    "part",
    [
        lambda i: np.s_[:i],
        lambda i: np.s_[i:],
        lambda i: np.s_[i : 2 * i],
        lambda i: np.s_[i : i - 1],
    ],
)
def test_a_slice_of_no_fixed_length_is_refused(part):
    with pytest.raises(pb.CaptureError, match="length of the slice"):
        pb.jit(lambda a, i: a[part(i)])(A, np.array(1))


def test_a_numpy_array_says_how_to_be_sliced():
    with pytest.raises(pb.CaptureError, match=r"pb\.asarray\(a\)\[i\]"):
        products(A, 0, 5)


def test_an_end_that_overflows_is_an_error():
    with pytest.raises(IndexError):
        pb.jit(lambda a, i: a[i : i + 2])(np.arange(300.0), np.array(255, np.uint8))


def products(a, lower, upper):
    return pb.fori_loop(lower, upper, lambda i, total: total + a[i : i + 2].prod(), 0.0)


@pytest.mark.parametrize(("lower", "upper"), [(0, 5), (2, 4), (3, 3), (4, 1)])
def test_fori_loop_is_a_for_loop(lower, upper):
    value = sum(A[i] * A[i + 1] for i in range(lower, upper))
    slope = sum(A[i] + A[i + 1] for i in range(lower, upper))
    along_ones = lambda a, *bounds: pb.jvp(lambda a: products(a, *bounds), (a,), (np.ones(6),))  # noqa: E731
    for f, kind in itertools.product((along_ones, pb.jit(along_ones)), (int, np.array)):
        assert f(A, kind(lower), kind(upper)) == (value, slope)
    assert pb.jit(pb.grad(products))(A, lower, upper).sum() == slope


def test_fori_loop_carries_a_tree_and_batches_its_bounds():
    def count(n):
        return pb.fori_loop(
            0, n, lambda i, s: {"a": s["b"], "b": s["a"] + s["b"]}, {"a": 0, "b": 1}
        )

    assert type(count(10)["a"]) is np.ndarray and count(10)["a"] == 55
    assert pb.vmap(count)(np.array([0, 5, 10]))["a"].tolist() == [0, 5, 55]
    with pytest.raises(TypeError):
        count(2.0)
    with pytest.raises(TypeError, match="one integer"):
        count(np.array([2]))


@pytest.mark.parametrize("count", [1, 2, 5])
def test_switch_takes_one_branch_and_the_nearest_beyond_the_ends(count):
    def f(x, i):
        return pb.switch(i, [lambda x, k=k: x ** (k + 1) for k in range(count)], x)

    indices = np.arange(-1, count + 1)
    powers = np.clip(indices, 0, count - 1) + 1
    slope = pb.grad(f)
    for g in (slope, pb.jit(slope)):
        assert [g(2.0, np.array(i)) for i in indices] == list(powers * 2.0 ** (powers - 1))
    np.testing.assert_array_equal(pb.vmap(lambda i: f(2.0, i))(indices), 2.0**powers)
    assert type(f(2.0, 0)) is np.ndarray


def test_switch_needs_an_integer_and_a_branch():
    with pytest.raises(TypeError, match="one integer"):
        pb.switch(1.0, [np.sin, np.cos], 1.0)
    with pytest.raises(ValueError, match="at least one"):
        pb.switch(0, [])


def test_both_derivatives_of_a_loop_compile_once():
    def f(a):
        return products(a, 0, 5)

    both = pb.jit(lambda a: (pb.grad(f)(a), pb.jvp(f, (a,), (a,))[1]))
    for _ in range(3):
        both(A)
    assert "Last recompiled: never" in str(both.explain())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_python_numbers_in_a_switch_take_the_dtype_of_the_other_branches(dtype):
    f = pb.jit(
        lambda i, x: pb.switch(
            i,
            [lambda: 0, lambda: 1, lambda: x, lambda: 0.5],
        )
    )
    results = [f(np.array(i), dtype(3)) for i in range(4)]
    assert results == [0, 1, 3, 0.5] and {y.dtype for y in results} == {np.dtype(dtype)}
    with pytest.raises(TypeError, match="branches of switch give dtypes"):
        pb.jit(lambda i, x: pb.switch(i, [lambda: x, lambda: 0, lambda: i]))(np.array(0), dtype(3))


def test_a_switch_writes_outside_only_in_the_branch_that_it_takes():
    counts = pb.zeros(3)

    def count(k):
        counts[k] += 1

    f = pb.jit(lambda i: pb.switch(i, [lambda k=k: count(k) for k in range(3)]))
    for i in (2, 0, 2):
        f(np.array(i))
    assert counts.tolist() == [1, 0, 2]


@pytest.mark.parametrize("read", [lambda i: A[i], lambda i: GRID[0, i, 0], lambda i: A[i[None]][0]])
def test_a_numpy_array_says_how_to_be_indexed(read):
    with pytest.raises(pb.CaptureError, match=r"pb\.asarray\(a\)\[i\]"):
        pb.fori_loop(0, 3, lambda i, total: total + read(i), 0.0)


CHAINS = [
    lambda i: (i, i + 1, -i),
    lambda i: (1, i, np.s_[::-2]),
    lambda i: (np.s_[::-2], -i, np.s_[1:], np.s_[i : i + 2, 0]),
    lambda i: (np.s_[:, i], np.s_[1:5, ::-1], np.s_[[3, 0, -2], i]),
    lambda i: (np.s_[1:, 2:, i], np.s_[i, [[1], [-1]]]),
    lambda i: (np.s_[1:, ::-1], np.s_[[0, 1], 1:3, i]),
    lambda i: (i, np.s_[1, 2, ...]),
    lambda i: (np.s_[i : i + 3], np.s_[None, i], 0, 2),
]


@pytest.mark.parametrize("chain", CHAINS)
def test_an_index_into_a_view_reaches_its_base(chain):
    def f(x, i):
        x = x.copy()
        *steps, last = chain(i)
        view = functools.reduce(operator.getitem, steps, x)
        part = view[last]
        view[last] = np.sin(part) * (1 + np.arange(part.size).reshape(part.shape))
        part *= 3  # it reaches x only if it is a view
        return np.sum(x * GRID) + np.sum(part**2)

    both = pb.value_and_grad(f)
    value, slope = pb.jit(lambda x, i: both(x, i[0]))(GRID, np.array([2]))
    assert value == pytest.approx(f(GRID, 2))
    np.testing.assert_allclose(slope, both(GRID, 2)[1], atol=1e-12)


@pytest.mark.parametrize("i", [3, -4])
def test_an_index_into_a_view_stays_inside_it(i):
    def write(a, i):
        (a := a.copy())[10:13][i] = 0
        return a

    for f in (lambda a, i: a[10:13][i], write):
        with pytest.raises(IndexError):
            pb.jit(f)(np.arange(30.0), np.array(i))


@pytest.mark.parametrize("upper", [3, np.array(3)])
def test_explain_gives_a_derivative_the_line_of_its_op(upper):
    def turn(i, y):
        z = np.linalg.solve(np.eye(6) + np.outer(y, y), y)
        return z + 1

    f = pb.jit(pb.grad(lambda y, upper: pb.fori_loop(0, upper, turn, y).sum()))
    f(A, upper)
    rows = [row for row in str(f.explain()).splitlines() if "linalg.solve" in row]
    assert len(rows) >= 2 and all(f".py:{turn.__code__.co_firstlineno + 1} " in x for x in rows)
