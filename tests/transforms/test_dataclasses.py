"""A dataclass of numbers is a tree of parameters. Any other stays an object."""

import dataclasses
from dataclasses import dataclass, field

import numpy as np
import pytest

import pullback as pb


@dataclass(frozen=True)
class Line:
    slope: np.ndarray
    offset: float
    power: int = 2
    name: str = "line"

    def __post_init__(self):
        assert self.offset > 0

    def __call__(self, x):
        return np.sum(self.slope * x) - self.offset**self.power


@dataclass(slots=True)
class Model:
    lines: list
    scale: float


LINE, X = Line(np.array([1.0, 2.0]), 3.0), np.array([5.0, 7.0])


def test_the_gradient_is_of_the_same_class():
    for grad in (pb.grad, lambda f: pb.jit(pb.grad(f))):
        slope = grad(lambda m: m.scale * m.lines[0](X))(Model([LINE], 2.0))
        (line,) = slope.lines
        assert type(line) is Line and type(line.slope) is np.ndarray and slope.scale == 10
        assert (line.slope.tolist(), line.offset, line.power, line.name) == (
            [10, 14], -12, 2, "line",
        )  # fmt: skip


def test_a_nested_one_that_can_be_called_is_still_differentiated():
    slope = pb.grad(lambda m: m.lines(X))(Model(LINE, 1.0))
    assert slope.lines.offset == -6


def test_whole_numbers_in_float_fields_are_differentiated():
    assert pb.grad(lambda line: line(X))(Line(np.ones(2), 3)).offset == -6


def test_forward_mode_and_flat_vectors():
    assert pb.jvp(lambda line: line(X), (LINE,), (Line(np.ones(2), 1.0),))[1] == 6
    vector, unravel = pb.ravel_tree(LINE)
    assert vector.tolist() == [1, 2, 3] and unravel(2 * vector).offset == 6


@dataclass
class State:
    position: np.ndarray
    speed: float


def fall(state):
    return State(state.position + state.speed, state.speed - 1)


def test_a_training_loop_compiles_once():
    step = pb.jit(lambda s: pb.tree_map(lambda a, b: a - 0.5 * b, s, pb.grad(energy)(s)))

    def energy(s):
        return (np.sum(s.position**2) + s.speed**2) / 2

    state = State(np.array([16.0]), np.array(32.0))
    for _ in range(4):
        state = step(state)
    assert (state.position.tolist(), state.speed, step._compilations) == ([1], 2, 1)


def test_loops_carry_it_and_vmap_maps_it():
    start = State(np.zeros(1), 2.0)
    final, _ = pb.scan(lambda s, _: (fall(s), None), start, length=3)
    assert (final.position.tolist(), final.speed) == ([3], -1)
    assert pb.while_loop(lambda s: s.speed > 0, fall, start).position.tolist() == [3]
    assert pb.jit(lambda s: pb.cond(s.position[0] > 1, fall, fall, s))(start).speed == 1
    batch = pb.vmap(fall)(State(np.zeros((2, 1)), np.array([1.0, 2.0])))
    assert batch.position.tolist() == [[1], [2]]
    shared = pb.vmap(fall, (State(None, 0),))(State(np.zeros(1), np.array([1.0, 2.0])))
    assert shared.position.tolist() == [[1], [2]]


def test_a_setting_is_a_key():
    f = pb.jit(lambda line: line(X))
    assert [f(dataclasses.replace(LINE, power=n)) for n in (2, 1, 2)] == [10, 16, 10]


def test_one_that_a_compiled_call_changes_or_branches_on_is_an_object():
    @pb.jit
    def push(state, x):
        state.speed = state.speed + x.sum()

    state = State(np.ones(1), pb.zeros(()))
    for _ in range(3):
        push(state, X)
    assert state.speed.item() == 36
    pick = pb.jit(lambda s, x: x if s.position[0] > 0 else -x)
    assert pick(state, X)[0] == 5 and pick(State(-np.ones(1), 0.0), X)[0] == -5


def test_a_function_of_whole_dataclasses_can_be_mapped():
    assert pb.tree_map(lambda state: state.speed, [State(X, 1.0), State(X, 2.0)]) == [1, 2]
    state = State(X, 1.0)
    assert pb.tree_map(lambda x: x.speed if isinstance(x, State) else x, [state, 3]) == [1, 3]
    assert pb.tree_map(type, {"a": state}) == {"a": State}
    assert pb.tree_map(type, state, fields=True).speed is float
    assert pb.tree_map(np.zeros_like, state).position.shape == X.shape


def test_a_derived_field_is_refused():
    @dataclass
    class Spring:
        stiffness: float
        frequency: float = field(init=False)

        def __post_init__(self):
            self.frequency = self.stiffness**0.5

    with pytest.raises(TypeError, match="derived values must be properties"):
        pb.grad(lambda spring: spring.frequency)(Spring(4.0))


def test_one_whose_array_is_asked_its_type_is_an_object():
    f = pb.jit(lambda s, x: x * s.position if isinstance(s.position, np.ndarray) else x)
    assert f(State(X, 0.0), X).tolist() == [25, 49]


def test_objects_that_refer_to_each_other_are_passed_on():
    model = Model([], 2.0)
    model.lines += [model, model]
    f = pb.grad(lambda x, m: (x * m.scale, m), has_aux=True)
    for slope, same in (f(1.0, model), pb.jit(f)(1.0, model)):
        assert slope == 2 and same is model
