"""What cannot be watched is noticed by capturing again, and the user sees nothing else of that."""

import logging

import numpy as np
import pytest

import pullback as pb

X = np.ones(2)


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "scale.txt").write_text("2")
    return path


def test_a_changed_file_is_noticed_on_the_next_power_of_two(file):
    f = pb.jit(lambda x: x.sum() * float(file.read_text()))
    assert [f(X) for _ in range(5)] == [4] * 5
    file.write_text("3")
    assert [f(X), f(X)] == [4, 4]
    with pytest.warns(RuntimeWarning, match=r"was stale: a value at .*file.read_text"):
        assert f(X) == 6
    assert (f(X), f._compilations) == (6, 2)


def test_every_call_can_be_audited(file, monkeypatch):
    monkeypatch.setenv("PULLBACK_CHECK", "1")
    f = pb.jit(lambda x: x * np.loadtxt(file))
    assert [f(X)[0] for _ in range(5)] == [2] * 5
    for value in (3, 4):
        file.write_text(str(value))
        with pytest.warns(RuntimeWarning, match="was stale"):
            assert f(X)[0] == value


def test_audits_can_be_switched_off(file, monkeypatch):
    monkeypatch.setenv("PULLBACK_CHECK", "0")
    f = pb.jit(lambda x: x.sum() * float(file.read_text()))
    f(X)
    file.unlink()
    assert [f(X) for _ in range(8)] == [4] * 8


def test_an_unknown_setting_is_refused(monkeypatch):
    monkeypatch.setenv("PULLBACK_CHECK", "yes")
    with pytest.raises(ValueError, match="PULLBACK_CHECK is 0"):
        pb.jit(lambda x: x + 1)(X)


def test_an_audit_repeats_no_print_append_or_count(capsys, file):
    seen, calls, w = [], {"count": 0}, pb.zeros(2)

    @pb.jit
    def f(x):
        print("capturing")
        seen.append(x.shape)
        calls["count"] += 1
        w.add_(x * float(file.read_text()))

    for _ in range(20):
        f(X)
    assert (capsys.readouterr().out, seen, calls) == ("capturing\n", [(2,)], {"count": 1})
    assert w.tolist() == [40, 40]


def test_a_function_that_logs_or_writes_a_file_is_not_run_again(caplog, tmp_path):
    @pb.jit
    def logs(x):
        logging.getLogger("model").warning("capturing")
        return x + 1

    @pb.jit
    def writes(x):
        with open(tmp_path / "log", "a") as log:
            log.write("capturing")
        return x + 1

    for _ in range(9):
        logs(X), writes(X)
    assert caplog.messages == [(tmp_path / "log").read_text()] == ["capturing"]


def test_an_audit_draws_no_random_numbers():
    def draws(wrap):
        pb.manual_seed(0)
        f = wrap(lambda: pb.randn(2))
        return [np.asarray(f()) for _ in range(9)]

    np.testing.assert_allclose(draws(pb.jit), draws(lambda f: f), rtol=1e-5)


def test_a_count_that_stands_still_warns_in_a_long_run():
    state = {"step": 0}

    @pb.jit
    def f(x):
        state["step"] += 1
        return x + 1

    with pytest.warns(RuntimeWarning, match=r'state\["step"\] \+= 1.*count outside') as caught:
        assert [f(X)[0] for _ in range(300)] == [2] * 300
    assert (len(caught), state["step"]) == (1, 1)


def test_a_variant_is_audited_with_the_inputs_that_it_was_captured_with():
    cfg = {"scale": 0.0}
    f = pb.jit(lambda x: x * cfg["scale"])
    for cfg["scale"] in (1.0, 2.0, 3.0, 4.0, 1.0):
        assert [f(X)[0] for _ in range(5)] == [cfg["scale"]] * 5
