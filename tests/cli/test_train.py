import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig

import numpy as np
import pytest
from typer.testing import CliRunner

import pullback as pb
from pullback.cli import app, plot, training
from support.idx_files import NAMES, encode, small_set, write_set

COMMAND = [sys.executable, "-m", "pullback", "train"]


def train(*options):
    return CliRunner().invoke(app, ["train", *map(str, options)], catch_exceptions=False)


def epochs_of(stdout):
    return [json.loads(line) for line in stdout.splitlines()]


def scores(stdout):
    return [(row["epoch"], row["loss"], row["test_accuracy"]) for row in epochs_of(stdout)]


def weights(path):
    return {name: w.numpy() for name, w in pb.load(path)["model"].items()}


def assert_same_bits(path, other):
    np.testing.assert_equal(weights(path), weights(other))
    losses = [[row["loss"] for row in pb.load(file)["history"]] for file in (path, other)]
    assert losses[0] == losses[1]


def assert_refused(result, message):
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr and result.stderr.count("\n") == 1


@pytest.fixture
def small(tmp_path):
    """Options for four steps an epoch, the last one short, on 16×16 images."""
    return ["--data", write_set(tmp_path / "data", small_set(side=16)), "--batch-size", 16]


def test_the_default_run_learns_the_sample():
    rows = epochs_of(train("--json").stdout)
    assert [row["epoch"] for row in rows] == list(range(1, 11))
    assert all(list(row) == ["epoch", "loss", "test_accuracy", "seconds"] for row in rows)
    assert rows[-1]["test_accuracy"] > 0.9 and rows[-1]["loss"] < rows[0]["loss"] / 5


@pytest.mark.shared
@pytest.mark.parametrize(
    ("model", "accuracy"), [("mlp", 0.97), pytest.param("cnn", 0.986, marks=pytest.mark.long)]
)
def test_full_mnist(shared_data, model, accuracy):
    result = train("--data", shared_data / "mnist", "--model", model, "--epochs", 5, "--json")
    assert epochs_of(result.stdout)[-1]["test_accuracy"] > accuracy


def test_people_get_a_line_an_epoch(small):
    first, second = train(*small, "--epochs", 2, "--eager").stdout.splitlines()
    assert first.startswith("Epoch 1/2  loss 2.") and "test accuracy" in second


@pytest.mark.parametrize("model", ["mlp", "cnn"])
def test_compiled_equals_eager(small, model):
    options = [*small, "--model", model, "--optimizer", "sgd", "--epochs", 2, "--json"]
    compiled, eager = (scores(train(*options, *how).stdout) for how in ([], ["--eager"]))
    np.testing.assert_allclose(compiled, eager, rtol=1e-4)


def test_each_option_changes_the_run_and_nothing_else_does(small):
    def loss(*options):
        return scores(train(*small, "--epochs", 1, "--eager", "--json", *options).stdout)[0][1]

    changes = [("--seed", 1), ("--lr", 0.01), ("--batch-size", 8), ("--model", "cnn")]
    changes += [("--optimizer", name) for name in ("adamw", "rmsprop", "sgd")]
    assert len({loss(), loss(), *(loss(*change) for change in changes)}) == 1 + len(changes)


@pytest.mark.parametrize(
    "options",
    [("--lr", "0"), ("--lr", "nan"), ("--epochs", 0), ("--batch-size", 0), ("--model", "gpt")],
)
def test_bad_options_are_named(options):
    result = train(*options)
    assert result.exit_code == 2 and options[0] in result.stderr


def test_bad_data_get_one_line(tmp_path):
    folder = tmp_path / "[bold]digits"
    assert_refused(train("--data", folder), f"{folder} is not a folder")
    write_set(folder, small_set(side=15))
    assert_refused(train("--data", folder, "--model", "cnn"), "at least 16 by 16, not 15 by 15")
    labels = folder / NAMES[1]
    labels.write_bytes(encode(np.full(50, 2**30, np.int32)))
    assert_refused(train("--data", folder), "the limit is 10,000 classes")
    labels.write_bytes(encode(np.zeros(49, np.uint8)))
    assert_refused(train("--data", folder), "has 49 labels")
    labels.write_bytes(labels.read_bytes()[:20])
    assert_refused(train("--data", folder), f"{labels} is cut short")
    labels.unlink()
    assert_refused(train("--data", folder), f"has no file {NAMES[1]}")


def test_outputs_that_cannot_be_written_are_refused_before_training(tmp_path):
    assert_refused(train("--checkpoint", tmp_path / "no" / "run"), "Cannot write")
    assert_refused(train("--plot", tmp_path / "no" / "run.png"), "Cannot write")
    assert_refused(train("--plot", tmp_path / "run.txt"), "End its name in .png")
    both = tmp_path / "run.png"
    assert_refused(train("--plot", both, "--checkpoint", both), "would overwrite the checkpoint")


def test_a_diverging_run_keeps_its_last_checkpoint(small, tmp_path):
    options = [*small, "--eager", "--optimizer", "sgd", "--checkpoint", tmp_path / "run"]
    train(*options, "--epochs", 1)
    before = (tmp_path / "run").read_bytes()
    result = train(*options, "--lr", 1e30)
    assert result.exit_code == 1 and "in epoch 2. Try a lower --lr" in result.stderr
    assert (tmp_path / "run").read_bytes() == before


@pytest.mark.parametrize(
    ("after", "number", "how"),
    [(6, signal.SIGINT, []), (4, signal.SIGINT, ["--eager"]), (1, signal.SIGTERM, ["--eager"])],
)
def test_a_stopped_run_resumes_to_the_same_bits(small, tmp_path, monkeypatch, after, number, how):
    options = [*small, *how, "--epochs", 3, "--json", "--checkpoint"]
    whole = train(*options, tmp_path / "whole", "--lr", 0.002)
    steps, taken = training.Run.steps, []

    def signalling_steps(run):
        for share in steps(run):
            taken.append(share)
            if len(taken) == after:
                signal.raise_signal(number)
            yield share

    monkeypatch.setattr(training.Run, "steps", signalling_steps)
    first = train(*options, tmp_path / "parts", "--lr", 0.002)
    assert (first.exit_code, len(taken)) == (128 + number, after)
    second = train(*options, tmp_path / "parts")
    assert (second.exit_code, len(taken)) == (0, 12)
    assert scores(first.stdout + second.stdout) == scores(whole.stdout)
    assert_same_bits(tmp_path / "whole", tmp_path / "parts")


def test_the_checkpoint_of_another_run_is_left_alone(small, tmp_path):
    path = tmp_path / "run"

    def refused(message, *options):
        before = path.read_bytes()
        assert_refused(train(*small, "--checkpoint", path, *options), message)
        assert path.read_bytes() == before

    train(*small, "--eager", "--epochs", 1, "--checkpoint", path)
    refused("--model mlp, not cnn", "--model", "cnn")
    refused("--optimizer adam, not sgd", "--optimizer", "sgd")
    refused("--batch-size 16, not 8", "--batch-size", 8)
    refused("--seed 0, not 1", "--seed", 1)
    refused("--data (50 images", "--data", "sample")
    pb.save({**pb.load(path), "model": {}}, path)
    refused("is damaged")
    path.write_bytes(path.read_bytes()[:100])
    refused("cut short")
    pb.save({"weight": np.ones(3)}, path)
    refused("was not written by `pullback train`")


def test_a_finished_run_is_plotted_without_training(small, tmp_path):
    options = [*small, "--eager", "--epochs", 1, "--checkpoint", tmp_path / "run"]
    train(*options)
    result = train(*options, "--plot", tmp_path / "run.png")
    assert (result.exit_code, result.stdout) == (0, "")
    assert (tmp_path / "run.png").read_bytes().startswith(b"\x89PNG")


def test_the_plot_counts_confusions_and_orders_mistakes():
    history = [{"epoch": 1, "loss": 0.5, "test_accuracy": 0.5}]
    labels = np.array([0, 0, 1, 2])
    logits = np.log([[0.8, 0.1, 0.1], [0.3, 0.6, 0.1], [0.1, 0.8, 0.1], [0.9, 0.05, 0.05]])
    axes = plot.figure(history, np.zeros((4, 2, 2), np.uint8), labels, logits).axes
    assert axes[2].images[0].get_array().tolist() == [[1, 1, 0], [0, 1, 0], [1, 0, 0]]
    titles = [cell.get_title() for cell in axes[3:] if cell.images]
    assert titles == ["true 2\nsaid 0 (90%)", "true 0\nsaid 1 (60%)"]


def launch(*options, ranks=1):
    """Starts the real command, in a process group of its own."""
    mpiexec = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or "mpiexec"
    launcher = [mpiexec, "-n", str(ranks)] if ranks > 1 else []
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
    command = [*launcher, *COMMAND, *map(str, options)]
    return subprocess.Popen(command, text=True, start_new_session=True, **pipes)


def finish(process):
    try:
        stdout, stderr = process.communicate(timeout=200)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        raise
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


@pytest.mark.slow
@pytest.mark.parametrize(("number", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_real_process_is_stopped_and_resumes(tmp_path, number, status):
    options = ["--json", "--checkpoint", tmp_path / "parts", "--epochs"]
    process = launch(*options, 1000)
    process.stdout.readline()
    process.send_signal(number)
    assert finish(process).returncode == status
    epochs = len(pb.load(tmp_path / "parts")["history"]) + 2
    assert finish(launch(*options, epochs)).returncode == 0
    train("--checkpoint", tmp_path / "whole", "--epochs", epochs)
    assert_same_bits(tmp_path / "whole", tmp_path / "parts")


@pytest.mark.mpi
def test_ranks_match_one_process_and_resume_on_another_number(small, tmp_path):
    options = [*small, "--optimizer", "sgd", "--json", "--checkpoint"]
    alone = train(*options, tmp_path / "alone", "--epochs", 4)
    two = finish(launch(*options, tmp_path / "job", "--epochs", 2, ranks=2))
    three = finish(launch(*options, tmp_path / "job", "--epochs", 4, ranks=3))
    assert (two.returncode, three.returncode, three.stderr.count("Resuming")) == (0, 0, 1)
    np.testing.assert_allclose(scores(two.stdout + three.stdout), scores(alone.stdout), rtol=1e-4)
    expected = weights(tmp_path / "alone")
    for name, w in weights(tmp_path / "job").items():
        np.testing.assert_allclose(w, expected[name], atol=1e-5)


@pytest.mark.mpi
def test_ctrl_c_stops_all_ranks_at_one_step(small, tmp_path):
    job = launch(*small, "--json", "--epochs", 10_000, "--checkpoint", tmp_path / "job", ranks=2)
    job.stdout.readline()
    job.send_signal(signal.SIGINT)
    assert finish(job).stderr.count("Stopped. Run again") == 1
    assert pb.load(tmp_path / "job")["epoch"]["images"] > 0


@pytest.mark.mpi
def test_ranks_report_a_common_error_once(tmp_path):
    job = finish(launch("--data", tmp_path / "absent", ranks=2))
    assert job.returncode != 0 and job.stderr.count("is not a folder") == 1
