"""Item assignment overwrites an array only if nobody can tell, and loops of it stay linear."""

import random
import tracemalloc

import numpy as np
import pytest

import pullback as pb
from pullback.core.interpreter.references import ARE_COUNTED
from pullback.transforms import parts

START = np.random.default_rng(0).uniform(0.5, 1.5, (12, 9, 3))
needs_counts = pytest.mark.skipif(not ARE_COUNTED, reason="every write copies without counts")


def written():
    x = pb.zeros(32)
    x[0] = 1.0
    return x


def address(x):
    return x.numpy().ctypes.data


@needs_counts
def test_a_write_reuses_the_array_although_views_of_it_live():
    x = written()
    before, part, whole = address(x), x[:2], x.reshape(4, 8).T
    x[1] = 2.0
    part += 1
    whole[0, 1] = 5.0
    x[3] = 4.0
    np.add.at(x, [4, 4], 1.0)
    assert address(x) == before
    assert x.tolist()[:9] == [2, 3, 0, 4, 2, 0, 0, 0, 5]
    assert part.tolist() == [2, 3] and whole[:2, 0].tolist() == [2, 3]


@needs_counts
def test_a_large_parameter_is_updated_in_place():
    w = pb.zeros((1000, 50)).requires_grad_()
    w.data[0] = 1.0
    before = address(w)
    w.data[1] -= 2.0
    w.data[[2, 3], 0] = 3.0
    with pb.no_grad():
        w[4] = 4.0
    assert address(w) == before and w.is_leaf and w.requires_grad
    assert w[:6, 0].tolist() == [1, -2, 3, 3, 4, 0]


@pytest.mark.parametrize(
    "hold",
    [
        lambda x: x.numpy(),
        lambda x: x[:2].numpy(),
        lambda x: x[:20].numpy(),
        lambda x: memoryview(x.numpy()[::-1]),
        lambda x: x.copy(),
        lambda x: x.copy()[:2],
        lambda x: x.detach(),
        lambda x: x[:20].copy(),
        lambda x: pb.broadcast_to(x, (100, 32)).copy(),
        lambda x: pb.Tensor(x),
        lambda x: pb.jit(lambda x: x)(x).copy(),
    ],
)
def test_what_holds_the_value_keeps_it(hold):
    x = written()
    held = hold(x)
    expected = np.array(held)
    x[0], x[[1]] = 7.0, 8.0
    np.testing.assert_array_equal(np.asarray(held), expected)


@pytest.mark.parametrize("part", [np.s_[:], np.s_[:2], np.s_[:20], 0, [0, 1]])
def test_the_tape_keeps_what_it_saved(part):
    x, w = written(), pb.Tensor(2.0, requires_grad=True)
    y = (w * x[part]).sum()
    x[0] = 7.0
    y.backward()
    assert w.grad.item() == 1


def test_a_write_that_fails_changes_nothing():
    x = written()
    with pytest.raises(IndexError):
        x[[1, 32]] = 5.0
    with pytest.raises(IndexError):
        x.reshape(2, 16)[0, [1, 16]] = 5.0
    assert x.sum().item() == 1


def test_compiled_code_and_assignment_take_turns_on_one_array():
    x = written()
    first = x[:2]

    @pb.jit
    def double():
        x[...] *= 2

    for turn in range(3):
        double()
        assert first.tolist() == [2 ** (turn + 1), 2 * turn]
        x[1] = turn + 1
        assert first.tolist() == [2 ** (turn + 1), turn + 1]


def test_a_walk_leaves_seeds_and_retained_gradients_alone():
    def f(v):
        x = pb.ones(16) * v
        x[0] = 0.0
        middle = x.copy()
        x[1] = 0.0
        return middle, x

    seed = pb.ones(16)
    assert pb.jvp(f, (np.ones(16),), (seed,))[1][0].tolist() == [0] + [1] * 15
    v = pb.ones(16).requires_grad_()
    x = v * 1
    x[0] = 0.0
    x.retain_grad()
    (x[0] + x[1]).backward(retain_graph=True)
    assert x.grad.tolist()[:2] == [1, 1] and v.grad.tolist()[:2] == [0, 1]
    x.backward(seed)
    assert seed.tolist() == [1] * 16


def test_a_view_that_is_asked_for_gets_its_gradient():
    x = pb.ones((100, 100)).requires_grad_()
    turned = x.T
    flat, row = turned.reshape(-1), turned[::-1][3]
    turned.retain_grad()
    (flat[1] + 2 * row[5] + 3 * turned[[7, 7], 8].sum()).backward()
    expected = np.zeros((100, 100))
    expected[0, 1], expected[96, 5], expected[7, 8] = 1, 2, 6
    np.testing.assert_array_equal(turned.grad, expected)
    np.testing.assert_array_equal(x.grad, expected.T)


def small_index(rng, shape):
    def part(n):
        at = rng.randrange(-n, n)
        pair = np.array([at, rng.choice([at, rng.randrange(n)])])
        return rng.choice(
            [at, at, at, pair, pair[:, None], np.s_[at % n : at % n + 2], np.s_[::-4], np.s_[:]]
        )

    parts = [part(n) for n in shape[: rng.randint(1, 3)]]
    if rng.random() < 0.2:
        parts.insert(rng.randint(0, len(parts)), rng.choice([None, True]))
    return tuple(parts)


VIEWS = [lambda x: x] * 4 + [
    lambda x: x.T,
    lambda x: x.reshape(-1),
    lambda x: x[1:-1, ::-1],
    lambda x: x[3],
    lambda x: x.transpose(1, 0, 2)[2],
]


def random_program(seed):
    def program(start):
        rng, x, total = random.Random(seed), start.copy(), 0
        kept = [rng.choice(VIEWS)(x) for _ in range(3)]
        for _ in range(12):
            source, target = (rng.choice([rng.choice(kept), rng.choice(VIEWS)(x)]) for _ in "st")
            part, index = source[small_index(rng, source.shape)], small_index(rng, target.shape)
            shape, kind = np.empty(target.shape)[index].shape, rng.randrange(5)
            ramp = np.linspace(0.5, 1, np.prod(shape, dtype=int)).reshape(shape)
            value = np.sin(part).mean() * ramp
            if kind == 0:
                target[index] += value
            elif kind == 1:
                np.add.at(target, index, value)
            elif kind == 2:
                kept.append(part.copy() if np.ndim(part) and rng.random() < 0.5 else x.copy())
            else:
                target[index] = value if kind == 3 else 0.5
            total = total + np.cos(part).mean()
        return np.concatenate([np.ravel(y) for y in (x, total, *kept)])

    return program


@pytest.mark.parametrize("seed", range(40))
def test_small_reads_and_writes_follow_numpy(seed, monkeypatch):
    monkeypatch.setattr(parts, "_LOCATING", [1, 100, 1000][seed % 3])
    program, rng = random_program(seed), np.random.default_rng(seed)
    expected = program(START)
    direction, weights = rng.standard_normal(START.shape), rng.standard_normal(expected.shape)
    slope = program(START + 1e-30j * direction).imag * 1e30  # the complex step is exact
    value, tangent = pb.jvp(program, (START,), (direction,))
    np.testing.assert_allclose(value, expected)
    np.testing.assert_allclose(tangent, slope, atol=1e-10)
    gradient = pb.grad(lambda x: program(x) @ weights)
    assert np.vdot(gradient(START), direction) == pytest.approx(slope @ weights)
    if seed % 4 == 0:
        bend = (gradient(START + 1e-5 * direction) - gradient(START - 1e-5 * direction)) / 2e-5
        for got in (
            pb.jvp(gradient, (START,), (direction,))[1],
            pb.grad(lambda x: np.sum(gradient(x) * direction))(START),
            pb.grad(lambda x: pb.jvp(program, (x,), (direction,))[1] @ weights)(START),
        ):
            np.testing.assert_allclose(got, bend, atol=1e-6)
    if seed == 0:
        np.testing.assert_allclose(pb.jit(gradient)(START), gradient(START), atol=1e-10)


def rows(u):
    u = u.copy()
    for i in range(len(u) - 1):
        row = u[i]
        u[i + 1] += np.sin(row)
        u[i, [0, 1]] = u.T[2, i] * u[i][3]
        u.reshape(-1)[i] = u[[i], 5:7].sum()
    return u.sum()


@needs_counts
@pytest.mark.parametrize(
    "run",
    [
        pb.grad(rows),
        lambda u: pb.jvp(rows, (u,), (u,)),
        lambda u: pb.jvp(pb.grad(rows), (u,), (u,)),
        lambda u: rows(pb.Tensor(u, requires_grad=True)).backward(),
    ],
)
def test_a_loop_of_writes_keeps_no_copy_for_each_turn(run):
    u = np.ones((64, 2000))
    tracemalloc.start()
    try:
        run(u)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 32 * u.nbytes  # a copy for each write would be 190
