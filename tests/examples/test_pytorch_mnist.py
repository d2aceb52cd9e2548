import re
import sys

import pytest

import pullback as pb


def accuracy(source, arguments, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["pytorch_mnist.py", "--epochs", "1", *arguments])
    exec(source, {"__name__": "__main__"})
    return float(capsys.readouterr().out.split()[-1])


@pytest.fixture
def source(repo_root):
    return (repo_root / "examples" / "pytorch_mnist.py").read_text()


def test_it_learns_and_saves(source, tmp_path, monkeypatch, capsys):
    path = tmp_path / "weights.pt"
    assert accuracy(source, ["--save", str(path)], monkeypatch, capsys) > 0.8
    assert pb.load(path)["fc2.weight"].shape == (10, 64)


@pytest.mark.peers
def test_it_is_a_pytorch_script(source, monkeypatch, capsys):
    pytest.importorskip("torch")
    source, changes = re.subn(r"pullback\.torch(?=.*# changed)", "torch", source)
    assert changes == 3
    assert accuracy(source, [], monkeypatch, capsys) > 0.8
