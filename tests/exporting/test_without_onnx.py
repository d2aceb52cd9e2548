"""What an export says where the onnx package is absent."""

import sys

import numpy as np
import pytest

import pullback as pb


def test_the_error_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"pullback\[onnx\]"):
        pb.onnx.export(pb.tanh, (np.ones(2),), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
