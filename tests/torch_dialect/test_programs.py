"""Whole programs, each one source for both libraries, give PyTorch's losses and gradients."""

import functools
import re
import sys
import types
from pathlib import Path

import numpy as np
import pytest

import pullback.torch as ours

FOLDER = Path(__file__).with_name("programs")
NAMES = sorted(path.stem for path in FOLDER.glob("*.py") if path.stem != "train")

pytestmark = [pytest.mark.peers, pytest.mark.filterwarnings("ignore::FutureWarning")]


def load(name, package):
    """The program as a module, with only its imports changed. PyTorch stays usable beside it."""
    path = FOLDER / f"{name}.py"
    source = re.sub(r"(?m)^import torch$", f"import {package} as torch", path.read_text())
    source = re.sub(r"(?m)^(import|from) torch\b", rf"\1 {package}", source)
    module = types.ModuleType(f"{name}_on_{package.replace('.', '_')}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    exec(compile(source, path, "exec"), vars(module))
    return module


def numbers(tensor):
    return None if tensor is None else tensor.detach().numpy().copy()


def run(program, model, step, batches):
    """All that is compared, by name."""
    seen = {}
    for i, batch in enumerate(batches):
        seen[f"loss {i}"] = numbers(step(*batch))
        seen |= {f"gradient {i} {k}": numbers(p.grad) for k, p in model.named_parameters()}
    seen |= {f"buffer {name}": numbers(x) for name, x in model.named_buffers()}
    if hasattr(program, "evaluate"):
        results = program.evaluate(model.eval(), batches[0])
        seen |= {f"result {i}": numbers(x) for i, x in enumerate(results)}
    return seen


@functools.cache
def on_pytorch(name):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    program = load(name, "torch")
    model, step, batches = program.setup(torch.device("cpu"))
    weights = {key: numbers(x) for key, x in model.state_dict().items()}
    return weights, [[*map(numbers, x)] for x in batches], run(program, model, step, batches)


@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
@pytest.mark.parametrize("name", NAMES)
def test_a_program_gives_pytorchs_numbers(name, compiled):
    weights, batches, expected = on_pytorch(name)
    program = load(name, "pullback.torch")
    model, step, own_batches = program.setup(ours.device("cpu"))
    assert list(model.state_dict()) == list(weights)
    model.load_state_dict({key: ours.from_numpy(x) for key, x in weights.items()})
    batches = [[*map(ours.from_numpy, batch)] for batch in batches]
    kinds = [[[(x.size(), x.dtype) for x in b] for b in given] for given in (own_batches, batches)]
    assert kinds[0] == kinds[1]
    seen = run(program, model, ours.compile(step) if compiled else step, batches)
    assert list(seen) == list(expected)
    for key, wanted in expected.items():
        if wanted is None:
            assert seen[key] is None, key
        else:
            floor = 2e-6 + 2e-4 * np.abs(wanted).max(initial=0)
            np.testing.assert_allclose(seen[key], wanted, 0, floor, err_msg=key, strict=True)
