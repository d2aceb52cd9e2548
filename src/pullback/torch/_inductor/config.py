"""Programs set options here that tune PyTorch's code generator. They change nothing."""

from types import SimpleNamespace

cpp, triton = SimpleNamespace(), SimpleNamespace()
