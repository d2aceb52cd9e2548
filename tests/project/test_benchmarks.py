import json

import numpy as np
import pytest

from benchmarks import growth, load, measure, report, solvers, worker
from benchmarks.__main__ import main, parse
from benchmarks.cases import CASES, TABLES, Step
from benchmarks.results import Results

MACHINE = {
    "processor": "a test processor",
    "cores": 2,
    "peak_flops": {"float32": 1e11, "float64": 5e10},
    "versions": {"numpy": "2"},
}


def record(seconds, losses=(2.0, 1.9, 1.8)):
    return {"seconds": seconds, "first_call": 1.0, "peak_bytes": 1e8, "losses": list(losses)}


def test_a_gradient_that_is_off_by_a_hundredth_disagrees():
    right = record(1, [2.3, 2.29, 2.28])
    rounded, wrong = record(1, [2.3, 2.290001, 2.28]), record(1, [2.3, 2.2899, 2.2798])
    records = {"torch": right, "pullback": wrong, "jax": rounded, "torch-compile": {"error": "x"}}
    assert measure.disagreements(records) == ["pullback"]
    assert not measure.agree(record(1, [np.nan] * 3), right)


def test_a_permuted_gradient_disagrees():
    def summary(gradient):
        return worker.first_calls(Step(lambda: (np.float64(1), np.array(gradient)), (), tuple))

    assert measure.agree(summary([1, 2, 3.00001]), summary([1, 2, 3]))
    assert not measure.agree(summary([2, 1, 3]), summary([1, 2, 3]))


def test_a_partial_run_is_merged_and_reported(tmp_path):
    results = Results(tmp_path / "benchmarks/results.json")
    results.set_machine(MACHINE)
    peers = {"torch": record(0.03), "torch-compile": {"error": "over 9 s"}, "jax": record(0.024)}
    results.add("mlp", 1, {"pullback": record(0.05), **peers}, "first")
    results.save()
    assert "| 0.480× | 1.25× | **no** |" in report.page(results)

    results = Results(tmp_path / "benchmarks/results.json")
    results.set_machine({**MACHINE, "peak_flops": {"float32": 1e10, "float64": 1e10}})
    results.add("mlp", 1, {"pullback": record(0.016)}, "second")
    results.add("mlp", 10, {"pullback": record(0.144)}, "second")
    results.save()
    assert main(["--report-only", "--out", str(tmp_path)]) == 0
    page = (tmp_path / "performance.md").read_text(encoding="utf-8")
    # 2 × 512 × (2 × 784·512 + 3 × (512·256 + 256·128 + 128·10)) is 1.33 GFLOP.
    assert "| mlp | 16.0 | 30.0 | over 9 s | 24.0 | 1.50× | 1.25× | yes | 83.1% |" in page
    assert "| mlp | 144 (9.00×) |" in page and "timed in different runs" in page
    assert (tmp_path / "benchmarks/chart.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_a_worker_that_fails_or_overruns_is_reported():
    process = worker.Worker(worker.Job("small_ops", "pullback-eager"))
    try:
        with pytest.raises(worker.WorkerError, match="fails: TypeError"):
            process.ask(60, worker.timed_round, "no number")
        with pytest.raises(worker.WorkerError, match=r"over 0\.1 s"):
            process.ask(0.1, worker.timed_round, 600)
    finally:
        process.close()


@pytest.mark.peers
def test_the_command_runs_the_libraries_in_turns(tmp_path):
    options = "tiny --libraries pullback torch jax --rounds 2 --milliseconds 1"
    assert main([*options.split(), "--out", str(tmp_path)]) == 0
    saved = json.loads((tmp_path / "benchmarks/results.json").read_text())["cases"]["1"]["tiny"][
        "records"
    ]
    rounds = {library: len(record["rounds"]) for library, record in saved.items()}
    assert rounds == {"pullback": 2, "torch": 2, "jax": 2}


@pytest.mark.peers
@pytest.mark.parametrize("name", [name for name in TABLES["main"] if name != "unrolled_500"])
@pytest.mark.one_in(3)
def test_each_workload_agrees_with_pytorch(name):
    expected = worker.first_calls(load(name, "torch"))
    for library in {"pullback", "pullback-eager"}.intersection(CASES[name].libraries):
        assert measure.agree(worker.first_calls(load(name, library)), expected), library


@pytest.mark.peers
@pytest.mark.parametrize("name", TABLES["scientific"])
@pytest.mark.one_in(3)
def test_each_scientific_workload_agrees_with_jax(name):
    ours, theirs = (load(name, library)() for library in ("pullback", "jax"))
    for got, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(got, expected, rtol=0, atol=1e-9 * np.abs(expected).max())


@pytest.mark.peers
@pytest.mark.parametrize("name", ["sparse_product", "poisson", "sparse_jacobian", "taylor"])
def test_each_solver_agrees_with_its_peer(name):
    sides = (worker.first_calls(load(name, side, small=True)) for side in ("pullback", "peer"))
    assert solvers.is_right(*sides)


def test_a_solver_is_judged_by_the_fastest_peer_at_no_less_accuracy(tmp_path):
    results = Results(tmp_path / "results.json")
    peers = {"peer reverse": record(0.009), "peer forward": record(0.006)}
    for error, verdict in ((1e-9, "yes"), (1e-7, "**wrong**")):
        results.data["solvers"]["adaptive_ode"] = {
            "pullback": {**record(0.001), "inaccuracy": error},
            **{side: {**x, "inaccuracy": 1e-8} for side, x in peers.items()},
        }
        row = report.solver_table(results).splitlines()[-1]
        assert "Diffrax, forward: 6.00" in row and row.endswith(f"| 6.00× | 5× | {verdict} |")


def test_a_table_is_selected_by_its_name():
    assert parse(["scientific", "mlp", "--libraries", "pullback"]).names == [
        *TABLES["scientific"],
        "mlp",
    ]


def test_growth_past_the_limit_is_reported(tmp_path):
    results = Results(tmp_path / "results.json")
    linear = {"seconds": [0.001, 0.01], "peak_bytes": [1e6, 9e6]}
    results.data["growth"] = {
        "good": {"eager": linear, "compiled": linear},
        "greedy": {"eager": linear, "compiled": {**linear, "peak_bytes": [1e6, 16e6]}},
        "broken": {"eager": {"error": "fails: TypeError"}, "compiled": linear},
    }
    good, *others = report.pattern_table(results).splitlines()[2:]
    assert good == "| good | 10.0 (10.0×) | 9.00 (9.00×) | 10.0 (10.0×) | 9.00 (9.00×) | yes |"
    assert [row.endswith("| **no** |") for row in others] == [True, True]


@pytest.mark.slow
@pytest.mark.parametrize("name", growth.PATTERNS)
def test_each_growth_pattern_has_one_derivative_in_all_modes(name):
    x = growth.start(40)
    gradient, slope = growth.step_of(name, "eager")(x)
    assert slope == pytest.approx(gradient.sum())
    for got, expected in zip(growth.step_of(name, "compiled")(x), (gradient, slope)):
        np.testing.assert_allclose(got, expected, rtol=1e-9, atol=1e-12)
