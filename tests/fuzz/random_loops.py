"""Random nests of loops and branches that read and write parts of what they carry.

The same program with Python's own loops and branches gives the expected numbers.
`python -m fuzz.random_loops FIRST COUNT` checks a range of seeds.
"""

import sys
from types import SimpleNamespace

import numpy as np
from numpy.testing import assert_allclose

import pullback as pb


def _scan(f, carry, xs, reverse):
    ys = {}
    for i in range(len(xs))[:: -1 if reverse else 1]:
        carry, ys[i] = f(carry, xs[i])
    return carry, pb.stack([ys[i] for i in range(len(xs))])


def _while_loop(test, body, state, max_steps):
    while test(state):
        state = body(state)
    return state


PYTHON = SimpleNamespace(
    scan=_scan, while_loop=_while_loop, cond=lambda p, yes, no, x: yes(x) if p else no(x)
)

# `a` and `b` are long, `m` has five rows, `v` is short, `s` is a number and `w` is not carried.
STATEMENTS = """
a[I] = X
b[I] = X
a[I] += X
a[I] = X; a[I] = X
a[3] = X
b[-1] += X
a[2:5] = v * X
m[R] = np.sin(m[R] * X)
m[R, I] = X
m[1, I] = X
m[R, 1:4] = v
m[:, I] = m[:, I] * X
a[np.stack([I, I, I])] = v
np.add.at(b, np.stack([I, I, I]), v)
old = a.copy(); a[I] = X; s = s * 0.5 + old[I] * a[I]
old = a.copy(); a[I] = X; b = 0.5 * (b + old)
a, b = b, a
b = a.copy()
a = np.sin(a) * X
a[I] = np.tanh(a @ w)
s = np.tanh(b @ b * 0.1) * X
s = X
s = np.sin(s + X)
v = np.tanh(np.outer(v, v + 1) @ v + X)
v = np.stack([v[2], X, v.max()])
v[T] = X
""".strip().splitlines()
TERMS = ["s", "v[T]", "v.sum()", "a[I]", "a[I]", "b[I]", "a[3]", "b[-1]", "w[I]"]
TERMS += ["m[R, I]", "m[2, I]", "m[R].mean()"]


def source(rng):
    def pick(options):
        return options[rng.integers(len(options))]

    def filled(text):
        holes = {
            "X": lambda: filled(f"np.sin({pick(TERMS)} * {pick(TERMS)} + {pick(TERMS)})"),
            "I": lambda: pick(["i", "i", "i - 1", "i + 2", "-i", "i // 2"]),
            "R": lambda: pick(["i % 5", "(i + 1) % 5"]),
            "T": lambda: "i % 3",
        }
        return "".join(holes[c]() if c in holes else c for c in text)

    def body(name, arguments, depth, first, result):
        lines = [first, "a, b, m, v, s = (x.copy() for x in state)", *block(depth), result]
        return [f"def {name}({arguments}):", *(f"    {line}" for line in lines)]

    def block(depth):
        lines, state = [], "(a, b, m, v, s)"
        for _ in range(rng.integers(1, 4)):
            kind = rng.integers(3) if rng.random() < (1, 0.25, 0.15, 0)[depth] else None
            if kind == 0:
                lines += body(
                    "step", "state, i", depth + 1, "pass", f"return {state}, {filled('X')}"
                )
                steps = f"pb.arange({rng.integers(1, 4)}) + i, reverse={pick([False, True])}"
                lines += [
                    f"{state}, ys = lib.scan(step, {state}, {steps})",
                    "s = s + ys[0] * ys[-1]",
                ]
            elif kind == 1:
                lines += body(
                    "turn", "pair", depth + 1, "i, state = pair", f"return i + 1, {state}"
                )
                test = f"lambda pair: pair[0] < i + {pick(['2', '3', 'i % 3', '1 + 2 * (s > 0)'])}"
                bound = f"max_steps={pick([None, 3, 10**9])}"
                lines += [f"_, {state} = lib.while_loop({test}, turn, (i, {state}), {bound})"]
            elif kind == 2:
                for name in ("yes", "no"):
                    lines += body(name, "state", depth + 1, "pass", f"return {state}")
                test = pick(["i % 2 == 0", "s > 0.1"])
                lines += [f"{state} = lib.cond({test}, yes, no, {state})"]
            else:
                lines.append(filled(pick(STATEMENTS)))
            if depth == 0 and rng.random() < 0.6:
                break
        return lines

    result = "return (a * w).sum() + np.sin(b).sum() + (m * m).sum() + v @ v + s"
    return "\n".join(body("f", "lib, state, w, i", 0, "pass", result))


def _dot(xs, ys):
    return sum((x * y).sum() for x, y in zip(xs, ys))


def check(seed):
    rng = np.random.default_rng(seed)
    exec(source(rng), names := {"np": np, "pb": pb})
    n = int(rng.choice([16, 130, 1100]))
    xs, directions = (
        [np.asarray(rng.uniform(-1, 1, shape)) for shape in (n, n, (5, n), 3, (), n)] for _ in "xd"
    )

    def transformed(lib, mode):
        def f(xs, i=1):
            return names["f"](
                lib, list(map(pb.asarray, xs[:-1])), pb.asarray(xs[-1]), pb.asarray(i)
            )

        def each(g, xs):
            starts = pb.arange(3)
            if lib is pb:
                return pb.vmap(g, (None, 0))(xs, starts)
            return pb.tree_map(lambda *rows: pb.stack(rows), *(g(xs, i) for i in starts))

        return [
            pb.value_and_grad(f),
            pb.value_and_grad(f),
            lambda xs: pb.jvp(f, (xs,), (directions,)),
            lambda xs: pb.jvp(pb.grad(f), (xs,), (directions,)),
            pb.grad(lambda xs: _dot(pb.grad(f)(xs), directions)),
            lambda xs: each(pb.grad(f), xs),
            pb.grad(lambda xs: each(f, xs).sum()),
        ][mode]

    expected, ours = transformed(PYTHON, seed % 7)(xs), transformed(pb, seed % 7)
    for run in (pb.checkpoint(ours), pb.jit(ours)):  # the first runs the captured loops with NumPy
        pb.tree_map(lambda a, b: assert_allclose(a, b, 1e-7, 1e-9), run(xs), expected)


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for seed in range(first, first + count):
        try:
            check(seed)
        except Exception as error:
            print(f"seed {seed}: {error!r:.400}", flush=True)
