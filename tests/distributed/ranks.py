"""The programs that the tests run on several ranks: `python ranks.py NAME FOLDER`."""

import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

import pullback as pb
from pullback import distributed as dist
from pullback import nn
from pullback.nn import functional as F


def same(got, wanted):
    np.testing.assert_allclose(pb.asarray(got).numpy(), wanted, 1e-10, 1e-12)


def collectives(folder):
    rank, size = dist.rank(), dist.world_size()
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(size, 3, 2))
    inputs[:, 0, 0] = 1  # a tie
    cases = [
        (dist.all_reduce, lambda x: x.sum(0)),
        (lambda x: dist.all_reduce(x, "mean"), lambda x: x.mean(0)),
        (lambda x: dist.all_reduce(x, "max"), lambda x: x.max(0)),
        (lambda x: dist.all_reduce(x.T, "min"), lambda x: x.min(0).T),
        (lambda x: dist.broadcast(x, size - 1), lambda x: x[-1]),
        (dist.all_gather, lambda x: x),
    ]
    for ours, whole in cases:
        weights = rng.normal(size=(size, *whole(inputs).shape))
        slope = pb.grad(lambda x, f=ours, w=weights: (pb.sin(f(x)) * w[rank]).sum())
        expected = pb.grad(lambda x, f=whole, w=weights: (pb.sin(f(x)) * w).sum())
        for run in (lambda f: f, pb.jit):
            same(run(ours)(pb.asarray(inputs[rank])), whole(inputs))
            same(run(slope)(inputs[rank]), expected(inputs)[rank])
        same(
            pb.jvp(slope, (inputs[rank],), (inputs[rank] ** 2,))[1],
            pb.jvp(expected, (inputs,), (inputs**2,))[1][rank],
        )
        same(pb.vmap(ours)(inputs[rank]), pb.vmap(whole, 1)(inputs))

    whole, dist.collectives.PIECE_BYTES = dist.collectives.PIECE_BYTES, 20  # as if 2 GiB were near
    for ours, expected in cases:
        same(ours(inputs[rank]), expected(inputs))
    dist.collectives.PIECE_BYTES = whole

    from mpi4py.util import pkl5

    whole, pkl5._bigmpi.blocksize = pkl5._bigmpi.blocksize, 16
    dist.synchronize(copied := pb.asarray(inputs[rank]), src=size - 1)
    same(copied, inputs[-1])
    pkl5._bigmpi.blocksize = whole

    kinds = {
        "bool": True,
        "half": np.float16(2),
        "complex": [1j, np.zeros(0)],
        "byte": np.uint8(200),
    }
    pb.tree_map(
        lambda got, x: same(got, np.asarray(x) * float(size)), dist.all_reduce(kinds), kinds
    )
    assert np.isnan(dist.all_reduce(np.nan if rank == 1 else 1.0, "max").item())
    assert sorted(dist.all_gather(dist.shard(np.arange(2 * size))).ravel()) == [*range(2 * size)]
    if "OMP_NUM_THREADS" not in os.environ:
        assert pb.get_num_threads() <= max(os.cpu_count() // size, 1)
    if size > 1:
        with pytest.raises(RuntimeError, match=r"out of step.*rank 1 is at.*\(2,\)"):
            dist.all_reduce(np.ones(rank + 1))


def setting_up(seed=0, reduction="mean", centred=False):
    model = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 4)).double()
    rng = pb.Generator(seed)  # the default one differs by rank, once a step has been wrapped
    for param in model.parameters():
        param.data.normal_(0, 0.5, generator=rng)
    optimizer = pb.optim.SGD(model.parameters(), 0.1, momentum=0.9)

    def step(x, y):
        optimizer.zero_grad()
        logits = model(x)
        if centred:
            logits = logits - centred(logits)
        loss = F.cross_entropy(logits, y, reduction=reduction, ignore_index=3)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        return loss, (logits.argmax(1) == y).sum()

    return model, optimizer, step


def batch(seed, rows, classes=3):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, 3)), rng.permutation(np.arange(rows) % classes)


def same_models(ours, reference):
    pb.tree_map(lambda a, b: same(a, b.numpy()), ours.state_dict(), reference.state_dict())


def matches_one_process(compiled, sizes, classes=3, centred=None, local=None, **options):
    reduction = options.get("reduction", "mean")
    reference, _, whole = setting_up(0, reduction, centred and (lambda x: x.mean(0)))
    model, optimizer, step = setting_up(dist.rank(), reduction, centred)
    step = pb.jit(step) if compiled else step
    if local:  # a variant that was compiled outside the wrapper must not serve inside it
        step(*batch(9, local)), whole(*batch(9, local))
    step = dist.data_parallel(step, model, optimizer, **options)
    for seed, rows in enumerate(sizes):
        data = batch(seed, rows, classes)
        pb.tree_map(lambda a, b: same(a, b.numpy()), step(*data), whole(*data))
    same_models(model, reference)


def normalized(compiled, reduction):
    """A model with batch norm on two kinds of axes, and its step."""
    layers = [nn.Unflatten(1, (1, 3)), nn.Conv1d(1, 2, 2), nn.BatchNorm1d(2), nn.Tanh()]
    layers += [nn.Flatten(), nn.BatchNorm1d(4, momentum=None), nn.Linear(4, 3)]
    model, rng = nn.Sequential(*layers).double(), pb.Generator(0)
    for param in model.parameters():
        param.data.normal_(generator=rng)
    optimizer = pb.optim.SGD(model.parameters(), 0.1)

    def step(x, y):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y, reduction=reduction)
        loss.backward()
        optimizer.step()
        return loss

    return model, pb.jit(step) if compiled else step


def batch_norm(folder):
    for compiled, reduction in [(False, "sum"), (True, "mean"), (False, "mean")]:
        reference, whole = normalized(False, reduction)
        model, step = normalized(compiled, reduction)
        step = dist.data_parallel(step, model, reduction=reduction)
        for rows in (7, 7, 2):  # the last leaves a rank one row, or none
            same(step(*batch(rows, rows)), whole(*batch(rows, rows)).numpy())
        same_models(model, reference)
    with pytest.raises(ValueError, match="more than one value"):
        step(*batch(0, 1))


def line_search():
    def fit(wrap):
        w = pb.zeros((3, 3), requires_grad=True)
        optimizer = pb.optim.LBFGS([w], max_iter=6, line_search_fn="strong_wolfe")

        def closure(x, y):
            optimizer.zero_grad()
            loss = F.cross_entropy(x @ w, y)
            loss.backward()
            return loss

        wrap(lambda x, y: optimizer.step(lambda: closure(x, y)), optimizer)(*batch(0, 20))
        return w.numpy()

    same(fit(dist.data_parallel), fit(lambda step, _: step))


def training(folder):
    rank, size = dist.rank(), dist.world_size()
    for compiled in (False, True):
        matches_one_process(compiled, [12, 12, 7, 1], local=12 // size)
    matches_one_process(False, [7, 1], reduction="sum")
    matches_one_process(False, [7, 4], classes=4, weigh=lambda x, y: (y != 3).sum())
    matches_one_process(False, [7, 1], centred=lambda x: dist.average(x.mean(0)))
    matches_one_process(False, [7], centred=lambda x: dist.all_reduce(x.sum(0)) / 7)

    line_search()

    # Each rank has its own batches, and rank 0 has none at all.
    reference, _, whole = setting_up()
    model, optimizer, step = setting_up()
    step = dist.data_parallel(pb.jit(step), model, optimizer, split=False)
    for i in range(size - 1):
        whole(*map(np.concatenate, zip(*(batch(10 * r + i, r + 2) for r in range(i + 1, size)))))
        if i < rank:
            step(*batch(10 * rank + i, rank + 2))
    dist.barrier()
    same_models(model, reference)

    assert len(set(dist.all_gather(pb.random.random()).tolist())) == size
    assert len(set(dist.all_gather(pb.random.state_dict()["key"]).tolist())) == 1
    w, other = (pb.tensor(1.0, requires_grad=True) for _ in range(2))
    with pytest.raises(pb.GradientError, match="not given"):
        dist.data_parallel(lambda x: (w * other * x).sum().backward(), w)(np.ones(3))

    def unaveraged(x):
        w.data -= pb.autograd.grad((w * x).mean(), w)[0]

    with pytest.raises(pb.GradientError, match="drifted"):
        dist.data_parallel(unaveraged, w)(np.arange(6.0))

    print("finished")
    pb.save(rank, folder / f"saved by {rank}")
    if rank == 1:  # the others have reached their exit, and must still help
        step(*batch(0, 3))


def raises(folder):
    if dist.rank() == 1:
        raise KeyError("only here")
    dist.barrier()


def raises_before_mpi_starts(folder):
    try:
        (folder / "first").mkdir()
    except FileExistsError:
        raise KeyError("only here") from None
    dist.barrier()


def exits(folder):
    if dist.rank() == 1:
        sys.exit(3)
    dist.all_reduce(1.0)


def resumable(folder, fatal_step=None):
    pb.manual_seed(0)
    model, optimizer, step = setting_up()
    loader = pb.data.DataLoader(batch(0, 23), 5, shuffle=True)
    state = {"model": model, "optimizer": optimizer, "loader": loader, "random": pb.random}
    saved = pb.load(folder / "state") if (folder / "state").exists() else {"steps": 0}
    for name in state.keys() & saved.keys():
        state[name].load_state_dict(saved[name])
    step, steps = dist.data_parallel(step, model, optimizer), saved["steps"]
    while steps < 10:
        for data in loader:
            if steps == fatal_step and dist.rank() == 1:
                os.kill(os.getpid(), signal.SIGKILL)
            step(*data)
            steps += 1
            pb.save({**state, "steps": steps}, folder / "state")


def killed(folder):
    resumable(folder, fatal_step=4)


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
