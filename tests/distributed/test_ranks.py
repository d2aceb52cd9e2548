"""Real MPI ranks. The programs, with most of the assertions, are in `ranks.py`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pullback as pb

PROGRAMS = Path(__file__).with_name("ranks.py")


def launch(ranks, program, folder):
    places = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    launcher = [shutil.which("mpiexec", path=places), "-n", str(ranks)] if ranks > 1 else []
    assert None not in launcher, "mpiexec is missing: pip install mpich"
    command = [*launcher, sys.executable, PROGRAMS, program, folder]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as job:
        try:
            out, errors = job.communicate(timeout=180)
        finally:
            job.terminate()  # the launcher passes this on to any rank that is left
    return job.returncode, out, errors


def succeed(*arguments):
    status, out, errors = launch(*arguments)
    assert status == 0, errors
    return out


@pytest.mark.mpi
@pytest.mark.parametrize("ranks", [2, 3])
def test_collectives_and_their_derivatives(ranks, tmp_path):
    assert succeed(ranks, "collectives", tmp_path) == ""


@pytest.mark.mpi
@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks_match_one_process_and_only_the_first_prints_and_saves(ranks, tmp_path):
    assert succeed(ranks, "training", tmp_path) == "finished\n"
    assert os.listdir(tmp_path) == ["saved by 0"]


@pytest.mark.mpi
@pytest.mark.parametrize("ranks", [2, 3])
def test_batch_norm_sees_the_whole_batch(ranks, tmp_path):
    assert succeed(ranks, "batch_norm", tmp_path) == ""


@pytest.mark.mpi
@pytest.mark.parametrize(
    ("program", "messages"),
    [
        ("raises", ["Rank 1 of 2 failed", "Traceback", "only here"]),
        ("raises_before_mpi_starts", ["only here"]),
        ("exits", ["is at its exit"]),
    ],
)
def test_one_ranks_failure_ends_the_job(program, messages, tmp_path):
    status, _, errors = launch(2, program, tmp_path)
    assert status != 0
    assert all(message in errors for message in messages), errors


@pytest.mark.mpi
def test_a_killed_job_resumes_on_another_number_of_ranks(tmp_path):
    alone = tmp_path / "alone"
    alone.mkdir()
    succeed(1, "resumable", alone)
    assert launch(2, "killed", tmp_path)[0] != 0
    assert pb.load(tmp_path / "state")["steps"] in (3, 4)
    succeed(3, "resumable", tmp_path)
    ours, expected = (pb.load(folder / "state")["model"] for folder in (tmp_path, alone))
    for name, value in expected.items():
        np.testing.assert_allclose(ours[name], value, 1e-10)


def run_without_mpi(code, **environment):
    script = f"import sys; sys.modules['mpi4py'] = None; import pullback.distributed as d; {code}"
    command, environment = [sys.executable, "-c", script], {**os.environ, **environment}
    return subprocess.run(command, capture_output=True, text=True, env=environment)


def test_one_process_needs_no_mpi():
    code = "d.barrier(); print(d.rank(), d.world_size(), d.all_gather(2), d.data_parallel(abs)(-3))"
    assert run_without_mpi(code).stdout == "0 1 Tensor([2]) 3\n"


def test_ranks_without_mpi_do_not_each_train_alone():
    assert "pip install 'pullback[mpi]'" in run_without_mpi("d.rank()", PMI_SIZE="2").stderr
