"""Derivatives of solves, beside those of closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pullback as pb
from pullback import nn
from pullback.integrate import adjoint, odeint, solve_ivp, solvers

slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    """These solves are short, and `jit` is tried apart."""
    monkeypatch.setattr(solvers, "_INTERPRETED", 2_000_000)


def agree(f, exact, x, tolerance, second_order=False, wrap=lambda f: f):
    """Compares both modes along random directions, and then each mode over each."""
    rng, x = np.random.default_rng(0), np.array(x, float)
    v, u = rng.standard_normal((2, *x.shape))
    w = rng.standard_normal(np.shape(exact(x)))

    def derivatives(f):
        def reverse(x):
            return pb.grad(lambda x: np.sum(w * f(x)))(x)

        def forward(x):
            return pb.jvp(f, (x,), (v,))[1]

        if not second_order:
            return [f, reverse, forward]
        return [
            lambda x: pb.jvp(reverse, (x,), (u,))[1],
            pb.grad(lambda x: u @ reverse(x)),
            lambda x: pb.jvp(forward, (x,), (u,))[1],
            pb.grad(lambda x: np.sum(w * forward(x))),
        ]

    for ours, theirs in zip(derivatives(f), derivatives(exact)):
        expected = np.asarray(theirs(x))
        assert_allclose(wrap(ours)(x), expected, atol=tolerance * np.abs(expected).max())


def logistic(method, tolerance):
    """A solve in which everything moves, and its closed form."""

    def f(x):
        rate, y0, t0, t1, middle = x
        options = {"rtol": tolerance, "atol": tolerance, "args": (rate,)}
        problem = (lambda t, y, r: r * t * y * (1 - y)), (t0, t1), [y0], method
        return solve_ivp(*problem, [t0, middle, t1], **options).y[0]

    def exact(x):
        rate, y0, t0, t1, middle = x
        return 1 / (1 + (1 / y0 - 1) * np.exp(rate * (t0**2 - pb.stack([t0, middle, t1]) ** 2) / 2))

    return f, exact


@pytest.mark.parametrize("method", ["RK45", pytest.param("DOP853", marks=slow), "Radau"])
def test_parameters_start_and_times(method):
    agree(*logistic(method, 1e-5), [1.3, 0.2, 0.5, 1.5, 0.9], 3e-4)


@slow
def test_backward_in_time():
    agree(*logistic("RK45", 1e-6), [1.3, 0.2, 1.5, 0.5, 0.9], 1e-4)


@pytest.mark.parametrize("method", ["RK45", pytest.param("Radau", marks=slow)])
def test_second_order(method):
    agree(*logistic(method, 1e-5), [1.3, 0.2, 0.5, 1.5, 0.9], 1e-3, second_order=True)


@slow
@pytest.mark.parametrize("method", ["RK45", "DOP853", "Radau"])
def test_compiled(method):
    agree(*logistic(method, 1e-10), [1.3, 0.2, 0.5, 1.5, 0.9], 1e-8, wrap=pb.jit)


def test_steps_and_dense_output():
    def f(x):
        sol = solve_ivp(lambda t, y: -x[0] * y, (0, x[1]), x[2:3], dense_output=True, rtol=1e-6)
        inner = sol.y[0, 2] * np.exp(x[0] * sol.t[2])
        return pb.stack([sol.t[-1], sol.y[0, -1], inner, *sol.sol([x[3], 0.1])[0]])

    def exact(x):
        return pb.stack([x[1], *(x[2] * np.exp(-x[0] * t) for t in (x[1], 0, x[3], 0.1))])

    agree(f, exact, [1.2, 1.5, 0.7, 0.4], 1e-5)


def fall(x, method="RK45"):
    """When a body with drag passes two heights, and its state there. The second ends the solve."""
    drag, height, level = x

    def lands(t, y):
        return y[0]

    lands.terminal = True
    events = [lambda t, y: y[0] - level * t, lands]
    problem = (lambda t, y: [-drag * y[0] - 1, t]), (0, 9), [height, 0], method
    sol = solve_ivp(*problem, events=events, rtol=1e-7, atol=1e-7)
    crossing = sol.y_events[0][0, 0] / sol.t_events[0][0]
    return pb.stack([sol.t_events[1][0], sol.t[-1], sol.y[1, -1], *sol.y_events[1][0], crossing])


def exact_fall(x):
    time = np.log1p(x[0] * x[1]) / x[0]
    return pb.stack([time, time, time**2 / 2, 0 * time, time**2 / 2, x[2]])


@pytest.mark.parametrize("second_order", [False, pytest.param(True, marks=slow)])
def test_events(second_order):
    agree(fall, exact_fall, [0.5, 1.0, 0.7], 1e-5, second_order)


@slow
def test_a_compiled_batch_of_jacobians_with_events():
    x = np.array([[0.5, 1.0, 0.7], [0.1, 3.0, 0.2]])
    ours = pb.jit(pb.vmap(pb.jacrev(fall)))(x)
    assert_allclose(ours, pb.vmap(pb.jacrev(exact_fall))(x), atol=1e-5)


@slow
def test_a_batch_inside_and_outside_grad():
    def end(k, y0):
        return solve_ivp(lambda t, y: -k * y, (0, 1), y0, t_eval=[1], rtol=1e-5).y[0, 0]

    k, y0 = np.array([0.5, 2.0]), np.ones(1)
    assert_allclose(pb.vmap(pb.grad(end), (0, None))(k, y0), -np.exp(-k), rtol=1e-4)
    by_k, by_y0 = pb.grad(lambda *x: np.sum(pb.vmap(end, (0, None))(*x)), (0, 1))(k, y0)
    assert_allclose([*by_k, *by_y0], [*-np.exp(-k), np.exp(-k).sum()], rtol=1e-4)


@pytest.mark.parametrize("method", ["RK45", pytest.param("Radau", marks=slow)])
def test_a_state_at_rest(method):
    def f(x):
        def rate(t, y):
            return [y[1], -y[0] + x[2] * np.cos(2 * t)]

        return solve_ivp(rate, (0, 6), x[:2], method, [2, 6], rtol=1e-5).y[0]

    def exact(x):
        t = np.array([2, 6])
        return x[0] * np.cos(t) + x[1] * np.sin(t) + x[2] * (np.cos(t) - np.cos(2 * t)) / 3

    agree(f, exact, np.zeros(3), 1e-4)


@slow
def test_a_state_whose_first_derivative_rests_too():
    def f(x):
        return solve_ivp(lambda t, y: x[0] ** 2 * np.cos(3 * t), (0, 5), [0.0], rtol=1e-5).y[:, -1]

    agree(f, lambda x: x**2 * np.sin(15) / 3, [0], 1e-3, second_order=True)


@slow
def test_each_parameter_and_any_size_of_seed_is_accurate():
    def end(p):
        def rate(t, y):
            return 1e6 * p[0] + p[1] * np.cos(5 * t)

        return solve_ivp(rate, (0, 3), [0.0], rtol=1e-5).y[0, -1]

    p, expected = np.zeros(2), np.array([3e6, np.sin(15) / 5])
    assert_allclose(pb.grad(lambda p: 1e-20 * end(p))(p), 1e-20 * expected, rtol=1e-4)
    assert_allclose(pb.jvp(end, (p,), (np.array([0, 1e-20]),))[1], 1e-20 * expected[1], rtol=1e-4)


@slow
def test_a_stiff_parameter_seen_at_a_late_time():
    def end(x):
        return odeint(lambda y, t: x[0] * (x[1] - y), [0.0], [0, 1e12], rtol=1e-6)[-1]

    agree(end, lambda x: x[1:], [1e4, 2.0], 1e-5)


@slow
def test_a_jacobian_that_is_infinite_at_the_start():
    def end(k):
        return solve_ivp(lambda t, y: k - np.sqrt(y), (0, 1), [0.0], rtol=1e-6, atol=1e-9).y[0, -1]

    assert_allclose(pb.grad(end)(1.0), (end(1.001) - end(0.999)) / 0.002, rtol=1e-4)


def test_a_modules_parameters():
    layer = nn.Linear(2, 2, bias=False)
    y0, weights = np.array([1, -2], np.float32), np.array([0.3, 0.7])
    sol = solve_ivp(lambda t, y: layer(y), (0, 1), y0, t_eval=[1], rtol=1e-5)
    (sol.y[:, 0] @ weights).backward()
    expected = pb.grad(lambda w: weights @ pb.linalg.expm(w) @ y0)(layer.weight.numpy())
    assert_allclose(layer.weight.grad, expected, atol=1e-4)


@slow
def test_complex_states_and_parameters():
    def f(x):
        rate = x[0] + 1j * x[1]
        y = solve_ivp(lambda t, y: rate * y, (0, 1), [x[2] + 1j], rtol=1e-6).y[0, -1]
        return pb.stack([y.real, y.imag])

    def exact(x):
        y = (x[2] + 1j) * np.exp(x[0] + 1j * x[1])
        return pb.stack([y.real, y.imag])

    agree(f, exact, [-0.3, 1.0, 0.5], 1e-5)


@pytest.mark.parametrize("checkpoints", [pytest.param(2, marks=slow), 16])
def test_a_run_longer_than_the_pieces_that_are_held(monkeypatch, checkpoints):
    monkeypatch.setattr(adjoint, "_MOST_PIECES", 3)
    monkeypatch.setattr(adjoint, "_CHECKPOINTS", checkpoints)
    solvers._runner.cache_clear()
    agree(*logistic("RK23", 1e-6), [1.3, 0.2, 0.5, 2.5, 0.9], 1e-4)
    solvers._runner.cache_clear()


@slow
def test_a_long_compiled_run():
    def end(k, time):
        options = {"rtol": 1e-11, "atol": 1e-11}
        return solve_ivp(lambda t, y: [y[1], -k * k * y[0]], (0, time), [1, 0], **options).y[0, -1]

    slope = pb.jit(pb.grad(end))
    assert_allclose(slope(1.0, 3000.0), -3000 * np.sin(3000), rtol=1e-6)
    assert "Fell back to NumPy: nothing" in str(slope.explain())


def failing(x):
    sol = solve_ivp(
        lambda t, y: x[0] * y, (0, 1), x[1:], t_eval=[0.1, 1], events=again, max_events=1
    )
    return np.sum(np.where(np.isnan(sol.y), 0, sol.y))


def again(t, y):
    return (t - 0.05) * (t - 0.9)


def test_a_failed_solve_has_no_derivatives():
    x = np.ones(2)
    assert np.isfinite(failing(x))
    assert np.isnan(pb.grad(failing)(x)).all()
    assert np.isnan(pb.jvp(failing, (x,), (x,))[1])
    assert np.isnan(pb.jvp(pb.grad(failing), (x,), (x,))[1]).all()
    assert np.isnan(pb.grad(lambda x: pb.where(False, failing(x), 1.0))(x)).all()


@slow
def test_compiled_failures_and_points_that_are_not_reached():
    def half(t, y):
        return y[0] - 0.5

    half.terminal = True

    @pb.jit
    def run(k, times, weights):
        def loss(k):
            sol = solve_ivp(lambda t, y: -k * y**2, (0, 2), [1.0], t_eval=times, events=half)
            return np.sum(weights * sol.y), sol

        return pb.grad(loss, has_aux=True)(k)

    times, first = np.array([0.5, 1.5]), np.array([1.0, 0.0])
    slope, sol = run(1.0, times, first)
    assert_allclose([slope, *sol.y[0], *sol.t], [-2 / 9, 2 / 3, np.nan, 0.5, np.nan], rtol=1e-2)
    assert (sol.status, sol.success, sol.t_events[0].shape) == (1, True, (1,))
    assert np.isnan(run(1.0, times, np.ones(2))[0])
    for k, order, words in [(-1.0, times, "step size"), (1.0, times[::-1], "order")]:
        slope, sol = run(k, order, first)
        assert np.isnan(slope)
        assert sol.status == -1
        assert words in sol.message


@slow
@pytest.mark.parametrize("size", [np.ones_like, np.exp])
def test_an_event_function_that_jumps_has_no_derivative(size):
    def flip(t, y):
        return np.sign(y[0] - 0.5) * size(t)

    def time(k):
        sol = solve_ivp(lambda t, y: -k * y, (0, 1), [1], events=flip)
        return sol.t_events[0][0]

    assert np.isnan(pb.grad(time)(1.0))
    assert np.isnan(pb.jvp(time, (1.0,), (1.0,))[1])


def end_of(rate):
    return lambda p: solve_ivp(rate, (0, 2), [0.0], args=(p,), rtol=1e-6).y[0, -1]


@pytest.mark.parametrize(
    "rate",
    [
        lambda t, y, p: np.where(t < p, 1, 0),
        pytest.param(lambda t, y, p: p + np.sign(y - 0.2) / 4, marks=slow),
        pytest.param(lambda t, y, p: t % p, marks=slow),
        pytest.param(
            lambda t, y, p: pb.cond(t < 0.1, np.sin, lambda x: 1.0 * (x < p), t), marks=slow
        ),
        pytest.param(pb.checkpoint(lambda t, y, p: np.floor(t * p)), marks=slow),
    ],
)
def test_a_jump_that_moves_is_refused(rate):
    with pytest.raises(pb.GradientError, match="terminal event"):
        pb.grad(end_of(rate))(0.7)


@slow
def test_a_jump_is_refused_only_where_it_is_crossed():
    f = end_of(lambda t, y, p: np.where(t < p, p, 0))
    slope = pb.jit(pb.vmap(lambda p: pb.jvp(f, (p,), (1.0,))[1]))
    assert_allclose(slope(np.array([3.0, 4.0])), 2)
    with pytest.raises(pb.GradientError, match="jumps"):
        slope(np.array([3.0, 1.0]))


@slow
def test_kinks_and_jumps_that_stay():
    assert_allclose(pb.grad(end_of(lambda t, y, p: np.where(t < 1, p, 0)))(0.7), 1, rtol=1e-4)
    kinked = pb.grad(end_of(lambda t, y, p: np.where(t < p, p - t, 0)))
    assert_allclose(kinked(0.7), 0.7, rtol=1e-3)
    with pytest.raises(pb.GradientError, match="kink"):
        pb.grad(kinked)(0.7)
