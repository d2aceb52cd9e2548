"""An editor, which reads the source without running it, completes every public name."""

import importlib

import pytest

import pullback as pb

pytestmark = pytest.mark.slow

MODULES = [
    "pullback.autograd",
    "pullback.nn.functional",
    "pullback.nn.init",
    "pullback.nn.utils",
    "pullback.optim.lr_scheduler",
    "pullback.utils.data",
    *(module for name, module in pb._LAZY.items() if module == f"pullback.{name}"),
]


def completions(source):
    import jedi

    script = jedi.Script(source, environment=jedi.InterpreterEnvironment())
    return {completion.name for completion in script.complete()}


def test_the_top_level():
    assert not {*pb.__all__, *pb._LAZY} - completions("import pullback\npullback.")


@pytest.mark.parametrize("module", MODULES)
def test_a_submodule(module):
    names = importlib.import_module(module).__all__
    if module == "pullback.torch":  # it makes `relu_`, `FloatTensor` and the like as it runs
        names = [name for name in names if not name.endswith(("_", "Tensor"))]
    assert not {*names} - completions(f"import pullback\n{module}.")


def test_the_attributes_of_a_tensor():
    public = {name for name in dir(pb.Tensor) if not name.startswith("_")}
    assert not public - completions("import pullback\npullback.Tensor(0).")
