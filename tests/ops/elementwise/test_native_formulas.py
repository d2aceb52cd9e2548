"""An op declares all that the compiler needs to know of it."""

import numpy as np
import pytest

import pullback as pb
from pullback.compiler.cpu import elementwise
from pullback.compiler.lowering.rules import RULES
from pullback.core import native
from pullback.core.dispatch import FUNCTIONS
from pullback.core.primitive import PRIMITIVES
from pullback.ops.elementwise.family import unary


@pytest.fixture
def softsign():
    yield unary(
        "softsign_of_a_test",
        lambda x: x / (1 + np.abs(x)),
        lambda x, out: (1 - np.abs(out)) ** 2,
        native=native.on_floats(lambda m, x: x / (m.fabs(x) + 1)),
        cost=native.DIVISION,
    )
    del PRIMITIVES["softsign_of_a_test"], FUNCTIONS["softsign_of_a_test"]


def test_one_definition_makes_an_op_native(softsign):
    x = np.linspace(-3, 3, 37)
    step = pb.jit(pb.value_and_grad(lambda x: softsign(2 * x).sum()))
    value, slope = step(x)
    np.testing.assert_allclose(value, np.sum(2 * x / (1 + 2 * abs(x))), atol=1e-12)
    np.testing.assert_allclose(slope, 2 / (1 + 2 * abs(x)) ** 2)
    assert "Fell back to NumPy: nothing" in step.explain()


def test_other_dtypes_fall_back_to_the_evaluation(softsign):
    compiled = pb.jit(softsign)
    np.testing.assert_allclose(compiled(np.array([3 + 4j])), [0.5 + 4j / 6])
    assert "softsign_of_a_test at" in compiled.explain()


def test_the_back_end_supplies_every_function_of_math():
    assert sorted(vars(elementwise.MATH)) == sorted(native.MATH_NAMES)
    with pytest.raises(ValueError, match="no function named 'gamma'"):
        native.on_floats("gamma")


def test_every_lowering_that_a_primitive_names_exists():
    named = {primitive.lowering for primitive in PRIMITIVES.values()}
    control = {"scan", "cond", "while", "push", "pop", "check"}
    assert named - {None, "elementwise", "contract"} - control == set(RULES)
