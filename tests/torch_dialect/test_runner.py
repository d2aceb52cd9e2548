"""`python -m pullback.torch` runs a program as `python` does, with another `torch`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pullback as pb

RUNNER = ["-m", "pullback.torch"]
PROGRAMS = Path(__file__).with_name("programs")

SCRIPT = """
import multiprocessing, sys

def child():
    import torch.nn
    print(torch.nn.__name__, flush=True)

if __name__ == "__main__":
    import helper
    print(sys.argv, sys.path[0], __file__, __spec__, sys.modules["__main__"].child is child)
    if hasattr(helper, "torch"):
        x = helper.torch.tensor([-1.0, 2.0])
        print(helper.F.relu(x), helper.Dataset.__module__, flush=True)
        multiprocessing.get_context("spawn").Process(target=child).start()
    helper.fail()
"""
HELPER = """
import os
if "WITH_TORCH" in os.environ:
    import torch
    import torch.nn.functional as F
    from torch.utils.data import Dataset

def fail():
    raise KeyError("lost")
"""


def python(folder, *arguments, launcher=(), **variables):
    environment = {**os.environ, "PYTHONPATH": str(Path(pb.__file__).parents[1]), **variables}
    command = [*launcher, sys.executable, *arguments]
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=200
    )
    return done.returncode, done.stdout.splitlines(), done.stderr


def test_a_script_its_imports_and_its_children_get_the_dialect_and_nothing_else_changes(tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "script.py").write_text(SCRIPT)
    (tmp_path / "code" / "helper.py").write_text(HELPER)
    arguments = ["code/script.py", "-m", "two words", "--help"]
    status, lines, errors = python(tmp_path, *arguments)
    lines += ["tensor([0., 2.]) pullback.data.indexable", "pullback.torch.nn"]
    assert python(tmp_path, *RUNNER, *arguments, WITH_TORCH="1") == (status, lines, errors)


@pytest.mark.parametrize(
    ("source", "status", "message"),
    [
        ("import sys, torch; sys.exit(len(sys.argv) + (__name__ == '__main__'))", 3, ""),
        ("from torchvision import datasets", 1, "torchvision is not supported by pullback.torch"),
        pytest.param("import torch.ao.nn", 1, "torch.ao is not supported", marks=pytest.mark.slow),
        pytest.param("def (", 1, "SyntaxError", marks=pytest.mark.slow),
    ],
)
def test_a_module_ends_with_its_status_or_a_clear_message(tmp_path, source, status, message):
    (tmp_path / "program.py").write_text(source)
    got, _, errors = python(tmp_path, *RUNNER, "-m", "program", "argument")
    assert got == status and message in errors and "runpy" not in errors


@pytest.mark.slow
def test_a_training_script_saves_and_resumes(tmp_path):
    command = [*RUNNER, PROGRAMS / "train.py", "vae", "--epochs"]
    status, first, errors = python(tmp_path, *command, "1")
    assert (status, errors) == (0, "")
    later = python(tmp_path, *command, "4")[1]
    assert [line.split(":")[0] for line in first + later] == [f"vae epoch {i}" for i in range(4)]
    assert float(later[-1].split()[-1]) < float(first[0].split()[-1])


RANKS = """
import os, torch, torch.distributed as dist
from torch.utils.data.distributed import DistributedSampler

dist.init_process_group("gloo", rank=int(os.environ["RANK"]), world_size=2)
rank = dist.get_rank()
x, y, z = (torch.tensor([2.0, 3.0]) + rank for _ in range(3))
rows, names, message = [torch.empty(2), torch.empty(2)], [None, None], [f"from {rank}"]
dist.all_gather(rows, x)
dist.all_reduce(x), dist.reduce(y, 1, dist.ReduceOp.PRODUCT), dist.broadcast(z, 1)
dist.all_gather_object(names, list(DistributedSampler(range(4), shuffle=False)))
dist.broadcast_object_list(message)
assert torch.stack([*rows, x, z]).tolist() == [[2, 3], [3, 4], [5, 7], [3, 4]]
assert y.tolist() == [[2, 3], [6, 12]][rank] and os.environ["LOCAL_RANK"] == str(rank)
assert names == [[0, 2], [1, 3]] and message == ["from 0"]
dist.destroy_process_group()
"""


@pytest.mark.mpi
def test_ranks_exchange_tensors_in_place(tmp_path):
    (tmp_path / "ranks.py").write_text(RANKS)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    launcher = [shutil.which("mpiexec", path=path), "-n", "2"]
    status, _, errors = python(tmp_path, *RUNNER, "ranks.py", launcher=launcher)
    assert status == 0, errors
