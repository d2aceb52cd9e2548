"""Compares autocast on the CPU with PyTorch's, on its table of sample inputs.

    python -m torch_dialect.autocast_samples [names or prefixes]        # run it in tests/

Results must have PyTorch's dtypes, and its values to within bfloat16's precision.
"""

import itertools
import sys
import warnings

import torch

import pullback.torch as ours
from torch_dialect.known_differences import RANDOM
from torch_dialect.op_samples import _copied, _flat, function_for, offered


def _results(library, function, sample):
    first, args, kwargs = _copied((sample.input, sample.args, sample.kwargs), library, [])
    with library.autocast("cpu"), warnings.catch_warnings(action="ignore"):
        return [x for x in _flat(function(first, *args, **kwargs)) if library.is_tensor(x)]


def differences(op, limit=4):
    """A line for each of the op's first samples that PyTorch takes, and gives another result for."""
    for dtype in (torch.float32, torch.bfloat16):
        torch.manual_seed(0)
        try:
            samples = list(itertools.islice(op.sample_inputs("cpu", dtype), limit))
        except Exception:  # the table has no samples of this dtype
            continue
        for sample in samples:
            try:
                wanted = _results(torch, op.op, sample)
            except Exception:
                continue
            try:
                got = _results(ours, function_for(op), sample)
            except NotImplementedError:
                continue
            except Exception as error:
                yield f"{op.name} of {dtype} raises {error!r}"
                continue
            dtypes = [[str(x.dtype) for x in results] for results in (got, wanted)]
            if dtypes[0] != dtypes[1]:
                yield f"{op.name} of {dtype} gives {dtypes[0]}, not {dtypes[1]}"
            elif op.name not in RANDOM and dtype is torch.float32 and "bfloat16" in str(dtypes):
                a, b = (torch.tensor(x[0].detach().float().numpy()) for x in (got, wanted))
                if (a - b).norm() > 0.03 * b.norm():
                    yield f"{op.name} of {dtype} is off by {(a - b).norm() / b.norm():.1%}"


if __name__ == "__main__":
    lines = dict.fromkeys(line for op in offered(sys.argv[1:]) for line in differences(op))
    print(*lines, sep="\n")
    sys.exit(bool(lines))
