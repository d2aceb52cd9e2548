"""Values beside SciPy's, and bad input."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy import integrate

import pullback as pb
from pullback.integrate import odeint, solve_ivp, solvers


def lotka_volterra(t, y, p):
    prey, predators = y
    return [p[0] * prey - p[1] * prey * predators, p[3] * prey * predators - p[2] * predators]


def decay(t, y):
    return -y


def robertson(t, y, k):
    slow, fast, back = k[0] * y[0], k[1] * y[1] ** 2, k[2] * y[1] * y[2]
    return [back - slow, slow - back - fast, fast]


def event(function, terminal=False, direction=0):
    function.terminal, function.direction = terminal, direction
    return function


RATES = np.array([1.5, 1.0, 3.0, 1.0])


@pytest.mark.parametrize("method", ["RK45", "RK23", "DOP853"])
@pytest.mark.parametrize(
    ("span", "options"),
    [((0, 2), {}), ((1, 0), {"first_step": 0.3, "max_step": 0.35, "atol": [1e-2, 1e-5]})],
)
def test_explicit_methods_take_scipys_steps(method, span, options):
    call = (lotka_volterra, span, [1, 2], method)
    ours, theirs = (
        f(*call, args=(RATES,), dense_output=True, **options)
        for f in (solve_ivp, integrate.solve_ivp)
    )
    assert_allclose(ours.t, theirs.t, rtol=1e-8)
    assert_allclose(ours.y, theirs.y, rtol=1e-8)
    times = np.array([0.9, 0.1, 0.5])
    assert_allclose(ours.sol(times), theirs.sol(times), rtol=1e-8)
    assert_allclose(ours.sol(0.3), theirs.sol(0.3), rtol=1e-8)
    assert type(ours.y) is type(ours.sol(times)) is np.ndarray
    assert (ours.status, ours.success, ours.t_events) == (0, True, None)
    assert ours.nfev == theirs.nfev or method == "DOP853"


@pytest.mark.parametrize("method", ["Radau", "BDF", "LSODA"])
def test_stiff_methods(method):
    call, args = (robertson, (0, 10), [1, 0, 0]), ([0.04, 3e7, 1e4],)
    ours = solve_ivp(*call, method, [0, 1, 10], args=args, rtol=1e-4, atol=1e-9)
    exact = integrate.solve_ivp(*call, "LSODA", [0, 1, 10], args=args, rtol=1e-9, atol=1e-14)
    assert_allclose(ours.y, exact.y, rtol=1e-4)
    assert ours.nfev < 400


@pytest.mark.slow
def test_a_stiff_solution_is_accurate_between_the_steps():
    times = np.linspace(0, 5, 40)
    sol = solve_ivp(lambda t, y: -1e6 * (y - np.cos(t)) - np.sin(t), (0, 5), [1], "Radau", times)
    assert_allclose(sol.y[0], np.cos(times), atol=2e-3)


MATRIX = np.array([[-100.0, 1.0], [30.0, -1.0]])


@pytest.mark.parametrize("jac", [MATRIX, lambda t, y: scipy.sparse.csr_array(MATRIX)])
def test_a_given_jacobian(jac):
    sol = solve_ivp(lambda t, y: MATRIX @ y, (0, 3), [1, 1], "Radau", jac=jac)
    assert_allclose(sol.y[:, -1], scipy.linalg.expm(3 * MATRIX) @ [1, 1], rtol=1e-4)
    assert len(sol.t) < 40


@pytest.mark.parametrize("method", ["RK45", "Radau"])
def test_complex_states(method):
    sol = solve_ivp(lambda t, y: 2j * y, (0, 1), [1 + 1j], method, rtol=1e-5)
    assert_allclose(sol.y[0], (1 + 1j) * np.exp(2j * sol.t), rtol=1e-4)


def test_events_as_in_scipy():
    events = [
        event(lambda t, y, p: y[0] - 2),
        event(lambda t, y, p: y[1] - 1.5, direction=-1),
        event(lambda t, y, p: y[0] - 4, terminal=3),
        event(lambda t, y, p: y[0] + 1),
        event(lambda t, y, p: t),
    ]
    for times in (None, np.linspace(0, 10, 9)):
        call = (lotka_volterra, (0, 10), [1, 1], "RK45", times)
        ours, theirs = (
            f(*call, events=events, args=(RATES,)) for f in (solve_ivp, integrate.solve_ivp)
        )
        assert ours.status == theirs.status == 1
        assert_allclose(ours.t, theirs.t, rtol=1e-8)
        assert_allclose(ours.y, theirs.y, rtol=1e-8)
        for a, b in zip(ours.t_events + ours.y_events, theirs.t_events + theirs.y_events):
            assert_allclose(a, b.reshape(a.shape), rtol=1e-8)


@pytest.mark.slow
def test_an_eager_solve_finds_room_for_all_steps_and_events():
    options = {"max_step": 0.05, "events": lambda t, y: np.cos(20 * t)}
    sol = solve_ivp(decay, (0, 3), np.ones(20_000), "RK23", **options)
    assert_allclose(sol.t_events[0], (np.arange(19) + 0.5) * np.pi / 20)
    assert_allclose(sol.y[-1], np.exp(-sol.t), rtol=1e-4)
    assert len(sol.t) > 60
    sol = solve_ivp(decay, (0, 3), [1], "RK23", max_events=2, **options)
    assert (sol.status, len(sol.t_events[0])) == (-1, 2)
    assert "max_events" in sol.message


def test_an_endless_span_with_a_terminal_event():
    sol = solve_ivp(decay, (0, np.inf), [1], events=event(lambda t, y: y[0] - 0.5, True), rtol=1e-6)
    assert_allclose([sol.t[-1], sol.y[0, -1]], [np.log(2), 0.5], rtol=1e-5)


def test_odd_but_valid_calls():
    assert solve_ivp(decay, (1, 1), [2]).y.tolist() == [[2, 2]]
    assert solve_ivp(decay, (0, 1), [2], t_eval=[]).y.shape == (1, 0)
    assert solve_ivp(decay, (0, 1), np.ones(1, np.float32)).y.dtype == np.float32
    assert_allclose(solve_ivp(lambda t, y: 2 * t, (0, 1), [0]).y[0, -1], 1)
    sol = solve_ivp(lambda t, y: -y[:, :1], (0, 1), [1, 2], integrate.RK23, vectorized=True)
    assert_allclose(sol.y[:, -1], np.array([1, 2]) / np.e, rtol=1e-2)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["RK45", "Radau"])
def test_a_blow_up_is_reported(method):
    sol = solve_ivp(lambda t, y: y**2, (0, 2), [1], method, [0, 0.5, 1.5])
    assert (sol.success, sol.status, sol.t.tolist()) == (False, -1, [0, 0.5])
    assert "step size" in sol.message


def test_odeint_as_in_scipy():
    times = np.array([1, 0.5, 0.5, 0])

    def pendulum(y, t, b):
        return [y[1], -b * y[1] - np.sin(y[0]) + t]

    def transposed(t, y, b):
        return [[0, -np.cos(y[0])], [1, -b]]

    expected = integrate.odeint(pendulum, [1, 0], times, (0.2,))
    assert_allclose(odeint(pendulum, [1, 0], times, (0.2,)), expected, atol=1e-6)
    states, info = odeint(
        lambda t, y, b: pendulum(y, t, b),
        [1, 0],
        times,
        (0.2,),
        transposed,
        True,
        True,
        tfirst=True,
    )
    assert_allclose(states, expected, atol=1e-6)
    assert info["message"] == "Integration successful."
    with pytest.warns(integrate.ODEintWarning, match="mxstep"):
        assert np.isnan(odeint(lambda y, t: -y, 1, [0, 9], mxstep=2)[1, 0])


def test_other_numbers_find_the_same_program():
    solve_ivp(lambda t, y: -0.25 * y**1.1, (0, 1), [1.0])
    misses = solvers._runner.cache_info().misses
    sol = solve_ivp(lambda t, y: -0.5 * y**1.2, (0, 2), [1.0], rtol=1e-6)
    assert_allclose(sol.y[0, -1], 1.2**-5, rtol=1e-5)
    assert solvers._runner.cache_info().misses == misses


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"method": "Euler"}, ValueError, "RK45"),
        ({"t_span": (0, 1, 2)}, ValueError, "3 entries"),
        ({"y0": 1.0}, ValueError, "vector"),
        ({"y0": [np.nan, 1]}, ValueError, "finite"),
        ({"t_eval": [0, 2]}, ValueError, "within"),
        ({"t_eval": [1, 0]}, ValueError, "sorted"),
        ({"atol": [1, 2, 3]}, ValueError, "each entry"),
        ({"atol": -1}, ValueError, "negative"),
        ({"max_step": 0}, ValueError, "positive"),
        ({"first_step": 2}, ValueError, "t_span"),
        ({"args": 1.0}, TypeError, "tuple"),
        ({"fun": lambda t, y: [1, 2, 3]}, pb.ShapeError, r"\(3,\)"),
        ({"fun": lambda t, y: 1j * y}, TypeError, "complex y0"),
        ({"fun": lambda t, y: None}, TypeError, "None"),
        ({"fun": lambda t, y: [y, -y][int(t)]}, pb.CaptureError, "numbers"),
        ({"fun": lambda t, y: pb.randn(2)}, pb.CaptureError, "random"),
        ({"events": lambda t, y: y}, ValueError, "one real number"),
        ({"events": event(lambda t, y: t, terminal=-1)}, ValueError, "terminal"),
        ({"method": "BDF", "jac": np.eye(3)}, pb.ShapeError, "jac"),
    ],
)
def test_bad_input(changes, error, words):
    with pytest.raises(error, match=words):
        solve_ivp(**{"fun": decay, "t_span": (0, 1), "y0": [1, 2], **changes})


def test_only_the_ends_of_unknown_steps_can_be_read():
    def read(pick):
        return pb.vmap(lambda y0: pick(solve_ivp(decay, (0, 1), y0)))(np.array([[1.0, 2.0]]))

    def ends(sol):
        first, second = sol.y
        return [sol.y[1, -1], sol.y[..., -1][1], sol.y.T[-1, 1], second[-1], first[0], sol.t[-1]]

    assert_allclose(np.ravel(read(ends)), [2 / np.e] * 4 + [1, 1], rtol=1e-3)
    for pick in (np.sum, lambda y: y.max(), lambda y: y[:, 1], lambda y: y[0] - 1, lambda y: y):
        with pytest.raises(pb.CaptureError, match="t_eval"):
            read(lambda sol, pick=pick: pick(sol.y))


@pytest.mark.slow
def test_jit_sees_an_events_attributes_change():
    def half(t, y):
        return y[0] - 0.5

    status = pb.jit(lambda y0: solve_ivp(decay, (0, 1), y0, events=half).status)
    assert [status(np.ones(1)) for _ in range(4)] == [0] * 4
    half.terminal = True
    assert status(np.ones(1)) == 1
    half.direction = 1
    assert status(np.ones(1)) == 0
