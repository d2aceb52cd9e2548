"""The measurements so far, which a partial run adds to."""

import json
import math

from benchmarks.cases import CASES, TABLES
from benchmarks.measure import disagreements
from benchmarks.solvers import is_right
from benchmarks.waiting import MEASURES


def _stamped(records, run):
    return {key: {**record, "run": run} for key, record in records.items()}


class Results:
    """A view of results.json. A number that was not measured reads as NaN.

    The file holds "machine", "imports" and "cases", where cases[scale][name] has the step's
    "flops", their "dtype", and "records" by library. A record's "run" says when it was taken.
    growth[pattern][mode] has the "seconds" and "peak_bytes" at n and at 10 n. waiting[measure]
    has the records "ours" and "beside", and solvers[name] those of "pullback" and of each peer.
    """

    def __init__(self, path):
        self.path = path
        empty = {"machine": None, "imports": {}, "cases": {}}
        self.data = json.loads(path.read_text(encoding="utf-8")) if path.exists() else empty
        self.data.setdefault("growth", {})
        self.data.setdefault("waiting", {})
        self.data.setdefault("solvers", {})

    def set_machine(self, machine):
        """A busy moment can only lower a peak, so the best seen on these cores is kept."""
        before = self.data["machine"]
        if before and all(before[key] == machine[key] for key in ("processor", "cores")):
            peaks = machine["peak_flops"]
            peaks.update({k: max(peaks[k], best) for k, best in before["peak_flops"].items()})
        self.data["machine"] = machine

    def add(self, name, scale, records, run):
        problem = CASES[name].problem(scale)
        case = self.data["cases"].setdefault(str(scale), {}).setdefault(name, {"records": {}})
        case["flops"] = problem.flops
        if problem.flops:
            case["dtype"] = problem.weights[0].dtype.name
        case["records"].update(_stamped(records, run))

    def add_waiting(self, name, records, run):
        self.data["waiting"].setdefault(name, {}).update(_stamped(records, run))

    def waiting(self):
        """The records of each of the `MEASURES` that has any, in the suite's order."""
        taken = self.data["waiting"]
        return {name: taken[name] for name in MEASURES if name in taken}

    def waiting_disagrees(self, name):
        return bool(disagreements(self.data["waiting"].get(name, {}), MEASURES[name].tolerance))

    def solver_sides(self, name):
        """Our record, and the name and the record of the fastest peer that ran."""
        records = dict(self.data["solvers"][name])
        ours = records.pop("pullback")
        return ours, *min(records.items(), key=lambda x: x[1].get("seconds", math.inf))

    def solver_fails(self, name):
        ours, _, theirs = self.solver_sides(name)
        return "error" in ours or ("error" not in theirs and not is_right(ours, theirs))

    def save(self):
        self.path.parent.mkdir(parents=True, exist_ok=True)
        partial = self.path.with_suffix(".part")
        partial.write_text(json.dumps(self.data, indent=1) + "\n", encoding="utf-8")
        partial.replace(self.path)

    def scales(self):
        return sorted(map(int, self.data["cases"]))

    def names(self, scale=1, table=None):
        """The measured cases that have a target, in the suite's order."""
        names = TABLES[table] if table else CASES
        return [name for name in names if CASES[name].target and self.records(name, scale)]

    def disagreements(self, name, scale=1):
        return disagreements(self.records(name, scale), CASES[name].tolerance)

    def records(self, name, scale=1):
        return self.data["cases"].get(str(scale), {}).get(name, {}).get("records", {})

    def get(self, name, library, field="seconds", scale=1):
        return self.records(name, scale).get(library, {}).get(field, math.nan)

    def ratio(self, name, scale=1):
        """The time of the fastest of the case's peers, over ours."""
        times = [self.get(name, peer, scale=scale) for peer in CASES[name].peers]
        fastest = min((time for time in times if not math.isnan(time)), default=math.nan)
        return fastest / self.get(name, "pullback", scale=scale)

    def share_of_peak(self, name, library="pullback"):
        """The arithmetic of the step's products per second, over the machine's peak."""
        case = self.data["cases"]["1"][name]
        if not case["flops"]:
            return math.nan
        peak = self.data["machine"]["peak_flops"][case["dtype"]]
        return case["flops"] / self.get(name, library) / peak
