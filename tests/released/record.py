"""Writes down what a release offers and stores, for the tests in this folder.

Run it once for each release, with that release installed, and never edit what it wrote:

    cd tests && python -m released.record
"""

import base64
import io
import json
import pickle
from pathlib import Path

import pullback as pb
from released import stored, surface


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


def write(path, rows):
    path.write_text("".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows))


if __name__ == "__main__":
    folder = Path(__file__).with_name(pb.__version__)
    folder.mkdir()
    write(folder / "names.jsonl", surface.describe())
    write(folder / "pickles.jsonl", pickles())
