"""The public names, with what a caller and a pickle can know of each."""

import functools
import importlib
import inspect
import pickle

MODULES = [
    "pullback",
    *(f"pullback.{name}" for name in (
        "autograd", "cuda", "data", "distributed", "fft", "graph", "linalg", "nn", "nn.functional",
        "nn.init", "nn.utils", "optim", "optim.lr_scheduler", "random", "special", "stats", "utils",
        "utils.data",
    )),
]  # fmt: skip


def find(path):
    """What `module:name.member` stands for."""
    module, _, name = path.partition(":")
    return functools.reduce(getattr, name.split("."), importlib.import_module(module))


def unpickle(path):
    """The same, found as pickle finds it."""
    module, _, name = path.partition(":")
    return pickle.loads(pickle.PROTO + b"\4" + pickle.GLOBAL + f"{module}\n{name}\n.".encode())


def pickled_path(thing):
    """The `module:name` that a pickle of it holds, if it is pickled by name."""
    try:
        pickle.dumps(thing)
        path = f"{thing.__module__}:{thing.__qualname__}"
    except (pickle.PicklingError, AttributeError, TypeError):
        return None
    return path if is_ours(thing) and find(path) is thing else None


def is_ours(thing):
    return str(getattr(thing, "__module__", "")).startswith("pullback")


def parameters(thing):
    """Its parameters without annotations, such as "x, /, axis=None", if it is our own."""
    if not (callable(thing) and is_ours(thing)):
        return None
    try:
        signature = inspect.signature(thing)
    except ValueError:
        return None
    plain = [
        p.replace(
            annotation=p.empty, default=p.empty if p.default is p.empty else _Shown(p.default)
        )
        for p in signature.parameters.values()
    ]
    return str(inspect.Signature(plain))[1:-1]


class _Shown:
    """A default, in a form that is the same on every run and in every version of Python."""

    def __init__(self, value):
        is_plain = isinstance(value, bool | int | float | str | tuple | None)
        self.text = repr(value).replace(", ", ",") if is_plain else getattr(value, "__name__", "?")

    def __repr__(self):
        return self.text


def describe():
    """A row for each module: `["module", name, its __all__]`, and then for what it holds.

    `["name", module, name, parameters, path in a pickle]` describes a name or a member of one.
    `["inherited", module, names, members]` lists members that an earlier row has described.
    """
    seen = {}
    for module_name in MODULES:
        module, inherited = importlib.import_module(module_name), {}
        yield ["module", module_name, " ".join(sorted(module.__all__))]
        for name in dir(module) if module_name == "pullback" else sorted(module.__all__):
            owner = getattr(module, name)
            things, repeats = {name: owner}, []
            for member in _members(owner):
                raw = inspect.getattr_static(owner, member)
                if id(raw) in seen:
                    repeats.append(member)
                else:
                    seen[id(raw)], things[f"{name}.{member}"] = raw, getattr(owner, member)
            for path, thing in things.items():
                yield ["name", module_name, path, parameters(thing), pickled_path(thing)]
            if repeats:
                inherited.setdefault(" ".join(repeats), []).append(name)
        for members, names in inherited.items():
            yield ["inherited", module_name, " ".join(names), members]


def _members(thing):
    if not is_ours(thing):
        return []
    return [
        name
        for name in dir(thing)
        if not name.startswith("_") or _is_operator(thing, name)
        if is_ours(getattr(thing, name)) or not _is_from_python(thing, name)
    ]


def _is_operator(thing, name):
    member = getattr(thing, name, None) if isinstance(thing, type) else None
    is_special = name.startswith("__") and name not in ("__init__", "__new__")
    return is_special and inspect.isfunction(member) and is_ours(member)


def _is_from_python(thing, name):
    """Whether it comes from a base such as `str`, whose members differ between versions."""
    bases = (thing if isinstance(thing, type) else type(thing)).__mro__
    return any(name in vars(base) for base in bases if not is_ours(base))
