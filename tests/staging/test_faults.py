"""Compiled state under Ctrl-C and under other threads."""

import sys
import threading

import numpy as np
import pytest

import pullback as pb
from pullback import optim


def interrupted(function, after):
    """Raises KeyboardInterrupt at one start or end of a call, as Ctrl-C can. Returns if it did."""
    count = 0

    def profile(frame, event, _):
        nonlocal count
        count += event != "c_call"
        if count == after:
            raise KeyboardInterrupt

    try:
        sys.setprofile(profile)
        function()
    except KeyboardInterrupt:
        return True
    finally:
        count = after + 1
        sys.setprofile(None)
    return False


def test_an_interrupted_step_commits_whole_or_not_at_all(monkeypatch):
    monkeypatch.setenv("PULLBACK_CHECK", "0")
    w = pb.Tensor(np.zeros(2), requires_grad=True)
    optimizer = optim.SGD([w], lr=1.0)
    schedule, history = optim.lr_scheduler.ExponentialLR(optimizer, 0.999), {"steps": pb.zeros(())}

    @pb.jit
    def step():
        optimizer.zero_grad()
        w.sum().backward()
        optimizer.step()
        schedule.step()
        history["steps"] = history["steps"] + 1

    step(), step()
    after, steps, taken = 1, 2, set()
    while interrupted(step, after):
        taken.add(history["steps"].item() - steps)
        step()
        steps, after = history["steps"].item(), after + 1
        assert schedule.last_epoch == steps
        assert optimizer.param_groups[0]["lr"] == pytest.approx(0.999**steps, rel=1e-9)
        assert w[0].item() == pytest.approx(-(1 - 0.999**steps) / 0.001, rel=1e-9)
    assert taken == {0, 1}


def test_an_array_from_numpy_never_changes_under_another_threads_update():
    w, is_done = pb.zeros(400_000), threading.Event()
    update = pb.jit(lambda: w.add_(1).sum())
    update()

    def work():
        while not is_done.is_set():
            update()

    (worker := threading.Thread(target=work)).start()
    try:
        for _ in range(60):
            array = w.numpy()
            first = array[0]
            while w.numpy()[0] == first:
                pass
            assert (array == first).all()
            del array
    finally:
        is_done.set()
        worker.join()
