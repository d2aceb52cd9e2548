"""Times Pullback beside PyTorch and JAX, and writes a table and a chart.

Results are merged into those already in the output folder, so a part can be rerun alone.
"""

import argparse
import os
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

from rich.console import Console
from rich.markdown import Markdown
from rich.progress import Progress, TimeElapsedColumn

from benchmarks import measure, report
from benchmarks.cases import CASES, LIBRARIES, TABLES
from benchmarks.results import Results


def positive(text):
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse(argv):
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add, everything = parser.add_argument, [*CASES, "import", "growth"]
    add("names", nargs="*", help=f"any of {', '.join([*TABLES, *everything])} (default: all)")
    add("--libraries", nargs="+", choices=LIBRARIES, default=list(LIBRARIES))
    add("--scale", type=positive, default=1, help="multiplies each batch or length")
    add("--rounds", type=positive, default=5, help="turns that each library takes (default: 5)")
    add("--milliseconds", type=positive, default=200, help="length of a turn (default: 200)")
    add("--out", type=Path, default=Path(__file__).parents[1] / "docs")
    add("--report-only", action="store_true", help="rewrite the table and chart; time nothing")
    args = parser.parse_args(argv)
    args.names = [row for name in args.names for row in TABLES.get(name, [name])]
    if unknown := [name for name in args.names if name not in everything]:
        parser.error(f"no workload {unknown[0]!r}; there are {', '.join(everything)}")
    if not args.names:
        args.names = everything if args.scale == 1 else [k for k in CASES if CASES[k].target]
    needed = [] if args.report_only else [LIBRARIES[k].package for k in args.libraries]
    if missing := [package for package in [*needed, "matplotlib"] if not find_spec(package)]:
        parser.error(f"{missing[0]} is missing: pip install '.[peers,plot]', or use --libraries")
    if args.report_only and not (args.out / "benchmarks" / "results.json").exists():
        parser.error(f"there are no results in {args.out}")
    return args


def run(args, results, console):
    started = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    results.set_machine(measure.machine())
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

            if name == "import":
                announce("")
                results.data["imports"] = measure.import_seconds(["numpy", "pullback"], 9)
            elif name == "growth":
                run_growth(args, results, announce)
            elif libraries := [k for k in CASES[name].libraries if k in args.libraries]:
                turn = args.milliseconds / 1e3
                records = measure.measure(name, libraries, args.scale, args.rounds, turn, announce)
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
    tables = [
        report.step_table(results),
        report.scientific_table(results),
        report.other_table(results),
    ]
    if args.scale > 1:
        tables = [report.growth_table(results, args.scale)]
    if "growth" in args.names:
        tables.append(report.pattern_table(results))
    console.print(Markdown("\n\n".join([*tables, *report.notes(results)])))
    console.print(f"Wrote {args.out / 'performance.md'}", markup=False)
    for name in args.names:
        records = results.records(name, args.scale)
        ours = [record for k, record in records.items() if LIBRARIES[k].package == "pullback"]
        if (records and results.disagreements(name, args.scale)) or any(
            "error" in record for record in ours
        ):
            return 1
    patterns = results.data["growth"].values() if "growth" in args.names else ()
    return int(any("error" in record for records in patterns for record in records.values()))


if __name__ == "__main__":
    sys.exit(main())
