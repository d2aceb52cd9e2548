"""`python -m pullback.torch script.py`: runs a program whose `import torch` lines are untouched."""

import builtins
import os
import pkgutil
import platform
import runpy
import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType, TracebackType

from pullback.distributed.world import launched, world
from pullback.torch import _aliases

USAGE = """\
usage: python -m pullback.torch script.py [argument ...]
       python -m pullback.torch -m module [argument ...]

Runs a PyTorch program on Pullback: in it, and in all that it imports, torch is pullback.torch."""


def _run_file(path: str) -> None:
    """`runpy` would put the old `__main__` back while the script's threads and hooks still run."""
    file = os.path.abspath(path)
    loader = SourceFileLoader("__main__", file)
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__file__=file, __loader__=loader, __builtins__=builtins, __cached__=None)
    exec(compile(loader.get_data(file), file, "exec", dont_inherit=True), vars(main))


def _without_own_frames(frames: TracebackType | None) -> TracebackType | None:
    own = (globals(), vars(runpy))
    while frames is not None and any(frames.tb_frame.f_globals is names for names in own):
        frames = frames.tb_next
    return frames


def _explain(error: BaseException | None) -> None:
    """Says why a module that PyTorch's users have is missing here."""
    if not isinstance(error, ImportError) or error.name is None:
        return
    package = error.name.removeprefix("pullback.").partition(".")[0]
    if package in _aliases.COMPANIONS:
        error.msg = (
            f"{package} is not supported by pullback.torch, since it is built on PyTorch's "
            "compiled code. Copy the models that you need, and read data with NumPy."
        )
    elif package == "torch" and isinstance(error, ModuleNotFoundError):
        error.msg = f"{error.name.removeprefix('pullback.')} is not supported by pullback.torch."
    elif package == "torch":
        error.add_note("That name is not supported by pullback.torch.")


def _describe_the_job() -> None:
    """Under `mpiexec`, sets the variables that `torchrun` would have."""
    if launched() > 1:
        rank, size = world().rank, world().size
        host = world().communicator.allgather(platform.node())
        local = dict(
            LOCAL_RANK=host[:rank].count(host[rank]), LOCAL_WORLD_SIZE=host.count(host[rank])
        )
        for name, number in dict(local, RANK=rank, WORLD_SIZE=size).items():
            os.environ[name] = str(number)


def main(arguments: list[str]) -> None:
    if arguments in (["-h"], ["--help"]):
        return print(USAGE)
    is_module = arguments[:1] == ["-m"]
    if len(arguments) <= is_module or arguments[is_module].startswith("-"):
        print(USAGE, file=sys.stderr)
        sys.exit(2)
    sys.argv[:] = arguments[is_module:]
    target = sys.argv[0]
    if not (is_module or os.path.exists(target)):
        print(f"pullback.torch: there is no file {os.path.abspath(target)!r}.", file=sys.stderr)
        sys.exit(2)
    is_file = not is_module and pkgutil.get_importer(target) is None  # no folder or zip archive
    if not is_module and not sys.flags.safe_path:
        sys.path[:1] = [os.path.dirname(os.path.realpath(target))] if is_file else []
    _aliases.install()
    _describe_the_job()
    try:
        if is_file:
            _run_file(target)
        elif is_module:
            runpy.run_module(target, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(target, run_name="__main__")
    except SystemExit:
        raise
    except BaseException as error:
        _explain(error)
        frames = _without_own_frames(error.__traceback__)
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        sys.excepthook = lambda *_: None  # Python still chooses the exit status, or the signal
        raise


if __name__ == "__main__":
    main(sys.argv[1:])
