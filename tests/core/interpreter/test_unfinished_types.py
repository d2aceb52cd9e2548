import subprocess
import sys

SCRIPT = """
import collections.abc, numpy as np, pullback as pb

def double(x):
    for iterator in double.__code__.co_positions(), double.__code__.co_lines():
        assert not issubclass(type(iterator), collections.abc.Mapping)
    return 2 * x

print(pb.vmap(double)(np.arange(3)).tolist())
"""


def test_a_followed_stack_may_hold_the_iterators_of_a_code_object():
    """In a new process, since anything that looks at their types finishes them."""
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], text=True) == "[0, 2, 4]\n"
