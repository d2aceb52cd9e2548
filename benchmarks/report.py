"""The results as a Markdown page."""

import math

from benchmarks.cases import CASES, LIBRARIES, PEERS
from benchmarks.solvers import SOLVERS
from benchmarks.waiting import MEASURES

COLUMNS = ("pullback", *PEERS)
GROWTH_LIMIT = 15  # of time and of memory, for ten times the length
_TITLES = [LIBRARIES[library].title for library in COLUMNS]
_RIVALS = ("torch-compile", "onnxruntime")  # on networks, where the ratio is over eager PyTorch
_UNITS = {
    "first_call": (1, " s"),
    "seconds": (1e3, " ms"),
    "peak_bytes": (1e-6, " MB"),
    "added_bytes": (1e-6, " MB"),
}


def number(value, unit=""):
    """Three significant digits, or a dash for what was not measured."""
    if math.isnan(value):
        return "–"
    digits = max(0, 2 - math.floor(math.log10(value))) if value else 0
    return f"{value:,.{digits}f}{unit}"


def _table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _verdict(value, limit):
    """Whether `value` is at most `limit`."""
    return "–" if math.isnan(value) or math.isnan(limit) else "yes" if value <= limit else "**no**"


def _field(record, field, factor, unit):
    if "error" in record:
        return record["error"].partition(":")[0]
    return number(factor * record.get(field, math.nan), unit)


def _cell(results, name, library, field, factor=1, unit="", scale=1):
    return _field(results.records(name, scale).get(library, {}), field, factor, unit)


def _against_target(results, name, libraries):
    ratio, target = results.ratio(name), CASES[name].target
    times = [_cell(results, name, library, "seconds", 1e3) for library in libraries]
    met = "**wrong**" if results.disagreements(name) else _verdict(target, ratio)
    return [name, *times, number(ratio, "×"), f"{target:g}×", met]


def scientific_table(results):
    names = results.names(table="scientific")
    rows = [_against_target(results, name, ("pullback", "jax")) for name in names]
    return _table(["Workload", "Pullback", "JAX", "Ratio", "Target", "Met"], rows)


def step_table(results):
    rows = [
        [*_against_target(results, name, COLUMNS), number(100 * results.share_of_peak(name), "%")]
        for name in results.names(table="main")
    ]
    return _table(["Workload", *_TITLES, "Ratio", "Target", "Met", "Share of peak"], rows)


def _behind(results, name):
    leads = {rival: results.get(name, rival) / results.get(name, "pullback") for rival in _RIVALS}
    if all(map(math.isnan, leads.values())):
        return "–"
    return ", ".join(f"**{LIBRARIES[k].title}**" for k in _RIVALS if leads[k] < 1) or "no"


def network_table(results):
    rows = [
        [
            *_against_target(results, name, ("pullback", "torch")),
            *(_cell(results, name, rival, "seconds", 1e3) for rival in _RIVALS),
            _behind(results, name),
        ]
        for name in results.names(table="networks")
    ]
    header = ["Workload", "Pullback", "PyTorch", "Ratio", "Target", "Met"]
    return _table([*header, *(LIBRARIES[rival].title for rival in _RIVALS), "Behind"], rows)


def _waiting_row(row, records, wrong):
    sides = [records.get(side, {}) for side in ("ours", "beside")]
    ours, theirs = (record.get(row.field, math.nan) for record in sides)
    factor, unit = _UNITS[row.field]
    our_cell, their_cell = (_field(record, row.field, factor, unit) for record in sides)
    floor = f" or {factor * row.floor:g}{unit}" if row.floor else ""
    target = f"at most {row.limit:g}×{floor}; is {number(ours / theirs, '×')}"
    met = "yes" if ours <= row.floor else _verdict(ours, row.limit * theirs)
    return [
        row.title,
        our_cell,
        f"{row.beside} {their_cell}",
        target,
        "**wrong**" if wrong else met,
    ]


def waiting_table(results):
    rows = [
        _waiting_row(row, records, results.waiting_disagrees(name))
        for name, records in results.waiting().items()
        for row in MEASURES[name].rows
    ]
    return _table(["Measure", "Pullback", "Beside", "Target", "Met"], rows)


def solver_table(results):
    rows = []
    for name in filter(results.data["solvers"].__contains__, SOLVERS):
        solver, (ours, side, theirs) = SOLVERS[name], results.solver_sides(name)
        ratio = theirs.get("seconds", math.nan) / ours.get("seconds", math.nan)
        times = [_field(record, "seconds", 1e3, "") for record in (ours, theirs)]
        style = side.removeprefix("peer").replace(" ", ", ")
        errors = [f"{x['inaccuracy']:.0e}" for x in (ours, theirs) if x.get("inaccuracy")]
        target, met = f"{solver.target:.2g}×", _verdict(solver.target, ratio)
        if solver.first_call:
            target += f"; first call {solver.first_call:g} s"
            met = "**no**" if ours.get("first_call", 0) > solver.first_call else met
        rows.append([
            name, times[0], f"{solver.beside}{style}: {times[1]}", " and ".join(errors) or "–",
            _field(ours, "first_call", 1, " s"), number(ratio, "×"), target,
            "**wrong**" if results.solver_fails(name) else met,
        ])  # fmt: skip
    header = ["Workload", "Pullback", "Beside", "Errors", "First call", "Ratio", "Target", "Met"]
    return _table(header, rows)


def _first_call_table(results):
    rows = []
    for name in results.names():
        times = [_cell(results, name, library, "first_call") for library in COLUMNS]
        ours, theirs = (results.get(name, library, "first_call") for library in ("pullback", "jax"))
        rows.append([name, *times, _verdict(ours, theirs)])
    return _table(["Workload", *_TITLES, "Below JAX's"], rows)


def _memory_table(results):
    rows = [
        [name, *(_cell(results, name, library, "peak_bytes", 1e-6) for library in COLUMNS)]
        for name in results.names()
    ]
    return _table(["Workload", *_TITLES], rows)


def other_table(results):
    rows = []

    def compare(measure, ours, theirs, whose, unit, limit):
        sides = [number(ours, unit), f"{whose} {number(theirs, unit)}"]
        target = f"at most {limit:g}×; is {number(ours / theirs, '×')}"
        rows.append([measure, *sides, target, _verdict(ours, limit * theirs)])

    def against_torch(measure, name, library, field, factor, unit, limit):
        ours, theirs = (factor * results.get(name, side, field) for side in (library, "torch"))
        compare(measure, ours, theirs, "PyTorch", unit, limit)

    short, long = (results.get(f"unrolled_{n}", "pullback", "first_call") for n in (50, 500))
    theirs = "JAX " + _cell(results, "unrolled_50", "jax", "first_call", unit=" s")
    measure = "First call, {} RK4 steps unrolled"
    rows.append([measure.format(50), number(short, " s"), theirs, "3 s", _verdict(short, 3)])
    # Ten times the steps, with a fifth to spare for noise.
    compare(measure.format(500), long, short, "50 steps", " s", 12)
    imports = {"pullback": math.nan, "numpy": math.nan, **results.data["imports"]}
    compare("Import", imports["pullback"], imports["numpy"], "NumPy", " s", 2)
    per_op = 1e6 / CASES["small_ops"].problem(1).options["ops"]
    measure = "Eager op on 8 elements, forward and backward"
    against_torch(measure, "small_ops", "pullback-eager", "seconds", per_op, " µs", 1)
    for name in ("mlp", "cnn", "gpt"):
        against_torch(f"Eager {name}", name, "pullback-eager", "seconds", 1e3, " ms", 2.5)
    for name in ("gpt", "pinn"):
        against_torch(f"Peak memory, {name}", name, "pullback", "peak_bytes", 1e-6, " MB", 0.5)
    return _table(["Measure", "Pullback", "Beside", "Target", "Met"], rows)


def growth_table(results, scale):
    def grown(name, library, field, factor):
        growth = results.get(name, library, field, scale) / results.get(name, library, field)
        cell = _cell(results, name, library, field, factor, scale=scale)
        return cell if math.isnan(growth) else f"{cell} ({number(growth, '×')})"

    rows = [
        [
            name,
            *(grown(name, library, "seconds", 1e3) for library in COLUMNS),
            number(results.ratio(name, scale), "×"),
            *(grown(name, library, "peak_bytes", 1e-6) for library in ("pullback", "torch")),
        ]
        for name in results.names(scale)
    ]
    return _table(["Workload", *_TITLES, "Ratio", "Pullback, MB", "PyTorch, MB"], rows)


def pattern_table(results):
    rows = []
    for name, records in results.data["growth"].items():
        cells, growths = [], []
        for record in (records["eager"], records["compiled"]):
            for field, factor in (("seconds", 1e3), ("peak_bytes", 1e-6)):
                small, large = record.get(field, (1, math.inf))
                growths.append(large / small)
                cells.append(
                    record.get("error")
                    or f"{number(factor * large)} ({number(large / small, '×')})"
                )
        rows.append([name, *cells, _verdict(max(growths), GROWTH_LIMIT)])
    titles = [f"{mode}, {unit}" for mode in ("Eager", "Compiled") for unit in ("ms", "MB")]
    return _table(["Pattern", *titles, "Met"], rows)


def notes(results):
    """A line for each failure, each disagreement, and each row that mixes runs."""
    lines = []
    for scale in results.scales():
        for name in CASES:
            records = results.records(name, scale)
            row = f"- `{name}`" + (f" at {scale}×" if scale > 1 else "")
            for library, record in records.items():
                if "error" in record:
                    lines.append(f"{row}, {LIBRARIES[library].title}: `{record['error']}`")
            for library in results.disagreements(name, scale):
                lines.append(f"{row}: **the numbers of {LIBRARIES[library].title} disagree**")
            if len({record["run"] for record in records.values()}) > 1:
                lines.append(f"{row}: the libraries were timed in different runs")
    for name, records in results.waiting().items():
        for side, record in records.items():
            if "error" in record:
                whose = "Pullback" if side == "ours" else MEASURES[name].rows[0].beside
                lines.append(f"- `{name}`, {whose}: `{record['error']}`")
        if results.waiting_disagrees(name):
            lines.append(f"- `{name}`: **the numbers of its two sides disagree**")
        if len({record["run"] for record in records.values()}) > 1:
            lines.append(f"- `{name}`: its two sides were measured in different runs")
    return lines


def page(results):
    machine = results.data["machine"]
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    single, double = (number(machine["peak_flops"][k] / 1e9) for k in ("float32", "float64"))
    parts = [
        "# Performance",
        f"Written by `python -m benchmarks` on {machine['cores']} cores of "
        f"{machine['processor']}, with {versions}.",
        "A step is the forward pass, the backward pass, the update where there is one, and "
        "reading the result. All libraries start from the same numbers, and their results are "
        "compared. Each runs in its own process on all cores, in turns; a time is the median of "
        "the rounds' medians.",
        "![Step time, ratio, share of peak, first call and peak memory](benchmarks/chart.png)",
        "## Step time",
        "In milliseconds. The ratio is the fastest peer's time over ours. The share of peak "
        "counts only products and convolutions, against what NumPy reaches here on a large "
        f"product: {single} GFLOP/s in float32 and {double} in float64.",
        step_table(results),
    ]
    if results.names(table="scientific"):
        parts += [
            "## Scientific programs",
            "Compiled value and gradient, in milliseconds. Both libraries run the same text in "
            "float64 or complex128, and must agree to eight digits.",
            scientific_table(results),
        ]
    if results.data["solvers"]:
        parts += [
            "## Solvers",
            "Compiled, in float64, in milliseconds. The peer's time is that of its fastest method "
            "and mode. Errors are ours and the peer's, relative to a tight reference, and ours may "
            "not be the larger. Where there is no reference, the two agree to eight digits.",
            solver_table(results),
        ]
    if results.names(table="networks"):
        parts += [
            "## Networks",
            "In milliseconds. Here the ratio is eager PyTorch's time over ours, with its fused "
            "optimizers and attention. The last column says whether compiled PyTorch or, for "
            "inference, onnxruntime is faster than Pullback.",
            network_table(results),
        ]
    if results.waiting():
        parts += [
            "## Waiting",
            "A restart is a new process that finds the cache on disk filled by an earlier one. "
            "Everywhere else on this page that cache is off. Added memory is the peak, less what "
            "the process held before its first call.",
            waiting_table(results),
        ]
    parts += [
        "## First call",
        "In seconds, with nothing cached, except that compiled PyTorch builds its C++ headers "
        "once for the whole run. It leaves `nn.LSTM` uncompiled.",
        _first_call_table(results),
        "## Peak memory",
        "Of the whole process, in MB.",
        _memory_table(results),
        "## Other measures",
        other_table(results),
    ]
    if results.data["growth"]:
        parts += [
            "## Loops and indexing at ten times the length",
            "The gradient and a `jvp` of each loop in `benchmarks/patterns.py` at 10 n rows, with "
            f"the growth from n in brackets. None may grow more than {GROWTH_LIMIT} times. Eagerly "
            "the loop is Python's, and compiled it is `fori_loop`. Memory is by `tracemalloc`.",
            pattern_table(results),
        ]
    for scale in results.scales():
        if scale > 1:
            parts.append(f"## At {scale} times the batch or length")
            parts.append(f"From `--scale {scale}`. In milliseconds, with the growth in brackets.")
            parts.append(growth_table(results, scale))
    if lines := notes(results):
        parts += ["## Notes", "\n".join(lines)]
    measured = {MEASURES[name].ours.name for name in results.waiting()}.union(
        *results.data["cases"].values()
    )
    works = [[name, case.work] for name, case in CASES.items() if name in measured]
    works += [[name, x.work] for name, x in SOLVERS.items() if name in results.data["solvers"]]
    parts += [
        "## The workloads",
        _table(["Name", "Work (float32 unless scientific, a solver or said)"], works),
    ]
    return "\n\n".join(parts) + "\n"
