"""Every layer differentiates twice, keeps float32, and compiles to native code alone."""

import copy

import numpy as np
import pytest

import pullback as pb
from pullback import nn
from pullback.compiler.program import Program
from pullback.core import tree
from pullback.nn import functional as F
from pullback.transforms.tracing import trace
from support.layer_cases import CASES, ONE_OF_EACH, leaf
from support.rarer_layer_cases import DRAWING, RARER


def tensors_in(value):
    return [x for x in tree.flatten(value)[0] if isinstance(x, pb.Tensor)]


def waves(shape, phase=0.0):
    return np.sin(1.7 * np.arange(np.prod(shape, dtype=int)) + phase).reshape(shape)


def score(result):
    return sum((pb.sin(x) * waves(x.shape, 1).astype(x.dtype)).sum() for x in tensors_in(result))


def prepared(case):
    pb.manual_seed(0)
    module, (args, kwargs) = case.build(nn, pb.asarray), case.inputs(leaf)
    leaves = [x for x in (*tensors_in(args), *module.parameters()) if x.requires_grad]
    return module, lambda: score(module(*args, **kwargs)), leaves


def test_every_layer_has_a_case():
    others = {
        "Buffer", "DataParallel", "RNNBase", "RNNCellBase", "Sequential", "TransformerDecoder",
        "TransformerEncoder",
    }  # fmt: skip
    kinds = ("Lazy", "Module", "Parameter", "Uninitialized")
    layers = {name for name in nn.__all__ if name[0].isupper() and not name.startswith(kinds)}
    assert layers - others == {case.name for case in (*CASES, *RARER, *DRAWING)}


@pytest.mark.parametrize("case", [*ONE_OF_EACH, *RARER], ids=repr)
def test_second_derivatives_match_differences(case):
    _, loss, leaves = prepared(case)
    leaves = leaves[:1] if case.name == "BCELoss" else leaves
    directions, step = [waves(x.shape, i) for i, x in enumerate(leaves)], 1e-6

    def slope_after(move):
        for x, direction in zip(leaves, directions):
            x.data += move * direction
        gradients = pb.autograd.grad(loss(), leaves, create_graph=True)
        return sum((g * direction).sum() for g, direction in zip(gradients, directions))

    products = pb.autograd.grad(slope_after(1e-2), leaves)  # off the kinks and the ties
    curvature = sum((h * direction).sum().item() for h, direction in zip(products, directions))
    difference = (slope_after(step).item() - slope_after(-2 * step).item()) / (2 * step)
    assert curvature == pytest.approx(difference, rel=1e-5, abs=1e-7)


@pytest.mark.parametrize("case", [*ONE_OF_EACH, *RARER], ids=repr)
def test_float32_stays_float32(case):
    args, kwargs = case.inputs(lambda x: leaf(x.astype(np.float32) if x.dtype.kind == "f" else x))
    result = case.build(nn, pb.asarray).float()(*args, **kwargs)
    assert {x.dtype for x in tensors_in(result)} - {np.dtype(np.int64)} == {np.dtype(np.float32)}


def marked_unless_quick(cases):
    quick = [case for case in ONE_OF_EACH if case.name not in ("RNN", "GRU")]
    return [pytest.param(x, marks=() if x in quick else pytest.mark.slow) for x in cases]


@pytest.mark.parametrize(
    "case", marked_unless_quick(dict.fromkeys([*ONE_OF_EACH, *CASES[::3]])), ids=repr
)
def test_compiled_equals_eager(case):
    results = []
    for run in (lambda f: f, pb.jit):
        module, loss, leaves = prepared(case)

        def step(loss=loss):
            value = loss()
            value.backward()
            return value

        results.append([run(step)(), *(x.grad for x in leaves), *module.buffers()])
    for eager, compiled in zip(*results, strict=True):
        assert (eager is None) == (compiled is None)
        if eager is not None:
            np.testing.assert_allclose(compiled.numpy(), eager.numpy(), rtol=1e-9, atol=1e-11)


@pytest.mark.slow
@pytest.mark.parametrize("part", range(4))
def test_rarer_layers_compile_to_native_code(part):
    """Many share one step, which compiles sooner than a step for each."""
    results = []
    for run in (lambda f: f, pb.jit):
        modules, losses, leaves = zip(*map(prepared, [*RARER, *DRAWING][part::4]))

        def step(losses=losses):
            values = pb.stack([loss() for loss in losses])
            values.sum().backward()
            return values

        step = run(step)
        values = step()
        state = [x for module in modules for x in module.state_dict().values()]
        results.append([values, *(x.grad for own in leaves for x in own), *state])
    for eager, compiled in zip(*results, strict=True):
        assert (eager is None) == (compiled is None)
        if eager is not None:
            np.testing.assert_allclose(compiled.numpy(), eager.numpy(), rtol=1e-9, atol=1e-11)
    assert "Fell back to NumPy: nothing" in step.explain()


def test_a_network_compiles_with_no_fallback():
    body = nn.Sequential(
        nn.Embedding(5, 6),
        nn.Conv2d(2, 4, 3, padding=1, groups=2),
        nn.BatchNorm2d(4),
        nn.GELU("tanh"),
        nn.MaxPool2d(3, 2, 1),
        nn.ConvTranspose2d(4, 2, 2, 2),
        nn.GroupNorm(1, 2),
        nn.AvgPool2d(2),
        nn.Flatten(2),
        nn.TransformerEncoderLayer(6, 2, 4, activation="gelu"),
        nn.RMSNorm(6),
        nn.Flatten(),
    )

    def gradients(tokens, labels):
        return pb.autograd.grad(F.cross_entropy(body(tokens), labels), list(body.parameters()))

    capture, _ = trace(gradients, [np.zeros((3, 2, 4), int), np.zeros(3, int)])
    assert [step.ops for step in Program(capture.graph).kernels() if step.kind == "numpy"] == []


def test_compiled_steps_follow_masks_statistics_modes_and_clipping():
    start = nn.Sequential(
        nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 2)
    ).double()
    x, labels = waves((6, 3)), np.array([0, 1, 1, 0, 1, 0])

    def history(run):
        model = copy.deepcopy(start)
        optimizer = pb.optim.SGD(model.parameters(), lr=0.1)

        @run
        def step(x, labels, limit):
            model.zero_grad()
            F.cross_entropy(model(x), labels).backward()
            norm = nn.utils.clip_grad_norm_(model.parameters(), limit)
            nn.utils.clip_grad_value_(model.parameters(), limit / 4)
            optimizer.step()
            return norm

        pb.manual_seed(1)
        norms = []
        for training, limit in ((True, 0.1), (True, 50.0), (False, 0.2), (True, 0.3)):
            model.train(training)
            norms.append(step(x, labels, limit))
        return pb.concatenate([*norms, *model.state_dict().values()], axis=None).numpy()

    np.testing.assert_allclose(history(pb.jit), history(lambda f: f), atol=1e-12)


def test_layers_made_inside_a_compiled_function_cause_no_second_capture():
    model, captures = nn.Sequential(nn.Linear(2, 3), nn.ReLU(), nn.Linear(3, 1)), []

    @pb.jit
    def loss(x):
        captures.append(None)
        return nn.CrossEntropyLoss()(nn.Sequential(model[:2], nn.Tanh())(x), 0)

    assert len({loss(np.ones(2)).item() for _ in range(3)}) == 1
    assert len(captures) == 1


def test_a_compiled_module_may_rebind_its_buffer():
    class Total(nn.Module):
        def __init__(self):
            self.register_buffer("total", 0.0)

        def forward(self, x):
            self.total = self.total + x

    module = Total()
    add = pb.jit(module)
    for x in (1.0, 2.0, 4.0):
        add(x)
    assert module.state_dict()["total"].item() == 7
