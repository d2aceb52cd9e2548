import pytest
from numpy.testing import assert_allclose

from benchmarks import solvers_sparse

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("workload", [solvers_sparse.sparse_product, solvers_sparse.poisson])
def test_both_libraries_agree(workload):
    ours, peer = workload("pullback", small=True), workload("peer", small=True)
    for _ in range(2):
        assert_allclose(ours(), peer(), rtol=1e-9)


def test_the_jacobian_is_right_and_has_six_entries_in_each_row():
    assert solvers_sparse.sparse_jacobian_error(small=True) < 1e-12
    ours, peer = (solvers_sparse.sparse_jacobian(x, small=True)() for x in ("pullback", "peer"))
    assert ours.size == 6 * peer.size
