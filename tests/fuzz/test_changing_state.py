import os

import pytest

from fuzz import changing_state
from fuzz.changing_state import Outcome
from fuzz.state_programs import Program, Step


@pytest.mark.parametrize("first", range(0, 300, 50))
def test_compiled_follows_changing_state(first):
    checks = [changing_state.check(seed) for seed in range(first, first + 50)]
    reports = [report for outcome, report in checks if outcome.is_failure]
    if reports:
        pytest.fail("\n".join(reports), pytrace=False)


@pytest.mark.parametrize(
    ("result", "change", "may_be_refused", "outcome"),
    [
        ("x * k", "", False, Outcome.AGREED),
        ("x * k", "k = 3", False, Outcome.RECOMPILED),
        ("x * (k if isinstance(x, np.ndarray) else 2.0)", "", False, Outcome.DIFFERENT),
        ("x * (k if isinstance(x, np.ndarray) else 3)", "", False, Outcome.DIFFERENT),
        ("x * x.item()", "", False, Outcome.RAISED),
        ("x * x.item()", "", True, Outcome.REFUSED),
        ("x", "os.environ['FUZZ_MODE'] = '2'", False, Outcome.AGREED),
    ],
)
def test_each_outcome_is_recognised(result, change, may_be_refused, outcome):
    source = f"import os, numpy as np\nk = 2\ndef f(x):\n    return {result}\nx = np.array([1])"
    steps = [Step("", "compiled(x)", True), Step(change, "compiled(x)", False)]
    environment = dict(os.environ)
    assert changing_state.judge(Program(source, steps, may_be_refused, []))[0] is outcome
    assert os.environ == environment
