"""The imports, classes and helpers that programs with changing state draw on.

They are source text, so that each program has its own copies and can be run as it is printed.
"""

import re

MODULES = """argparse array collections configparser contextlib contextvars copy dataclasses enum
functools json logging math operator os pickle sys threading types weakref"""

# A blank line ends a definition. Each may name only those above it.
SOURCE = """\
class Box:
    def __init__(self, scale):
        self.scale, self.other = scale, 0
    def get(self):
        return self.scale

class Derived(Box):
    def get(self):
        return super().get()

class Slotted:
    __slots__ = ("scale", "other")
    def __init__(self, scale):
        self.scale, self.other = scale, 0

@dataclasses.dataclass
class Record:
    scale: object
    other: int = 0

@dataclasses.dataclass(frozen=True)
class Frozen:
    scale: object
    other: int = 0

Pair = collections.namedtuple("Pair", "scale other")

Mode = enum.Enum("Mode", "LOW MID HIGH")

class Layer(nn.Module):
    def __init__(self, scale):
        super().__init__()
        self.scale = scale

class Apply(nn.Module):
    def forward(self, function, x):
        return function(x)

class Managed:
    def __init__(self, scale):
        self._scale = scale
    @property
    def scale(self):
        return self._scale
    @scale.setter
    def scale(self, value):
        self._scale = value

class Field:
    def __get__(self, instance, owner):
        return instance.stored
    def __set__(self, instance, value):
        instance.stored = value

class Described:
    scale = Field()
    def __init__(self, scale):
        self.scale = scale

class Dotted:
    def __init__(self, **entries):
        vars(self)["entries"] = entries
    def __getattr__(self, name):
        if name in self.entries:
            return self.entries[name]
        raise AttributeError(name)
    def __setattr__(self, name, value):
        self.entries[name] = value
    __setitem__ = __setattr__

class Redirected:
    def __init__(self, target):
        self.target = target
    def __getattribute__(self, name):
        return object.__getattribute__(self, "target" if name == "scale" else name)

class Protocols:
    def __init__(self, held):
        self.held = held
    def __call__(self):
        return self.held
    def __getitem__(self, index):
        return [self.held][index]
    def __iter__(self):
        yield self.held
    def __exit__(self, *error):
        pass
    __pos__ = __enter__ = __call__

class Settings(dict):
    pass

class Cached:
    def __init__(self, source):
        self.source = source
    @functools.cached_property
    def settings(self):
        return {"scale": self.source}

class Amount:
    def __init__(self, n):
        self.n = n
    def tick(self):
        self.n += 1
    def __index__(self):
        return self.n
    def __len__(self):
        return int(self)
    def __eq__(self, other):
        return int(self) == other
    def __contains__(self, item):
        return item < self.n
    def __str__(self):
        return str(self.n)
    def __array__(self, dtype=None, copy=None):
        return np.array(self.n, dtype)

class Doubled(Amount):
    def __index__(self):
        return 2 * self.n

def pick(scale, *rest, **others):
    return scale

def constant(value):
    return lambda: value

def get_state():
    return state

def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)
    return wrapper

def keep(value, alive=[]):
    alive.append(value)
    return value

def new_module(value):
    module = types.ModuleType("settings")
    module.scale, module.other = value, 0
    return module

def new_class(value):
    class Config:
        scale = value
        other = 0
    return Config

def subclass(base):
    return type("Child", (base,), {})

def with_method(value):
    class Source:
        def get(self):
            return value
    return Source

def new_function(value):
    def function():
        pass
    function.scale = value
    return function

def new_local(value):
    local = threading.local()
    local.scale = value
    return local

def new_cell(value):
    def read():
        return value
    def write(new):
        nonlocal value
        value = new
    read.put = write
    return read

def new_cache(value):
    source = Box(value)
    @functools.cache
    def load():
        return {"scale": source.scale}
    load.source = source
    return load

behind = {}

def new_proxy(entries):
    proxy = types.MappingProxyType(entries)
    behind[id(proxy)] = entries
    return proxy

def new_parser(scale):
    parser = configparser.ConfigParser()
    parser.read_dict({"run": {"scale": scale}})
    return parser

def object_array(value):
    cells = np.zeros(2, object)
    cells[0] = value
    return cells"""

DEFINITIONS = {
    **{name: f"import {name}" for name in MODULES.split()},
    "np": "import numpy as np",
    "pb": "import pullback as pb",
    "nn": "from pullback import nn",
    **{
        re.search(r"^(?:class |def )?(\w+)", text, re.MULTILINE)[1]: text
        for text in SOURCE.split("\n\n")
    },
}
NAME = re.compile(r"(?<![.\w])\w+")


def needed_by(source):
    """The definitions that the source names, and those that they name in turn."""
    names, found = set(NAME.findall(source)), []
    for name, text in reversed(DEFINITIONS.items()):
        if name in names:
            found.append(text)
            names.update(NAME.findall(text))
    return found[::-1]
