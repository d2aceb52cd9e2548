"""Random programs of views and writes, run on tensors and on NumPy's arrays."""

import operator
import random

import numpy as np
import pytest

import pullback as pb

START = np.random.default_rng(0).uniform(0.5, 1.5, (2, 3, 4))


def basic_index(rng, shape):
    parts = [
        rng.choice([rng.randrange(-n, n), slice(None), slice(rng.randrange(n), None), np.s_[::-2]])
        for n in shape[: rng.randint(0, len(shape))]
    ]
    if rng.random() < 0.2:
        parts.insert(rng.randint(0, len(parts)), None)
    return (*parts, ...) if rng.random() < 0.3 else tuple(parts)


def any_index(rng, shape):
    kind = rng.randrange(4) if shape else 0
    if kind == 1:
        return [rng.randrange(shape[0]) for _ in range(2)]
    if kind == 2:
        return np.array([True] + [rng.random() < 0.5 for _ in range(shape[0] - 1)])
    return basic_index(rng, shape)


def next_step(rng, pool):
    """A function that takes a pool of arrays and returns a new member, or writes and gives None."""
    i, j = rng.randrange(len(pool)), rng.randrange(len(pool))
    x, kind = pool[i], rng.randrange(9)
    index = any_index(rng, x.shape)
    if kind <= 1 or not isinstance(x, np.ndarray):
        return (lambda p: p[i][index]) if isinstance(x, np.ndarray) else (lambda p: p[i] * 0.5)
    if kind == 2:
        order = rng.sample(range(x.ndim), x.ndim)
        return lambda p: p[i].transpose(order)
    if kind == 3:
        shape = rng.choice([(-1,), (1, -1), x.shape[::-1]])
        is_view = np.shares_memory(x, x.reshape(shape))
        return lambda p: p[i].reshape(shape) if is_view else p[i].reshape(shape).copy()
    if kind == 4:
        return lambda p: np.sin(p[i]).copy() if x.ndim else p[i].copy()

    def source(p, shape):
        return p[j] if p[j].shape == shape else np.cos(p[j]).mean()

    def write(p):
        if kind == 5:
            p[i][index] = source(p, p[i][index].shape)
        elif kind == 6:
            p[i][index] += source(p, p[i][index].shape)
        elif kind == 7:
            operator.imul(p[i], np.cos(source(p, x.shape)))
        else:
            np.add.at(p[i], index, np.sin(p[j]).mean())

    return write


def random_program(seed):
    rng, pool, steps = random.Random(seed), [START.copy()], []

    def advance(step, pool):
        if (made := step(pool)) is not None:
            pool.append(made)

    for _ in range(20):
        steps.append(next_step(rng, pool))
        advance(steps[-1], pool)

    def program(x):
        pool = [x.copy()]
        for step in steps:
            advance(step, pool)
        return np.concatenate([np.ravel(member) for member in pool])

    return program


@pytest.mark.parametrize("seed", range(60))
def test_views_and_writes_follow_numpy(seed):
    program, rng = random_program(seed), np.random.default_rng(seed)
    expected = program(START)
    direction, weights = rng.standard_normal(START.shape), rng.standard_normal(expected.shape)
    slope = program(START + 1e-30j * direction).imag * 1e30  # the complex step is exact
    value, tangent = pb.jvp(program, (START,), (direction,))
    np.testing.assert_allclose(value, expected)
    np.testing.assert_allclose(tangent, slope, atol=1e-10)
    gradient = pb.grad(lambda x: program(x) @ weights)
    assert np.vdot(gradient(START), direction) == pytest.approx(slope @ weights)
    if seed % 6 == 0:
        np.testing.assert_allclose(pb.jit(gradient)(START), gradient(START), atol=1e-10)
        np.testing.assert_allclose(pb.vmap(program)(START[None])[0], expected)
