"""Keeps old pickles opening. A pickle names a function or a class by the module that defined it.

Each module that a release had, and that has moved since, has an empty stand-in in `sys.modules`,
which looks names up on demand. `tests/released` fails when a move needs another entry here.
"""

import functools
import importlib
import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from typing import Any

# For each such module, the new home of each name that is not simply `pullback.<name>`.
MOVED: dict[str, dict[str, str]] = {
    "compiler.captured": {"Captured": "staging.captured"},
    "compiler.jit": {},
    "compiler.jit.function": {"Compiled": "staging.function", "CompiledObject": "staging.function"},
    "compiler.text": {"Report": "printing.text"},
    "compiler.threads": {},
    "core.operators": {"Operators": "core.methods.operators"},
    "core.torch_spellings": dict.fromkeys(
        ("InPlaceSpellings", "TorchSpellings", "transpose"), "core.methods.torch_methods"
    ),
    "ops.arithmetic": {},
    "ops.arranging": {"_Joiner": "ops.creation.assembling"},
    "ops.cumulative": {},
    "ops.einsums": {},
    "ops.families": dict.fromkeys(("Elementwise", "unary"), "ops.elementwise.family"),
    "ops.grids": {},
    "ops.identity": {},
    "ops.indexing": {"getitem": "ops.index.indexing"},
    "ops.padding": {},
    "ops.pointwise": {},
    "ops.products": {},
    "ops.reductions": {},
    "ops.selecting": {},
    "ops.shapes": {},
    "ops.sorting": dict.fromkeys(
        ("UniqueAll", "UniqueCounts", "UniqueInverse"), "ops.index.sorting"
    ),
    "ops.statistics": {},
    "ops.synonyms": {},
    "ops.torch_keywords": {"Selected": "ops.torch_api.meanings"},
    "ops.torch_spellings": {},
    "ops.transcendental": {"_arcsinh_slope": "ops.elementwise.transcendental"},
    "transforms.cond": {},
    "transforms.scan": {},
    "transforms.while_loop": {},
}


def _find(old: str, name: str) -> Any:
    if name in MOVED[old]:
        return getattr(importlib.import_module(f"pullback.{MOVED[old][name]}"), name)
    if name in dir(package := sys.modules["pullback"]):
        return getattr(package, name)
    raise AttributeError(f"module 'pullback.{old}' has no attribute {name!r}")


def install() -> None:
    """Adds the stand-ins. An import hook would also bind each in its package, where the module
    `ops.identity` would displace the function."""
    for old in MOVED:
        module = module_from_spec(ModuleSpec(f"pullback.{old}", None))
        vars(module)["__getattr__"] = functools.partial(_find, old)
        sys.modules[module.__name__] = module
