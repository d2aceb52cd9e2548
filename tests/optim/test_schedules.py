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
@pytest.mark.parametrize(
    "name", ["step", "lambda", "warm-up", "linear to zero", "one cycle", "own step"]
)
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


def test_a_subclasss_step_sets_the_first_rate_and_is_used_in_a_sequence():
    assert rates(scheduled("own step first")[2], 7) == pytest.approx(
        [0.025, 0.05, 0.075, 0.1, 0.09, 0.081, 0.1]
    )


def test_a_line_that_is_resumed_ends_where_it_would_have():
    schedule = scheduled("linear")[2]
    rates(schedule, 3)
    resumed = lr_scheduler.LinearLR(schedule.optimizer, 0.1, 0.9, 6, last_epoch=2)
    assert rates(resumed, 5) == pytest.approx(rates(scheduled("linear")[2], 8)[3:])


def test_a_compiled_step_takes_a_fraction_of_an_epoch():
    schedule = scheduled("restarts")[2]
    move = pb.jit(lambda epoch: schedule.step(epoch=epoch))
    for epoch in (0.5, 1.5, 3.25, 4.0):
        move(epoch)
        height = np.cos(np.pi * (epoch % 3) / 6) ** 2
        assert schedule.get_last_lr()[0] == pytest.approx(1e-3 + 0.099 * height)
    assert move._compilations == 1


def test_state_without_the_place_in_the_cycle_still_continues():
    schedule, other = scheduled("longer restarts")[2], scheduled("longer restarts")[2]
    rates(schedule, 7)
    newer = ("T_cur", "T_i", "_step_count")
    other.load_state_dict({k: x for k, x in schedule.state_dict().items() if k not in newer})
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
