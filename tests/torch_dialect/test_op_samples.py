"""A slice of the comparison with PyTorch's table of samples. `op_samples` runs all of it."""

import zlib

import pytest

pytestmark = pytest.mark.peers


def test_the_ops_agree_with_pytorch_on_its_samples():
    from torch_dialect import op_samples  # PyTorch's table takes seconds to load

    rows = op_samples.offered()
    assert len({op.name for op in rows}) >= 400
    different, same = [], 0
    for op in rows:
        if not op.name.startswith("nn.functional."):  # `nn_samples` has those
            other = op_samples.DTYPES[1 + zlib.crc32(op.name.encode()) % 4]
            counts, lines = op_samples.check_op(op, ("float32", other), limit=4)
            different += [f"{op.name}: {line}" for kind, line in lines if kind == "different"]
            same += counts["same"]
    assert different == []
    assert same > 4500
