"""Makes `import torch` give `pullback.torch`, and each of its submodules likewise."""

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

# These are built on PyTorch's compiled code.
COMPANIONS = ("functorch", "torchaudio", "torchtext", "torchvision")
# Other packages' modules that reach into PyTorch's memory, and what stands in for each.
_STAND_INS = {"safetensors.torch": "pullback.torch._safetensors"}


def _target(name: str) -> str | None:
    return f"pullback.{name}" if name.partition(".")[0] == "torch" else _STAND_INS.get(name)


class _Aliases:
    """A finder and a loader. Each alias is the very module, so no class is defined twice."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        real = _target(name)
        if real is None or (real not in sys.modules and importlib.util.find_spec(real) is None):
            return None
        return ModuleSpec(name, self)  # pyright: ignore[reportArgumentType]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(str(_target(module.__name__)))


def _is_installed(name: str) -> bool:
    """A module of that name that lies beside the script is the user's own."""
    spec = importlib.util.find_spec(name)
    return spec is not None and not {"site-packages", "dist-packages"}.isdisjoint(
        Path(spec.origin or "").parts
    )


def install() -> None:
    """From now on, in this process and in those that `multiprocessing` starts from it."""
    if any(isinstance(finder, _Aliases) for finder in sys.meta_path):
        return
    for name in filter(_is_installed, COMPANIONS):
        sys.modules[name] = None  # pyright: ignore[reportArgumentType]
    sys.meta_path.insert(0, _Aliases())
    sys.modules["torch"] = importlib.import_module("pullback.torch")
    # A spawned process is given this one's `sys.path`, but not its finders.
    if (folder := str(Path(__file__).with_name("_path"))) not in sys.path:
        sys.path.insert(1, folder)
