"""Writes down what a release offers and stores, for the tests in this folder.

Run it once for each release, with its checkout installed as editable, and never edit what it wrote:

    cd tests && python -m released.record
"""

import base64
import io
import json
import pickle
import re
import shutil
import tempfile
from pathlib import Path

from typer.testing import CliRunner

import pullback as pb
from pullback.cli import app
from released import stored, surface
from support.idx_files import small_set, write_set

_PAGES = ("checkpoints", "compiling", "from-pytorch", "numpy", "scipy", "training", "transforms")


class Pickler(pickle.Pickler):
    def reducer_override(self, thing):
        """A graph node knows the line that made it. Its folder means nothing on another machine."""
        if type(thing).__name__ == "Line":
            return type(thing), (Path(thing.file).name, thing.number)
        return NotImplemented


def pickles():
    for name, (make, _) in stored.CASES.items():
        pb.manual_seed(0)
        Pickler(file := io.BytesIO(), protocol=4).dump(make())
        data = file.getvalue()
        yield [name, base64.b64encode(data).decode(), stored.outcome(name, pickle.loads(data))]


def manual():
    """The Python blocks of the pages that show the most of the library, each page as a script."""
    root = Path(pb.__file__).parents[2]
    for page in ("README.md", *(f"docs/{name}.md" for name in _PAGES)):
        yield [
            page,
            "".join(re.findall(r"^```python\n(.*?)^```", (root / page).read_text(), re.M | re.S)),
        ]


def training(folder):
    """Keeps a checkpoint after one epoch, and the losses of the next two."""
    with tempfile.TemporaryDirectory() as scratch:
        data, path = write_set(Path(scratch), small_set(side=16)), f"{scratch}/run.safetensors"
        options = [*stored.TRAINING, "--data", str(data), "--checkpoint", path, "--epochs"]
        CliRunner().invoke(app, [*options, "1"])
        shutil.copy(path, folder)
        lines = CliRunner().invoke(app, [*options, "3"]).stdout.splitlines()
    (folder / "losses.json").write_text(json.dumps([json.loads(x)["loss"] for x in lines]))


def write(path, rows):
    path.write_text("".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows))


if __name__ == "__main__":
    folder = Path(__file__).with_name(pb.__version__)
    folder.mkdir()
    write(folder / "names.jsonl", surface.describe())
    write(folder / "pickles.jsonl", pickles())
    write(folder / "manual.jsonl", manual())
    training(folder)
