"""A slice of the comparison with PyTorch's table of samples. `op_samples` runs all of it."""

import subprocess
import sys
import zlib

import pytest

pytestmark = pytest.mark.peers


def compare_a_slice():
    import torch
    from torch_dialect import op_samples  # PyTorch's table takes seconds to load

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
    assert not different, "\n".join(different)
    return same


def test_the_ops_agree_with_pytorch_on_its_samples(repo_root):
    """In a process of its own, since late in a long run of tests it takes five times as long."""
    pytest.importorskip("torch")
    script = "from torch_dialect.test_op_samples import compare_a_slice as f; print(f())"
    output = subprocess.check_output([sys.executable, "-c", script], cwd=repo_root / "tests")
    assert int(output.split()[-1]) > 4000
