"""The wrappers for several processes. Run as a program, this file is one of the ranks."""

import copy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pullback as pb
from pullback import nn, optim

X = np.sin(np.arange(24.0)).reshape(8, 3)


def trained(model, x, run=lambda f: f):
    optimizer = optim.SGD(model.parameters(), lr=0.1, weight_decay=0.1)

    @run
    def step(x):
        optimizer.zero_grad()
        pb.sin(model(x)).mean().backward()
        optimizer.step()

    step(x), step(x)
    return pb.concatenate(list(model.state_dict().values()), None).numpy()


def check_against_one_process(*runs):
    def build(seed):
        pb.manual_seed(seed)
        model = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2), nn.Linear(2, 1)).double()
        model[0].unused = nn.Parameter(1.0)
        return model

    for run in runs:
        own = nn.SyncBatchNorm.convert_sync_batchnorm(build(pb.distributed.rank()))
        model = nn.parallel.DistributedDataParallel(own)
        found = trained(model, pb.distributed.shard(X), run)
        np.testing.assert_allclose(found, trained(build(0), X), atol=1e-12)


def test_one_process_calls_the_module():
    check_against_one_process(lambda f: f)
    model = nn.DataParallel(layer := nn.Linear(3, 1))
    assert list(model.state_dict()) == ["module.weight", "module.bias"]
    assert copy.deepcopy(model)(X).tolist() == layer(X).tolist()


@pytest.mark.mpi
def test_two_ranks_train_as_one_process_does():
    launcher = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    command = [launcher, "-n", "2", sys.executable, __file__]
    job = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert job.returncode == 0, job.stderr


if __name__ == "__main__":
    check_against_one_process(lambda f: f, pb.jit)
