import numpy as np
import pytest

import pullback as pb
from pullback.optim import lr_scheduler
from support.optimizer_cases import SCHEDULES, two_groups


def scheduled(name):
    params, optimizer, step = two_groups(pb, "SGD", {"lr": 0.1})
    return params, step, SCHEDULES[name](lr_scheduler, optimizer)


def rates(schedule, count):
    return [(schedule.get_last_lr()[0], schedule.step())[0] for _ in range(count)]


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("step", lambda i: 0.1 * 0.5 ** (i // 3)),
        ("exponential", lambda i: 0.1 * 0.9**i),
        ("linear", lambda i: 0.1 * np.interp(i, [0, 6], [0.1, 0.9])),
        ("cosine", lambda i: 1e-3 + 0.099 * np.cos(np.pi * i / 10) ** 2),
        (
            "warm-up",
            lambda i: np.where(i < 4, 0.01 + 0.0225 * i, 0.1 * np.cos(np.pi * (i - 4) / 20) ** 2),
        ),
    ],
)
def test_rates_follow_their_formulas(name, formula):
    np.testing.assert_allclose(rates(scheduled(name)[2], 14), formula(np.arange(14)))


@pytest.mark.parametrize("inside", [False, True])
@pytest.mark.parametrize("name", ["step", "lambda", "warm-up", "linear to zero"])
def test_a_schedule_causes_no_recompile(name, inside):
    expected, eager_step, eager_schedule = scheduled(name)
    params, step, schedule = scheduled(name)
    captures = []

    @pb.jit
    def compiled():
        captures.append(1)
        step()
        if inside:
            schedule.step()
        return pb.asarray(schedule.get_last_lr()[0])

    for _ in range(9):
        rate = compiled()
        assert rate.item() == schedule.get_last_lr()[0]
        if not inside:
            schedule.step()
        eager_step(), eager_schedule.step()
    np.testing.assert_allclose(params[0].numpy(), expected[0].numpy(), 1e-12)
    assert schedule.state_dict() == eager_schedule.state_dict()
    assert len(captures) == 1


def test_a_compiled_call_that_raises_does_not_advance_the_schedule():
    _, _, schedule = scheduled("warm-up")
    pick = pb.jit(lambda x, i: (schedule.step(), x[i])[1])
    pick(np.ones(3), np.array(1))
    before = schedule.state_dict()
    with pytest.raises(IndexError):
        pick(np.ones(3), np.array(5))
    assert schedule.state_dict() == before


@pytest.mark.parametrize("name", SCHEDULES)
def test_a_saved_state_continues_the_schedule(name, tmp_path):
    schedule, other = scheduled(name)[2], scheduled(name)[2]
    rates(schedule, 5)
    pb.save(schedule, tmp_path / "state")
    other.load_state_dict(pb.load(tmp_path / "state"))
    assert rates(other, 9) == rates(schedule, 9)


def test_another_schedules_state_is_refused():
    schedule = scheduled("step")[2]
    with pytest.raises(ValueError, match=r"no state of StepLR.*step_size"):
        schedule.load_state_dict(scheduled("cosine")[2].state_dict())


def test_a_plateau_lowers_the_rate():
    _, optimizer, _ = two_groups(pb, "SGD", {"lr": 1.0})
    schedule = lr_scheduler.ReduceLROnPlateau(optimizer, patience=1, factor=0.5)
    report, seen = pb.jit(lambda metric: schedule.step(metric)), []
    for metric in (3.0, 2.0, 2.0, 2.0, 1.0, float("nan"), 1.5):
        report(metric)
        seen.append(optimizer.param_groups[0]["lr"])
    assert seen == [1, 1, 1, 0.5, 0.5, 0.5, 0.25]
