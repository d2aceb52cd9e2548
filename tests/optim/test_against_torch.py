import functools
import types

import numpy as np
import pytest

import pullback as pb
from support.optimizer_cases import OPTIMIZERS, SCHEDULES, two_groups

pytestmark = pytest.mark.peers


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


def tolerance(name):
    return 1e-6 if name in ("NAdam", "ASGD") else 1e-10  # PyTorch's scalar state is float32


def assert_close(ours, theirs, tolerance):
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(a.numpy(), b.detach().numpy(), tolerance, tolerance)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
@pytest.mark.parametrize(("name", "options"), OPTIMIZERS)
def test_optimizers(torch, name, options, dtype):
    if name == "Adafactor" and dtype == "complex128":
        with pytest.raises(TypeError, match="complex"):
            two_groups(pb, name, options, dtype)[2]()
        return
    (ours, _, our_step), (theirs, _, their_step) = (
        two_groups(library, name, options, dtype) for library in (pb, torch)
    )
    for i in range(8):
        our_step(i % 3 > 0)
        their_step(i % 3 > 0)
        assert_close(ours, theirs, 2e-5 if dtype == "float32" else tolerance(name))


@pytest.mark.parametrize(("name", "options"), OPTIMIZERS)
def test_an_optimizer_continues_from_pytorchs_state(torch, name, options):
    ours, our_optimizer, our_step = two_groups(pb, name)
    theirs, their_optimizer, their_step = two_groups(torch, name, options)
    their_step(), their_step()
    state = their_optimizer.state_dict()
    our_optimizer.load_state_dict(
        pb.tree_map(
            lambda x: x.numpy() if torch.is_tensor(x) else x,
            {**state, "state": dict(state["state"])},
        )
    )
    for a, b in zip(ours, theirs):
        a.data = b.detach().numpy()
    our_step(), their_step()
    assert_close(ours, theirs, tolerance(name))


@pytest.mark.parametrize(
    "options",
    [
        dict(lr=0.2, max_iter=4),
        dict(lr=0.5, max_iter=5, history_size=2),
        dict(max_iter=6, max_eval=100, line_search_fn="strong_wolfe"),
        dict(lr=20, max_iter=6, max_eval=100, history_size=3, line_search_fn="strong_wolfe"),
        dict(lr=1e-3, max_iter=3, max_eval=100, line_search_fn="strong_wolfe"),
    ],
)
def test_lbfgs(torch, options):
    def path(library):
        x = library.tensor([-1.2, 1.0, 0.3], dtype=library.float64, requires_grad=True)
        optimizer = library.optim.LBFGS([x], **options)

        def closure():
            optimizer.zero_grad()
            loss = (10 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()
            loss.backward()
            return loss

        return [y for _ in range(2) for y in (optimizer.step(closure), x.clone())]

    assert_close(path(pb), path(torch), 1e-7)


def rates(library, make, metrics):
    _, optimizer, step = two_groups(library, "SGD", {"lr": 0.1})
    schedule = make(library.optim.lr_scheduler, optimizer)
    seen = []
    for arguments in metrics:
        seen.append([*schedule.get_last_lr(), optimizer.param_groups[1]["momentum"]])
        step()
        schedule.step(*arguments)
    return seen


@pytest.mark.parametrize("name", SCHEDULES)
def test_schedules(torch, name):
    ours, theirs = (rates(library, SCHEDULES[name], [()] * 18) for library in (pb, torch))
    np.testing.assert_allclose(ours, theirs, 1e-10, 1e-15)


@pytest.mark.parametrize(
    "options",
    [
        dict(patience=1),
        dict(mode="max", patience=0, factor=0.5, cooldown=2, threshold=0.1),
        dict(patience=1, threshold_mode="abs", threshold=0.2, min_lr=[1e-2, 1e-4], eps=1e-3),
    ],
)
def test_reduce_on_plateau(torch, options):
    metrics = np.random.default_rng(0).normal(3, 1, (30, 1)).tolist()
    ours, theirs = (
        rates(library, lambda s, o: s.ReduceLROnPlateau(o, **options), metrics)
        for library in (pb, torch)
    )
    assert ours == theirs
    assert ours[-1] < ours[0]


SINGLE = [name for name in SCHEDULES if name not in ("warm-up", "three parts", "chained")]
SINGLE = [name for name in SINGLE if "own step" not in name]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", SINGLE)
def test_stepping_to_an_epoch(torch, name):
    epochs = [(3,), (), (0,), (7,), (), (), (2.5,), (), (11,), ()]
    ours, theirs = (rates(library, SCHEDULES[name], epochs) for library in (pb, torch))
    np.testing.assert_allclose(ours, theirs, 1e-10, 1e-15)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", SINGLE)
def test_resuming_at_last_epoch(torch, name):
    def resumed(schedules, optimizer):
        first = SCHEDULES[name](schedules, optimizer)
        first.step(), first.step(), first.step()
        kind = type(first)
        later = {kind.__name__: functools.partial(kind, last_epoch=2)}
        return SCHEDULES[name](types.SimpleNamespace(**later), optimizer)

    ours, theirs = (rates(library, resumed, [()] * 9) for library in (pb, torch))
    np.testing.assert_allclose(ours, theirs, 1e-10, 1e-15)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", [name for name in SCHEDULES if "own step" not in name])
def test_a_schedule_continues_from_pytorchs_state(torch, name):
    ours, theirs = (
        SCHEDULES[name](library.optim.lr_scheduler, two_groups(library, "SGD", {"lr": 0.1})[1])
        for library in (pb, torch)
    )
    for _ in range(5):
        theirs.step()
    ours.load_state_dict(theirs.state_dict())
    for _ in range(6):
        ours.step(), theirs.step()
        np.testing.assert_allclose(ours.get_last_lr(), theirs.get_last_lr(), 1e-10, 1e-15)


@pytest.mark.parametrize("shape", [(3, 5), (6, 2)])
def test_muon(torch, shape):
    def path(library):
        rng = np.random.default_rng(0)
        w = library.tensor(rng.normal(size=shape), dtype=library.float32, requires_grad=True)
        optimizer = library.optim.Muon([w], 0.1, nesterov=shape[0] == 3)
        for _ in range(3):
            w.grad = library.tensor(rng.normal(size=shape), dtype=library.float32)
            optimizer.step()
        return [w]

    assert_close(path(pb), path(torch), 1e-5)


@pytest.mark.parametrize("average", [None, "avg_fn", "multi_avg_fn"])
def test_averaged_weights(torch, average):
    def run(library):
        utils, rng = library.optim.swa_utils, np.random.default_rng(0)
        model = library.nn.BatchNorm1d(3).double()
        options = {average: getattr(utils, f"get_ema_{average}")(0.7)} if average else {}
        mean = utils.AveragedModel(model, use_buffers=average == "avg_fn", **options)
        optimizer = library.optim.SGD(model.parameters(), 0.1)
        schedule = utils.SWALR(optimizer, 0.01, 3, "linear" if average else "cos")
        batches = [library.tensor(x) for x in rng.normal(size=(5, 4, 3))]
        for x in batches:
            (model(x) * x).sum().backward()
            optimizer.step(), schedule.step(), mean.update_parameters(model)
        before = [x.clone() for x in mean.state_dict().values()]
        utils.update_bn(batches, mean)
        return [*before, *mean.state_dict().values()]

    assert_close(run(pb), run(torch), 1e-6)
