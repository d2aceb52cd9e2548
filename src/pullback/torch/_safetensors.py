"""`safetensors.torch` for scripts that `python -m pullback.torch` runs. The files are the same."""

import io
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy

from pullback.core.tensor import Tensor
from pullback.tools import checkpoint_files
from pullback.torch import serialization

__all__ = ["load", "load_file", "load_model", "save", "save_file", "save_model"]

Path = str | os.PathLike[str]


def save(tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    """The bytes of a file with these tensors."""
    arrays = {name: np.asarray(x.numpy(), order="C") for name, x in tensors.items()}
    return safetensors.numpy.save(arrays, metadata)


def save_file(
    tensors: Mapping[str, Tensor], filename: Path, metadata: dict[str, str] | None = None
) -> None:
    """Writes a file with these tensors."""
    checkpoint_files.write(filename, save(tensors, metadata))


def save_model(
    model: Any,
    filename: Path,
    metadata: dict[str, str] | None = None,
    force_contiguous: bool = True,
) -> None:
    """Writes a module's state. A tied weight is stored under the first of its names."""
    state, first = model.state_dict(keep_vars=True), dict[Tensor, str]()
    ties = {name: first.setdefault(state[name], name) for name in sorted(state)}
    ties = {name: kept for name, kept in ties.items() if name != kept}
    save_file({name: x for x, name in first.items()}, filename, ties | (metadata or {}) or None)


def load(data: bytes) -> dict[str, Any]:
    """The tensors in a file's bytes."""
    return serialization.load(io.BytesIO(data))


def load_file(filename: Path, device: Any = "cpu") -> dict[str, Any]:
    """The tensors in a file."""
    return serialization.load(filename, device)


def load_model(model: Any, filename: Path, strict: bool = True, device: Any = "cpu") -> Any:
    """Loads a file into a module, and returns the missing and the unexpected names."""
    state, own = load_file(filename, device), model.state_dict(keep_vars=True)
    found = {own[name]: x for name, x in state.items() if name in own}
    tied = {name: found[x] for name, x in own.items() if x in found}
    return model.load_state_dict(tied | state, strict)
