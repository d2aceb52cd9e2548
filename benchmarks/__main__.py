"""Times Pullback beside PyTorch and JAX, and writes a table and a chart.

Results are merged into those already in the output folder, so a part can be rerun alone.
"""

import argparse
import compileall
import os
import sys
import tempfile
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from rich.console import Console
from rich.markdown import Markdown
from rich.progress import Progress, TimeElapsedColumn

from benchmarks import measure, report
from benchmarks.cases import CASES, LIBRARIES, TABLES
from benchmarks.results import Results
from benchmarks.solvers import SOLVERS
from benchmarks.waiting import MEASURES
from benchmarks.worker import Job

GROUPS = {**TABLES, "solvers": list(SOLVERS), "waiting": list(MEASURES)}


def positive(text):
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse(argv):
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    everything = [*(name for rows in GROUPS.values() for name in rows), "import", "growth"]
    add("names", nargs="*", help=f"any of {', '.join([*GROUPS, *everything])} (default: all)")
    add("--libraries", nargs="+", choices=LIBRARIES, default=list(LIBRARIES))
    add("--scale", type=positive, default=1, help="multiplies each batch or length")
    add("--rounds", type=positive, default=5, help="turns that each library takes (default: 5)")
    add("--milliseconds", type=positive, default=200, help="length of a turn (default: 200)")
    add("--out", type=Path, default=Path(__file__).parents[1] / "docs")
    add("--report-only", action="store_true", help="rewrite the table and chart; time nothing")
    args = parser.parse_args(argv)
    args.names = [row for name in args.names for row in GROUPS.get(name, [name])]
    if unknown := [name for name in args.names if name not in everything]:
        parser.error(f"no workload {unknown[0]!r}; there are {', '.join(everything)}")
    if args.scale > 1 and any(name in MEASURES or name in SOLVERS for name in args.names):
        parser.error("the rows of `waiting` and `solvers` have fixed sizes, and take no --scale")
    if not args.names:
        scaled = [k for k in [*TABLES["main"], *TABLES["scientific"]] if CASES[k].target]
        args.names = everything if args.scale == 1 else scaled
    needed = [] if args.report_only else [LIBRARIES[k].package for k in args.libraries]
    if missing := [package for package in [*needed, "matplotlib"] if not find_spec(package)]:
        parser.error(f"{missing[0]} is missing: pip install '.[peers,plot]', or use --libraries")
    if args.report_only and not (args.out / "benchmarks" / "results.json").exists():
        parser.error(f"there are no results in {args.out}")
    return args


def run(args, results, console):
    started = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    results.set_machine(measure.machine())
    # As pip has done for the peers. Without bytecode, imports take most of a short first call.
    compileall.compile_dir(Path(find_spec("pullback").origin).parent, quiet=2)
    with (
        # It redraws only between turns, since a drawing thread would take a core from a library.
        Progress(
            *Progress.get_default_columns()[:3],
            TimeElapsedColumn(),
            console=console,
            auto_refresh=False,
            transient=True,
        ) as progress,
        tempfile.TemporaryDirectory() as cache,
    ):
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
        task = progress.add_task("", total=len(args.names))
        for name in args.names:

            def announce(library, name=name):
                progress.update(task, description=f"{name:>12} {library:<14}", refresh=True)

            turns = {"rounds": args.rounds, "seconds": args.milliseconds / 1e3}
            compare = partial(measure.compare, **turns, announce=announce)
            if name == "import":
                announce("")
                results.data["imports"] = measure.import_seconds(["numpy", "pullback"], 9)
            elif name == "growth":
                run_growth(args, results, announce)
            elif name in SOLVERS:
                jobs = {side: Job(name, side) for side in ("pullback", *SOLVERS[name].sides)}
                results.data["solvers"][name] = compare(jobs)
            elif name in MEASURES:
                jobs = {k: j for k, j in MEASURES[name].jobs.items() if j.library in args.libraries}
                if jobs:
                    results.add_waiting(name, MEASURES[name].take(jobs, compare), started)
            elif libraries := [k for k in CASES[name].libraries if k in args.libraries]:
                records = compare({k: Job(name, k, args.scale) for k in libraries})
                results.add(name, args.scale, records, started)
                times = (
                    f"{library} {record.get('error') or report.number(1e3 * record['seconds'])}"
                    for library, record in records.items()
                )
                console.print(f"{name}, ms: {', '.join(times)}", markup=False, soft_wrap=True)
            results.save()
            progress.advance(task)


def run_growth(args, results, announce):
    from benchmarks import (
        growth,  # it imports Pullback, which the other rows leave to their workers
    )

    for pattern in growth.PATTERNS:
        announce(pattern)
        records = {mode: growth.measure(pattern, mode, args.rounds) for mode in growth.MODES}
        results.data["growth"][pattern] = records


def tables(args, results):
    """Those to print."""
    if args.scale > 1:
        yield report.growth_table(results, args.scale)
    else:
        yield report.step_table(results)
        if results.names(table="scientific"):
            yield report.scientific_table(results)
        if results.data["solvers"]:
            yield report.solver_table(results)
        if results.names(table="networks"):
            yield report.network_table(results)
        if results.waiting():
            yield report.waiting_table(results)
        yield report.other_table(results)
    if "growth" in args.names:
        yield report.pattern_table(results)


def failed(name, scale, results):
    """Whether Pullback fails this row, or its numbers disagree with those beside it."""
    if name == "growth":
        records = [r for modes in results.data["growth"].values() for r in modes.values()]
        return any("error" in record for record in records)
    if name in SOLVERS:
        return name in results.data["solvers"] and results.solver_fails(name)
    if name in MEASURES:
        ours = results.waiting().get(name, {}).get("ours", {})
        return "error" in ours or results.waiting_disagrees(name)
    records = results.records(name, scale)
    ours = [record for k, record in records.items() if LIBRARIES[k].package == "pullback"]
    return any("error" in r for r in ours) or bool(records and results.disagreements(name, scale))


def main(argv=None):
    """Returns 1 if Pullback fails a workload that was asked for, or the libraries disagree."""
    args, console = parse(argv), Console()
    results = Results(args.out / "benchmarks" / "results.json")
    if not args.report_only:
        run(args, results, console)
    (args.out / "performance.md").write_text(report.page(results), encoding="utf-8")
    if results.names():
        from benchmarks import chart

        chart.draw(results, args.out / "benchmarks" / "chart.png")
    console.print(Markdown("\n\n".join([*tables(args, results), *report.notes(results)])))
    console.print(f"Wrote {args.out / 'performance.md'}", markup=False)
    return int(any(failed(name, args.scale, results) for name in args.names))


if __name__ == "__main__":
    sys.exit(main())
