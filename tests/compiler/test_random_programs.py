import pytest
import random_programs


@pytest.mark.parametrize("first", range(0, 200, 20))
def test_compiled_eager_numpy_and_differences_agree(first):
    for seed in range(first, first + 20):
        random_programs.check(seed)
