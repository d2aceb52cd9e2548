import copy

import numpy as np
import pytest

import pullback as pb
from pullback import optim
from support.optimizer_cases import OPTIMIZERS, two_groups


def values(params):
    return np.concatenate([param.numpy().ravel() for param in params])


def descend(optimizer, w, steps):
    """Minimizes w ** 2 / 2, whose gradient is w."""
    for _ in range(steps):
        optimizer.zero_grad()
        (w * w / 2).sum().backward()
        optimizer.step()
    return w.item()


@pytest.mark.parametrize(
    ("make", "steps", "expected"),
    [
        (lambda p: optim.SGD(p, 0.1), 2, 0.81),
        (lambda p: optim.SGD(p, 0.1, momentum=0.5), 2, 0.9 - 0.1 * (0.5 + 0.9)),
        (lambda p: optim.SGD(p, 0.1, momentum=0.5, dampening=0.5), 2, 0.9 - 0.1 * (0.5 + 0.45)),
        (lambda p: optim.SGD(p, 0.1, momentum=0.5, nesterov=True), 1, 0.85),
        (lambda p: optim.Adam(p, 0.1), 1, 0.9),
        (lambda p: optim.Adam(p, 0.1, (0.5, 0.5)), 2, 0.9 - 0.1 * (2.8 / 3) / (2.62 / 3) ** 0.5),
        (lambda p: optim.AdamW(p, 0.1, weight_decay=0.5), 1, 0.85),
        (lambda p: optim.RMSprop(p, 0.1, alpha=0.75), 1, 0.8),
    ],
)
def test_steps_follow_their_formulas(make, steps, expected):
    w = pb.Tensor(1.0, requires_grad=True)
    assert descend(make([w]), w, steps) == pytest.approx(expected)
    assert w.is_leaf and w.grad is not None


@pytest.mark.parametrize(("name", "options"), OPTIMIZERS)
def test_compiled_steps_equal_eager_ones_without_recompiling(name, options):
    captures, results = [], []
    for compiled in (False, True):
        params, optimizer, step = two_groups(pb, name, options, "float32")
        run = pb.jit(lambda step=step: captures.append(1) or step()) if compiled else step
        for i in range(4):
            optimizer.param_groups[0]["lr"] = [0.1, np.float64(0.2), 0, 0.05][i]
            run()
        assert all(param.dtype == np.float32 for param in params)
        results.append(values(params))
    np.testing.assert_allclose(*results, rtol=1e-5, atol=1e-6)
    assert len(captures) == 1


@pytest.mark.parametrize(("name", "options"), OPTIMIZERS)
def test_a_saved_state_continues_the_run(name, options, tmp_path):
    params, optimizer, step = two_groups(pb, name, options)
    step(), step(False)
    pb.save({"params": params, "optimizer": optimizer}, tmp_path / "state")
    step()
    saved = pb.load(tmp_path / "state")
    fresh, other, other_step = two_groups(pb, name)
    for param, value in zip(fresh, saved["params"]):
        param.data = value
    other.load_state_dict(saved["optimizer"])
    other_step()
    np.testing.assert_array_equal(values(fresh), values(params))


@pytest.mark.parametrize("steps_before", [0, 2])
def test_a_compiled_step_follows_a_loaded_state(steps_before):
    params, optimizer, step = two_groups(pb, "Adam")
    step = pb.jit(step)
    for _ in range(steps_before):
        step()
    state, start = optimizer.state_dict(), [param.detach() for param in params]
    step()
    expected = values(params)
    optimizer.load_state_dict(state)
    for param, value in zip(params, start):
        param.data = value
    step()
    np.testing.assert_array_equal(values(params), expected)


def test_a_compiled_step_follows_a_cleared_state():
    results = []
    for wrap in (lambda f: f, pb.jit):
        params, optimizer, step = two_groups(pb, "Adam", {"lr": 0.1})
        step = wrap(step)
        step(), step(), optimizer.state.clear(), step()
        results.append(values(params))
    np.testing.assert_allclose(*results, rtol=1e-12)


def test_a_compiled_step_follows_changed_options_and_new_groups():
    a, b = (pb.Tensor(1.0, requires_grad=True) for _ in range(2))
    optimizer = optim.SGD([a], 0.1)

    @pb.jit
    def step():
        a.grad = b.grad = None
        (a + b).backward()
        optimizer.step()

    step()
    optimizer.param_groups[0]["maximize"] = True
    step()
    assert a.item() == pytest.approx(1)
    optimizer.add_param_group({"params": b, "lr": 0.5})
    optimizer.param_groups[0].update(weight_decay=2)
    step()
    assert (a.item(), b.item()) == pytest.approx((0.9, 0.5))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda s: s["state"][2].update(exp_avg=pb.zeros(5)), r"exp_avg of parameter 2.*\(5,\)"),
        (lambda s: s["state"].update({7: {}}), "unknown parameters"),
        (lambda s: s["param_groups"].pop(), r"\[1\] parameters"),
        (lambda s: s["param_groups"][1].pop("betas"), "betas"),
        (lambda s: s["param_groups"][1].update(lr=-1), "lr"),
        (lambda s: s.pop("state"), "dict of"),
    ],
)
def test_a_state_that_does_not_fit_changes_nothing(spoil, message):
    _, optimizer, step = two_groups(pb, "Adam")
    step()
    state = optimizer.state_dict()
    state["param_groups"][0]["lr"] = 9.0
    step()
    before = repr(optimizer.state_dict())
    spoil(state)
    with pytest.raises(ValueError, match=message):
        optimizer.load_state_dict(state)
    assert repr(optimizer.state_dict()) == before


def test_frozen_parameters_stay_and_a_copy_is_independent():
    w, frozen = pb.Tensor(1.0, requires_grad=True), pb.Tensor(1.0)
    optimizer = optim.AdamW([w, frozen], 0.1)
    descend(optimizer, w, 1)
    twin_w, twin = copy.deepcopy((w, optimizer))
    assert descend(twin, twin_w, 2) == descend(optimizer, w, 2)
    assert frozen.item() == 1


def test_a_subclass_may_write_its_own_step():
    class Sign(optim.Optimizer):
        @pb.no_grad()
        def step(self):
            for group in self.param_groups:
                for p in group["params"]:
                    p.add_(pb.sign(p.grad), alpha=-group["lr"])

    w = pb.Tensor(1.0, requires_grad=True)
    assert descend(Sign([w], {"lr": 0.25}), w, 3) == 0.25


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda w: optim.SGD([]), "no parameters"),
        (lambda w: optim.SGD(w), "sequence"),
        (lambda w: optim.SGD([w * 2]), "history"),
        (lambda w: optim.SGD([np.ones(2)]), "ndarray"),
        (lambda w: optim.SGD([w, w]), "twice"),
        (lambda w: optim.SGD([w], lr=float("nan")), "lr"),
        (lambda w: optim.SGD([w], nesterov=True), "momentum"),
        (lambda w: optim.Adam([w], betas=(0.9, 1)), "betas"),
        (lambda w: optim.LBFGS([w]).step(), "closure"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make(pb.Tensor([1.0], requires_grad=True))


def rosenbrock(**options):
    x = pb.Tensor([-1.2, 1.0], requires_grad=True)
    optimizer = optim.LBFGS([x], line_search_fn="strong_wolfe", **options)

    def closure():
        optimizer.zero_grad()
        loss = 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2
        loss.backward()
        return loss

    return x, optimizer, closure


@pytest.mark.filterwarnings("error")  # such as one about recompiling
def test_lbfgs_minimizes_with_a_compiled_closure():
    x, optimizer, closure = rosenbrock(max_iter=100)
    assert optimizer.step(pb.jit(closure)).item() == pytest.approx(24.2)
    np.testing.assert_allclose(x.numpy(), 1, atol=1e-4)
    with pytest.raises(pb.CaptureError, match="closure"):
        pb.jit(lambda: optimizer.step(closure))()


def test_lbfgs_continues_from_a_saved_state(tmp_path):
    (x, optimizer, closure), (y, other, other_closure) = rosenbrock(max_iter=5), rosenbrock()
    optimizer.step(closure)
    pb.save(optimizer, tmp_path / "state")
    y.data = x.detach()
    other.load_state_dict(pb.load(tmp_path / "state"))
    optimizer.step(closure), other.step(other_closure)
    assert x.tolist() == y.tolist()


def test_the_line_search_backs_away_from_nan():
    x = pb.Tensor(3.0, requires_grad=True)
    optimizer = optim.LBFGS([x], lr=50, max_eval=100, line_search_fn="strong_wolfe")

    def closure():
        optimizer.zero_grad()
        with np.errstate(invalid="ignore"):
            loss = x - pb.log(x)
        loss.backward()
        return loss

    optimizer.step(closure)
    assert x.item() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("name", [n for n in optim.__all__ if n[0] < "a" and n[0] not in "LO"])
def test_half_precision_steps_as_float32_does(name, dtype):
    def stepped(dtype, wrap=lambda f: f):
        w = pb.Tensor([[1.0, 0.25, 0.0, 2.0]], requires_grad=True, dtype=getattr(pb, dtype))
        w.grad = [[0, 2.0**-14, 2.0**-14, 512]]  # whose squares leave float16's range
        optimizer = getattr(optim, name)([w], lr=2.0**-4, **({"weight_decay": 0} if decays else {}))
        wrap(optimizer.step)()
        return w

    decays = name in ("AdamW", "Muon")
    expected = stepped("float32").astype(getattr(pb, dtype))
    assert stepped(dtype).tolist() == expected.tolist()
    if name == "Adam":
        assert stepped(dtype, pb.jit).tolist() == expected.tolist()
        assert expected[0, 0] == 1


def test_an_average_of_weights_is_the_same_compiled():
    model = pb.nn.Linear(1, 1, bias=False)
    mean = optim.swa_utils.AveragedModel(model)
    update = pb.jit(lambda: mean.update_parameters(model))
    for value in (1.0, 2.0, 6.0):
        model.weight.data.fill_(value)
        update()
    assert (mean.module.weight.item(), mean.n_averaged.item()) == (3, 3)
    assert update._compilations == 1


def test_a_subclass_may_keep_more_state_than_its_base():
    class Counting(optim.Adam):
        def step(self):
            super().step()
            kept = self.state[w]
            kept["sizes"] = [*kept.get("sizes", ()), abs(w.item())]

    w = pb.Tensor(1.0, requires_grad=True)
    first, second = Counting([w], 0.1), Counting([w])
    descend(first, w, 2)
    second.load_state_dict(first.state_dict())
    descend(second, w, 1)
    assert (len(second.state[w]["sizes"]), second.state[w]["step"].item()) == (3, 3)


def test_a_compiled_step_follows_its_optimizers_hooks():
    w = pb.Tensor(1.0, requires_grad=True)
    optimizer = optim.SGD([w], 0.5)
    step = pb.jit(lambda: (optimizer.zero_grad(), w.backward(), optimizer.step()))

    def after_a_step():
        step()
        return w.item()

    assert after_a_step() == 0.5
    optimizer.register_step_pre_hook(lambda *_: setattr(w, "grad", 2 * w.grad))
    assert after_a_step() == -0.5
    with optimizer.register_step_post_hook(lambda *_: w.data.clamp_(min=-1)):
        assert after_a_step() == -1
    assert after_a_step() == -2
