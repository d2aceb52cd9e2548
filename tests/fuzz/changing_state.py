"""Random programs whose Python state changes between calls, compiled against eager.

Every compiled call must give eager's result. A function that keeps changing an ndarray, or that
leaves a new tensor in a list, may be refused instead, with a `CaptureError` that names one of its
lines. A call after which nothing that matters has changed must not compile.

`make stale ARGS="FIRST COUNT"` checks a range of seeds, and prints each failure as a script.
"""

import argparse
import collections
import contextlib
import contextvars
import enum
import faulthandler
import linecache
import os
import re
import sys
import traceback
import types
import warnings
from unittest import mock

import numpy as np

import pullback as pb
from fuzz.state_programs import generate

MODULE = "changing_program"
FILE = f"{MODULE}.py"

# A kernel is cached only while a function uses it, so one function is kept for each result seen.
_kernel_owners = {}
# Warnings that say where a compiled call differs from an eager one.
REFUSALS = "An ndarray argument is written|A tensor is turned into text"


class Outcome(enum.Enum):
    AGREED = "agreed"
    REFUSED = "refused with an error"
    DIFFERENT = "silently different"
    RECOMPILED = "needless recompiles"
    RAISED = "raised without cause"

    @property
    def is_failure(self):
        return self not in (Outcome.AGREED, Outcome.REFUSED)


@contextlib.contextmanager
def fresh_module(source):
    """A namespace like an imported file's. The process is left as it was found."""
    module = types.ModuleType(MODULE)
    module.__file__ = FILE
    sys.modules[MODULE] = module
    linecache.cache[FILE] = (len(source), None, source.splitlines(keepends=True), FILE)
    try:
        # The audit would hide the reads that watching misses.
        with mock.patch.dict(os.environ, PULLBACK_CHECK="0"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # To run uncompiled is to fail.
            warnings.filterwarnings("error", f"{REFUSALS}|.* runs uncompiled")
            yield vars(module)
    finally:
        del sys.modules[MODULE]
        linecache.cache.pop(FILE, None)


def run(program, jit):
    """The function, each call's result or exception, and the count of compilations after it."""
    source, results, counts = str(program), [], []
    with fresh_module(source) as namespace:
        # The blank line stands for the comment that heads the printed program.
        exec(compile("\n" + program.definitions, FILE, "exec"), namespace)
        function = jit(namespace["f"])
        for step in program.steps:
            try:
                exec(step.change, namespace)  # it raises if it uses a captured value
                results.append(np.array(eval(step.call, namespace, {"compiled": function})))
            except Exception as error:
                results.append(error)
            counts.append(getattr(function, "_compilations", None))
    return function, results, counts


def names_a_line(error, program):
    lines = re.findall(rf"{re.escape(FILE)}:(\d+)", str(error))
    return any(int(line) <= program.definitions.count("\n") + 2 for line in lines)


def judge(program):
    """The outcome, and what went wrong. An invalid program raises, as the generator's own fault."""
    _, expected, _ = contextvars.copy_context().run(run, program, lambda f: f)
    for result in expected:
        if isinstance(result, Exception):
            raise result
    function, results, counts = contextvars.copy_context().run(run, program, pb.jit)
    verdict = Outcome.AGREED, ""
    for i, (step, want, got) in enumerate(zip(program.steps, expected, results)):
        if isinstance(got, Exception):
            is_refusal = isinstance(got, pb.CaptureError) or re.match(REFUSALS, str(got))
            refused = is_refusal and names_a_line(got, program)
            if refused and program.may_be_refused:
                # Eager's state has now moved on without it, so later calls cannot be compared.
                return Outcome.REFUSED, ""
            return Outcome.RAISED, f"call {i + 1}: {traceback.format_exception_only(got)[0]}"
        if got.dtype != want.dtype or not np.array_equal(got, want):
            return Outcome.DIFFERENT, f"call {i + 1} gave {got!r}, and eager {want!r}"
        _kernel_owners.setdefault((want.dtype, want.tobytes()), function)
        if not step.may_compile and counts[i] > counts[i - 1] and not verdict[1]:
            verdict = Outcome.RECOMPILED, f"call {i + 1} compiled again"
    return verdict


def check(seed):
    """The seed's outcome, and a report to print if that is a failure."""
    program = generate(seed)
    repeat = f'To repeat it: make stale ARGS="{seed} 1"\n{program}\n'
    try:
        outcome, detail = judge(program)
    except Exception as error:
        error.add_note(f"Seed {seed} is not a valid program. {repeat}")
        raise
    return outcome, f"Seed {seed}, {outcome.value}: {detail.strip()}\n{repeat}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    args, totals = parser.parse_args(), collections.Counter()
    os.environ["PULLBACK_CACHE_DIR"] = ""  # its programs are of no use again
    faulthandler.enable()
    for seed in range(args.first, args.first + args.count):
        print(seed, end="\r", file=sys.stderr, flush=True)  # a crash leaves its seed behind
        outcome, report = check(seed)
        totals[outcome] += 1
        if outcome.is_failure:
            print(report, flush=True)
    print(", ".join(f"{totals[outcome]} {outcome.value}" for outcome in Outcome))
    return any(outcome.is_failure for outcome in totals)


if __name__ == "__main__":
    sys.exit(main())
