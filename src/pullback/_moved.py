"""Keeps old pickles opening. A pickle names a function or a class by the module that defined it.

Importing a module that a release had, and that has moved since, gives a stand-in. It finds each
name in the module's new home, or else among the public names.
"""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Each module of an earlier release whose names can stand in a pickle, and where it went.
_HOMES = {
    "compiler.captured": "staging.captured",
    "compiler.jit": "staging.function",
    "compiler.jit.function": "staging.function",
    "compiler.text": "printing.text",
    "compiler.threads": "compiler.cpu.threads",
    "ops.arithmetic": "ops.elementwise.arithmetic",
    "ops.arranging": "ops.shape.arranging",
    "ops.cumulative": "ops.reduce.cumulative",
    "ops.einsums": "ops.contract.einsums",
    "ops.grids": "ops.creation.grids",
    "ops.identity": "ops.elementwise.identity",
    "ops.padding": "ops.numerics.padding",
    "ops.pointwise": "ops.elementwise.composed",
    "ops.products": "ops.contract.products",
    "ops.reductions": "ops.reduce.reductions",
    "ops.selecting": "ops.index.selecting",
    "ops.shapes": "ops.shape.reshaping",
    "ops.sorting": "ops.index.sorting",
    "ops.statistics": "ops.reduce.statistics",
    "ops.synonyms": "ops.numpy_api.synonyms",
    "ops.torch_keywords": "ops.torch_api.meanings",
    "ops.torch_spellings": "ops.torch_api.spellings",
    "transforms.cond": "transforms.control.cond",
    "transforms.scan": "transforms.control.scan",
    "transforms.while_loop": "transforms.control.while_loop",
    "core.operators": "core.methods.operators",
    "core.torch_spellings": "core.methods.torch_methods",
}


class _StandIns:
    """A finder and loader for Python's import system, which asks it last."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        package, _dot, rest = name.partition(".")
        if package != "pullback" or rest not in _HOMES:
            return None
        return ModuleSpec(name, self, is_package=True)  # pyright: ignore[reportArgumentType]

    def create_module(self, spec: ModuleSpec) -> None:
        """The default will do."""

    def exec_module(self, module: ModuleType) -> None:
        home = importlib.import_module(f"pullback.{_HOMES[module.__name__.partition('.')[2]]}")

        def find(name: str) -> Any:
            is_public = name in sys.modules["pullback"].__all__ and not hasattr(home, name)
            return getattr(sys.modules["pullback"] if is_public else home, name)

        vars(module)["__getattr__"] = find


def install() -> None:
    sys.meta_path.append(_StandIns())
