"""`pb.capture`: programs and formulas."""

import random

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pullback as pb
from pullback import nn, optim

NUMPY = {**vars(np), "sigmoid": lambda x: 1 / (1 + np.exp(-x))}


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (lambda x: x**3 + pb.sin(x), "cos(x) + 3 * x**2"),
        (lambda x: x * x * x, "3 * x**2"),
        (lambda x: pb.log(x), "1 / x"),
        (lambda x: 1 / x, "-1 / x**2"),
        (lambda x: pb.exp(-(x**2) / 2), "-x * exp(-0.5 * x**2)"),
        (lambda x: pb.tanh(x), "1 - tanh(x)**2"),
        (lambda x: x - x, "0"),
    ],
)
def test_symbolic_derivatives(f, expected):
    assert pb.capture(pb.grad(f), 1.0).formula == expected


def test_formulas_on_arrays():
    def loss(w, data):
        return pb.sum((data["x"] @ w) ** 2)

    captured = pb.capture(pb.grad(loss), np.ones(3), {"x": np.ones((4, 3))})
    assert captured.formula == "data['x'].T @ (2 * (data['x'] @ w))"
    assert pb.capture(pb.grad(lambda x: pb.sum(x + 1)), np.ones(3)).formula == "full((3,), 1)"


@pytest.mark.parametrize("seed", range(60))
def test_a_formula_gives_the_functions_numbers(seed):
    steps = [
        lambda a, b: a + b,
        lambda a, b: 1.5 - a - b,
        lambda a, b: a * b,
        lambda a, b: -a / (2 + b**2),
        lambda a, b: (a**2) ** 0.5,
        lambda a, b: (-a) ** 3 / 3,
        lambda a, b: pb.sin(a),
        lambda a, b: pb.sum(a) * 2,
        lambda a, b: pb.mean(pb.broadcast_to(a, (2, 3)), axis=0),
        lambda a, b: pb.where(a > b, a, 0.5),
    ]

    def f(x, y):
        rng, values = random.Random(seed), [x, y]
        for _ in range(3):
            values.append(rng.choice(steps)(values[-1], rng.choice(values)))
        return pb.sum(values[-1])

    point = {"x": np.array([0.3, -1.2, 2.0]), "y": np.array(-0.7)}
    for g in (f, pb.grad(f)):
        text = pb.capture(g, *point.values()).formula
        if g is f or text is not None:
            expected = np.asarray(g(*point.values()))
            got = eval(text, {**NUMPY, "real_sign": np.sign}, point)
            assert np.shape(got) == expected.shape
            assert_allclose(got, expected, atol=1e-9, err_msg=text)


def test_the_program_before_and_after_optimization():
    def scaled(x):
        pb.cos(x)
        return pb.sum(pb.exp(x) * 2, axis=0)

    captured = pb.capture(scaled, np.ones((2, 3), np.float32))
    lines = [line.partition("#")[0].strip() for line in captured.program.splitlines()]
    assert lines == [
        "def scaled(x: float32[2, 3]):",
        "v0 = cos(x)",
        "v1 = exp(x)",
        "v2 = v1 * 2",
        "v3 = sum(v2, axis=0)",
        "return v3",
    ]
    assert "exp" in captured.optimized and "cos" not in captured.optimized
    assert all(part in str(captured) for part in (captured.formula, captured.optimized))


def test_a_large_graph_has_no_formula_and_prints_short():
    def deep(x):
        for _ in range(200):
            x = pb.sin(x) * x
        return x

    captured = pb.capture(deep, 1.0)
    assert captured.formula is None
    assert len(captured.program.splitlines()) == 402 and len(str(captured).splitlines()) < 260


def test_a_loop_shows_its_body():
    captured = pb.capture(lambda xs: pb.scan(lambda c, x: (pb.tanh(c + x), c), 0.0, xs), np.ones(4))
    assert "        " in next(line for line in captured.program.splitlines() if "tanh" in line)


def test_capturing_a_training_step_changes_nothing():
    model = nn.Linear(2, 1)
    optimizer = optim.SGD(model.parameters(), lr=0.1)
    before = model.weight.tolist()

    def step(x):
        model(x).sum().backward()
        optimizer.step()

    assert "gradient" in pb.capture(step, np.ones((3, 2), np.float32)).optimized
    assert model.weight.tolist() == before and model.weight.grad is None
    assert "weight: float32[1, 2]" in pb.capture(model, np.ones((3, 2))).program


def test_a_float_argument_does_not_widen():
    program = pb.capture(lambda x, rate: x * rate, np.ones(2, np.float32), 0.1).program
    assert "rate: float64" in program and program.splitlines()[-2].endswith("float32[2]")


def test_keys_stay_text():
    assert "\x1b" not in str(pb.capture(lambda d: d["\x1b[2J"] + 1, {"\x1b[2J": 1.0}))
