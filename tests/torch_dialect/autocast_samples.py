"""Compares autocast on the CPU with PyTorch's, on its table of sample inputs.

    python -m torch_dialect.autocast_samples [names or prefixes]        # run it in tests/

Results must have PyTorch's dtypes, and its values to within bfloat16's precision.
"""

import itertools
import sys
import warnings

import torch
from torch_dialect.known_differences import RANDOM
from torch_dialect.op_samples import _copied, _flat, function_for, offered

import pullback.torch as ours


def _results(library, function, sample, enabled):
    first, args, kwargs = _copied((sample.input, sample.args, sample.kwargs), library, [])
    with library.autocast("cpu", enabled=enabled), warnings.catch_warnings(action="ignore"):
        return [x for x in _flat(function(first, *args, **kwargs)) if library.is_tensor(x)]


def _difference(op, sample, enabled):
    """What differs, if PyTorch takes the sample and Pullback does not refuse it by name."""
    try:
        wanted = _results(torch, op.op, sample, enabled)
    except Exception:
        return None
    try:
        got = _results(ours, function_for(op), sample, enabled)
    except Exception as error:
        return None if isinstance(error, NotImplementedError) else f"raises {error!r}"
    dtypes = [[str(x.dtype) for x in results] for results in (got, wanted)]
    if dtypes[0] != dtypes[1]:
        return f"gives {dtypes[0]}, not {dtypes[1]}"
    if not got or got[0].is_complex() or op.name in RANDOM:
        return None
    a, b = (torch.tensor(x[0].detach().double().numpy()) for x in (got, wanted))
    return f"is off by {(a - b).norm():.2}" if (a - b).norm() > 0.03 * b.norm() + 0.02 else None


def differences(op, limit=4):
    """A line for each of the op's first samples on which only autocast makes a difference."""
    for dtype in (torch.float32, torch.bfloat16):
        torch.manual_seed(0)
        try:
            samples = list(itertools.islice(op.sample_inputs("cpu", dtype), limit))
        except Exception:  # the table has no samples of this dtype
            continue
        for sample in samples:
            if (found := _difference(op, sample, True)) and not _difference(op, sample, False):
                yield f"{op.name} of {dtype} {found}"


if __name__ == "__main__":
    lines = dict.fromkeys(line for op in offered(sys.argv[1:]) for line in differences(op))
    print(*lines, sep="\n")
    sys.exit(bool(lines))
