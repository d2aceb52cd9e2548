"""`array += tensor` gives a tensor if nobody else can see the array, and raises otherwise.

Each case is source text, since what Python counts depends on the exact statement. It runs with
`x`, a tensor of ones, and `add`, which updates its argument. A case that works leaves `total`.
"""

import collections
import functools
import operator
import subprocess
import sys
import textwrap
import types

import numpy as np
import pytest

import pullback as pb

UNSEEN = {
    "local": "total = zeros(); total += x",
    "line of its own": "total = zeros()\ntotal += x",
    "other operator": "total = zeros() + 1\ntotal *= x",
    "on both sides": "total = zeros()\ntotal += total * x + x",
    "conditional right side": "total = zeros()\ntotal += x if x.ndim else total",
    "short circuit": "total = zeros()\ntotal += None or (x.ndim and x)",
    "comprehension on the right": "total = zeros()\ntotal += sum([x for _ in range(1)])",
    "generator on the right": "total = zeros()\ntotal += sum(x for _ in range(1))",
    "several lines": "total = zeros()\ntotal += (\n    0 * total\n    + x\n)",
    "perhaps unbound": "if x.ndim:\n    total = zeros()\ntotal += x",
    "loop": "total = zeros()\nfor term in (x / 2, x / 2):\n    total += term",
    "loop on one line": "total = zeros()\nfor term in [x]: total += term",
    "in a handler": "total = zeros()\ntry:\n    1 / 0\nexcept Exception:\n    total += x",
    "two arrays": "a, b = zeros(), zeros()\na += x / 2\nb += x / 2\ntotal = a + b",
    "many variables": "".join(f"v{i} = " for i in range(300)) + "0\ntotal = zeros()\ntotal += x",
    "alias deleted": "a = zeros()\ntotal = a\ndel a\ntotal += x",
    "temporary argument": "total = add(zeros(), x)",
    "temporary keyword": "total = add(term=x, into=zeros())",
    "temporary in a comprehension": "(total,) = [add(zeros(), x) for _ in range(1)]",
    "copied argument": """
        def f(a):
            a = a.copy()
            a += x
            return a
        mine = zeros()
        total = f(mine)
    """,
    "cell": """
        def f():
            a = zeros()
            def update():
                nonlocal a
                a += x
            read = lambda: a
            update()
            return read()
        total = f()
    """,
    "global": """
        def f():
            global shared
            shared = zeros()
            shared += x
        f()
        total = shared
    """,
    "generator's own": """
        def f():
            a = zeros()
            a += yield
            yield a
        running = f()
        next(running)
        total = running.send(x)
    """,
    "attribute": "box = Box(a=zeros())\nsame = box\nbox.a += x\ntotal = same.a",
    "slot": """
        class Slots:
            __slots__ = ("a",)
        box = Slots()
        box.a = zeros()
        box.a += x
        total = box.a
    """,
    "list item": "items = [zeros()]\nitems[0] += x\ntotal = items[0]",
    "default dict": "items = defaultdict(zeros)\nitems['a'] += x\ntotal = items['a']",
    "class body": "class C:\n    a = zeros()\n    a += x\ntotal = C.a",
    "temporary out": "total = np.add(0, x, out=zeros())",
    "temporary out in a tuple": "total = np.add(0, x, out=(zeros(),))",
    "temporary out by position": "total = np.add(0, x, zeros())",
    "temporary out with where": "total = np.add(0, x, out=zeros(), where=zeros() == 0)",
}

SEEN = {
    "argument": "a = zeros()\nadd(a, x)",
    "argument on one line": "a = zeros(); add(a, x)",
    "keyword argument": "a = zeros()\nadd(term=x, into=a)",
    "starred argument": "args = zeros(), x\nadd(*args)",
    "double-starred argument": "kwargs = dict(into=zeros(), term=x)\nadd(**kwargs)",
    "argument passed on": "a = zeros()\n(lambda b: add(b, x))(a)",
    "temporary passed on": "(lambda b: (add(b, x), b))(zeros())",
    "argument from an attribute": "box = Box(a=zeros())\nadd(box.a, x)",
    "argument from a list": "items = [zeros()]\nadd(items[0], x)",
    "argument in a comprehension": "[(add(a, x), a) for a in (zeros() for _ in range(1))]",
    "argument in a generator": "list((add(a, x), a) for a in (zeros() for _ in range(1)))",
    "argument in a loop": "for a in (zeros() for _ in range(1)):\n    add(a, x)",
    "argument through map": "a = zeros()\nlist(map(add, [a], [x]))",
    "argument of a partial": "partial(add, zeros())(x)",
    "argument with a conditional": "def f(a):\n    a += x if x.ndim else a\nb = zeros()\nf(b)",
    "argument in its own loop": "def f(a):\n    for t in [x]: a += t\nb = zeros()\nf(b)",
    "argument twice": "def f(a, b):\n    a += x\nc = zeros()\nf(c, c)",
    "argument renamed": "def f(a):\n    b = a\n    del a\n    b += x\nc = zeros()\nf(c)",
    "argument in a cell": "def f(a):\n    a += x\n    return lambda: a\nb = zeros()\nf(b)",
    "argument of a generator": "def f(a):\n    a += x\n    yield\nb = zeros()\nnext(f(b))",
    "argument of a method": "class C:\n    def f(self, a):\n        a += x\nb = zeros()\nC().f(b)",
    "argument of a class": "class C:\n    def __init__(s, a):\n        a += x\nb = zeros()\nC(b)",
    "index": "class C:\n    def __getitem__(s, a):\n        a += x\nb = zeros()\nC()[b]",
    "default argument": "def f(a=zeros()):\n    a += x\nf()",
    "alias": "a = zeros()\nb = a\na += x",
    "alias with a conditional": "a = zeros()\nb = a\na += x if x.ndim else a",
    "alias on both sides": "a = b = zeros()\na += (a if x.ndim else b) * x",
    "alias in a cell": "a = b = zeros()\nread = lambda: b\na += x",
    "alias of an attribute": "a = zeros()\nbox = Box(a=a)\nbox.a += x",
    "attribute's alias": "box = Box(a=zeros())\na = box.a\na += x",
    "item's alias": "items = [zeros()]\nfor a in items:\n    a += x",
    "repeated item": "items = [zeros()] * 2\nitems[0] += x",
    "yielded": "def f():\n    a = zeros()\n    yield a\nrun = f()\na = next(run)\na += x",
    "has a view": "a = zeros()\nb = a[:1]\na += x",
    "is a view": "a = zeros()\nb = a[:]\nb += x",
    "slice": "a = zeros()\na[:] += x",
    "class attribute": "class C:\n    a = zeros()\nC().a += x",
    "global in a class body": "exec('class C:\\n    a += x', {'a': zeros(), 'x': x})",
    "out": "a = zeros()\nnp.add(0, x, out=a)",
    "out and input": "a = zeros()\nnp.add(a, x, out=a)",
    "out by position": "a = zeros()\nnp.add(0, x, a)",
    "out in a tuple": "a = zeros()\nnp.add(0, x, out=(a,))",
    "out in a named tuple": "outs = (zeros(),)\nnp.add(0, x, out=outs)",
    "named out in a named tuple": "a = zeros()\nouts = (a,)\nnp.add(0, x, out=outs)",
    "out in a held tuple": "box = Box(a=(zeros(),))\nnp.add(0, x, out=box.a, where=zeros() == 0)",
    "out from an attribute": "box = Box(a=zeros())\nnp.add(0, x, out=box.a)",
    "out from an argument": "a = zeros()\n(lambda b: np.add(0, x, out=b))(a)",
    "out in a comprehension": "[np.exp(x, out=a) for a in (zeros() for _ in range(1))]",
    "starred out": "args = 0, x, zeros()\nnp.add(*args)",
    "double-starred out": "kwargs = dict(out=zeros())\nnp.add(0, x, **kwargs)",
    "out of a partial": "f = partial(np.add, out=zeros())\nf(0, x)",
    "out of a partial by position": "f = partial(np.add, 0, x, zeros())\nf()",
    "out of a method": "a = zeros()\nzeros().clip(x, 2, out=a)",
    "iadd": "a = zeros()\noperator.iadd(a, x)",
    "special method": "a = zeros()\na.__iadd__(x)",
}


def add(into, term):
    into += term
    return into


def program(text, level):
    """The case as a function from `x` to `total`, with its statements at the given level."""
    text = textwrap.dedent(text)
    if level == "function":
        text = f"def case():\n{textwrap.indent(text, '    ')}\n    return total\ntotal = case()"
    code = compile(text, "<case>", "exec")

    def run(x):
        names = {
            "Box": types.SimpleNamespace,
            "add": add,
            "defaultdict": collections.defaultdict,
            "np": np,
            "operator": operator,
            "partial": functools.partial,
            "x": x,
            "zeros": lambda: np.zeros(3),
        }
        exec(code, names)
        return names["total"]

    return run


# Often enough for Python to specialize the instructions.
REPEATS = 12


@pytest.mark.parametrize("level", ["function", "module"])
@pytest.mark.parametrize("name", UNSEEN)
def test_an_array_that_nobody_else_sees_becomes_a_tensor(name, level):
    run = program(UNSEEN[name], level)
    for _ in range(REPEATS):
        x = pb.ones(3, requires_grad=True)
        total = run(x)
        total.sum().backward()
        assert total.tolist() == x.grad.tolist() == [1, 1, 1]


@pytest.mark.parametrize("level", ["function", "module"])
@pytest.mark.parametrize("name", SEEN)
def test_an_update_that_somebody_would_miss_raises(name, level):
    run = program(SEEN[name], level)
    for _ in range(REPEATS):
        with pytest.raises(pb.GradientError, match="written into a NumPy array"):
            run(pb.ones(3, requires_grad=True))


@pytest.mark.parametrize(
    ("transform", "error"), [(pb.grad, pb.GradientError), (pb.jit, pb.CaptureError)]
)
def test_inside_a_transform(transform, error):
    def own(x):
        total = np.zeros(3)
        total += x**2
        return total.sum() * 2 / 3

    def callers(x):
        total = np.zeros(3)
        add(total, x**2)
        return total.sum() + x.sum()

    expected = 4 / 3 if transform is pb.grad else 2
    np.testing.assert_allclose(transform(own)(np.ones(3)), expected)
    with pytest.raises(error, match="written into a NumPy array"):
        transform(callers)(np.ones(3))


WITHOUT_COLUMNS = """
import numpy as np, pullback as pb

def f(x):
    own = np.zeros(1)
    own += x
    total = alias = np.zeros(1)
    try:
        total += (total if x.ndim else alias) * x
    except pb.GradientError:
        return
    raise AssertionError

f(pb.ones(1, requires_grad=True))
"""


def test_code_without_source_positions():
    subprocess.run([sys.executable, "-X", "no_debug_ranges", "-c", WITHOUT_COLUMNS], check=True)
