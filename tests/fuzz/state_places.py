"""Where a program's state lives: a root that the function can name, then a chain of holders.

In a template, `$o` is the holder, `$v` what it holds, `$w` a small integer, and `$n` a suffix that
keeps the names of one link apart from those of the others. The last line of a read is its
expression, and the lines before it are statements. A class or helper that a template names is
defined in `state_library`.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Holder:
    """An object that holds one value of any type."""

    name: str
    make: str
    path: str  # the plainest read
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()  # beside `path = $v`. With neither, it can only be replaced.
    sibling: str = ""  # a change to something that `path` does not read
    setup: str = ""
    assignable: bool = True
    plain: bool = False  # whether `sibling`, and refilling an operand, must compile nothing
    lazy: bool = False  # whether the first read after a change fills it in
    tree: bool = False  # whether `jit` may look inside it for inputs, when it is an argument
    copyable: bool = True
    binds: bool = False  # whether a function that it holds is read as a method
    is_function: bool = False


ATTRIBUTE = (
    'getattr($o, "scale")',
    'getattr($o, "sca" + "LE".lower(), None)',
    'operator.attrgetter("scale")($o)',
    'eval("o.scale", {"o": $o})',
    '[getattr(o, name) for o in [$o] for name in ("scale",)][0]',
    "match $o:\n    case object(scale=t$n):\n        pass\nt$n",
    "try:\n    t$n = $o.missing\nexcept AttributeError:\n    t$n = $o.scale\nt$n",
    '($o.scale if hasattr($o, "scale") else None)',
)
COPIED = (*ATTRIBUTE, "copy.copy($o).scale", "copy.deepcopy($o).scale")
VARS = ('vars($o)["scale"]', '$o.__dict__["scale"]', "pick(**vars($o))")
SET_ATTRIBUTE = ('setattr($o, "scale", $v)',)
SET_VARS = (*SET_ATTRIBUTE, "vars($o).update(scale=$v)", "del $o.scale\n$o.scale = $v")
ENTRY = (
    '$o.get("scale")',
    'operator.itemgetter("scale")($o)',
    "pick(**$o)",
    '{**$o}["scale"]',
    'dict($o)["scale"]',
    '$o.copy()["scale"]',
    'copy.deepcopy($o)["scale"]',
    '[v for k, v in $o.items() if k == "scale"][0]',
    "$o[max($o)]",
    '($o["scale"] if "scale" in $o else None)',
    'match $o:\n    case {"scale": t$n}:\n        pass\nt$n',
    'try:\n    t$n = $o["missing"][0]\nexcept (KeyError, TypeError):\n    t$n = $o["scale"]\nt$n',
)
SET_ENTRY = ('$o.update({"scale": $v})', 'del $o["scale"]\n$o["scale"] = $v')
ITEM = (
    "$o[-len($o)]",
    "operator.itemgetter(0)($o)",
    "next(iter($o))",
    "list($o)[0]",
    "list(reversed($o))[-1]",
    "[v for v in $o][0]",
    "next(v for v in $o)",
    "next(map(lambda v: v, $o))",
    "dict(enumerate($o))[0]",
    "pick(*$o)",
    "copy.copy($o)[0]",
    "copy.deepcopy($o)[0]",
    "t$n, *_ = $o\nt$n",
    "for t$n in $o:\n    break\nt$n",
    "match $o:\n    case [t$n, *_]:\n        pass\nt$n",
)
SET_ITEM = ("$o.insert(0, $v)", "$o.append($v)\n$o.reverse()", "$o.clear()\n$o.extend([$v, 0])")


def attribute(name, make, reads=COPIED, writes=SET_ATTRIBUTE, sibling="$o.other = $w", **more):
    return Holder(name, make, "$o.scale", reads, writes, sibling, **more)


def entry(name, make, reads=ENTRY, writes=SET_ENTRY, sibling='$o["other"] = $w', **more):
    return Holder(name, make, '$o["scale"]', reads, writes, sibling, **more)


def item(name, make, reads=ITEM, writes=SET_ITEM, sibling="$o[-1] = $w", **more):
    return Holder(name, make, "$o[0]", reads, writes, sibling, **more)


def computed(name, make, path, *writes, reads=(), **more):
    return Holder(name, make, path, reads, writes, assignable=False, **more)


FROZEN = {"writes": (), "sibling": "", "assignable": False}
OPEN = {"reads": COPIED + VARS, "writes": SET_VARS, "plain": True}
FALLBACK = "fallback$n = $v"

HOLDERS = [
    attribute("instance", "Box($v)", **OPEN),
    attribute("SimpleNamespace", "types.SimpleNamespace(scale=$v, other=0)", **OPEN),
    attribute("argparse", "argparse.Namespace(scale=$v, other=0)", **OPEN),
    attribute("module", "new_module($v)", ATTRIBUTE + VARS, SET_VARS, plain=True, copyable=False),
    attribute("class", "new_class($v)", plain=True, binds=True),
    attribute("slots", "Slotted($v)", plain=True),
    attribute("function attribute", "new_function($v)", is_function=True),
    attribute("threading.local", "new_local($v)", ATTRIBUTE, copyable=False),
    attribute("nn.Module", "Layer($v)", ATTRIBUTE),
    attribute("property", "Managed($v)", writes=("$o._scale = $v",)),
    attribute("descriptor", "Described($v)", writes=("$o.stored = $v",)),
    attribute("__getattr__", "Dotted(scale=$v)", ATTRIBUTE, ('$o["scale"] = $v',), copyable=False),
    attribute("weakref.proxy", "weakref.proxy(keep(Box($v)))", ATTRIBUTE, copyable=False),
    attribute(
        "dataclass",
        "Record($v)",
        (
            *COPIED,
            *VARS,
            "dataclasses.replace($o, other=1).scale",
            "match $o:\n    case Record(t$n):\n        pass\nt$n",
        ),
        SET_VARS,
        plain=True,
        tree=True,
    ),
    attribute("frozen dataclass", "Frozen($v)", COPIED + VARS, **FROZEN, plain=True, tree=True),
    attribute(
        "namedtuple",
        "Pair($v, 0)",
        (*COPIED, *ITEM, '$o._asdict()["scale"]', "$o._replace(other=1).scale"),
        **FROZEN,
        plain=True,
        tree=True,
    ),
    attribute(
        "class attribute",
        "new_class($v)()",
        writes=(
            'vars($o).pop("scale", None)\ntype($o).scale = $v',
            'vars($o).pop("scale", None)\n$o.__class__ = new_class($v)',
        ),
        plain=True,
        binds=True,
    ),
    computed(
        "inherited attribute",
        "subclass(new_class($v))()",
        "$o.scale",
        "type($o).__base__.scale = $v",
        "type($o).scale = $v",
        "$o.__class__ = subclass(new_class($v))",
        reads=(*ATTRIBUTE, "type($o).scale", "$o.__class__.scale"),
        binds=True,
    ),
    computed(
        "method",
        "with_method($v)()",
        "$o.get()",
        "type($o).get = with_method($v).get",
        "$o.__class__ = with_method($v)",
        "$o.get = constant($v)",
        reads=('getattr($o, "get")()', 'operator.methodcaller("get")($o)', "type($o).get($o)"),
    ),
    computed("getter", "Box($v)", "$o.get()", "$o.scale = $v", reads=("Box.get($o)",)),
    computed("super", "Derived($v)", "$o.get()", "$o.scale = $v"),
    computed("bound method", "Box($v).get", "$o()", "$o.__self__.scale = $v", is_function=True),
    computed("__call__", "Protocols($v)", "$o()", "$o.held = $v"),
    computed(
        "special methods",
        "Protocols($v)",
        "$o[0]",
        "$o.held = $v",
        reads=("next(iter($o))", "(t$n,) = $o\nt$n", "(+$o)", "with $o as t$n:\n    pass\nt$n"),
    ),
    computed("__getattribute__", "Redirected($v)", "$o.scale", "$o.target = $v", reads=ATTRIBUTE),
    computed(
        "optional attribute",
        "Box($v)",
        'getattr($o, "scale", fallback$n)',
        'vars($o).pop("scale", None)',
        "$o.scale = $v",
        reads=(
            '($o.scale if hasattr($o, "scale") else fallback$n)',
            "try:\n    t$n = $o.scale\nexcept AttributeError:\n    t$n = fallback$n\nt$n",
        ),
        setup=FALLBACK,
    ),
    entry("dict", '{"scale": $v, "other": 0}', plain=True, tree=True),
    entry("long dict", '{**{f"k{i}": i for i in range(300)}, "scale": $v}', plain=True, tree=True),
    entry("OrderedDict", "collections.OrderedDict(scale=$v, other=0)", tree=True),
    entry("defaultdict", "collections.defaultdict(int, scale=$v)", lazy=True, tree=True),
    entry("UserDict", "collections.UserDict(scale=$v, other=0)"),
    entry("dict subclass", "Settings(scale=$v, other=0)", tree=True),
    entry(
        "ChainMap",
        'collections.ChainMap({}, {"scale": $v})',
        writes=(
            '$o.maps[0].clear()\n$o.maps[-1]["scale"] = $v',
            '$o.maps.insert(0, {"scale": $v})',
        ),
    ),
    computed(
        "MappingProxyType",
        'new_proxy({"scale": $v})',
        '$o["scale"]',
        'behind[id($o)]["scale"] = $v',
        reads=ENTRY,
        copyable=False,
    ),
    computed(
        "optional entry",
        '{"scale": $v}',
        '$o.get("scale", fallback$n)',
        '$o.pop("scale", None)',
        "$o.clear()",
        '$o["scale"] = $v',
        reads=(
            '($o["scale"] if "scale" in $o else fallback$n)',
            '($o["scale"] if $o else fallback$n)',
            'try:\n    t$n = $o["scale"]\nexcept KeyError:\n    t$n = fallback$n\nt$n',
        ),
        setup=FALLBACK,
        tree=True,
    ),
    computed(
        "first value",
        "collections.OrderedDict(a=$v, b=$v)",
        "next(iter($o.values()))",
        '$o["a"] = $v\n$o.move_to_end("a", last=False)',
        '$o["b"] = $v\n$o.move_to_end("a")',
        "$o.move_to_end(next(iter($o)))",
        reads=("list($o.items())[0][1]", "pick(*$o.values())"),
        tree=True,
    ),
    computed(
        "chosen entry",
        'types.SimpleNamespace(key="a", table={"a": $v, "b": $v})',
        "$o.table[$o.key]",
        '$o.key = "b" if $o.key == "a" else "a"',
        "$o.table[$o.key] = $v",
    ),
    item("list", "[$v, 0]", (*ITEM, "$o[:1][0]", "($o + [0])[0]"), plain=True, tree=True),
    item("deque", "collections.deque([$v, 0])", writes=(*SET_ITEM, "$o.appendleft($v)")),
    item("UserList", "collections.UserList([$v, 0])"),
    item("tuple", "($v, 0)", **FROZEN, plain=True, tree=True),
    item("object array", "object_array($v)", ITEM[:-1], ()),
    Holder(
        "long list",
        "[0] * 299 + [$v]",
        "$o[-1]",
        ("$o[len($o) - 1]", "next(reversed($o))", "*_, t$n = $o\nt$n"),
        ("$o.append($v)",),
        "$o[0] = $w",
        plain=True,
        tree=True,
    ),
    computed(
        "closure",
        "new_cell($v)",
        "$o()",
        "$o.put($v)",
        "$o.__closure__[0].cell_contents = $v",
        is_function=True,
    ),
    computed("default", "(lambda v=$v: v)", "$o()", "$o.__defaults__ = ($v,)", is_function=True),
    computed(
        "keyword default",
        "(lambda *, v=$v: v)",
        "$o()",
        '$o.__kwdefaults__["v"] = $v',
        is_function=True,
    ),
    computed(
        "partial", "functools.partial(pick, $v)", "$o()", reads=("$o.args[0]",), is_function=True
    ),
    computed(
        "partial keyword",
        "functools.partial(pick, scale=$v)",
        "$o()",
        '$o.keywords["scale"] = $v',
        is_function=True,
    ),
    computed(
        "functools.cache",
        "new_cache($v)",
        '$o()["scale"]',
        '$o()["scale"] = $v',
        "$o.source.scale = $v\n$o.cache_clear()",
        reads=('$o().get("scale")', "pick(**$o())"),
        is_function=True,
        lazy=True,
    ),
    computed(
        "cached_property",
        "Cached($v)",
        '$o.settings["scale"]',
        '$o.settings["scale"] = $v',
        '$o.settings = {"scale": $v}',
        '$o.source = $v\nvars($o).pop("settings", None)',
        lazy=True,
    ),
    Holder("weakref", "weakref.ref(keep(Box($v)))", "$o().scale"),
    Holder(
        "WeakValueDictionary",
        "weakref.WeakValueDictionary(box=keep(Box($v)))",
        '$o["box"].scale',
        writes=('$o["box"] = keep(Box($v))',),
    ),
    computed(
        "ContextVar",
        'contextvars.ContextVar("scale", default=$v)',
        "$o.get()",
        "$o.set($v)",
        copyable=False,
    ),
]


@dataclass(frozen=True)
class Root:
    """How the function `f`, whose statements are `$body`, reaches the first object."""

    name: str
    source: str
    inside: str  # the plainest read in `f`
    outside: str  # the same object, for the statements between calls
    writes: tuple[str, ...]
    reads: tuple[str, ...] = ()
    sibling: str = ""
    declaration: str | None = None  # what lets `f` rebind `inside`, or None where it cannot
    arguments: str = ""
    plain: bool = True
    only_text: bool = False


GLOBAL = "state = $v\nother = 0\ndef f(x):\n    $body"
CLOSURE = """\
def build(state):
    def f(x):
        $body
    def put(value):
        nonlocal state
        state = value
    return f, put, lambda: state
f, put, get = build($v)"""
METHOD = """\
class Trainer:
    def step(self, x):
        $body
trainer = Trainer()
trainer.state = $v
f = trainer.step"""
MODEL = """\
class Model(nn.Module):
    def forward(self, x):
        $body
f = Model()
f.state = $v"""

IN_GLOBAL = Root(
    "global",
    GLOBAL,
    "state",
    "state",
    ("state = $v", 'globals()["state"] = $v'),
    ('globals()["state"]', 'eval("state")', "sys.modules[__name__].state", "get_state()"),
    "other = $w",
    "global state",
)
IN_CLOSURE = Root("closure", CLOSURE, "state", "get()", ("put($v)",), declaration="nonlocal state")
IN_ARGUMENT = Root(
    "argument",
    "given = $v\ndef f(x, state):\n    $body",
    "state",
    "given",
    ("given = $v",),
    arguments=", given",
    plain=False,
)
ROOTS = [
    *[IN_GLOBAL] * 6,
    *[IN_CLOSURE] * 3,
    *[IN_ARGUMENT] * 2,
    Root(
        "default argument",
        "def f(x, state=$v):\n    $body",
        "state",
        "f.__defaults__[0]",
        ("f.__defaults__ = ($v,)",),
    ),
    Root(
        "compiled partial",
        "def step(x, state):\n    $body\nf = functools.partial(step, state=$v)",
        "state",
        'f.keywords["state"]',
        ('f.keywords["state"] = $v',),
        plain=False,
    ),
    Root(
        "compiled method",
        METHOD,
        "self.state",
        "trainer.state",
        ("trainer.state = $v",),
        ('vars(self)["state"]',),
        "trainer.other = $w",
        "",
    ),
    Root("compiled module", MODEL, "self.state", "f.state", ("f.state = $v",), declaration=""),
    Root(
        "os.environ",
        'os.environ["FUZZ_MODE"] = $v\ndef f(x):\n    $body',
        'os.environ.get("FUZZ_MODE", "1")',
        'os.getenv("FUZZ_MODE", "1")',
        ('os.environ["FUZZ_MODE"] = $v', 'os.environ.pop("FUZZ_MODE", None)'),
        (
            'os.getenv("FUZZ_MODE", "1")',
            '(os.environ["FUZZ_MODE"] if "FUZZ_MODE" in os.environ else "1")',
            'dict(os.environ).get("FUZZ_MODE", "1")',
        ),
        'os.environ["FUZZ_OTHER"] = "$w"',
        plain=False,
        only_text=True,
    ),
]

# Ways to move a read elsewhere: a definition with the read as `$body`, and the read that is left.
ALIAS = ("", "alias$n = $o\n$read")
DETOURS = [
    ALIAS,
    ("def read$n(o):\n    $body", "read$n($o)"),
    ("def read$n(*args):\n    (o,) = args\n    $body", "read$n($o)"),
    ("@logged\ndef read$n(o):\n    $body", "read$n(o=$o)"),
    ("def read$n(o):\n    $body\nreaders$n = {'it': read$n}", "readers$n['it']($o)"),
    ("def read$n(o):\n    $body", "list(map(read$n, [$o]))[0]"),
    ("class Reader$n:\n    def read(self, o):\n        $body", "Reader$n().read($o)"),
    ("class Reader$n:\n    @staticmethod\n    def read(o):\n        $body", "Reader$n.read($o)"),
    ("", "with contextlib.nullcontext($o) as alias$n:\n    pass\n$read"),
]

# Where the reads happen: the statements of `f`, around those that compute from `x`.
INNER = "def inner(x):\n    $body\n"
CONTEXTS = {
    "top": "$body",
    "nested function": INNER + "return inner(x)",
    "grad": INNER + "return pb.grad(lambda w: np.sum(inner(w)))(x * 1.0)",
    "vmap": INNER + "return pb.vmap(inner)(x)",
    "scan": INNER + "return pb.scan(lambda carry, row: (carry, inner(row)), 0, x)[1]",
    "cond": INNER + "return pb.cond(x[0] > 1, inner, lambda x: -inner(x), x)",
    "forward": INNER + "return Apply()(inner, x)",
    "no_grad": "with pb.no_grad():\n    $body",
}
