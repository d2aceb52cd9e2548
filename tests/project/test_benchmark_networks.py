"""The tables of networks and of waiting."""

import json
import os
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import pullback as pb
from benchmarks import load, measure, network_problems, report, waiting, worker
from benchmarks.__main__ import main, parse
from benchmarks.cases import CASES, TABLES
from benchmarks.results import Results
from benchmarks.worker import Job

MACHINE = {
    "processor": "a test processor",
    "cores": 2,
    "peak_flops": {"float32": 1e11, "float64": 5e10},
    "versions": {"numpy": "2"},
}
TRANSFORMER = {"tokens": 50, "width": 16, "heads": 2, "blocks": 2}
SMALL = {
    "resnet_train": {"batch": 4, "side": 16, "widths": (8, 16)},
    "resnet_infer": {"side": 16, "widths": (8, 16)},
    "mobilenet_train": {"batch": 4, "side": 8, "blocks": ((1, 8, 1), (3, 8, 1), (2, 12, 2))},
    "encoder": {"length": 9, **TRANSFORMER},
    "attention": {"length": 33, "width": 16, "heads": 2},
    "embedding_sgd": {"rows": 100, "lookups": 64},
    "deep_lstm": {"batch": 3, "length": 5, "width": 8},
    "decode": {"size": 12, **TRANSFORMER},
    "decode_bfloat16": {"size": 12, **TRANSFORMER},
    "varying_lengths": {"batches": 4, "shortest": 5, "longest": 6, **TRANSFORMER},
}


def record(seconds=1.0, losses=(2.0, 1.9, 1.8), **fields):
    return {"seconds": seconds, "first_call": 1.0, "peak_bytes": 1e8, "losses": losses, **fields}


def rows_of(table):
    return [line.strip("| ").split(" | ") for line in table.splitlines()[2:]]


@pytest.fixture
def results(tmp_path):
    results = Results(tmp_path / "benchmarks/results.json")
    results.set_machine(MACHINE)
    return results


def agrees_with_pytorch(name, library):
    got, expected = (worker.first_calls(load(name, k, **SMALL[name])) for k in (library, "torch"))
    return measure.agree(got, expected, CASES[name].tolerance)


@pytest.mark.peers
@pytest.mark.parametrize("name", [*TABLES["networks"], "varying_lengths"])
@pytest.mark.parametrize("library", ["pullback", "pullback-eager"])
@pytest.mark.one_in(3)
def test_each_network_agrees_with_pytorch(name, library):
    assert agrees_with_pytorch(name, library)


@pytest.mark.peers
@pytest.mark.parametrize("name", ["resnet_infer", "decode"])
def test_each_exported_network_agrees_with_pytorch(name):
    assert agrees_with_pytorch(name, "onnxruntime")


def test_decoding_reads_the_filled_part_of_the_cache_alone():
    problem = network_problems.decode(1, **SMALL["decode"])
    model, position = network_problems.model_of(problem, pb), int(problem.inputs[1])
    with pb.no_grad():
        before = model(*problem.inputs).numpy()
        model.blocks[0].cache.values[:, :, position:] = 9
        np.testing.assert_array_equal(model(*problem.inputs).numpy(), before)
        model.blocks[0].cache.values[:, :, position - 1] = 9
        assert np.abs(model(*problem.inputs).numpy() - before).max() > 0.1


def test_a_networks_ratio_is_over_eager_pytorch_and_a_faster_rival_is_named(results, tmp_path):
    def add(name, *milliseconds):
        libraries = zip(CASES[name].libraries, milliseconds)
        results.add(name, 1, {library: record(ms / 1e3) for library, ms in libraries}, "first")

    add("resnet_infer", 20, 40, 25, 15)
    add("encoder", 500, 700, 600)
    add("deep_lstm", 100, 300)
    assert [" ".join(row) for row in rows_of(report.network_table(results))] == [
        "resnet_infer 20.0 40.0 2.00× 1.8× yes 25.0 15.0 **onnxruntime**",
        "encoder 500 700 1.40× 1.7× **no** 600 – no",
        "deep_lstm 100 300 3.00× 2× yes – – –",
    ]
    results.save()
    assert main(["--report-only", "--out", str(tmp_path)]) == 0
    assert "## Networks" in (tmp_path / "performance.md").read_text(encoding="utf-8")


def test_waiting_is_judged_by_a_ratio_or_a_floor(results, tmp_path):
    def add(name, field, ours, beside):
        records = {"ours": record(**{field: ours}), "beside": record(**{field: beside})}
        results.add_waiting(name, records, "first")

    add("restart_resnet_train", "first_call", 1.0, 4.4)
    add("restart_encoder", "first_call", 1.0, 3.0)
    add("restart_decode", "first_call", 0.25, 0.5)
    add("varying_lengths", "peak_bytes", 6e8, 5e8)
    results.add_waiting(
        "float16", {"ours": {"error": "over 9 s"}, "beside": record(0.002)}, "first"
    )
    results.add_waiting("eager_mobilenet", {"ours": record(losses=(2, 1, 0))}, "first")
    results.add_waiting("eager_mobilenet", {"beside": record()}, "second")
    assert [row[1:] for row in rows_of(report.waiting_table(results))] == [
        ["1.00 s", "uncached 4.40 s", "at most 0.25× or 0.3 s; is 0.227×", "yes"],
        ["1.00 s", "uncached 3.00 s", "at most 0.25× or 0.3 s; is 0.333×", "**no**"],
        ["0.250 s", "uncached 0.500 s", "at most 0.25× or 0.3 s; is 0.500×", "yes"],
        ["1.00 s", "PyTorch 1.00 s", "at most 1×; is 1.00×", "yes"],
        ["600 MB", "PyTorch 500 MB", "at most 1×; is 1.20×", "**no**"],
        ["over 9 s", "float32 2.00 ms", "at most 1.5×; is –", "–"],
        ["1,000 ms", "PyTorch 1,000 ms", "at most 2×; is 1.00×", "**wrong**"],
    ]
    assert report.notes(results) == [
        "- `float16`, Pullback: `over 9 s`",
        "- `eager_mobilenet`: **the numbers of its two sides disagree**",
        "- `eager_mobilenet`: its two sides were measured in different runs",
    ]
    results.save()
    names = ("restart_encoder", "float16", "eager_mobilenet")
    assert [main([name, "--report-only", "--out", str(tmp_path)]) for name in names] == [0, 1, 1]


def test_results_without_these_tables_leave_them_out(results):
    results.add("mlp", 1, {"pullback": record(), "torch": record()}, "first")
    del results.data["waiting"]
    results.save()
    page = report.page(Results(results.path))
    assert "| mlp |" in page
    assert [word for word in ("Networks", "Waiting", "resnet", "encoder") if word in page] == []


def test_waiting_is_selected_by_its_name_and_is_not_scaled():
    only_ours = ["--libraries", "pullback"]
    assert parse(["waiting", *only_ours]).names == list(waiting.MEASURES)
    assert {*waiting.MEASURES, *TABLES["networks"]} < set(parse(only_ours).names)
    with pytest.raises(SystemExit):
        parse(["waiting", "--scale", "2", *only_ours])


def test_a_restart_follows_a_process_that_filled_the_same_new_cache():
    calls = []

    def compare(jobs, rounds):
        calls.append({side: job.cache and os.listdir(job.cache) for side, job in jobs.items()})
        Path(jobs["ours"].cache, "entry").touch()

    restart = waiting.MEASURES["restart_encoder"]
    restart.take(restart.jobs, compare)
    assert calls == [{"ours": []}, {"ours": ["entry"], "beside": ""}]


def test_a_commit_that_the_checkout_lacks_is_reported():
    jobs = {"ours": Job("tiny"), "beside": Job("tiny")}
    records = waiting.beside_commit("0" * 40, jobs, lambda jobs, rounds: {"ours": record()})
    assert records["ours"] == record() and "cannot export" in records["beside"]["error"]


@pytest.mark.slow
def test_a_worker_runs_the_source_and_the_cache_of_its_job(tmp_path, monkeypatch):
    monkeypatch.setenv("PULLBACK_CACHE_DIR", "the user's own")
    source = waiting.export("HEAD", tmp_path)
    # A request is called with the step, which `getenv` takes for its default.
    request = partial(os.getenv, "PULLBACK_CACHE_DIR")
    for cache in ("", str(tmp_path)):
        process = worker.Worker(Job("small_ops", "pullback-eager", cache=cache))
        try:
            assert process.ask(60, request) == cache
        finally:
            process.close()
    Path(source, "pullback/__init__.py").write_text("raise LookupError('the exported one')")
    records = measure.compare({"ours": Job("tiny", source=source)}, 0, 0)
    assert records == {"ours": {"error": "fails: LookupError: the exported one"}}


@pytest.mark.slow
def test_the_command_takes_a_measure_of_waiting(tmp_path):
    options = "float16 --libraries pullback --rounds 2 --milliseconds 1"
    assert main([*options.split(), "--out", str(tmp_path)]) == 0
    saved = json.loads((tmp_path / "benchmarks/results.json").read_text())["waiting"]["float16"]
    assert {side: len(saved[side]["rounds"]) for side in saved} == {"ours": 2, "beside": 2}
    assert 0 < saved["ours"]["added_bytes"] < saved["ours"]["peak_bytes"]
    assert "## Waiting" in (tmp_path / "performance.md").read_text(encoding="utf-8")
