"""Composes a seed's program: where the state lives × how it is read × how it changes × when."""

import random
import re
from dataclasses import dataclass

from fuzz import state_library
from fuzz.state_places import ALIAS, CONTEXTS, DETOURS, HOLDERS, IN_ARGUMENT, ROOTS
from fuzz.state_values import ARRAY, KINDS, LONG_ARRAY, OPERAND, TENSOR, TEXT

TIMINGS = ["before the first call", "once", "once", "sometimes", "every call", "back", "back"]


@dataclass(frozen=True)
class Step:
    """Statements that change the state, and then a call of `compiled`."""

    change: str
    call: str
    may_compile: bool


@dataclass(frozen=True)
class Program:
    """Source that defines the function `f`, and the steps to take it through."""

    definitions: str
    steps: list[Step]
    may_be_refused: bool
    traits: list[str]

    def __str__(self):
        lines = [f"# {', '.join(self.traits)}", self.definitions, "compiled = pb.jit(f)"]
        for step in self.steps:
            lines += [step.change] * bool(step.change)
            lines.append(f"print({step.call})" + "  # compiles nothing" * (not step.may_compile))
        return "\n".join(lines)


def fill(template, **parts):
    """Replaces each `$name` that is given, and indents the later lines of a part like its first."""

    def replace(match):
        line = template[: match.start()].rpartition("\n")[2]
        indent = line[: len(line) - len(line.lstrip())]
        return str(parts.get(match[1], match[0])).replace("\n", "\n" + indent)

    return re.sub(r"\$([a-z]+)", replace, template)


def returning(read):
    *statements, expression = read.split("\n")
    return "\n".join([*statements, f"return {expression}"])


class Composer:
    """The choices of one seed. Level 0 is the root, and level `n` is the `n`th holder."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.changes_itself = rng.random() < 0.2
        # Few chains would be plain throughout by chance, and only those promise not to recompile.
        self.plain = not self.changes_itself and rng.random() < 0.2
        self.root = rng.choice([root for root in ROOTS if root.plain or not self.plain])
        if self.root.only_text:
            self.kind, self.holders, self.changes_itself = TEXT, [], False
        else:
            self.choose_state()
        self.helpers = []

    def choose_state(self):
        rng = self.rng
        kinds = [k for k in KINDS if k.own_edits or k.own_rebinds or not self.changes_itself]
        self.kind = kind = rng.choice(kinds)
        holders = [holder for holder in HOLDERS if holder.plain or not self.plain]
        self.holders = rng.choices(holders, k=rng.choice([0, 1, 1, 1, 2, 2, 3]))
        if self.changes_itself:
            self.own_change = rng.choice(kind.own_edits + kind.own_rebinds)
            if self.own_change in kind.own_rebinds and not self.can_rebind():
                self.holders.append(rng.choice([h for h in HOLDERS if h.assignable]))
        # A function that is stored in a class would be bound as a method.
        for i, inner in enumerate([*self.holders, kind][1:]):
            if self.holders[i].binds and inner.is_function:
                self.holders[i] = HOLDERS[0]

    def can_rebind(self):
        return self.holders[-1].assignable if self.holders else self.root.declaration is not None

    def build(self, level, value):
        """An expression for a new object to put at this level, with `value` at the end of it."""
        for n, holder in reversed(list(enumerate(self.holders, 1))[level:]):
            value = fill(holder.make, v=value, n=n)
        return value

    def path(self, start, level):
        """An expression for what this level holds."""
        for n, holder in enumerate(self.holders[:level], 1):
            start = fill(holder.path, o=start, n=n)
        return start

    def choose_read(self, reads, copyable):
        return self.rng.choice([read for read in reads if copyable or "deepcopy" not in read])

    def reads(self):
        """Statements that read the state and return `x` times a factor that is made from it."""
        rng, root = self.rng, self.root
        direct = self.plain or not root.reads or rng.random() < 0.7
        found, lines = root.inside if direct else rng.choice(root.reads), []
        for n, holder in enumerate(self.holders, 1):
            read = holder.path
            if not self.plain and holder.reads and rng.random() < 0.6:
                inside = [*self.holders[n - 1 :], self.kind]
                read = self.choose_read(holder.reads, all(part.copyable for part in inside))
            if rng.random() < 0.3:
                definition, detour = ALIAS if self.plain else rng.choice(DETOURS)
                self.helpers.append(fill(definition, body=returning(fill(read, o="o", n=n)), n=n))
                read = fill(detour, read=fill(read, o="alias$n"))
            *statements, found = fill(read, o=found, n=n).split("\n")
            lines += statements
        self.use = OPERAND if self.has_array_input() else rng.choice(self.kind.uses)
        # Python 3.11 allows neither the outer quotes nor a bare colon inside an f-string's field.
        if 'f"' in self.use or rng.random() < 0.3:
            lines.append(f"value = {found}")
            found = "value"
        *statements, factor = fill(self.use, o=found).split("\n")
        return "\n".join([*lines, *statements, f"return x * {factor}"])

    def has_array_input(self):
        """Whether the value is an array that `jit` turns into a tensor, which has no numbers."""
        return self.is_in_tree() and self.kind is ARRAY

    def is_in_tree(self):
        return self.root is IN_ARGUMENT and all(holder.tree for holder in self.holders)

    def needs_numbers_of_input(self, source):
        """Whether Python needs the numbers of an array or a NumPy float among the arguments."""
        is_copied = self.kind is ARRAY and "deepcopy" in source
        is_shown = "equal" in self.kind.name and ("str(" in self.use or "repr(" in self.use)
        return self.is_in_tree() and (self.kind is LONG_ARRAY or is_copied or is_shown)

    def function(self, context):
        """The statements of `f`."""
        body = fill(CONTEXTS[context], body=self.reads())
        if not self.changes_itself:
            return body
        # The change stays outside the context, since `cond` captures both of its branches.
        change = fill(self.own_change, o=self.path(self.root.inside, len(self.holders)))
        after = fill("try:\n    $body\nfinally:\n    $change", body=body, change=change)
        body = self.rng.choice([f"{change}\n{body}", after])
        declaration = not self.holders and self.root.declaration
        return f"{declaration}\n{body}" if declaration else body

    def writes(self, level):
        """The templates that put `$v` at this level."""
        if level == 0:
            return self.root.writes
        holder = self.holders[level - 1]
        writes = holder.writes + (f"{holder.path} = $v",) * (2 * holder.assignable)
        owner = self.path(self.root.outside, level - 1)
        return [fill(write, o=owner, n=level) for write in writes]

    def choose_level(self):
        levels = [level for level in range(len(self.holders) + 1) if self.writes(level)]
        return self.rng.choice(levels + levels[-1:] * 2)

    def replace(self, level):
        self.value = self.rng.choice([v for v in self.kind.values if v != self.value])
        return fill(self.rng.choice(self.writes(level)), v=self.build(level, self.value))

    def edit(self):
        value = self.path(self.root.outside, len(self.holders))
        return fill(self.rng.choice(self.kind.edits), o=value, w=self.rng.randint(1, 4))

    def change(self):
        """A change to what the function reads, and whether it may cause a compilation."""
        if self.kind.edits and self.rng.random() < 0.6:
            is_input = self.plain and self.kind in (ARRAY, TENSOR) and self.use == OPERAND
            return self.edit(), not is_input
        return self.replace(self.choose_level()), True

    def distraction(self):
        """No change, or one beside what the function reads, and whether it may compile."""
        siblings = [self.root.sibling] + [
            fill(holder.sibling, o=self.path(self.root.outside, level))
            for level, holder in enumerate(self.holders)
        ]
        siblings = [sibling for sibling in siblings if sibling]
        if not siblings or self.rng.random() > (0.7 if self.plain else 0.15):
            return "", False
        return fill(self.rng.choice(siblings), w=self.rng.randint(1, 4)), not self.plain

    def changes(self, timing):
        """What happens before each call, and whether it may cause a compilation."""
        rng = self.rng
        count = rng.randint(4, 8)
        if timing == "back":
            level = self.choose_level()
            leave, back = sorted(rng.sample(range(1, count), 2))
            save = f"earlier = {self.path(self.root.outside, level)}"
            changes = {
                leave: (f"{save}\n{self.replace(level)}", True),
                back: (fill(rng.choice(self.writes(level)), v="earlier"), True),
            }
        else:
            moments = {
                "before the first call": [0, rng.randrange(count)],
                "once": [rng.randrange(1, count)],
                "sometimes": rng.sample(range(1, count), count // 2),
                "every call": range(count),
            }[timing]
            changes = {moment: self.change() for moment in sorted(moments)}
        return [changes.get(moment) or self.distraction() for moment in range(count)]

    def steps(self, timing):
        steps, lazy, filling = [], any(holder.lazy for holder in self.holders), False
        for i, (change, matters) in enumerate(self.changes(timing)):
            may_compile = i < 2 or matters or filling or self.changes_itself
            steps.append(Step(change, f"compiled(xs[{i % 2}]{self.root.arguments})", may_compile))
            filling = lazy and matters
        return steps

    def program(self):
        rng = self.rng
        context = "top" if rng.random() < 0.6 else rng.choice(list(CONTEXTS))
        timing = rng.choice(TIMINGS)
        self.value = rng.choice(self.kind.values)
        setups = [
            fill(holder.setup, v=self.build(n, rng.choice(self.kind.values)), n=n)
            for n, holder in enumerate(self.holders, 1)
        ]
        main = fill(self.root.source, body=self.function(context), v=self.build(0, self.value))
        # Only an integer `x` shows in the result's dtype whether the factor is 2 or 2.0.
        dtype = "np.int32" if "equal" in self.kind.name else rng.choice(["np.int32", "np.float32"])
        inputs = f"xs = [np.array([1, 2, 3], {dtype}), np.array([4, -1, 2], {dtype})]"
        parts = [part for part in [*setups, *self.helpers, main, inputs] if part]
        steps = self.steps(timing)
        library = state_library.needed_by("\n".join(["pb", *parts, *(s.change for s in steps)]))
        traits = [f"in {place.name}" for place in [self.root, *self.holders]]
        traits += [f"of {self.kind.name}", f"read in {context}", f"changed {timing}"]
        return Program(
            "\n".join(library + parts),
            steps,
            may_be_refused=(self.changes_itself and self.writes_out_of_reach())
            or self.needs_numbers_of_input("".join(parts)),
            traits=traits + ["changes itself"] * self.changes_itself,
        )

    def writes_out_of_reach(self):
        """Whether `f` changes an ndarray, or leaves a captured value in a sequence."""
        if self.kind in (ARRAY, LONG_ARRAY):
            return True
        if not self.holders or self.own_change not in self.kind.own_rebinds:
            return False
        last = self.holders[-1]
        if self.kind is TENSOR:
            return last.path in ("$o[0]", "$o[-1]")
        return last.name == "object array"


def generate(seed):
    return Composer(seed).program()
