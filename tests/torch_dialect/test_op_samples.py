"""A slice of the comparison with PyTorch's table of samples. `op_samples` runs all of it."""

import functools
import zlib

import pytest

pytestmark = pytest.mark.peers


def test_the_ops_agree_with_pytorch_on_its_samples(request):
    torch = pytest.importorskip("torch")
    from torch_dialect import op_samples  # PyTorch's table takes seconds to load

    request.addfinalizer(functools.partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(1)  # its idle threads spin, which slows tests that run side by side
    rows = op_samples.offered()
    assert len({op.name for op in rows}) >= 400
    different, same = [], 0
    for op in rows:
        if not op.name.startswith("nn.functional."):  # `nn_samples` has those
            other = op_samples.DTYPES[1 + zlib.crc32(op.name.encode()) % 4]
            counts, lines = op_samples.check_op(op, ("float32", other), limit=3)
            different += [f"{op.name}: {line}" for kind, line in lines if kind == "different"]
            same += counts["same"]
    assert different == []
    assert same > 4000
