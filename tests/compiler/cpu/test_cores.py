"""The cores that a process may use, from made-up files of control groups."""

import math
import os
from unittest import mock

import numpy as np
import pytest

import pullback as pb
from pullback.compiler.cpu import body, cores, processor, threads
from support.compiler_modes import small_machine


def quota(top, groups, mounts, files):
    """Each mount is the group at its top, its folder, its kind and its options."""
    lines = ["22 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw"]
    for group, folder, kind, options in mounts:
        place = str(top / folder).replace(" ", r"\040")
        lines.append(f"30 22 0:26 {group} {place} rw,nosuid shared:4 - {kind} {kind} {options}")
    for name, text in {"cgroup": groups, "mountinfo": "\n".join(lines), **files}.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(f"{text}\n")
    return cores.cpu_quota(top)


@pytest.mark.parametrize(
    ("outer", "inner", "wanted"),
    [
        ("max 100000", "max 100000", math.inf),
        ("max 100000", "250000 100000", 2.5),
        ("50000 50000", "400000 100000", 1),
        ("300000 100000", "", 3),
        ("300000 100000", "1 0", 3),
    ],
)
def test_the_tightest_of_nested_groups_counts(tmp_path, outer, inner, wanted):
    files = {"v 2/a/cpu.max": outer, "v 2/a/b:c/cpu.max": inner, "v 2/other/cpu.max": "1 100"}
    assert quota(tmp_path, "0::/a/b:c", [("/", "v 2", "cgroup2", "rw")], files) == wanted


def test_a_container_sees_its_own_group_as_the_root(tmp_path):
    files = {"v2/cpu.max": "200000 100000"}
    assert quota(tmp_path, "0::/", [("/", "v2", "cgroup2", "rw")], files) == 2
    assert quota(tmp_path, "0::/../other", [("/", "v2", "cgroup2", "rw")], files) == math.inf


@pytest.mark.parametrize("top", ["/", "/docker/f00"])
@pytest.mark.parametrize(("time", "wanted"), [(150000, 1.5), (-1, math.inf)])
def test_version_one_beside_version_two(tmp_path, top, time, wanted):
    groups = "5:cpuset:/else\n4:cpu,cpuacct:/docker/f00/job\n0::/"
    mounts = [
        ("/", "set", "cgroup", "rw,cpuset"),
        (top, "cpu", "cgroup", "rw,cpu,cpuacct"),
        ("/", "v2", "cgroup2", "rw"),
    ]
    folder = "cpu/docker/f00" if top == "/" else "cpu"
    files = {f"{folder}/cpu.cfs_quota_us": time, f"{folder}/job/cpu.cfs_quota_us": -1}
    files |= {name.replace("quota", "period"): 100000 for name in files}
    assert quota(tmp_path, groups, mounts, files) == wanted


def test_without_the_files_there_is_no_quota(tmp_path):
    assert cores.cpu_quota(tmp_path) == math.inf
    assert quota(tmp_path, "nonsense", [], {}) == math.inf


@pytest.mark.parametrize(("limit", "wanted"), [(math.inf, 6), (100, 6), (2.5, 3), (0.1, 1)])
def test_threads_and_plans_follow_the_affinity_and_the_quota(monkeypatch, request, limit, wanted):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(6)), raising=False)
    monkeypatch.setattr(cores, "cpu_quota", lambda _: limit)
    monkeypatch.setattr(threads, "_chosen", None)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    cores.usable_cores.cache_clear()
    request.addfinalizer(cores.usable_cores.cache_clear)
    assert pb.get_num_threads() == processor.host().cores == wanted
    pb.set_num_threads(13)
    assert processor.host().cores == wanted


@pytest.mark.parametrize("count", [1, 3, 48])
def test_a_plan_for_any_number_of_cores_is_right(count):
    rng = np.random.default_rng(count)
    x, w = rng.normal(size=(192, 9)), rng.normal(size=(9, 11))
    with (
        small_machine(),
        mock.patch.object(processor, "usable_cores", lambda: count),
        mock.patch.object(body, "usable_cores", lambda: count),
    ):
        got = pb.jit(pb.grad(lambda w, x: pb.sum(pb.tanh(x @ w))))(w, x)
    np.testing.assert_allclose(got, x.T @ np.cosh(x @ w) ** -2, atol=1e-12)
