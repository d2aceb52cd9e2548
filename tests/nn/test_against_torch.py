"""Every layer and loss against PyTorch's: values, gradients, state and starting values."""

import copy

import numpy as np
import pytest

import pullback as pb
from pullback import nn
from pullback.core import tree
from pullback.nn import functional as F
from support.layer_cases import CASES, ONE_OF_EACH, leaf
from support.rarer_layer_cases import RARER

pytestmark = [pytest.mark.peers, pytest.mark.filterwarnings("ignore::UserWarning")]


@pytest.fixture(scope="module")
def torch():
    torch = pytest.importorskip("torch")
    torch.set_num_threads(1)
    return torch


def is_comparable(case):
    """PyTorch's gradient of CTC is right only behind a log_softmax, and its sync needs a GPU."""
    return case.name not in ("CTCLoss", "SyncBatchNorm")


def their_leaf(torch):
    return lambda array: torch.tensor(array, requires_grad=array.dtype.kind == "f")


def arrays_in(value):
    return [x for x in tree.flatten(value)[0] if hasattr(x, "requires_grad")]


def numbers(tensor):
    return tensor.detach().numpy()


def assert_same(ours, theirs):
    assert ours.shape == tuple(theirs.shape)
    assert ours.dtype == numbers(theirs).dtype
    np.testing.assert_allclose(numbers(ours), numbers(theirs), rtol=1e-7, atol=1e-9)


def compare(torch, ours, theirs, our_leaves, their_leaves):
    """Compares results, and the gradients of a random projection of them."""
    rng, our_total, their_total = np.random.default_rng(0), 0, 0
    for mine, other in zip(arrays_in(ours), arrays_in(theirs), strict=True):
        assert_same(mine, other)
        weights = rng.standard_normal(mine.shape)
        our_total += (mine * weights).sum()
        their_total += (other * torch.tensor(weights)).sum()
    our_total.backward()
    their_total.backward()
    for mine, other in zip(our_leaves, their_leaves, strict=True):
        if other.grad is not None:
            assert_same(mine.grad, other.grad)
        mine.grad = other.grad = None


def compare_modules(torch, ours, theirs, our_inputs, their_inputs):
    with torch.no_grad():
        for parameter in theirs.parameters():
            parameter += 0.3 * torch.randn_like(parameter)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    ours.load_state_dict({name: numbers(x) for name, x in theirs.state_dict().items()})
    for training in (True, True, False):
        results, leaves = [], []
        for module, (args, kwargs) in ((ours, our_inputs), (theirs, their_inputs)):
            results.append(module.train(training)(*args, **kwargs))
            leaves.append([*arrays_in((args, kwargs)), *module.parameters()])
        compare(torch, *results, *leaves)
        for name, value in theirs.state_dict().items():
            assert_same(ours.state_dict()[name], value)


@pytest.mark.parametrize("case", [*CASES, *filter(is_comparable, RARER)], ids=repr)
def test_layer(torch, case):
    torch.manual_seed(0)
    ours, theirs = case.build(nn, pb.asarray), case.build(torch.nn, torch.tensor)
    compare_modules(torch, ours, theirs, case.inputs(leaf), case.inputs(their_leaf(torch)))


def test_encoder_and_containers(torch):
    def build(nn):
        layer = nn.TransformerEncoderLayer(6, 2, 5, 0.0)
        model = nn.Sequential(nn.TransformerEncoder(layer, 2, nn.LayerNorm(6)), nn.Linear(6, 2))
        model[1].extras = nn.ModuleDict({"a": nn.ModuleList([nn.PReLU(), nn.BatchNorm1d(2)])})
        return model.double()

    x = np.random.default_rng(0).standard_normal((4, 3, 6))
    inputs = [((make(x),), {}) for make in (leaf, their_leaf(torch))]
    compare_modules(torch, build(nn), build(torch.nn), *inputs)


SEEN = np.array([[True, False, True, True, False], [False] * 5, [True] * 5])
HEADS = [(2, 4, 3, 6), (2, 4, 5, 6), (2, 4, 5, 2)]
FUNCTIONS = [
    ("scaled_dot_product_attention", HEADS, {}),
    ("scaled_dot_product_attention", HEADS, {"is_causal": True, "scale": 0.3}),
    ("scaled_dot_product_attention", HEADS, {"attn_mask": SEEN}),
    ("scaled_dot_product_attention", [*HEADS, (4, 3, 5)], {}),
    ("scaled_dot_product_attention", [(4, 3, 6), (2, 5, 6), (2, 5, 2)], {"enable_gqa": True}),
    *(
        ("pad", [(2, 2, 4, 5)], {"pad": amounts, "mode": mode})
        for mode in ("constant", "reflect", "replicate", "circular")
        for amounts in ((1, 2, 3, 0), (-1, 2, 1, -2))
    ),
    ("pad", [(2, 3)], {"pad": (1, 0), "value": 7.0}),
    *(("normalize", [(3, 4)], {"p": p}) for p in (1, 2, 3.5, np.inf)),
    ("cosine_similarity", [(3, 4), (1, 4)], {}),
    ("linear", [(3, 4), (4,)], {}),
    ("softmax", [(2, 3, 4)], {}),
    ("conv2d", [(2, 4, 5, 5), (6, 2, 3, 3), (6,)], {"padding": "same", "groups": 2, "dilation": 2}),
    ("conv_transpose2d", [(2, 4, 3, 3), (4, 3, 2, 2), (3,)], {"stride": 2}),
]  # fmt: skip


@pytest.mark.parametrize(("name", "shapes", "options"), FUNCTIONS)
def test_function(torch, name, shapes, options):
    arrays = [np.random.default_rng(i).standard_normal(shape) for i, shape in enumerate(shapes)]
    ours, theirs = list(map(leaf, arrays)), list(map(their_leaf(torch), arrays))
    converted = {k: torch.tensor(v) if k == "attn_mask" else v for k, v in options.items()}
    expected = getattr(torch.nn.functional, name)(*theirs, **converted)
    compare(torch, getattr(F, name)(*ours, **options), expected, ours, theirs)


def assert_same_distribution(ours, theirs):
    from scipy.stats import ks_2samp

    ours, theirs = (np.concatenate([numbers(x).ravel() for x in xs]) for xs in (ours, theirs))
    assert ks_2samp(ours, theirs, method="asymp").pvalue > 1e-5


@pytest.mark.parametrize("case", ONE_OF_EACH, ids=repr)
def test_starting_values(torch, case):
    pb.manual_seed(0)
    torch.manual_seed(0)
    count = 40 if list(case.build(nn, pb.asarray).parameters()) else 1
    ours = [case.build(nn, pb.asarray).state_dict() for _ in range(count)]
    theirs = [case.build(torch.nn, torch.tensor).state_dict() for _ in range(count)]
    assert list(ours[0]) == list(theirs[0])
    for name in ours[0]:
        assert_same_distribution([x[name] for x in ours], [x[name] for x in theirs])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("uniform_", {"a": -2, "b": 3}),
        ("normal_", {"mean": 1, "std": 3}),
        ("trunc_normal_", {"std": 2}),
        ("trunc_normal_", {"a": 1, "b": 3}),
        ("xavier_uniform_", {"gain": 2}),
        ("xavier_normal_", {}),
        ("kaiming_uniform_", {"a": 2}),
        ("kaiming_normal_", {"mode": "fan_out", "nonlinearity": "tanh"}),
        ("orthogonal_", {"gain": 2}),
    ],
)
def test_init(torch, name, options):
    pb.manual_seed(0)
    torch.manual_seed(0)
    ours = getattr(nn.init, name)(pb.zeros((100, 30, 3), np.float32), **options)
    theirs = getattr(torch.nn.init, name)(torch.zeros(100, 30, 3), **options)
    assert_same_distribution([ours], [theirs])


@pytest.mark.parametrize("order", [1, 2, 3.0, "inf"])
def test_clipping(torch, order):
    rng = np.random.default_rng(0)
    ours = [nn.Parameter(np.zeros(shape)) for shape in ((2, 3), (4,))]
    theirs = [torch.nn.Parameter(torch.tensor(numbers(x))) for x in copy.deepcopy(ours)]
    for mine, other in zip(ours, theirs):
        mine.grad = rng.standard_normal(mine.shape)
        other.grad = torch.tensor(numbers(mine.grad))
    assert_same(
        nn.utils.clip_grad_norm_(ours, 0.5, order),
        torch.nn.utils.clip_grad_norm_(theirs, 0.5, order),
    )
    nn.utils.clip_grad_value_(ours, 0.1)
    torch.nn.utils.clip_grad_value_(theirs, 0.1)
    for mine, other in zip(ours, theirs):
        assert_same(mine.grad, other.grad)
