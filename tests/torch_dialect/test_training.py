"""The dialect's loaders, checkpoints, mixed precision and device boilerplate."""

import argparse
import collections
import io
import pathlib
import sys

import numpy as np
import pytest

import pullback as pb
import pullback.torch as torch
from pullback.torch import _safetensors, nn
from pullback.torch.utils import data
from pullback.torch.utils.checkpoint import checkpoint, checkpoint_sequential
from support.optimizer_cases import SCHEDULES, two_groups

needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="the data sets are local")


def described(x):
    if isinstance(x, dict):
        return type(x).__name__, {key: described(item) for key, item in x.items()}
    if isinstance(x, list | tuple):
        return type(x).__name__, [*map(described, x)]
    return (str(x.dtype), x.tolist()) if hasattr(x, "dtype") else x


def batches_of(library):
    data = library.utils.data
    rows = np.arange(10, dtype=np.float32).reshape(5, 2)
    tensors = data.TensorDataset(library.tensor(rows), library.arange(5))
    mixed = [
        (i, i / 2, i > 1, f"n{i}", np.int16(i), collections.OrderedDict(row=rows[i], pair=[i, 1.0]))
        for i in range(5)
    ]

    class Stream(data.IterableDataset):
        def __iter__(self):
            info = data.get_worker_info()
            return iter(range(5 if info is None else 3 + 4 * info.id))

    loaders = [
        data.DataLoader(tensors, 2),
        data.DataLoader(data.Subset(tensors + tensors, [7, 0, 4]), 2, drop_last=True),
        data.DataLoader(tensors, None, sampler=data.BatchSampler([4, 1, 2], 2, False)),
        data.DataLoader(tensors, batch_sampler=[[1], [3, 0]]),
        data.DataLoader(rows, 3),
        data.DataLoader((rows, rows + 1), 2),
        data.DataLoader(mixed, 3),
        data.DataLoader(mixed, None),
        data.DataLoader(data.StackDataset(x=rows, name="abcde"), 4),
        data.DataLoader({"a": 1, "b": 2}, 2, sampler="ba"),
        data.DataLoader(mixed, 2, num_workers=2),
    ]
    streams = [data.DataLoader(Stream(), 2, num_workers=count) for count in (0, 2)]
    sizes = [(len(x), len(x.sampler), x.batch_size, x.batch_sampler is None) for x in loaders]
    return sizes, [described(list(loader)) for loader in loaders + streams]


@needs_fork
@pytest.mark.peers
@pytest.mark.filterwarnings("ignore")
def test_batches_are_pytorchs():
    assert batches_of(torch) == batches_of(pytest.importorskip("torch"))


@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork")
def test_seeding_a_worker_leaves_the_program_alone():
    def seed_worker(number):
        np.random.seed(torch.initial_seed() % 2**32)
        torch.manual_seed(0)

    def draw(examples):
        return np.random.rand(), torch.rand(1)

    torch.manual_seed(5)
    loader = data.DataLoader(range(2), num_workers=2, worker_init_fn=seed_worker, collate_fn=draw)
    numbers, tensors = zip(*loader, *loader)
    assert len(set(numbers)) == 4 and tensors[0].size(0) == 1 and torch.initial_seed() == 5


@pytest.mark.peers
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["longer restarts", "warm-up", "lambda"])
def test_a_schedule_resumes_as_pytorchs_does(name):
    def rates(library):
        schedules, optimizer = library.optim.lr_scheduler, two_groups(library)[1]
        first, seen = SCHEDULES[name](schedules, optimizer), []
        for _ in range(3):
            first.step()
        fresh = SCHEDULES[name](schedules, two_groups(library)[1])
        fresh.load_state_dict(first.state_dict())
        later = schedules.CosineAnnealingWarmRestarts(optimizer, 2, 2, last_epoch=8)
        other = two_groups(library)[1]
        parts = [schedules.LinearLR(other), schedules.ExponentialLR(other, 0.5)]
        late = schedules.SequentialLR(other, parts, [4], last_epoch=1)
        for schedule in [fresh, later, late] * 5:
            seen += [schedule.optimizer.param_groups[0]["lr"], schedule.get_last_lr()[1]]
            schedule.step()
        return seen

    np.testing.assert_allclose(rates(torch), rates(pytest.importorskip("torch")), 1e-10)


def test_an_optimizers_state_is_of_the_dialect():
    (_, optimizer, step), (params, other, _) = (two_groups(torch, "Adam") for _ in range(2))
    step()
    other.load_state_dict(pb.tree_map(lambda x: x, optimizer.state_dict()))
    assert other.state[params[0]]["exp_avg"].size(1) == 3


def test_plain_data_comes_back_as_what_it_was():
    state = {
        "args": argparse.Namespace(out=pathlib.Path("runs"), device=torch.device("cpu")),
        "random": np.random.get_state(),
        "kinds": [torch.bfloat16, torch.Size([2]), {1}, b"\0", 1j, np.float32(2), None],
        "counts": collections.Counter("aab"),
        "tensors": (torch.ones(1).bfloat16(), nn.Parameter(torch.ones(1))),
        "leaf": torch.ones(1, requires_grad=True),
    }
    torch.save(state, file := io.BytesIO())
    loaded = torch.load(io.BytesIO(file.getvalue()), map_location="cpu", weights_only=True)
    assert repr(loaded) == repr(state) and type(loaded["args"].device) is torch.device


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: torch.save(nn.ReLU(), io.BytesIO()), "whole ReLU.*state_dict"),
        (lambda: torch.save({"net": [nn.ReLU()]}, io.BytesIO()), "'net/0'"),
        (lambda: torch.save(print, io.BytesIO()), "no code"),
        (lambda: torch.load("weights.pt", "cuda:0"), "cuda:0"),
        (lambda: torch.distributed.init_process_group("gloo", world_size=2), "mpiexec -n 2"),
        (lambda: torch.distributed.init_process_group("nccl"), "nccl"),
        (lambda: torch.optim.SparseAdam, "torch.optim.SparseAdam"),
        (lambda: torch.optim.SGD([torch.ones(1)], differentiable=True), "differentiable"),
        (lambda: torch.cuda.Stream, "torch.cuda.Stream"),
    ],
)
def test_what_is_not_offered_is_named(call, message):
    with pytest.raises(NotImplementedError, match=message):
        call()


def test_tied_weights_pass_through_the_stand_in_for_safetensors(tmp_path):
    first, second = (nn.Sequential(nn.Embedding(3, 2), nn.Linear(2, 3)) for _ in range(2))
    for model in (first, second):
        model[1].weight = model[0].weight
    _safetensors.save_model(first, tmp_path / "weights")
    _safetensors.load_model(second, tmp_path / "weights")
    assert torch.equal(second[1].weight, first[0].weight)


def test_one_process_is_a_group():
    dist, x = torch.distributed, torch.tensor([2.0])
    dist.init_process_group("gloo", init_method="env://", rank=0, world_size=1)
    dist.all_reduce(x, dist.ReduceOp.AVG, async_op=True).wait()
    assert (dist.get_world_size(), x.item(), len(data.DistributedSampler("abc"))) == (1, 2, 3)
    dist.destroy_process_group()
    assert not dist.is_initialized()


@pytest.mark.parametrize("wrap", [lambda f: f, pb.jit], ids=["eager", "compiled"])
def test_a_scaler_skips_an_overflow_and_grows_back(wrap):
    w = torch.ones(2, requires_grad=True)
    optimizer = torch.optim.SGD([w], 0.25, momentum=0.5)
    scaler, seen = torch.amp.GradScaler("cpu", init_scale=8.0, growth_interval=2), []

    @wrap
    def step(slope):
        optimizer.zero_grad()
        scaler.scale((w * slope).sum()).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_value_([w], 2)
        scaler.step(optimizer)
        scaler.update()

    for slope in (1.0, float("inf"), 1.0, 4.0):
        step(slope)
        seen.append((w[0].item(), scaler.get_scale()))
    assert seen == [(0.75, 8), (0.75, 4), (0.375, 4), (-0.3125, 8)]


def test_a_checkpoint_changes_no_number():
    net = nn.Sequential(nn.Linear(3, 4), nn.Dropout(), nn.Tanh(), nn.Linear(4, 2))

    def extras(x, power, name=None):
        return {"y": net(x) ** power, "name": name, "size": x.size(0)}

    def branching(x):
        return net(x) if x.sum() > 0 else x

    def slopes(f):
        torch.manual_seed(0)
        x = torch.ones(2, 3, requires_grad=True)
        found = torch.autograd.grad(f(x).std(), [x, *net.parameters()])
        return torch.cat([slope.view(-1) for slope in found]).tolist()

    expected = pytest.approx(slopes(net), abs=1e-6)
    assert slopes(lambda x: checkpoint_sequential(net, 2, x, use_reentrant=False)) == expected
    assert slopes(lambda x: checkpoint(extras, x, 1, name="a")["y"]) == expected
    others = checkpoint(extras, torch.ones(2, 3), 1, name="a")
    assert (others["name"], type(others["size"])) == ("a", int)
    with pytest.warns(UserWarning, match="saves no memory"):
        assert slopes(lambda x: checkpoint(branching, x)) == expected


@pytest.mark.peers
def test_export_takes_pytorchs_arguments():
    onnxruntime = pytest.importorskip("onnxruntime")
    model = nn.Sequential(nn.Linear(3, 2), nn.Dropout(), nn.ReLU())
    names = dict(input_names=["rows"], output_names=["scores"])
    axes = {"rows": {0: "batch"}, "scores": {0: "batch"}}
    file = io.BytesIO()
    torch.onnx.export(model, torch.ones(2, 3), file, **names, dynamic_axes=axes, opset_version=17)
    assert model.training
    x = torch.randn(5, 3)
    (got,) = onnxruntime.InferenceSession(file.getvalue()).run(["scores"], {"rows": x.numpy()})
    np.testing.assert_allclose(got, model.eval()(x).detach().numpy(), atol=1e-6)


def test_a_parameter_that_is_listed_twice_takes_two_steps():
    w = nn.Parameter(torch.ones(1))
    with pytest.warns(UserWarning, match="twice"):
        optimizer = torch.optim.SGD(nn.ParameterList([w, w]), lr=0.25)
    w.sum().backward()
    optimizer.step()
    assert w.item() == 0.5
    with pytest.raises(ValueError, match="twice"):
        torch.optim.SGD([w, w], momentum=0.9)


@pytest.mark.parametrize("keep", ["list", "count"])
def test_a_compiled_model_keeps_its_side_effects_on_each_call(keep):
    model, features, calls = nn.Linear(1, 1), [], {"count": 0}

    def hook(module, args, result):
        if keep == "list":
            features.append(result)
        else:
            calls["count"] += 1

    model.register_forward_hook(hook)
    compiled = torch.compile(model)
    with pytest.warns(match="left uncompiled. It changes (features|calls)"):
        results = [compiled(torch.full((1,), x)).item() for x in (1.0, 2.0, 3.0)]
    assert [x.item() for x in features] == results if keep == "list" else calls["count"] == 3
