"""The dialect's tensors among the rest of Pullback, and under its transforms."""

import weakref

import numpy as np
import pytest
from torch_dialect.scenes import cube

import pullback as pb
import pullback.torch as torch


def is_dialect(x):
    return isinstance(x, torch.Tensor) and x.size() == x.shape


def test_the_library_keeps_numpys_meanings_and_the_dialect():
    x = torch.tensor([[1.0, 4.0], [3.0, 8.0]])
    results = [
        pb.var(x),
        np.var(x.clone().requires_grad_()),
        pb.nn.LayerNorm(2)(x),
        pb.asarray(x) @ np.eye(2),
        np.ones(2) * x,
    ]
    results += [pb.linalg.eigh(x)[0], pb.ones(2) + x, pb.nn.Parameter([1.0]) * x]
    assert all(map(is_dialect, results))
    assert results[0].item() == results[1].item() == 6.5
    assert pb.zeros(2, dtype=torch.int16).dtype == np.int16


def test_a_plain_tensor_stays_plain():
    x = pb.ones(2)
    for same in (torch.as_tensor(x), torch.atleast_1d(x), torch.positive(x), torch.detach(x)):
        assert is_dialect(same)
        same.add_(1)
    assert (type(x), x.size, x.tolist()) == (pb.Tensor, 2, [5, 5])


def test_detach_lets_go_of_the_history():
    y = torch.ones(2, requires_grad=True) * 2
    kept, original = y[1:].detach(), weakref.ref(y)
    del y
    assert (original(), kept.tolist()) == (None, [2])


def test_transforms_keep_the_dialect():
    x = torch.tensor([1.0, 3.0])
    value, slope = pb.value_and_grad(lambda x: x.var())(x)
    carry, steps = pb.scan(lambda c, row: (c + row.size(0), row.var()), x[0], x.repeat(3, 1))
    chosen = pb.cond(x[0] > 0, lambda x: x.var(), lambda x: x.sum(), x)
    results = [value, slope, carry, steps, chosen, pb.checkpoint(lambda x: x.var())(x)]
    assert all(map(is_dialect, results))
    assert [y.tolist() for y in results] == [2, [-2, 2], 7, [2, 2, 2], 2, 2]


def test_the_dialect_and_the_default_dtype_are_keys_of_jit():
    spread = pb.jit(lambda x: x.var())
    assert [spread(make([1.0, 3.0])).item() for make in (pb.Tensor, torch.DoubleTensor) * 2] == [
        1,
        2,
    ] * 2
    ones = torch.compile(lambda: torch.ones(2))
    assert ones().dtype == torch.float32
    torch.set_default_dtype(torch.float64)
    try:
        assert ones().dtype == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def trained(wrap):
    """A step with the habits that lean on aliasing, while Python changes things between calls."""
    w = torch.nn.Parameter(torch.tensor([1.0, 2.0]))
    optimizer, average, array = pb.optim.SGD([w], lr=0.01), torch.zeros(2), np.ones(2, np.float32)
    state, seen, follower = {"h": torch.zeros(2)}, [], w.detach()
    x = torch.from_numpy(array)

    @wrap
    def step(factor):
        optimizer.zero_grad()
        h = Cube.apply(w * x, factor)[0]
        h = h + state["h"] / 8
        h.register_hook(lambda g: g / 2)
        h.sum().backward()
        optimizer.step()
        average.data.mul_(0.5).add_(w, alpha=0.5)
        state["h"] = h.detach()
        return h.detach().max(0)

    for i in range(6):
        array[0] = 1 + i / 4
        if i == 2:
            w.register_hook(lambda g: -g)
        if i == 4:
            shown = average.numpy()
        result = step(1.0 + i)
        assert is_dialect(result.values) and is_dialect(w.grad) and is_dialect(state["h"])
        seen += [result.values.item(), *follower.tolist(), *average.tolist()]
    return [*seen, *shown]


Cube = cube(torch)


def test_a_compiled_step_equals_the_eager_one():
    np.testing.assert_allclose(trained(pb.jit), trained(lambda f: f), rtol=1e-5)


def test_compiled_steps_share_parts_and_accumulate_in_place():
    flat = torch.ones(4)
    p, q = map(torch.nn.Parameter, flat.chunk(2))
    p.grad = kept = torch.zeros(2)

    @pb.jit
    def step():
        (p * q).sum().backward()
        p.data -= p.grad
        q.data *= 2

    step()
    flat += 1
    step()
    assert (flat.tolist(), kept.tolist(), p.grad is kept) == ([-3, -3, 6, 6], [4, 4], True)
    with pytest.raises(pb.CaptureError, match="shares a part"):
        pb.jit(lambda: (p.data.add_(1), flat.sum())[1])()
    assert flat.tolist() == [-3, -3, 6, 6]


def test_a_parameter_stops_sharing_when_its_source_is_gone():
    source = torch.zeros(4)
    p, alive = torch.nn.Parameter(source.view(2, 2)), weakref.ref(source)
    source += 1
    del source
    assert (alive(), type(p) is torch.nn.Parameter, p.sum().item()) == (None, True, 4)


def test_the_factor_may_come_first_as_in_old_optimizers():
    x = torch.tensor([2.0])
    assert x.clone().add_(-3, x).addcmul_(5, x, x).addcdiv_(7, x, x).item() == 23


def test_a_functions_backward_holds_when_its_graph_is_replayed():
    x = torch.tensor([[1.0, 2.0], [3.0, 1.0]], requires_grad=True)
    compiled = torch.compile(lambda x, factor: Cube.apply(x, factor)[0], fullgraph=True)
    for factor in (2.0, 4.0):
        (slope,) = torch.autograd.grad(compiled(x, factor).sum(), x)
        assert torch.equal(slope, factor * x * x)
    for mapped in (
        torch.vmap(lambda row: Cube.apply(row, 7.0)[0]),
        lambda x: pb.scan(lambda c, row: (c, Cube.apply(row, 7.0)[0]), 0, x)[1],
    ):
        assert torch.equal(torch.autograd.grad(mapped(x).sum(), x)[0], 7 * x * x)
    with pytest.raises(NotImplementedError, match="jvp"):
        torch.func.jvp(lambda x: Cube.apply(x, 1.0)[0], (x,), (x,))


def test_once_differentiable_refuses_a_second_derivative():
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        @torch.autograd.function.once_differentiable
        def backward(ctx, g):
            return 2 * g * ctx.saved_tensors[0]

    x = torch.tensor(3.0, requires_grad=True)
    (slope,) = torch.autograd.grad(Square.apply(x), x, create_graph=True)
    assert slope.item() == 6
    with pytest.raises(RuntimeError, match="once_differentiable"):
        slope.backward()


def test_compile_runs_eagerly_what_it_cannot_capture():
    count = torch.zeros(())

    def f(x):
        count.add_(1)
        return x if x.sum() > 0 else -x

    lenient = torch.compile(mode="max-autotune")(f)
    with pytest.warns(RuntimeWarning, match="left uncompiled"):
        assert lenient(torch.ones(1)).item() == 1
    assert (lenient(-torch.ones(1)).item(), count.item()) == (1, 2)
    with pytest.raises(pb.CaptureError):
        torch.compile(f, fullgraph=True)(torch.ones(1))


def test_a_hook_that_would_be_lost_raises():
    def hooked(x):
        y = x * 2
        y.register_hook(lambda g: g * 0)
        return y

    for transform in (pb.jit, torch.vmap):
        with pytest.raises(pb.CaptureError, match="hook"):
            transform(hooked)(torch.ones(2, requires_grad=True))


def test_detect_anomaly_names_the_op_whose_gradient_is_nan():
    x = torch.tensor([-1.0], requires_grad=True)
    with torch.autograd.set_detect_anomaly(True), pytest.raises(RuntimeError, match="sqrt"):
        x.sqrt().sum().backward()


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: torch.sparse_coo_tensor, "torch.sparse_coo_tensor"),
        (lambda: torch.ones(1).to_sparse(), "Tensor.to_sparse"),
        (lambda: torch.autograd.forward_ad, "torch.autograd.forward_ad"),
        (lambda: torch.ones(1, device="cuda"), "cuda"),
        (lambda: torch.ones(1).to(torch.device("mps")), "mps"),
        (lambda: torch.vmap(abs, randomness="same"), "randomness"),
        (lambda: torch.vmap(lambda row: row.add_(1))(torch.ones(2)), "inside vmap"),
        (lambda: type("Own", (torch.Tensor,), {"__torch_function__": 0}), "__torch_function__"),
    ],
)
def test_what_is_absent_is_refused_by_name(call, name):
    with pytest.raises(NotImplementedError, match=f"{name}.* not supported"):
        call()
    assert not hasattr(torch, "no_such_name")
    assert not hasattr(torch.ones(1), "no_such_name")


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: torch.arange(3).div_(2), RuntimeError),
        (lambda: torch.arange(3) // 0, RuntimeError),
        (lambda: 1 % torch.arange(3), RuntimeError),
        (lambda: torch.tensor([torch.ones(2)]), ValueError),
        (lambda: torch.arange(3).mean(), RuntimeError),
        (lambda: torch.ones(1).add_(torch.ones(2)), RuntimeError),
        (lambda: torch.ones(1).expand(3).add_(1), RuntimeError),
        (lambda: torch.ones(1, requires_grad=True).numpy(), RuntimeError),
        (lambda: torch.ones(2).view(3), RuntimeError),
        (lambda: torch.ones(2).sum(1), IndexError),
        (lambda: torch.ones(2).gather(0, torch.tensor([2])), IndexError),
        (lambda: torch.ones(2).sum(dim=0, axis=0), TypeError),
        (lambda: torch.zeros(2, colour="red"), TypeError),
    ],
)
def test_bad_input_raises(call, error):
    with pytest.raises(error):
        call()


def test_assert_close():
    x = torch.tensor([1.0, 2.0])
    torch.testing.assert_close({"a": [x]}, {"a": [x + 1e-6]})
    for other in (x + 1e-3, x.double(), x[:1], x / 0 * 0):
        with pytest.raises(AssertionError):
            torch.testing.assert_close(x, other)


def test_nan_counts_as_the_largest_in_a_descending_sort():
    x = np.array([1, np.nan, 3, -np.nan, 3])
    for order in (pb.argsort(x, descending=True), pb.asarray(x).sort(descending=True).indices):
        assert order.tolist() == [1, 3, 2, 4, 0]
