"""`pullback.torch.nn` against PyTorch: names, signatures, and a slice of its sample inputs."""

import inspect

import numpy as np
import pytest

import pullback.torch as ours

pytestmark = [pytest.mark.peers, pytest.mark.filterwarnings("ignore")]

ABSENT = {
    "Container", "CrossMapLRN2d", "LinearCrossEntropyOptions",
    # Helpers that PyTorch imports, and products for GPUs.
    "assert_int_or_pair", "boolean_dispatch", "grouped_mm", "handle_torch_function",
    "has_torch_function", "has_torch_function_unary", "has_torch_function_variadic",
    "scaled_grouped_mm", "scaled_mm",
}  # fmt: skip


@pytest.fixture(scope="module")
def torch():
    torch = pytest.importorskip("torch")
    torch.set_num_threads(1)
    return torch


def signature(function):
    """Each parameter's name and plain default. None if it has no signature, or takes anything."""
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError:
        return None
    if any(p.kind is p.VAR_POSITIONAL for p in found):
        return None
    return [(p.name, getattr(p.default, "__name__", p.default)) for p in found]


def pairs(torch):
    yield from ((name, torch.nn, ours.nn) for name in dir(torch.nn) if name[0].isupper())
    for name, x in vars(torch.nn.functional).items():
        if name[0].islower() and inspect.isroutine(x):
            yield name, torch.nn.functional, ours.nn.functional
    for path in ("init", "utils", "utils.rnn", "utils.parametrize", "utils.parametrizations"):
        theirs, mine = (eval(f"nn.{path}", {"nn": library.nn}) for library in (torch, ours))
        yield from ((name, theirs, mine) for name in mine.__all__ if callable(getattr(mine, name)))


def test_names_and_signatures(torch):
    absent, different = set(), {}
    for name, theirs, mine in pairs(torch):
        if not hasattr(mine, name):
            absent.add(name)
            continue
        a, b = getattr(theirs, name), getattr(mine, name)
        calls = [(a, b), *([(a.forward, b.forward)] if hasattr(a, "forward") else [])]
        for wanted, got in (map(signature, pair) for pair in calls):
            wanted = wanted and [p for p in wanted if p[0] not in ("out", "min_value", "max_value")]
            if wanted and got and not name.endswith("Base") and got[: len(wanted)] != wanted:
                different[name] = wanted, got
    assert (absent, different) == (ABSENT, {})


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_sample_inputs(torch, dtype):
    from torch_dialect.nn_samples import FUNCTIONS, LAYERS, check_row, name_of

    results = {name_of(row): check_row(row, dtype, limit=3) for row in (*FUNCTIONS, *LAYERS)}
    assert {name: lines for name, (_, lines) in results.items() if lines} == {}
    assert sum(same for same, _ in results.values()) > 100


def both(torch, program):
    """What the program returns on each library, from the same numbers."""
    for wanted, got in zip(*(program(library) for library in (torch, ours)), strict=True):
        np.testing.assert_allclose(got.detach().numpy(), wanted.detach().numpy(), atol=1e-6)


def waves(library, *shape):
    return library.tensor(np.sin(1.3 * np.arange(np.prod(shape)) ** 2).reshape(shape))


def with_waves(library, model):
    state = model.double().state_dict()
    model.load_state_dict({name: waves(library, *x.shape) for name, x in state.items()})
    return model


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "bilinear", "bicubic", "lanczos"])
def test_fractional_scale_factors(torch, mode):
    def program(library):
        for rows in (5, 70):
            for factor in (0.45, 1.15, 2.1):
                for antialias in {"nearest" not in mode, mode == "lanczos"}:
                    x, options = waves(library, 1, 1, rows, 5), {"antialias": antialias}
                    yield library.nn.functional.interpolate(x, None, factor, mode, **options)

    both(torch, program)


@pytest.mark.parametrize(
    ("path", "options"),
    [
        *((path, {"dim": dim}) for path in ("", "parametrizations.") for dim in (0, 1)),
        *(("orthogonal", {"orthogonal_map": how}) for how in ("matrix_exp", "cayley")),
        ("orthogonal", {"use_trivialization": False}),
    ],
)
def test_computed_weights(torch, path, options):
    def program(library):
        names = [f"{path}weight_norm", f"{path}spectral_norm"]
        for name in ["parametrizations.orthogonal"] if path == "orthogonal" else names:
            norm = eval(f"utils.{name}", {"utils": library.nn.utils})
            layer = norm(with_waves(library, library.nn.ConvTranspose1d(2, 4, 3)), **options)
            layer = layer if "use_trivialization" in options else with_waves(library, layer)
            for training in (True, True, False):
                layer.train(training)(waves(library, 1, 2, 3)).sin().sum().backward()
            yield from (*layer.state_dict().values(), *(p.grad for p in layer.parameters()))

    both(torch, program)


def test_an_encoder_at_inference_leaves_out_the_padding(torch):
    def program(library):
        layer = library.nn.TransformerEncoderLayer(4, 2, 3, batch_first=True)
        model = with_waves(library, library.nn.TransformerEncoder(layer, 1)).eval()
        for hidden in ([False, False, True], [False, True, False]):
            padding = library.tensor([[False] * 3, hidden])
            for mode in (library.no_grad, library.enable_grad):
                with mode():
                    result = model(waves(library, 2, 3, 4), src_key_padding_mask=padding)
                yield result

    both(torch, program)
