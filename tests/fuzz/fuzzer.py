"""The differential fuzzer: each seed picks a kind of random program and a mode of the compiler.

`make fuzz ARGS="FIRST COUNT"` checks a range of seeds, and prints each failure.
"""

import argparse
import contextlib
import faulthandler
import os
import sys
import warnings

import numpy as np

from fuzz import (
    random_attention,
    random_calls,
    random_chains,
    random_convolutions,
    random_fusions,
    random_loops,
    random_networks,
    random_science,
    random_scripts,
    random_sizes,
)
from support.compiler_modes import guard_pages, small_machine

# Each kind's share of 100 seeds. The last seven take ten times as long as the others.
KINDS = [random_calls] * 36 + [random_fusions] * 8 + [random_chains] * 31 + [random_science] * 8
KINDS += [random_loops] * 2 + [random_scripts] * 8 + [random_networks] * 2
KINDS += [random_attention] + [random_sizes] * 2 + [random_convolutions] * 2


def kind_of(seed):
    """The seed's kind, and how many earlier seeds have that kind."""
    hundreds, place = divmod(seed, len(KINDS))
    kind = KINDS[place]
    return kind, hundreds * KINDS.count(kind) + place - KINDS.index(kind)


def check(seed):
    kind, number = kind_of(seed)
    guard, machine = np.random.default_rng([seed, 0xF]).random(2)
    with (
        warnings.catch_warnings(action="ignore"),
        np.errstate(all="ignore"),
        guard_pages(at_end=guard < 0.4) if guard < 0.6 else contextlib.nullcontext(),
        small_machine() if machine < 0.6 else contextlib.nullcontext(),
    ):
        try:
            kind.check(number)
        except Exception as error:
            error.add_note(f'To repeat it: make fuzz ARGS="{seed} 1"')
            raise


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    args, failures = parser.parse_args(), 0
    os.environ["PULLBACK_CACHE_DIR"] = ""  # its programs are of no use again
    faulthandler.enable()
    for seed in range(args.first, args.first + args.count):
        print(seed, end="\r", file=sys.stderr, flush=True)  # a crash leaves its seed behind
        try:
            check(seed)
        except Exception as error:
            failures += 1
            print(
                type(error).__name__, str(error)[:400], *error.__notes__, "", sep="\n", flush=True
            )
    print(f"{args.count - failures} passed, {failures} failed")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
