"""The many small modules that PyTorch's programs import names from."""

import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any

from pullback.torch._spelling import absent


def submodule(name: str, names: dict[str, Any]) -> ModuleType:
    """Makes a module that holds these names, and lets `import` find it."""
    module = sys.modules[name] = module_from_spec(ModuleSpec(name, None))
    vars(module).update(names, __all__=[x for x in names if x[0] != "_"], __getattr__=absent(name))
    return module
