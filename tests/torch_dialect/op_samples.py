"""Compares `pullback.torch` with PyTorch on PyTorch's own table of sample inputs.

    make op-samples                         # every op
    make op-samples ARGS="sum linalg."      # one op, and all whose names begin so
    make op-samples ARGS="-v --dtype float32 --limit 10 nn.functional."

Each sample goes through the function, the method and the in-place method. Values, shapes, dtypes,
gradients and what is a view of the input must agree, except as `known_differences` says. Calls
that Pullback refuses are counted and listed. The exit status is 1 if anything else differs.
"""

import argparse
import collections
import functools
import itertools
import sys
import warnings

import numpy as np
import torch
from torch.testing._internal import common_utils
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo.core import gradcheck_wrapper_hermitian_input
from torch_dialect.known_differences import GRADIENTS, RANDOM, TIES, TOLERANCES, UP_TO_SIGN

import pullback.torch as ours

# It searches the stack for a unittest case at every op, which is slow once many modules are loaded.
common_utils.extract_test_fn = lambda: None

DTYPES = ("float32", "float64", "int64", "bool", "complex64")
_TOLERANCE = {2: 2e-2, 4: 2e-4, 8: 1e-7}  # by the size of a real number
_FAIR = "adapted function"  # the label of a call whose gradient has no excuse
# Ops that the table reaches through a wrapper of its own.
_THROUGH = {
    "T": lambda x: x.T,
    "H": lambda x: x.H,
    "mT": lambda x: x.mT,
    "mH": lambda x: x.mH,
    "einsum": lambda tensors, equation: ours.einsum(equation, tensors),
    "where": lambda x, condition, other: ours.where(condition, x, other),
    "polygamma": lambda x, n: ours.polygamma(n, x),
    "special.polygamma": lambda x, n: ours.special.polygamma(n, x),
    "resize_": lambda x, shape: x.clone().resize_(shape),
    "resize_as_": lambda x, other: x.clone().resize_as_(other),
    "linalg.lstsq grad_oriented": lambda a, b, driver: ours.linalg.lstsq(a, b, driver=driver)[:2],
    "linalg.pinv singular": lambda a, b: ours.linalg.pinv(a @ b.mT),
    "zero_": lambda x: x.clone().zero_(),
}


class Different(AssertionError):
    """Both libraries gave an answer, and not the same."""


def _method(name):
    if "." in name or not (hasattr(torch.Tensor, name) and hasattr(ours.Tensor, name)):
        return None
    return lambda x, *args, **kwargs: getattr(x, name)(*args, **kwargs)


def function_for(op):
    """Our function for a row of the table, or None if it is not offered."""
    if found := _THROUGH.get(op.name) or _THROUGH.get(f"{op.name} {op.variant_test_name}"):
        return found
    try:
        found = functools.reduce(getattr, op.name.split("."), ours)
    except (AttributeError, ImportError):
        found = None
    return found if callable(found) else _method(op.name) or _method(op.name + "_")


def _variants(op):
    """Each way to call the op: its label, PyTorch's callable and ours."""
    name, function = op.name, function_for(op)
    if name.startswith("nn.functional."):
        from torch_dialect.nn_samples import _function  # which imports this module

        adapted = [(_FAIR, _function(op, torch), _function(op, ours))]
        is_listed = not {name, f"{name} {op.variant_test_name}"}.isdisjoint(GRADIENTS)
        return [*adapted, ("function", op.op, function)] if is_listed else adapted
    if op.variant_test_name == "in_place" or (not hasattr(torch, name) and _method(name + "_")):
        return [("in place", _in_place(name + "_"), _in_place(name + "_"))]
    variants = [("function", op.op, function)]
    if op.gradcheck_wrapper is gradcheck_wrapper_hermitian_input:
        variants.append((_FAIR, _of_hermitian(op.op), _of_hermitian(function)))
    if op.method_variant and _method(name) and name not in _THROUGH:
        variants.append(("method", _method(name), _method(name)))
    if op.inplace_variant and _method(name + "_"):
        variants.append(("in place", _in_place(name + "_"), _in_place(name + "_")))
    return variants


def _of_hermitian(function):
    return lambda x, *args, **kwargs: function(x + x.mH, *args, **kwargs)


def _in_place(name):
    def call(x, *args, **kwargs):
        x = x.clone()
        assert getattr(x, name)(*args, **kwargs) is x
        return x

    return call


def _numbers(tensor):
    return tensor.detach().resolve_conj().resolve_neg().contiguous().numpy(force=True)


def _copied(value, library, leaves):
    """A sample's argument for one of the libraries. Its leaves are added to the list."""
    if isinstance(value, torch.Tensor):
        if value.layout != torch.strided:
            raise NotImplementedError("a sparse sample")
        is_bfloat = value.dtype == torch.bfloat16
        copy = library.tensor(np.array(_numbers(value.float() if is_bfloat else value)))
        leaves.append((copy.bfloat16() if is_bfloat else copy).requires_grad_(value.requires_grad))
        return leaves[-1]
    if isinstance(value, torch.dtype | torch.memory_format | torch.layout):
        return getattr(library, str(value).removeprefix("torch."))
    if isinstance(value, torch.device | torch.Size):
        return (
            library.device(str(value)) if isinstance(value, torch.device) else library.Size(value)
        )
    if isinstance(value, dict):
        return {key: _copied(x, library, leaves) for key, x in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_copied(x, library, leaves) for x in value)
    return value


def _flat(result):
    return [y for x in result for y in _flat(x)] if isinstance(result, tuple | list) else [result]


def _check(what, theirs, mine, values=True, where_finite=False, loose=0):
    if not isinstance(theirs, torch.Tensor):
        if values and not (theirs == mine or (theirs != theirs and mine != mine)):
            raise Different(f"{what} is {mine}, not {theirs}")
        return
    if not isinstance(mine, ours.Tensor):
        raise Different(f"{what} is a {type(mine)}")
    if (tuple(mine.shape), str(mine.dtype)) != (tuple(theirs.shape), str(theirs.dtype)):
        raise Different(f"{what} is {mine.dtype} {mine.shape}, not {theirs.dtype} {theirs.shape}")
    is_inexact = theirs.dtype.is_floating_point or theirs.dtype.is_complex
    tolerance = max(_TOLERANCE[theirs.dtype.to_real().itemsize], loose) if is_inexact else 0
    if theirs.dtype == torch.bfloat16:
        theirs, mine = theirs.float(), mine.float()
    wanted, got = _numbers(theirs), np.asarray(mine.detach())
    if not values or not wanted.size:
        return
    finite = np.isfinite(wanted)
    scale = max(np.abs(wanted[finite]).max(initial=0), 1) if is_inexact else 0
    close = np.isclose(got, wanted, tolerance, tolerance * min(scale, 100), equal_nan=True)
    close = close if is_inexact else got == wanted
    if wanted.dtype.kind == "c":
        close |= ~finite & ~np.isfinite(got)
    if not np.all(close | np.isnan(wanted) if where_finite else close):
        raise Different(f"{what} has {got[~close][:3]} for {wanted[~close][:3]}")


def _is_view(result, first):
    """Whether a write to the input shows in the result."""
    if isinstance(result, torch.Tensor):
        return result.untyped_storage().data_ptr() == first.untyped_storage().data_ptr()
    return result is first or getattr(getattr(result, "_view", None), "base", None) is first


def _gradients(library, outputs, leaves, cotangents):
    pairs = [(y, library.tensor(g)) for y, g in zip(outputs, cotangents) if y.requires_grad]
    if not pairs:
        return [library.zeros_like(x) for x in leaves]
    outputs, seeds = zip(*pairs)
    found = library.autograd.grad(outputs, leaves, seeds, allow_unused=True)
    return [library.zeros_like(x) if g is None else g for x, g in zip(leaves, found)]


def compare(op, sample, label, theirs, mine, excuses=None):
    """Raises `Different`, or Pullback's own error. It returns False if PyTorch refuses the sample.

    The known differences that it meets are added to the list `excuses`.
    """
    excuses = [] if excuses is None else excuses
    arguments, their_leaves, my_leaves = (sample.input, sample.args, sample.kwargs), [], []
    state = torch.get_rng_state()
    try:
        first, args, kwargs = _copied(arguments, torch, their_leaves)
        wanted = theirs(first, *args, **kwargs)
    except Exception:
        return False
    has_drawn = not torch.equal(state, torch.get_rng_state())
    my_first, args, kwargs = _copied(arguments, ours, my_leaves)
    got = mine(my_first, *args, **kwargs)
    if getattr(got, "_fields", ()) != getattr(type(wanted), "__match_args__", ()):
        raise Different(f"the result is a {type(got).__name__}, not a {type(wanted).__name__}")
    wanted, got = _flat(wanted), _flat(got)
    if len(wanted) != len(got):
        raise Different(f"there are {len(got)} results, not {len(wanted)}")
    for i, (a, b) in enumerate(zip(wanted, got)):
        _check(f"result {i}", a, b, values=False)
        if _shows_sharing(a, first, sample) and _is_view(a, first) != _is_view(b, my_first):
            raise Different(f"result {i} {'is no' if _is_view(a, first) else 'is a'} view")
    if op.name in RANDOM and (has_drawn or not op.name.startswith("nn.")):
        excuses.append("random or unspecified numbers")
        return True
    if op.name in UP_TO_SIGN:
        excuses += [] if _agree("result", wanted, got) else ["the choice of vectors"]
        wanted, got = (_magnitudes(op.name, results) for results in (wanted, got))
    if op.name in TIES and not TIES[op.name](_numbers(first), sample):
        _check_all("result", wanted[:-1], got[:-1])
        if not _agree("result", wanted, got):
            excuses.append("the choice among equal elements")
            return True
    keys = {op.name, f"{op.name} {op.variant_test_name}"}
    keys |= {f"{op.name} {str(x.dtype)[6:]}" for x in their_leaves[:1]}
    loose = max(TOLERANCES.get(key, 0) for key in keys)
    _check_all("result", wanted, got, loose=loose)
    expected, found = _both_gradients(wanted, got, their_leaves, my_leaves)
    if _agree("gradient", expected, found):
        excuses += ["PyTorch's rounding"] if loose and not _agree("result", wanted, got) else []
    elif label != _FAIR and (listed := keys & GRADIENTS.keys()):
        excuses.append(GRADIENTS[min(listed)])
    else:  # where PyTorch has NaN, as from zero times infinity, there may be a number here
        _check_all("gradient", expected, found, where_finite=True, loose=loose)
        excuses.append("PyTorch's rounding" if loose else "PyTorch's gradient is NaN")
    return True


def _check_all(what, wanted, got, **options):
    for i, pair in enumerate(zip(wanted, got)):
        _check(f"{what} {i}", *pair, **options)


def _agree(what, wanted, got):
    try:
        _check_all(what, wanted, got)
    except Different:
        return False
    return True


def _magnitudes(name, results):
    """The values of a decomposition, and the magnitudes of the vectors that belong to them."""
    values = results[UP_TO_SIGN[name]]
    vectors = [x for x in results if x is not values]
    if name == "linalg.svd":
        vectors[1] = vectors[1].mT
    return [values, *(x[..., : values.shape[-1]].abs() for x in vectors)]


def _shows_sharing(result, first, sample):
    """A memory format makes PyTorch copy."""
    are_tensors = all(isinstance(x, torch.Tensor) and x.numel() for x in (result, first))
    return are_tensors and "memory_format" not in sample.kwargs


def _compare_gradients(*results_and_leaves):
    _check_all("gradient", *_both_gradients(*results_and_leaves), where_finite=True)


def _both_gradients(wanted, got, their_leaves, my_leaves):
    """PyTorch's gradients and ours for one random cotangent, or none if it has none."""
    pairs = [(a, b) for a, b in zip(wanted, got) if getattr(a, "requires_grad", False)]
    if not pairs:
        return [], []
    random = torch.Generator().manual_seed(0)
    if any(a.dtype == torch.bfloat16 for a, _ in pairs):
        pairs = [(a.float(), b.float()) for a, b in pairs]
    seeds = [torch.randn(a.shape, dtype=a.dtype, generator=random).numpy() for a, _ in pairs]
    their_leaves, my_leaves = (
        [x for x in xs if x.requires_grad] for xs in (their_leaves, my_leaves)
    )
    try:
        expected = _gradients(torch, [a for a, _ in pairs], their_leaves, seeds)
    except (RuntimeError, NotImplementedError):
        return [], []
    return expected, _gradients(ours, [b for _, b in pairs], my_leaves, seeds)


def _described(value):
    if isinstance(value, torch.Tensor):
        return f"{str(value.dtype)[6:]}{list(value.shape)}" + (
            ""
            if value.ndim
            else f"={value.item():.3}"
            if value.is_floating_point()
            else f"={value.item()}"
        )
    if isinstance(value, dict):
        return ", ".join(f"{key}={_described(x)}" for key, x in value.items())
    return (
        f"({', '.join(map(_described, value))})" if isinstance(value, list | tuple) else repr(value)
    )


def check_op(op, dtypes=DTYPES, limit=None, edges=False):
    """Counts the calls that are the "same", "refused", "different" or excused, with some lines."""
    counts, lines = collections.Counter(), []
    for name in dtypes:
        dtype = getattr(torch, name)
        if dtype not in op.supported_dtypes("cpu"):
            continue
        has_gradient = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
        torch.manual_seed(0)
        has_gradient &= name not in ("int64", "bool")
        if edges:  # some of these lists cannot be made with gradients
            samples = list(op.reference_inputs("cpu", dtype))
            for x in (x for sample in samples for x in _flat((sample.input, sample.args))):
                if isinstance(x, torch.Tensor) and x.dtype == dtype:
                    x.requires_grad_(has_gradient)
        else:
            samples = list(op.sample_inputs("cpu", dtype, requires_grad=has_gradient))
        step = -(-len(samples) // limit) if limit and samples else 1
        for sample, variant in itertools.product(samples[::step], _variants(op)):
            try:
                with warnings.catch_warnings(action="ignore"):
                    is_taken = compare(op, sample, *variant, excuses := [])
                counts[excuses[0] if excuses else "same"] += is_taken
            except Exception as error:
                kind = "different" if isinstance(error, AssertionError) else "refused"
                counts[kind] += 1
                call = ", ".join(map(_described, (sample.input, sample.args, sample.kwargs)))
                lines.append(
                    (kind, f"{variant[0]} {call[:150]}: {type(error).__name__} {str(error)[:130]}")
                )
    return counts, lines


def offered(patterns=()):
    """The rows of the table that we offer, of these names, or whose names begin with "prefix."."""
    return [
        op
        for op in op_db
        if not patterns
        or any(
            op.name == p or (p[-1] in ".*" and op.name.startswith(p.rstrip("*"))) for p in patterns
        )
        if function_for(op) is not None
    ]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", help="ops, or prefixes that end in . or *")
    parser.add_argument("--dtype", action="append", help="instead of the usual five")
    parser.add_argument("--limit", type=int, help="samples for each op and dtype")
    parser.add_argument("--edges", action="store_true", help="the longer lists, with NaN and so on")
    parser.add_argument("--top-level", action="store_true", help="only names without a dot")
    parser.add_argument("-v", "--verbose", action="store_true", help="show more samples that fail")
    options = parser.parse_args()
    rows = [op for op in offered(options.names) if not (options.top_level and "." in op.name)]
    total = collections.Counter()
    for op in rows:
        counts, lines = check_op(op, options.dtype or DTYPES, options.limit, options.edges)
        total += counts
        if counts.keys() - {"same"}:
            print(f"{op.name} {op.variant_test_name}: {dict(counts)}", flush=True)
        for kind in ("different", "refused"):
            for line in [text for own, text in lines if own == kind][
                : 12 if options.verbose else 1
            ]:
                print(f"    {line}")
    print(f"{len({op.name for op in rows})} ops are offered. Of {total.total()} calls:")
    for kind, count in total.most_common():
        print(f"{count:8} {kind}")
    return 1 if total["different"] else 0


if __name__ == "__main__":
    sys.exit(main())
