"""Loops and indexing whose cost should grow in step with their length.

Each takes `loop`, which has the call shape of `pb.fori_loop`, and an array of n rows. It gives one
number. Eagerly the loop is Python's.
"""

import numpy as np

import pullback as pb


def python_loop(lower, upper, body, value):
    for i in range(lower, upper):
        value = body(i, value)
    return value


def _fill(loop, start, write, lower=1):
    """The sum of squares of an array, after `write(i, array)` has changed it for each row."""

    def body(i, array):
        write(i, array)
        return array

    return np.sum(loop(lower, len(start), body, start.copy()) ** 2)


def _total(loop, x, term):
    return loop(1, len(x) - 1, lambda i, total: total + term(i), 0.0)


def read_elements(loop, x):
    v = x.reshape(-1)
    return _total(loop, x, lambda i: v[i] * v[i - 1])


def read_rows(loop, x):
    return _total(loop, x, lambda i: x[i] @ x[i - 1])


def read_columns(loop, x):
    columns = x.T.copy()
    return _total(loop, x, lambda i: np.sin(columns[:, i]).sum())


def read_transposed(loop, x):
    return _total(loop, x, lambda i: x.T[0, i] ** 2)


def read_windows(loop, x):
    return _total(loop, x, lambda i: np.sum(x[i - 1 : i + 2] ** 2))


def read_neighbours(loop, x):
    table = pb.asarray(np.random.default_rng(0).integers(len(x), size=(len(x), 3)))
    return _total(loop, x, lambda i: np.sum(x[table[i]] * x[i]))


def recurrence(loop, x):
    def write(i, v):
        v[i] = 0.5 * v[i - 1] + x[i, 0]

    return _fill(loop, x[:, 0], write)


def fill_rows(loop, x):
    def write(i, u):
        u[i] = np.tanh(u[i - 1] + x[i])

    return _fill(loop, np.zeros_like(x), write)


def fill_backward(loop, x):
    def write(i, u):
        u[-i - 1] = u[-i] * x[i]

    return _fill(loop, x, write)


def fill_columns(loop, x):
    def body(i, u):
        u[:, i] = np.sin(u[:, i - 1])
        return u

    return np.sum(loop(1, len(x), body, x.T.copy()))


def add_to_rows(loop, x):
    def write(i, u):
        u[i] += 0.5 * u[i - 1]

    return _fill(loop, x, write)


def nested_index(loop, x):
    def write(i, u):
        u[i][1] = u[i - 1][0] * u[i][2]

    return _fill(loop, x, write)


def heat_equation(loop, x):
    def write(i, u):
        now = u[i - 1]
        u[i, 1:-1] = now[1:-1] + 0.2 * (now[2:] - 2 * now[1:-1] + now[:-2])

    return _fill(loop, x, write)


def write_windows(loop, x):
    def write(i, u):
        u[i - 2 : i] = 0.5 * u[i - 1 : i + 1] * x[i]

    return _fill(loop, x, write, lower=2)


def swap_rows(loop, x):
    def write(i, u):
        u[pb.asarray([i, i // 2])] = np.sin(u[pb.asarray([i // 2, i])])

    return _fill(loop, x, write)


def assemble(loop, x):
    def write(i, u):
        np.add.at(u, pb.asarray([i - 1, i, i]), x[i] ** 2)

    return _fill(loop, np.zeros_like(x), write)


def conditional_write(loop, x):
    def write(i, u):
        u[i] = pb.switch(i % 3, [np.sin, np.cos, np.negative], u[i - 1])

    return _fill(loop, x, write)


def two_arrays(loop, x):
    def body(i, state):
        q, p = state
        p[i] = p[i - 1] - 0.01 * np.sin(q[i - 1])
        q[i] = q[i - 1] + 0.01 * p[i]
        return q, p

    q, p = loop(1, len(x), body, (x.copy(), x.copy()))
    return np.sum(q * p)


def inner_loop(loop, x):
    def row(i, u):
        def element(j, u):
            u[i, j] = 0.5 * (u[i - 1, j] + u[i, j - 1])
            return u

        return loop(1, 3, element, u)

    return np.sum(loop(1, len(x), row, x.copy()) ** 2)


def until_done(loop, x):
    def body(state):
        i, u = state
        u[i] = np.sin(u[i - 1])
        return i + 1, u

    def unfinished(state):
        return state[0] < len(x)

    state = (1, x.copy())
    if loop is not python_loop:
        return np.sum(pb.while_loop(unfinished, body, state, max_steps=len(x))[1])
    while unfinished(state):
        state = body(state)
    return np.sum(state[1])


PATTERNS = {
    pattern.__name__: pattern
    for pattern in (
        read_elements, read_rows, read_columns, read_transposed, read_windows, read_neighbours,
        recurrence, fill_rows, fill_backward, fill_columns, add_to_rows, nested_index,
        heat_equation, write_windows, swap_rows, assemble, conditional_write, two_arrays,
        inner_loop, until_done,
    )
}  # fmt: skip
