"""The scenes give what they say, here and in PyTorch."""

import importlib

import pytest
from torch_dialect.scenes import SCENES


def plain(value):
    if isinstance(value, list | tuple):
        return [plain(x) for x in value]
    return value.tolist() if hasattr(value, "tolist") else value


@pytest.mark.parametrize(
    "library", ["pullback.torch", pytest.param("torch", marks=pytest.mark.peers)]
)
@pytest.mark.parametrize("name", SCENES)
def test_scene(name, library):
    for got, expected in SCENES[name](importlib.import_module(library)):
        assert plain(got) == plain(expected)
