import pytest

from fuzz import fuzzer


@pytest.mark.parametrize("first", range(0, 300, 20))
def test_compiled_eager_numpy_and_differences_agree(first):
    for seed in range(first, first + 20):
        fuzzer.check(seed)
