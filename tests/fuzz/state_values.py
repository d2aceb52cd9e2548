"""What a program's state is, how it becomes a factor of `x`, and how it changes in place.

The templates are those of `state_places`, with `$o` for the value. Factors come from a small set,
so that few kernels are compiled.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Kind:
    """Values that can take each other's place."""

    name: str
    values: tuple[str, ...]
    uses: tuple[str, ...]
    edits: tuple[str, ...] = ()  # changes in place, between calls
    own_edits: tuple[str, ...] = ()  # changes in place, by the function
    own_rebinds: tuple[str, ...] = ()  # assignments by the function
    copyable: bool = True
    is_function: bool = False


OPERAND = "$o"
NUMBER = (
    *[OPERAND] * 4,
    "($o + 1)",
    "int($o)",
    "max($o, 2)",
    "(2 if $o > 2 else 3)",
    "(2 if $o == 2 else 3)",
    "(2 if $o in (1, 3) else 3)",
    "math.floor($o)",
    'float(f"{$o:.1f}")',
    "np.float32($o)",
    "match $o:\n    case 2:\n        k = 2\n    case _:\n        k = 3\nk",
)
COUNT = (
    "$o += 1",
    "$o = $o + 1",
    "$o = $o % 3 + 1",
    "$o = 5 - $o",
    "for _ in range(2):\n    $o += 1",
    "if $o < 4:\n    $o += 1",
)
TRUTH = ("(2 if $o else 3)", "(2 + (not $o))", "($o and 2 or 3)")
NUMBERS = (
    "len($o)",
    "sum($o)",
    "max($o)",
    "sorted($o)[0]",
    "(2 if 3 in $o else 3)",
    "sum(v for v in $o if v > 1)",
    "len([v for v in $o if v > 2])",
    "sum(map(abs, $o))",
    "max(0, *$o)",
    "(2 + any(v == 4 for v in $o))",
    "functools.reduce(operator.add, $o)",
    "sum(copy.copy($o))",
    "sum(copy.deepcopy($o))",
    "k = 0\nfor v in $o:\n    k += v\nk",
)
SEQUENCE = (*NUMBERS, "$o[0]", "$o[-1]", "$o.count(2)", "k, *_ = $o\nk", "int(np.sum($o))")
EDIT_SEQUENCE = ("$o[0] = $w", "$o[-1] += 1", "$o.append($w)", "$o.reverse()", "$o.insert(0, $w)")
COUNT_ITEMS = ("$o[0] += 1", "for i in range(2):\n    $o[i] += 1", "i = len($o) - 1\n$o[i] += 1")
GROW = (*COUNT_ITEMS, "$o.append(2)", "$o.extend([1])", "$o.reverse()", "$o.append($o.pop())")
TABLE = (
    '$o["a"]',
    '$o.get("c", 1)',
    "len($o)",
    "sum($o.values())",
    "list($o.values())[0]",
    '(2 if "c" in $o else 3)',
    '(2 if next(iter($o)) == "a" else 3)',
    '(2 if $o == {"a": 2, "b": 3} else 3)',
    'int("{a}".format(**$o))',
    'int("%(a)d" % $o)',
    'json.loads(json.dumps($o))["a"]',
    "sum(v for _, v in sorted($o.items()))",
)
EDIT_TABLE = ('$o["a"] = $w', '$o["c"] = $w', '$o.pop("c", None)', '$o["a"] = $o.pop("a")')
COUNT_ENTRIES = (
    '$o["a"] += 1',
    "for key in $o:\n    $o[key] += 1",
    '$o["c"] = $o.get("c", 0) + 1',
    '$o.update({"a": 5 - $o["a"]})',
    "$o[str(len($o))] = 1",
)
REDUCED = (
    "$o[0]",
    "$o.item(1)",
    "float($o[-1])",
    "$o.sum()",
    "np.max($o)",
    "int($o.mean())",
    "np.argmax($o)",
    "len(np.unique($o))",
    "np.count_nonzero($o > 2)",
    "len(range(int(np.max($o))))",
    "(2 if ($o > 3).any() else 3)",
    "(2 if np.array_equal($o, [1, 2, 2]) else 3)",
    "sum($o.tolist())",
    "max($o)",
    "($o + 1)",
    "$o[::-1]",
    "$o.copy()",
    "np.sort($o)",
    "$o.astype(np.float32)",
)
REFILL = ("$o[:] = [$w, 4, 1]", "$o[0] = $w", "$o[...] = $w")


def sequences(template):
    return tuple(template.format(items) for items in ("[2, 3]", "[3, 2]", "[1, 2, 4]", "[2, 2]"))


def tables(template):
    return tuple(template.format(items) for items in ("a=2, b=3", "b=3, a=2", "a=3, b=1, c=4"))


def arrays(template):
    return tuple(template.format(items) for items in ("[1, 2, 2]", "[3, 1, 4]", "[2, 4, 2]"))


INT = Kind("int", ("1", "2", "3", "4"), (*NUMBER, "len(range($o))"), own_rebinds=COUNT)
FLOAT = Kind("float", ("0.5", "2.0", "2.5", "3.0"), NUMBER, own_rebinds=COUNT)
TEXT = Kind(
    "str",
    ('"2"', '"3"', '"2.5"', '"04"'),
    (
        "float($o)",
        "len($o)",
        '(2 if $o == "2" else 3)',
        '(2 if $o.startswith("2") else 3)',
        '{"2": 2, "3": 3}.get($o, 4)',
        'len(f"{$o}!")',
        'match $o:\n    case "2" | "04":\n        k = 2\n    case _:\n        k = 3\nk',
    ),
    own_rebinds=('$o = "3" if $o == "2" else "2"',),
)
ARRAY = Kind(
    "ndarray",
    arrays("np.array({})") + arrays("np.array({}, np.float32)")[:2],
    (*[OPERAND] * 10, *REDUCED, "x = x * $o\nnp.argmax($o)", "x = x * $o\nlen(np.unique($o))"),
    (*REFILL, "$o.fill($w)", "$o.sort()"),
    (*COUNT_ITEMS, "np.add($o, 1, out=$o)"),
    ("$o += 1", "$o = $o + 1"),
)
LONG_ARRAY = Kind(
    "long ndarray",
    ("np.full(2000, 2)", "np.arange(2000) % 3"),
    ("$o[1000]", "$o.max()", "$o[999:1002]", "int($o[1000])"),
    ("$o[1000] = $w", "$o[:] = $w"),
    ("$o[1000] += 1",),
)
TENSOR = Kind(
    "Tensor",
    arrays("pb.tensor({}, dtype=np.float32)"),
    (OPERAND, OPERAND, "$o[0]", "$o.sum()", "($o + 1)"),
    REFILL,
    ("$o[0] += 1",),
    ("$o += 1", "$o = $o + 1"),
    copyable=False,
)
KINDS = [
    *[INT] * 5,
    *[FLOAT] * 3,
    *[ARRAY] * 5,
    *[TENSOR] * 2,
    LONG_ARRAY,
    TEXT,
    Kind("bool", ("True", "False"), (OPERAND, *TRUTH), own_rebinds=("$o = not $o", "$o ^= True")),
    Kind(
        "None",
        ("None", "2", "0"),
        (*TRUTH, "($o or 4)", "(3 if $o is None else $o)"),
        own_rebinds=("$o = 2 if $o is None else None",),
    ),
    Kind(
        "equal numbers",
        ("2", "2.0", "np.float64(2)", "np.int64(2)", "np.float32(2)"),
        (OPERAND, OPERAND, "len(str($o))", "(2 if isinstance($o, int) else 3)"),
    ),
    Kind(
        "equal ones",
        ("True", "1", "1.0"),
        (OPERAND, "len(str($o))", "(2 if $o is True else 3)", "(2 if type($o) is int else 3)"),
    ),
    Kind("equal zeros", ("0.0", "-0.0", "0"), ("math.copysign(2, $o)", "len(repr($o))")),
    Kind("equal tuples", ("(2, 1)", "(2.0, 1)", "(2, True)"), ("$o[0]", "len(str($o[1]))")),
    Kind("equal records", ("Frozen(2)", "Frozen(2.0)"), ("$o.scale", "len(str($o)) % 4")),
    Kind(
        "tuple",
        sequences("tuple({})"),
        (*SEQUENCE, "(2 if $o == (2, 3) else 3)"),
        own_rebinds=("$o += (1,)", "$o = $o[::-1]"),
    ),
    Kind(
        "enum",
        ("Mode.LOW", "Mode.MID", "Mode.HIGH"),
        (
            "$o.value",
            "len($o.name)",
            "(2 if $o is Mode.LOW else 3)",
            "match $o:\n    case Mode.MID:\n        k = 2\n    case _:\n        k = 3\nk",
        ),
        own_rebinds=("$o = Mode($o.value % 3 + 1)",),
    ),
    Kind(
        "function",
        ("(lambda a, b=1: a + b)", "(lambda a, b=2: a * b)", "(lambda a, b=1: a - b)"),
        ("$o(2)", "$o(2, 2)", "sum(map($o, [2]))", "x = $o(x)\n2"),
        ("$o.__defaults__ = ($w,)", "$o.__code__ = (lambda a, b=1: a + b + b).__code__"),
        is_function=True,
    ),
    Kind("library function", ("np.abs", "np.negative", "np.square", "abs"), ("x = $o(x)\n2",)),
    *[
        Kind(
            "list",
            sequences("{}"),
            (*SEQUENCE, "(2 if $o == [2, 3] else 3)", "len(str($o))", "np.array($o)[0]"),
            (*EDIT_SEQUENCE, "$o.sort()", "del $o[2:]", "$o[0] = float($o[0])"),
            GROW,
            ("$o += [1]", "$o = [*$o, 1]"),
        )
    ]
    * 2,
    Kind("long list", sequences("([0] * 300 + {})"), SEQUENCE, EDIT_SEQUENCE, GROW),
    Kind(
        "long list of objects",
        ("[Box(0) for _ in range(300)]", "[Box(i // 299) for i in range(300)]"),
        ("$o[-1].scale", "sum(box.scale for box in $o)", "max(map(Box.get, $o))"),
        ("$o[-1].scale = $w", "$o[-1] = Box($w)"),
        ("$o[-1].scale += 1",),
    ),
    Kind(
        "deque",
        sequences("collections.deque({}, maxlen=20)"),
        SEQUENCE,
        (*EDIT_SEQUENCE, "$o.rotate()"),
        (*COUNT_ITEMS, "$o.append(2)", "$o.rotate()"),
    ),
    Kind("array.array", sequences('array.array("i", {})'), SEQUENCE, EDIT_SEQUENCE, GROW),
    Kind("bytearray", sequences("bytearray({})"), SEQUENCE[:-1], EDIT_SEQUENCE, GROW),
    Kind(
        "set",
        sequences("set({})"),
        (*NUMBERS, "len($o & {3, 4})", "(2 if $o == {2, 3} else 3)"),
        ("$o.add($w)", "$o.discard(3)", "$o.symmetric_difference_update({3, 4})"),
        ("$o.add(max($o) + 1)", "$o.symmetric_difference_update({3})"),
    ),
    Kind(
        "maybe empty",
        ("[]", "[2]"),
        (*TRUTH, "len($o)", "($o[-1] if $o else 4)"),
        ("$o.clear()", "$o.append($w)"),
        ("$o.append(len($o))", "$o.pop() if $o else $o.append(2)"),
    ),
    Kind("dict", tables("dict({})"), TABLE, EDIT_TABLE, COUNT_ENTRIES),
    Kind(
        "Counter",
        tables("collections.Counter({})"),
        (*TABLE, "$o.total()", "$o.most_common(1)[0][1]", '$o["c"]'),
        (*EDIT_TABLE, '$o.update("ac")'),
        (*COUNT_ENTRIES, '$o.update("a")'),
    ),
    Kind(
        "dataclass",
        ("Record(2)", "Record(3)", "Record(2, 1)"),
        (
            "(2 if $o == Record(2) else 3)",
            "(2 if $o in [Record(3)] else 3)",
            '(2 if "scale=2" in repr($o) else 3)',
            "sum(dataclasses.astuple($o))",
            'dataclasses.asdict($o)["scale"]',
            'int("{0.scale}".format($o))',
            "pickle.loads(pickle.dumps($o)).scale",
            "match $o:\n    case Record(scale=2):\n        k = 2\n    case _:\n        k = 3\nk",
        ),
        ("$o.scale = $w", "$o.other = $w"),
        ("$o.scale += 1",),
    ),
    Kind(
        "number-like object",
        ("Amount(0)", "Amount(2)", "Amount(3)"),
        (
            *TRUTH,
            "len($o)",
            "float($o)",
            "int(str($o))",
            'int(f"{$o}")',
            "len(range($o))",
            "(2 if $o == 2 else 3)",
            "(2 if 2 in $o else 3)",
            "(2 if isinstance($o, Doubled) else 3)",
            "np.asarray($o)",
        ),
        ("$o.n = $w", "$o.__class__ = Doubled", "$o.__class__ = Amount"),
        ("$o.tick()", "$o.n += 1", 'setattr($o, "n", $o.n + 1)'),
    ),
    Kind(
        "configparser",
        ("new_parser(2)", "new_parser(3)"),
        ('$o.getint("run", "scale")', 'float($o["run"]["scale"])', "len($o.sections())"),
        ('$o["run"]["scale"] = "$w"', '$o.read_dict({"run": {"scale": $w}, "more": {}})'),
    ),
    Kind(
        "logger",
        ('logging.Logger("run", 2)', 'logging.Logger("run", 3)'),
        ("$o.level", "$o.getEffectiveLevel()"),
        ("$o.setLevel($w)",),
        copyable=False,
    ),
]
