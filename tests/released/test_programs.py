"""The programs in a release's manual still run, and a run that it stopped still resumes."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from pullback.cli import app
from released.stored import TRAINING
from support.idx_files import small_set, write_set

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/manual.jsonl"))
PROGRAMS = {
    f"{release.name} {page}": script
    for release in RELEASES
    for page, script in map(json.loads, (release / "manual.jsonl").read_text().splitlines())
}


@pytest.mark.slow
@pytest.mark.parametrize("page", PROGRAMS)
def test_a_page_of_its_manual_runs(page, tmp_path):
    (tmp_path / "page.py").write_text(PROGRAMS[page], encoding="utf-8")
    run = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_its_checkpoint_resumes_to_the_losses_that_it_reached(release, tmp_path):
    shutil.copy(release / "run.safetensors", tmp_path)
    data = write_set(tmp_path / "data", small_set(side=16))
    options = [*TRAINING, "--data", data, "--checkpoint", tmp_path / "run.safetensors"]
    result = CliRunner().invoke(app, [*map(str, options), "--epochs", "3"])
    losses = [json.loads(line)["loss"] for line in result.stdout.splitlines()]
    np.testing.assert_allclose(losses, json.loads((release / "losses.json").read_text()), 1e-4)
