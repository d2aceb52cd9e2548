"""Seeded random functions, as Python source: nested control flow and transforms, and state.

A script runs in NumPy, where plain loops stand for the control flow, and in Pullback, eagerly and
compiled. A failure prints its source.
"""

import types

import numpy as np

import pullback as pb
from fuzz.random_calls import assert_close, in_any_layout
from pullback.core import tree

SMALL, MEDIUM = [1, 2, 3, 4, 5, 8, 9, 17], [24, 31, 48, 64, 65, 100, 150]
UNARY = ["xp.tanh({})", "xp.sin({})", "({} * 0.75)", "(0.5 - {})", "(1 / (1 + {} ** 2))", "(-{})"]
BINARY = ["({} + {}) * 0.6", "{} - {} * 0.5", "{} * xp.tanh({})", "xp.maximum({}, {} + 0.137)"]
IDS = 5  # how many run-time indices a script is given


def listed(items):
    return "(" + "".join(f"{item}, " for item in items) + ")"


class Script:
    """The source of `script(s0, s1, s2, x0, x1, ids)`, which writes to the first three."""

    def __init__(self, rng):
        self.rng, self.count, self.lines, self.indent = rng, 0, [], 1
        self.sizes = [self.pick(SMALL), self.pick(SMALL[1:])]
        self.sizes += [self.pick(MEDIUM) for _ in range(self.pick([0, 0, 0, 1, 2]))]
        shapes = [self.shape() for _ in range(3)]
        self.shapes = [shapes[0], *(self.pick(shapes) for _ in range(4))]
        self.scope = dict(zip(["s0", "s1", "s2", "x0", "x1"], self.shapes))
        self.writable, self.in_derivative, self.loops_left = ["s0", "s1", "s2"], False, 4
        self.statements(rng.integers(2, 7))
        self.line(f"return [{', '.join(dict.fromkeys(self.name() for _ in range(3)))}]")
        self.source = "\n".join(["def script(s0, s1, s2, x0, x1, ids):", *self.lines])

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def chance(self, probability):
        return self.rng.random() < probability

    def line(self, text):
        self.lines.append("    " * self.indent + text)

    def fresh(self, prefix):
        self.count += 1
        return f"{prefix}{self.count}"

    def bind(self, shapes, value):
        """Gives a name to each of the values that the source `value` unpacks to."""
        names = [self.fresh("v") for _ in shapes]
        self.line(f"{listed(names)} = {value}")
        self.scope.update(zip(names, shapes))
        return names

    def shape(self):
        shape = tuple(self.pick(self.sizes) for _ in range(self.pick([0, 1, 1, 2, 2, 2, 3])))
        return shape if np.prod(shape) < 25_000 else shape[1:]

    def likely_shapes(self, most, least=1):
        return [
            self.scope[self.name()] if self.chance(0.8) else self.shape()
            for _ in range(self.rng.integers(least, most + 1))
        ]

    def name(self):
        return list(self.scope)[max(-int(self.rng.geometric(0.3)), -len(self.scope))]

    # Expressions

    def operand(self, shape):
        """A variable, or a view or summary of one, in this shape."""
        same = [name for name, own in self.scope.items() if own == shape]
        name = self.pick(same[-4:]) if same and self.chance(0.6) else self.name()
        own = list(self.scope[name])
        if tuple(own) == shape:
            views = [f"{name}[::-1]"] * bool(shape) + [f"{name}.T"] * (shape == shape[::-1])
            return self.pick([name] * 5 + views)
        places = []
        for axis, size in reversed(list(enumerate(own))):
            free = [i for i, n in enumerate(shape) if n == size and i not in places]
            if free:
                places.insert(0, self.pick(free))
            elif self.chance(0.3):
                name = f"{name}[{':, ' * axis}{self.rng.integers(-size, size)}, ...]"
            else:
                name = f"xp.{self.pick(['mean', 'mean', 'max'])}({name}, axis={axis})"
        if places != sorted(places):
            name = f"xp.transpose({name}, {np.argsort(places).tolist()})"
        if len(places) == len(shape):
            return name
        index = ", ".join(":" if i in places else "None" for i in range(len(shape)))
        return f"broadcast({name}[{index}], {shape})"

    def expression(self, shape, depth=2):
        if depth == 0 or self.chance(0.2):
            return self.operand(shape)

        def inner(shape=shape):
            return self.expression(shape, depth - 1)

        kind, size = self.rng.integers(9), self.pick(self.sizes)
        is_small = size * np.prod(shape) < 50_000
        if kind < 2:
            return self.pick(UNARY).format(inner())
        if kind == 2 and is_small and len(shape) < 3:
            return f"xp.mean({inner((*shape, size))}, axis=-1)"
        if kind in (3, 4) and len(shape) > 1 and is_small:
            right = (*shape[:-2][self.rng.integers(2) :], size, shape[-1])
            return f"xp.tanh({inner((*shape[:-1], size))} @ {inner(right)} / {size})"
        if kind == 5 and shape:
            return f"xp.roll({inner()}, {self.pick([1, -1, 2])}, {self.rng.integers(len(shape))})"
        if kind == 6 and len(shape) < 3 and is_small:
            return f"xp.mean(({inner((size, *shape))})[ids % {size}], axis=0)"
        return "(" + self.pick(BINARY).format(inner(), inner()) + ")"

    def expressions(self, shapes):
        return listed(self.expression(shape, self.pick([0, 1, 2])) for shape in shapes)

    def test(self):
        return f"xp.mean({self.name()}) > {self.pick([0.0321, -0.0123, 0.2345])}"

    # Statements

    def statements(self, count):
        kinds = [self.assign] * 3 + [self.write] * 3 * bool(self.writable) + [self.local_copy]
        nested = [self.scan, self.scan, self.cond, self.while_loop, self.vmap, self.wrapped]
        nested += [] if self.in_derivative else [self.derivative]
        for _ in range(count):
            can_nest = self.loops_left and self.indent < 4 and self.chance(0.4)
            self.loops_left -= bool(can_nest)
            self.pick(nested if can_nest else kinds)()

    def function(self, shapes, results, header="{}", unpack=None, pure=False):
        """Writes a nested function. `results()` gives the source of what it returns."""
        name, names = self.fresh("f"), [self.fresh("a") for _ in shapes]
        outer = self.scope, self.writable
        self.line(f"def {name}({header.format(', '.join(names))}):")
        self.indent += 1
        if unpack:
            self.line(unpack(names))
        self.scope = self.scope | dict(zip(names, shapes))
        self.writable = [*([] if pure else self.writable), *names[:1] * self.chance(0.3)]
        self.statements(self.rng.integers(0, 4))
        self.line(f"return {results()}")
        self.indent -= 1
        self.scope, self.writable = outer
        return name

    def assign(self):
        shapes = self.likely_shapes(1)
        self.bind(shapes, listed([self.expression(shapes[0])]))

    def local_copy(self):
        name = self.name()
        self.writable = self.writable + self.bind([self.scope[name]], f"[copy({name})]")

    def write(self):
        name = self.pick(self.writable)
        shape, kind = self.scope[name], self.rng.integers(8)
        index, part = "...", shape
        if shape and kind == 0:
            index, part = f"ids[0] % {shape[0]}", shape[1:]
        elif shape and kind == 1:
            index, part = f"ids % {shape[0]}", (IDS, *shape[1:])
        elif shape and kind == 2:
            index, part = f"..., {self.rng.integers(shape[-1])}", shape[:-1]
        elif shape and kind == 3:
            a, b = self.pick([("1:", ":-1"), (":-1", "1:"), ("::2", "::-2"), (":", "::-1")])
            return self.line(f"{name}[{a}] = {self.pick(['{}', *UNARY]).format(f'{name}[{b}]')}")
        elif kind == 4:
            other = self.pick([x for x in self.writable if self.scope[x] == shape])
            return self.line(f"{name}[...], {other}[...] = copy({other}), copy({name})")
        value = self.expression(part)
        self.line(
            f"{name}[{index}] "
            + self.pick([f"= {value}", f"+= 0.3 * {value}", f"*= xp.tanh({value})"])
        )

    def scan(self):
        carries, rows, ys = (
            self.likely_shapes(3, 0),
            self.likely_shapes(2),
            self.likely_shapes(2, 0),
        )
        rows, ys = ([shape[-2:] for shape in shapes] for shapes in (rows, ys))
        length, n = self.pick([1, 2, 3, 3, 4, 5]), len(carries)
        body = self.function(
            carries + rows,
            lambda: f"{self.expressions(carries)}, {self.expressions(ys)}",
            "carry, row",
            lambda names: f"{listed(names[:n])}, {listed(names[n:])} = carry, row",
        )
        xs = listed(
            f"{self.expression(shape, 1)} * ramp({length}, {len(shape)})"
            if length not in self.sizes
            else self.expression((length, *shape))
            for shape in rows
        )
        call = f"scan({body}, {self.expressions(carries)}, {xs}, reverse={self.chance(0.3)})"
        self.bind(carries + [(length, *shape) for shape in ys], f"sum({call}, ())")

    def cond(self):
        operands, results = self.likely_shapes(2, 0), self.likely_shapes(2)
        yes, no = (self.function(operands, lambda: self.expressions(results)) for _ in range(2))
        self.bind(results, f"cond({self.test()}, {yes}, {no}, *{self.expressions(operands)})")

    def while_loop(self):
        carries = self.likely_shapes(2)
        body = self.function(
            carries,
            lambda: f"carry[0] + 1, {self.expressions(carries)}",
            "carry",
            lambda names: f"{listed(names)} = carry[1]",
        )
        self.line(f"{(turns := self.fresh('n'))} = xp.where({self.test()}, 3, ids[1] % 2)")
        call = f"lambda carry: carry[0] < {turns}, {body}, (0, {self.expressions(carries)})"
        self.bind(carries, f"while_loop({call})[1]")

    def vmap(self):
        size = self.pick(self.sizes[:2])
        rows, results = ([shape[-2:] for shape in self.likely_shapes(2)] for _ in range(2))
        body = self.function(rows, lambda: self.expressions(results), pure=True)
        axis = -int(self.chance(0.3))
        xs = self.expressions([(*shape, size) if axis else (size, *shape) for shape in rows])
        self.bind([(size, *shape) for shape in results], f"vmap({body}, {axis})(*{xs})")

    def wrapped(self):
        operands, results = self.likely_shapes(2), self.likely_shapes(2)
        body = self.function(operands, lambda: self.expressions(results), pure=True)
        copies = listed(f"copy({self.expression(shape)})" for shape in operands)
        self.bind(results, f"map(copy, {self.pick(['checkpoint', 'jit'])}({body})(*{copies}))")

    def derivative(self):
        shape, result = self.likely_shapes(2, 2)
        self.in_derivative = True
        body = self.function([shape], lambda: self.expression(result), pure=True)
        self.in_derivative = False
        # The noise breaks ties, at which a maximum has no one derivative.
        point = f"{body}, {self.expression(shape)} + noise({shape}), {self.expression(shape, 1)}"
        if self.chance(0.5):
            self.bind([result], f"[xp.tanh(forward({point}))]")
        else:
            self.bind([()], f"[xp.tanh(reverse({point}))]")

    def built(self, namespace):
        names = vars(namespace) | {
            "ramp": lambda n, rank: np.linspace(-0.5, 1, n).reshape(n, *[1] * rank),
            "noise": lambda shape: _weights(0, shape),
        }
        exec(compile(self.source, "<script>", "exec"), names)
        return names["script"]


def _copies(values):
    """Complex, so that a small imaginary step gives a derivative to the last bit."""
    return pb.tree_map(lambda x: np.array(x, complex), values)


def _stacked(rows):
    return tuple(map(np.stack, zip(*rows)))


def _scan(body, carry, xs, reverse):
    rows, ys, carry = _copies(list(zip(*xs))), [], _copies(carry)
    for row in rows[::-1] if reverse else rows:
        carry, y = _copies(body(carry, row))
        ys.append(y)
    return carry, _stacked(ys[::-1] if reverse else ys)


def _while_loop(test, body, carry):
    while test(carry := _copies(carry)):
        carry = body(carry)
    return carry


def _vmap(f, axis):
    return lambda *xs: _stacked(
        [f(*_copies(row)) for row in zip(*(np.moveaxis(x, axis, 0) for x in xs))]
    )


def _forward(f, x, direction):
    return _copies(np.imag(f(_copies(x + 1e-30j * direction))) * 1e30)


NUMPY = types.SimpleNamespace(
    xp=np,
    copy=_copies,
    broadcast=lambda x, shape: np.broadcast_to(x, shape).copy(),  # as Pullback's is a copy
    scan=_scan,
    cond=lambda test, yes, no, *xs: _copies((yes if test else no)(*_copies(xs))),
    while_loop=_while_loop,
    vmap=_vmap,
    checkpoint=lambda f: f,
    jit=lambda f: f,
    forward=_forward,
    reverse=lambda f, x, direction: np.mean(_forward(f, x, direction)),
)


def _pullback(max_steps):
    return types.SimpleNamespace(
        xp=pb,
        copy=pb.array,
        broadcast=pb.broadcast_to,
        scan=pb.scan,
        cond=pb.cond,
        while_loop=lambda *args: pb.while_loop(*args, max_steps=max_steps),
        vmap=pb.vmap,
        checkpoint=pb.checkpoint,
        jit=pb.jit,
        forward=lambda f, x, direction: pb.jvp(f, (x,), (direction,))[1],
        reverse=lambda f, x, direction: pb.sum(pb.grad(lambda y: pb.mean(f(y)))(x) * direction),
    )


def check(seed):
    rng = np.random.default_rng(seed)
    script = Script(rng)
    compare = script.pick([_check_state, _check_derivatives])
    try:
        compare(script, rng)
    except Exception as error:
        error.add_note(f"{compare.__name__}, {script.shapes}\n{script.source}")
        raise


def _draw(rng, shapes):
    return [in_any_layout(rng, np.array(rng.normal(size=shape))) for shape in shapes]


def _weights(seed, shape):
    return np.random.default_rng(seed).normal(size=shape) / np.sqrt(np.prod(shape))


def _check_state(script, rng):
    """Several calls, one of which fails, write to tensors that outlive them."""
    has_reverse, is_closure = "reverse(" in script.source, script.chance(0.5)
    ours = script.built(_pullback(3 if has_reverse or script.chance(0.3) else None))
    start, reference = _draw(rng, script.shapes[:3]), script.built(NUMPY)
    expected, eager, state = _copies(start), *([pb.array(x) for x in start] for _ in range(2))

    def checked(s0, s1, s2, x0, x1, ids):
        results = ours(s0, s1, s2, pb.asarray(x0), pb.asarray(x1), pb.asarray(ids))
        return [*results, pb.arange(100)[ids]]

    compiled = pb.jit((lambda *args: checked(*state, *args)) if is_closure else checked)
    kept, is_shared = [], script.shapes[0] == script.shapes[3] and script.chance(0.3)
    for turn in range(4):
        (x0, x1), ids = _draw(rng, script.shapes[3:]), rng.integers(-20, 20, IDS)
        args = [*([] if is_closure else state), state[0] if is_shared else x0, x1]
        if turn == 2:
            np.testing.assert_raises(IndexError, compiled, *args, ids + 200)
            assert_close(state, eager, 1e-9, "state after a failed call")
            continue
        first = expected[0] if is_shared else _copies(x0)
        wanted = [y.real for y in (*reference(*expected, first, _copies(x1), ids), *expected)]
        got = checked(*eager, eager[0] if is_shared else x0, x1, ids)[:-1]
        assert_close([*got, *eager], wanted, 1e-9, "eager against NumPy")
        got = compiled(*args, ids)[:-1]
        assert_close([*got, *state], wanted, 1e-9, "compiled against NumPy")
        if script.chance(0.5):  # holding a state's numbers keeps it from being updated in place
            kept += [(y.numpy(), y.numpy().copy()) for y in map(pb.asarray, [*got, *state])]
    assert all(np.array_equal(*pair) for pair in kept), "a kept array was overwritten"


def _check_derivatives(script, rng):
    ours, reference = script.built(_pullback(3)), script.built(NUMPY)
    point, direction = (_draw(rng, script.shapes) for _ in range(2))
    ids = rng.integers(-20, 20, IDS)

    def loss(xs, xp=pb):
        xs = list(map(pb.array if xp is pb else _copies, xs))
        ys = [*(ours if xp is pb else reference)(*xs, xp.asarray(ids)), *xs[:3]]
        return sum(xp.sum(y * _weights(i, y.shape)) for i, y in enumerate(ys))

    def along(gradient):
        return sum(pb.sum(g * d) for g, d in zip(gradient, direction))

    def assert_slope(slope, f, what):
        def difference(h):
            ahead, behind = (f([x + s * d for x, d in zip(point, direction)]) for s in (h, -h))
            return (ahead - behind) / (2 * h)

        slope = pb.asarray(slope).item()
        errors = (abs(difference(h) - slope) for h in (1e-6, 1e-8))  # a step may straddle a kink
        assert any(error < 1e-5 * (1 + abs(slope)) for error in errors), what

    wanted, both = loss(point, np).real, pb.value_and_grad(loss)
    value, gradient = both(point)
    assert_close([value], [wanted], 1e-9, "eager against NumPy")
    assert_slope(along(gradient), lambda xs: loss(xs, np).real, "gradient against differences")
    kind = script.pick(["jit(grad)", "jit(grad)", "grad(jit)", "jvp", "vmap", "second order"])
    maybe_jit = script.pick([pb.jit, pb.jit, lambda f: f])
    if kind == "jvp":
        got = maybe_jit(lambda xs: pb.jvp(loss, (xs,), (direction,)))(point)
        assert_close(got, [value, along(gradient)], 1e-8, kind)
    elif kind == "vmap":
        got = maybe_jit(pb.vmap(lambda x: both([x, *point[1:]])))(
            np.stack([point[0], direction[0]])
        )
        rows = [(value, gradient), both([direction[0], *point[1:]])]
        assert_close(tree.flatten(got)[0], _stacked([[y, *gs] for y, gs in rows]), 1e-8, kind)
    elif kind == "second order":
        curvature = maybe_jit(pb.grad(lambda xs: along(both(xs)[1])))(point)
        assert_slope(along(curvature), lambda xs: along(both(xs)[1]).item(), kind)
    else:
        got = (pb.jit(both) if kind == "jit(grad)" else pb.value_and_grad(pb.jit(loss)))(point)
        assert_close([got[0], *got[1]], [value, *gradient], 1e-8, kind)
