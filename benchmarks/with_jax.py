"""The workloads in JAX: one `jit` over the whole step, donated state, `lax.scan`, channels last."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import solve_triangular
from jax.scipy.special import gammaln

from benchmarks import formulas, science
from benchmarks.cases import Step


def _allow_dtype(problem):
    jax.config.update("jax_enable_x64", problem.inputs[0].dtype == np.float64)


def _sgd(lr, weights, gradients, moments):
    return [w - lr * g for w, g in zip(weights, gradients)], moments


def _adam(lr, weights, gradients, moments):
    count, means, squares = moments
    count += 1
    means = [0.9 * m + 0.1 * g for m, g in zip(means, gradients)]
    squares = [0.999 * v + 0.001 * g * g for v, g in zip(squares, gradients)]
    rate, correction = lr / (1 - 0.9**count), lax.rsqrt(1 - 0.999**count)
    moves = [rate * m / (jnp.sqrt(v) * correction + 1e-8) for m, v in zip(means, squares)]
    return [w - move for w, move in zip(weights, moves)], (count, means, squares)


def _training(problem, loss_of, weights=None, inputs=None):
    _allow_dtype(problem)
    # Reversing the axes gives (inputs, outputs) matrices, so that no product needs a transpose.
    weights = weights or [w.T for w in problem.weights]
    update, moments = _sgd, None
    if problem.optimizer == "Adam":
        zeros = [np.zeros_like(w) for w in weights]
        update, moments = _adam, (np.float32(0), zeros, zeros)
    state = jax.tree.map(jnp.array, (weights, moments))

    @partial(jax.jit, donate_argnums=0)
    def advance(state, *batch):
        loss, gradients = jax.value_and_grad(loss_of)(state[0], *batch)
        return update(problem.lr, state[0], gradients, state[1]), loss

    def step(*batch):
        nonlocal state
        state, loss = advance(state, *batch)
        return loss

    return Step(step, tuple(map(jnp.array, inputs or problem.inputs)), float)


def _dense(weights, x, activation):
    for w, b in zip(weights[:-2:2], weights[1:-2:2]):
        x = activation(x @ w + b)
    return x @ weights[-2] + weights[-1]


def _cross_entropy(logits, labels):
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], axis=1).mean()


def classifier(problem, compiled):
    convs, (x, labels) = problem.options["convs"], problem.inputs

    def loss_of(weights, x, labels):
        for conv, w, b in zip(convs, weights[::2], weights[1::2]):
            strides, padding = [conv.stride] * 2, [(conv.padding, conv.padding)] * 2
            layouts = ("NHWC", "HWIO", "NHWC")
            x = lax.conv_general_dilated(x, w, strides, padding, dimension_numbers=layouts)
            x = jax.nn.relu(x + b)
            if conv.pool:  # much faster to differentiate than `reduce_window`
                n, height, width, channels = x.shape
                x = x.reshape(n, height // 2, 2, width // 2, 2, channels).max(axis=(2, 4))
        if convs:
            x = x.transpose(0, 3, 1, 2).reshape(len(x), -1)
        return _cross_entropy(_dense(weights[2 * len(convs) :], x, jax.nn.relu), labels)

    weights = [w.transpose(2, 3, 1, 0) if w.ndim == 4 else w.T for w in problem.weights]
    return _training(problem, loss_of, weights, (np.moveaxis(x, 1, -1), labels))


def gpt(problem, compiled):
    length, width, heads = (problem.options[key] for key in ("length", "width", "heads"))

    def norm(x, gain, bias):
        centred = x - x.mean(-1, keepdims=True)
        return centred * lax.rsqrt((centred**2).mean(-1, keepdims=True) + 1e-5) * gain + bias

    def attend(qkv):
        q, k, v = qkv.reshape(-1, length, 3, heads, width // heads).transpose(2, 0, 3, 1, 4)
        scores = q @ k.mT * (width // heads) ** -0.5
        shares = jax.nn.softmax(jnp.where(np.tri(length, dtype=bool), scores, -jnp.inf))
        return (shares @ v).swapaxes(1, 2).reshape(-1, width)

    def loss_of(weights, text, following):
        x = (weights[0][text] + weights[1]).reshape(-1, width)
        for start in range(2, len(weights) - 2, 12):
            w = weights[start : start + 12]
            x += attend(norm(x, *w[:2]) @ w[2] + w[3]) @ w[4] + w[5]
            x += _dense(w[8:], norm(x, *w[6:8]), jax.nn.gelu)
        return _cross_entropy(norm(x, *weights[-2:]) @ weights[0].T, following.reshape(-1))

    return _training(problem, loss_of, problem.weights[:2] + [w.T for w in problem.weights[2:]])


def lstm(problem, compiled):
    def loss_of(weights, xs, targets):
        from_input, from_state, bias = weights

        def cell(state, driven):
            h, c = state
            i, f, g, o = jnp.split(driven + h @ from_state, 4, axis=1)
            c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        zeros = jnp.zeros_like(xs[0])
        _, outputs = lax.scan(cell, (zeros, zeros), xs @ from_input + bias)
        return ((outputs - targets) ** 2).mean()

    return _training(problem, loss_of)


def pinn(problem, compiled):
    def loss_of(weights, x, t):
        return formulas.burgers(jnp, jax.grad, partial(_dense, weights, activation=jnp.tanh), x, t)

    return _training(problem, loss_of)


def _recomputing_scan(body, carry, xs):
    """XLA is quicker at recomputing a cheap body than at storing its values: 2.5× on `ode`."""
    return lax.scan(jax.checkpoint(body, prevent_cse=False), carry, xs)


def gradient(problem, compiled):
    _allow_dtype(problem)
    scan = formulas.python_scan(jnp) if problem.options.get("unrolled") else _recomputing_scan
    f = jax.value_and_grad(partial(getattr(formulas, problem.options["formula"]), jnp, scan))
    return _from_numpy(f, problem)


def scientific(problem, compiled):
    _allow_dtype(problem)
    dialect = science.Dialect(
        jnp,
        lax.scan,
        lax.cond,
        lax.while_loop,
        jax.grad,
        jax.jacfwd,
        gammaln,
        solve_triangular,
        lambda x, index, value: x.at[index].set(value),
        lambda test, body, start, turns: lax.fori_loop(0, turns, lambda _, x: body(x), start),
    )
    f = partial(problem.options["function"], dialect)
    return _from_numpy(jax.value_and_grad(f) if problem.options["differentiated"] else f, problem)


def _from_numpy(f, problem):
    x, *data = problem.inputs  # the data stay on the device; only the argument comes from NumPy
    return Step(jax.jit(f), (x, *map(jnp.array, data)), lambda both: tuple(map(np.asarray, both)))
