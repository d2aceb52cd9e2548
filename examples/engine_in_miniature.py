"""Pullback's engine in miniature: `grad`, `jvp` and `capture` from NumPy alone.

Applying a primitive asks two questions. Is a capture open? Then it appends an equation. Does an
operand need a gradient? Then it hangs a node on the result. Everything else walks one of these
two records and calls ordinary ops, so the transforms nest in any order.

docs/how-autodiff-works.md walks through this file. Run it for a demonstration.
"""

import itertools
from collections import namedtuple

import numpy as np

next_order = itertools.count().__next__
captures = []  # the open ones, innermost last


class Tensor:
    """A value, which is an array or a capture's `Var`, and the node that made it, if any."""

    __array_ufunc__ = None  # so that `array * tensor` comes to `__rmul__`

    def __init__(self, value, node=None):
        self.value, self.node, self.shape = value, node, value.shape

    def __add__(self, other):
        return add(self, other)

    def __mul__(self, other):
        return multiply(self, other)

    __radd__, __rmul__ = __add__, __mul__


def as_tensor(x):
    return x if isinstance(x, Tensor) else Tensor(np.array(x, float))


class Node:
    """One step on the tape. With no primitive, it passes its one parent's derivative on."""

    def __init__(self, primitive, params, args, out, parents):
        self.primitive, self.params, self.args, self.out = primitive, params, args, out
        self.parents, self.order = parents, next_order()

    def saved(self):
        """Its result and operands with their history, so that a rule can be differentiated."""
        return Tensor(self.out, self), [*map(Tensor, self.args, self.parents)]


class Var:
    """Stands for an array whose numbers are not known yet."""

    def __init__(self, shape):
        self.shape = shape


Equation = namedtuple("Equation", "primitive inputs params output")


class Primitive:
    """An operation, with rules for its value, its shape and its two derivatives.

    `vjp(g, out, args, i)` is operand i's cotangent, given the result's. `jvp(t, out, args, i)` is
    operand i's share of the result's tangent, given its own.
    """

    def __init__(self, name, evaluate, spec, vjp, jvp):
        self.name, self.evaluate, self.spec, self.vjp, self.jvp = name, evaluate, spec, vjp, jvp

    def apply(self, *args, **params):
        args = [as_tensor(x) for x in args]
        values, parents = [x.value for x in args], [x.node for x in args]
        if captures:  # Is a capture open?
            out = Var(self.spec(*[x.shape for x in args], **params))
            captures[-1].equations.append(Equation(self, args, params, out))
        else:
            out = np.asarray(self.evaluate(*values, **params))
        if any(parents):  # Does an operand need a gradient?
            return Tensor(out, Node(self, params, values, out, parents))
        return Tensor(out)


def elementwise(name, evaluate, *partials):
    """Its Jacobian is diagonal, so both modes multiply by the same partial derivative."""

    def chain(g, out, args, i):
        return g * partials[i](*args, out)

    def vjp(g, out, args, i):
        return sum_to(chain(g, out, args, i), shape=args[i].shape)

    def jvp(t, out, args, i):
        return broadcast_to(chain(t, out, args, i), shape=out.shape)

    return Primitive(name, evaluate, np.broadcast_shapes, vjp, jvp).apply


def _sum_to(x, shape):
    padded = (1,) * (x.ndim - len(shape)) + shape
    return x.sum(tuple(i for i, size in enumerate(padded) if size == 1)).reshape(shape)


def resizing(name, evaluate, transpose):
    """A linear op: it is its own `jvp`, and its `vjp` is its transpose."""
    primitive = Primitive(
        name,
        evaluate,
        spec=lambda _, shape: shape,
        vjp=lambda g, out, args, i: transpose(g, args[0].shape),
        jvp=lambda t, out, args, i: primitive.apply(t, shape=out.shape),
    )
    return lambda x, shape=(): x if np.shape(x) == shape else primitive.apply(x, shape=shape)


add = elementwise("add", np.add, lambda x, y, out: 1.0, lambda x, y, out: 1.0)
multiply = elementwise("multiply", np.multiply, lambda x, y, out: y, lambda x, y, out: x)
exp = elementwise("exp", np.exp, lambda x, out: out)
sin = elementwise("sin", np.sin, lambda x, out: cos(x))
cos = elementwise("cos", np.cos, lambda x, out: -1 * sin(x))
broadcast_to = resizing("broadcast_to", np.broadcast_to, lambda g, shape: sum_to(g, shape))
sum_to = resizing("sum_to", _sum_to, broadcast_to)


def linearize(f, x):
    """Runs `f(x)`. Returns the result, and the nodes that lead to it from `x`, oldest first."""
    x = as_tensor(x)
    source = Node(None, {}, (), None, [x.node])  # fresh, so nested derivatives stay apart
    y = as_tensor(f(Tensor(x.value, source)))
    seen, pending = {source}, [y.node]
    while pending:
        node = pending.pop()
        if node and node not in seen and node.order > source.order:
            seen.add(node)
            pending += node.parents
    return y, sorted(seen, key=lambda node: node.order)


def pull_back(nodes, root, seed):
    """Sends a cotangent from `root` back to the first node. None stands for zero."""
    cotangents = {root: seed}
    for node in reversed(nodes[1:]):
        g = cotangents.pop(node)
        for i, parent in enumerate(node.parents):
            if parent:
                share = node.primitive.vjp(g, *node.saved(), i) if node.primitive else g
                cotangents[parent] = cotangents[parent] + share if parent in cotangents else share
    return cotangents.get(nodes[0])


def push_forward(nodes, root, seed):
    """Sends a tangent from the first node forward to `root`. None stands for zero."""
    tangents = {nodes[0]: seed}
    for node in nodes[1:]:
        for i, parent in enumerate(node.parents):
            if t := tangents.get(parent):
                share = node.primitive.jvp(t, *node.saved(), i) if node.primitive else t
                tangents[node] = tangents[node] + share if node in tangents else share
    return tangents.get(root)


def grad(f):
    """The gradient of `f`, which takes one array and returns one number."""

    def gradient(x):
        y, nodes = linearize(f, x)
        if y.shape != ():
            raise ValueError(f"grad needs a function that returns one number, not {y.shape}.")
        return pull_back(nodes, y.node, as_tensor(1.0)) or as_tensor(np.zeros(np.shape(x)))

    return gradient


def jvp(f, x, tangent):
    """`f(x)`, and its derivative along `tangent`."""
    y, nodes = linearize(f, x)
    seed = broadcast_to(as_tensor(tangent), np.shape(x))
    return y, push_forward(nodes, y.node, seed) or as_tensor(np.zeros(y.shape))


class Capture:
    """The equations that `f` applies to an argument of this shape."""

    def __init__(self, f, shape=()):
        self.input, self.equations = Var(shape), []
        captures.append(self)
        try:
            self.output = as_tensor(f(Tensor(self.input)))
        finally:
            captures.pop()

    def replay(self, x):
        """Applies the equations again, so whatever transform is open sees ordinary ops."""
        if np.shape(x) != self.input.shape:
            raise ValueError(f"This was captured for {self.input.shape}, not {np.shape(x)}.")
        known = {id(self.input): as_tensor(x)}  # any other operand came from outside, and stays
        for primitive, inputs, params, output in self.equations:
            args = [known.get(id(arg.value), arg) for arg in inputs]
            known[id(output)] = primitive.apply(*args, **params)
        return known.get(id(self.output.value), self.output)


if __name__ == "__main__":

    def f(x):
        return x * exp(x * x)

    captured = Capture(grad(f))
    print("f'(1)  by grad:", grad(f)(1.0).value)  # 3e
    print("f''(1) by jvp of grad:", jvp(grad(f), 1.0, 1.0)[1].value)  # 10e
    print("f'(0)  by replay:", captured.replay(0.0).value)  # 1
    print("f''(1) by grad of replay:", grad(captured.replay)(1.0).value)
    print("f' is", ", ".join(equation.primitive.name for equation in captured.equations))
