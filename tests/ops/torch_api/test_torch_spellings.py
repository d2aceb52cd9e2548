"""Each spelling runs on Pullback (as `t`), against NumPy and, among the peers, against PyTorch."""

import math

import numpy as np
import pytest

import pullback as pb

X = np.random.default_rng(0).normal(size=(2, 3, 4))
INDEX = np.array([[[2, 0, 0, 1]], [[1, 1, 2, 0]]])


def on_copy(change):
    return lambda t, x: change(x.clone(), x)


def scattered(x):
    out = x.copy()
    np.put_along_axis(out, INDEX, 2 * x[:, :1], 1)
    return out


CASES = {
    "view": (lambda t, x: x.view(-1, 4).view((4, 6)), lambda x: x.reshape(4, 6)),
    "view_as": (lambda t, x: x.view_as(t.zeros(24)), np.ravel),
    "flatten": (
        lambda t, x: [x.flatten(1), t.flatten(x, 0, 1), x.flatten(end_dim=1), x.flatten()],
        lambda x: [x.reshape(2, 12), x.reshape(6, 4), x.reshape(6, 4), x.ravel()],
    ),
    "unsqueeze": (lambda t, x: x.unsqueeze(-1).squeeze(dim=0), lambda x: x[..., None]),
    "squeeze": (lambda t, x: x[:, :1].squeeze(dim=1), lambda x: x[:, 0]),
    "permute": (lambda t, x: x.permute(2, 0, 1).contiguous(), lambda x: x.transpose(2, 0, 1)),
    "t": (lambda t, x: x[0].t().mm(x[1]), lambda x: x[0].T @ x[1]),
    "expand": (lambda t, x: x[:1].expand(3, 2, -1, -1), lambda x: np.tile(x[0], (3, 2, 1, 1))),
    "tile": (lambda t, x: x.tile(2, 1), lambda x: np.tile(x, (2, 1))),
    "interleave": (lambda t, x: x.repeat_interleave(2, dim=1), lambda x: x.repeat(2, 1)),
    "cat": (lambda t, x: t.cat([x, x], dim=1), lambda x: np.concatenate([x, x], 1)),
    "stack": (lambda t, x: t.stack([x, x], dim=1), lambda x: np.stack([x, x], 1)),
    "split": (lambda t, x: t.split(x, 3, dim=2), lambda x: [x[..., :3], x[..., 3:]]),
    "split sizes": (lambda t, x: x.split([1, 2], 1), lambda x: [x[:, :1], x[:, 1:]]),
    "chunk": (lambda t, x: x.chunk(2, dim=1), lambda x: [x[:, :2], x[:, 2:]]),
    "unbind": (lambda t, x: x.unbind(1), lambda x: list(x.swapaxes(0, 1))),
    "flip": (lambda t, x: t.flip(x, dims=[1]).flip(0), lambda x: x[::-1, ::-1]),
    "roll": (lambda t, x: t.roll(x, shifts=1, dims=2), lambda x: np.roll(x, 1, 2)),
    "clamp": (lambda t, x: x.clamp(-0.5, 0.5).pow(2), lambda x: x.clip(-0.5, 0.5) ** 2),
    "gather": (
        lambda t, x: x.gather(1, t.tensor(INDEX)),
        lambda x: np.take_along_axis(x, INDEX, 1),
    ),
    "gather less": (lambda t, x: x[0].gather(1, t.tensor([[3]])), lambda x: x[0, :1, 3:]),
    "masked_fill": (lambda t, x: x.masked_fill(x > 0, 7), lambda x: np.where(x > 0, 7, x)),
    "sum": (lambda t, x: x.sum(dim=(0, 2), keepdim=True), lambda x: x.sum((0, 2), keepdims=True)),
    "mean": (lambda t, x: x.mean(1, keepdim=True), lambda x: x.mean(1, keepdims=True)),
    "cumsum": (lambda t, x: x.cumsum(dim=1), lambda x: x.cumsum(1)),
    "max": (lambda t, x: x.max(dim=1), lambda x: [x.max(1), x.argmax(1)]),
    "min": (lambda t, x: x.min(1, keepdim=True).indices, lambda x: x.argmin(1, keepdims=True)),
    "amax": (lambda t, x: t.amax(x, dim=1, keepdim=True), lambda x: x.max(1, keepdims=True)),
    "median": (lambda t, x: t.median(x, dim=2).values, lambda x: np.sort(x)[..., 1]),
    "std": (lambda t, x: x.std(dim=1), lambda x: x.std(1, ddof=1)),
    "var": (
        lambda t, x: [x.var(unbiased=True), x.var(1, unbiased=False)],
        lambda x: [x.var(ddof=1), x.var(1)],
    ),
    "sort": (lambda t, x: x.sort(dim=1), lambda x: [np.sort(x, 1), x.argsort(1)]),
    "argsort": (lambda t, x: x.argsort(dim=1, descending=True), lambda x: (-x).argsort(1)),
    "topk": (lambda t, x: x.topk(2), lambda x: [-np.sort(-x)[..., :2], (-x).argsort()[..., :2]]),
    "norm": (lambda t, x: x.norm(dim=1), lambda x: np.linalg.norm(x, axis=1)),
    "softmax": (lambda t, x: x.softmax(dim=1), lambda x: np.exp(x) / np.exp(x).sum(1)[:, None]),
    "transpose": (
        lambda t, x: [x.transpose(1, 2), x.transpose(-3, -2), x[0].transpose(1, 0)],
        lambda x: [x.swapaxes(1, 2), x.swapaxes(0, 1), x[0].T],
    ),
    "max of two": (
        lambda t, x: [t.max(x, -x), x.min(x[0] / 2)],
        lambda x: [abs(x), np.minimum(x, x[0] / 2)],
    ),
    "triangles": (
        lambda t, x: [t.triu(x, diagonal=1), x.tril(), x.triu(1)],
        lambda x: [np.triu(x, 1), np.tril(x), np.triu(x, 1)],
    ),
    "new": (
        lambda t, x: [x.new_zeros(2, 3), x.long().new_ones((2,)), x.new_full((1,), 7)],
        lambda x: [np.zeros((2, 3)), np.ones(2, np.int64), np.full(1, 7.0)],
    ),
    "sizes": (
        lambda t, x: [
            t.ones(size=(2, 1), dtype=t.long),
            t.ones(np.int64(2), np.int64(1), dtype=t.long),
            t.linspace(0, 1, steps=3, dtype=t.double),
        ],
        lambda x: [np.array([[1], [1]]), np.array([[1], [1]]), np.array([0, 0.5, 1])],
    ),
    "typed": (
        lambda t, x: [t.FloatTensor([1, 2]), t.LongTensor([3]), x.type(t.float)],
        lambda x: [np.array([1, 2], "f4"), np.array([3]), x.astype("f4")],
    ),
    "functions": (
        lambda t, x: [t.div(t.sub(t.mul(x, 3), t.neg(x)), 2), t.lerp(x, -x, 0.25), t.norm(x)],
        lambda x: [2 * x, x / 2, np.linalg.norm(x)],
    ),
    "choosing functions": (
        lambda t, x: [t.index_select(x, 1, t.tensor([2])), t.repeat_interleave(x, t.numel(x), 0)],
        lambda x: [x[:, 2:], x.repeat(24, 0)],
    ),
    "erf": (lambda t, x: t.erf(x), np.vectorize(math.erf)),
    "one bound": (lambda t, x: x.clamp_min(0).clamp_max(1), lambda x: x.clip(0, 1)),
    "scatter": (lambda t, x: x.scatter(1, t.tensor(INDEX), 2 * x[:, :1]), scattered),
    "powers_": (
        on_copy(lambda y, x: [y.exp_(), (x * x).sqrt_(), (x + 0).pow_(2)]),
        lambda x: [np.exp(x), abs(x), x * x],
    ),
    "casts": (
        lambda t, x: [x.float(), x.long(), x.to("cpu", t.half), x.gt(0).to(x)],
        lambda x: [x.astype("f4"), x.astype("i8"), x.astype("f2"), 1.0 * (x > 0)],
    ),
    "add_": (on_copy(lambda y, x: y.mul_(3).add_(x, alpha=2).sub_(1)), lambda x: 5 * x - 1),
    "lerp_": (on_copy(lambda y, x: y.lerp_(x * x, 0.25)), lambda x: 0.75 * x + 0.25 * x * x),
    "addcmul_": (on_copy(lambda y, x: y.addcmul_(x, x, value=2)), lambda x: x + 2 * x * x),
    "copy_": (on_copy(lambda y, x: (y[0].copy_(x[1]), y)[1]), lambda x: x[[1, 1]]),
    "zero_": (on_copy(lambda y, x: (y.view(-1).zero_(), y + x)[1]), lambda x: x),
    "scatter_": (lambda t, x: x.clone().scatter_(1, t.tensor(INDEX), 2 * x[:, :1]), scattered),
}


def as_list(result):
    return list(result) if isinstance(result, list | tuple) else [result]


@pytest.mark.parametrize("name", CASES)
def test_values(name):
    spelled, expected = CASES[name]
    for got, wanted in zip(as_list(spelled(pb, pb.tensor(X))), as_list(expected(X)), strict=True):
        np.testing.assert_allclose(got.numpy(), wanted, 1e-12, strict=True)


@pytest.mark.peers
@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_are_pytorchs(name):
    def run(library):
        x, rng = library.tensor(X, requires_grad=True), np.random.default_rng(1)
        results = as_list(CASES[name][0](library, x))
        weighted = [y.double() * library.tensor(rng.normal(size=tuple(y.shape))) for y in results]
        sum(y.sum() for y in [x, *weighted]).backward()
        return [y.detach().numpy() for y in [*results, x.grad]]

    for ours, theirs in zip(run(pb), run(pytest.importorskip("torch")), strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-12, 1e-12, strict=True)


def test_ties_and_bounds_send_the_gradient_where_pytorch_does():
    assert pb.grad(lambda x: x.max(dim=0).values)(np.array([4.0, 1, 4])).tolist() == [1, 0, 0]
    assert pb.grad(lambda x: x.clamp(0, 1).sum())(np.array([0.0, 1, 2])).tolist() == [1, 1, 0]
    assert np.isnan(pb.clamp(np.nan, 0, 1).item())


@pytest.mark.parametrize(
    ("make", "dtype"),
    [
        (lambda **options: pb.randn(2, 3, **options), np.float32),
        (lambda **options: pb.rand((2, 3), device="cpu", **options), np.float32),
        (lambda **options: pb.zeros(2, 3, dtype=pb.float, **options), np.float32),
        (lambda **options: pb.ones_like(X[0, :2, :3], **options), np.float64),
        (lambda **options: pb.tensor([[1, 2, 3]] * 2, **options), np.float64),
    ],
)
def test_constructors_make_leaves(make, dtype):
    x = make(requires_grad=True)
    (2 * x).sum().backward()
    assert (x.is_leaf, x.dtype, x.grad.tolist()) == (True, dtype, [[2] * 3] * 2)
    assert not make(requires_grad=False).requires_grad


def test_writes_through_data_reach_a_parameter_when_compiled():
    target, source = (pb.tensor([value], requires_grad=True) for value in (0.0, 8.0))
    blend = pb.jit(lambda tau: target.data.mul_(1 - tau).add_(source.data, alpha=tau))
    blend(0.5), blend(0.25)
    assert (target.item(), target.is_leaf) == (5, True)


def test_numpys_spellings_keep_numpys_meaning():
    x = pb.tensor(X)
    assert (x.size, x.max(1).shape, x.repeat(2, 1).shape) == (24, (2, 4), (2, 6, 4))
    assert x.std().item() == pytest.approx(X.std())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x.size(0), r"x\.shape\[0\]"),
        (lambda x: x.transpose((0, 1)), "swapaxes"),
        (lambda x: pb.Tensor(2, 3), "not sizes"),
        (lambda x: pb.FloatTensor(3), "not a size"),
        (lambda x: x.repeat(1, 2, 1), "tile"),
        (lambda x: x.repeat(2, 5), "tile"),
        (lambda x: x.view(np.int64), "reinterpret"),
        (lambda x: x.to("cuda"), "no device 'cuda'"),
        (lambda x: x.sum(0, dim=1), "both"),
        (lambda x: x.gather(0, INDEX[0]), "does not fit"),
    ],
)
def test_clashes_are_explained(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(pb.tensor(X))


def test_a_transpose_that_does_nothing_says_so():
    with pytest.warns(UserWarning, match=r"x\.T"):
        assert pb.ones(2, 3).transpose(-2, -1).shape == (2, 3)


def test_switching_gradients_and_restoring_the_generator():
    w = pb.ones(2, requires_grad=True)
    with pb.set_grad_enabled(False):
        assert not (2 * w).requires_grad
    assert ((2 * w).requires_grad, w.device.type) == (True, "cpu")
    state, first = pb.get_rng_state(), pb.empty(64).bernoulli_(0.5).tolist()
    pb.set_rng_state(state)
    assert (pb.empty(64).bernoulli_(0.5).tolist(), set(first)) == (first, {0, 1})
    assert pb.tensor([0.0, 1.0]).multinomial(1).tolist() == [1]
