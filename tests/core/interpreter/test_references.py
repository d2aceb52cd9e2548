"""Memory is reused only where a reference count proves that nobody else holds it."""

import subprocess
import sys
import types

from pullback.core.interpreter.references import is_sole_holder


def test_any_other_reference_is_noticed():
    def ask(holder, _argument):
        return is_sole_holder(holder, "value")

    holder = types.SimpleNamespace(value=[])
    assert is_sole_holder(holder, "value")
    assert not ask(holder, holder.value)
    alias = holder.value
    assert not is_sole_holder(holder, "value")
    assert not ask(holder, alias)
    del alias
    assert is_sole_holder(holder, "value")


WITHOUT_THE_GIL = """
import sysconfig, weakref
import numpy as np, pytest

sysconfig.get_config_vars()["Py_GIL_DISABLED"] = 1
import pullback as pb

w = pb.Tensor(np.ones(1 << 15), requires_grad=True)

@pb.jit
def step():
    w.grad = None
    (w * w).sum().backward()
    with pb.no_grad():
        w.data -= 0.25 * w.grad
    return w.detach() + 1

result = step()
for power in range(2, 6):
    old = [weakref.ref(x._value) for x in (w, w.grad, result)]
    del result
    result = step()
    assert not any(x._value is ref() for x in (w, w.grad, result) for ref in old)
    assert (result.numpy() == 1 + 0.5**power).all()

total = np.zeros(1)
with pytest.raises(pb.GradientError):
    total += w[:1]
"""


def test_nothing_is_reused_where_counts_cannot_be_trusted():
    subprocess.run([sys.executable, "-c", WITHOUT_THE_GIL], check=True)
