"""Compares `pullback.torch.nn` with PyTorch on its sample inputs for layers and functions.

    python -m torch_dialect.nn_samples                      # all; run it in tests/
    python -m torch_dialect.nn_samples LSTM conv2d --dtype float32 --limit 10

Values, shapes, dtypes, gradients, state and the order of parameters must agree, and no sample that
PyTorch takes may be refused. The exit status is 1 otherwise.
"""

import argparse
import copy
import sys
import warnings

import torch
from torch.nn.utils.rnn import PackedSequence
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_modules import module_db
from torch_dialect import op_samples
from torch_dialect.op_samples import Different, _check, _flat

import pullback.torch as ours

PREFIX = "nn.functional."
FUNCTIONS = [
    op
    for op in op_db
    if op.name.startswith(PREFIX) and not op.variant_test_name.startswith("chunked")
]
LAYERS = [info for info in module_db if hasattr(ours.nn, info.module_cls.__name__)]

# PyTorch's gradient is not the derivative. That of CTC is right only behind a log_softmax, and each
# copy of a repeated index in unpooling gets the whole gradient. The variant "grad" repeats none.
_UNPOOLING = {f"max_unpool{n}d" for n in (1, 2, 3)}
_CTC = ("ctc_loss", "CTCLoss")
_REFUSED = {("local_response_norm", torch.int64), ("rms_norm", torch.complex64)}


def _function(op, library):
    """The op, with its table's order of arguments, and without chance where that can be."""
    name, F = op.name.removeprefix(PREFIX), library.nn.functional
    function = getattr(F, name)

    def call(x, *args, **kwargs):
        if "distance_function" in kwargs:
            kwargs = {**kwargs, "distance_function": library.nn.PairwiseDistance()}
        if name.startswith("embedding"):
            x, args = args[0], (x.clone(), *args[1:])
        elif name == "scaled_dot_product_attention":
            kwargs = {**kwargs, "dropout_p": 0.0}
        elif name == "multi_head_attention_forward":
            args = (*args[:9], 0.0, *args[10:])
        elif name in _CTC:
            x = x.log_softmax(-1)
        elif name in _UNPOOLING and not op.variant_test_name:
            x = x.detach()
        return function(x, *args, **kwargs)

    return call


def function_checks(op, dtype):
    """A check for each sample of one of the functions."""
    if dtype not in op.supported_dtypes("cpu"):
        return []
    has_gradient = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    has_gradient = has_gradient and (dtype.is_floating_point or dtype.is_complex)
    samples = op.sample_inputs("cpu", dtype, requires_grad=has_gradient)
    ways = _function(op, torch), _function(op, ours)

    def check(sample):
        is_fixed = sample.kwargs.get("_random_samples") is not None
        row = copy.copy(op)
        row.name = "" if is_fixed else op.name  # which says whether its numbers are random
        return op_samples.compare(row, sample, "function", *ways)

    if (name_of(op), dtype) in _REFUSED:
        return []
    if op.name.endswith("batch_norm"):  # PyTorch lets empty input have no channel axis
        samples = (x for x in samples if x.input.ndim > 1)
    return [((x.input, x.args, x.kwargs), lambda x=x: check(x)) for x in samples]


def _copied(value, library, leaves):
    """An argument for one of the libraries, which may be a packed sequence or a layer too."""
    if isinstance(value, PackedSequence):
        return library.nn.utils.rnn.PackedSequence(*_copied(list(value), library, leaves))
    if isinstance(value, torch.nn.TransformerEncoderLayer) and library is ours:
        attention, linear = value.self_attn, value.linear1
        return ours.nn.TransformerEncoderLayer(
            *(attention.embed_dim, attention.num_heads, linear.out_features, 0.0),
            *(_copied(value.activation, ours, []), value.norm1.eps, attention.batch_first),
            *(value.norm_first, linear.bias is not None),
        )
    if callable(value) and hasattr(ours.nn.functional, getattr(value, "__name__", "")):
        return getattr(library.nn.functional, value.__name__)
    if isinstance(value, dict):
        return {key: _copied(x, library, leaves) for key, x in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_copied(x, library, leaves) for x in value)
    return op_samples._copied(value, library, leaves)


def _built(name, given, library, dtype):
    args, kwargs = _copied((given.args, given.kwargs), library, [])
    layer = getattr(library.nn, name)(*args, **kwargs).to(_copied(dtype, library, []))
    for part in layer.modules():  # no two libraries draw alike
        if isinstance(part, library.nn.Dropout):
            part.p = 0.0
        elif isinstance(getattr(part, "dropout", None), float):
            part.dropout = 0.0
    return layer


def _run(name, layer, given, library):
    leaves = []
    args, kwargs = _copied((given.args, given.kwargs), library, leaves)
    if name in _CTC:
        args = (args[0].log_softmax(-1), *args[1:])
    return [x for x in _flat(layer(*args, **kwargs)) if x is not None], leaves


def _compare_layer(name, sample, dtype, training):
    try:
        theirs = _built(name, sample.constructor_input, torch, dtype).train(training)
        _run(name, theirs, sample.forward_input, torch)  # which gives a lazy layer its shapes
    except Exception:
        return False
    mine = _built(name, sample.constructor_input, ours, dtype).train(training)
    for listing in ("named_parameters", "named_buffers", "named_modules", "state_dict"):
        names = [list(dict(getattr(layer, listing)())) for layer in (theirs, mine)]
        if names[0] != names[1]:
            raise Different(f"{listing} gives {names[1]}, not {names[0]}")
    mine.load_state_dict(_copied(theirs.state_dict(), ours, []))
    wanted, their_leaves = _run(name, theirs, sample.forward_input, torch)
    got, my_leaves = _run(name, mine, sample.forward_input, ours)
    is_random = name == "RReLU" and training
    for i, (a, b) in enumerate(zip(wanted, got, strict=True)):
        _check(f"result {i}", a, b, values=not is_random)
    for key, value in theirs.state_dict().items():
        _check(key, value, mine.state_dict()[key])
    their_leaves += theirs.parameters()
    my_leaves += mine.parameters()
    if not is_random:
        op_samples._compare_gradients(wanted, got, their_leaves, my_leaves)
    return True


def layer_checks(info, dtype):
    """A check for each sample of one of the layers, in training and where it differs outside."""
    name, checks = info.module_cls.__name__, []
    for training in (True, False)[: 1 + info.train_and_eval_differ]:
        samples = info.module_inputs_func(
            info, device="cpu", dtype=dtype, requires_grad=True, training=training
        )
        checks += [
            (
                [(given.args, given.kwargs) for given in (x.constructor_input, x.forward_input)],
                lambda x=x, training=training: _compare_layer(name, x, dtype, training),
            )
            for x in samples
            if x.forward_input is not None and not x.constructor_input.kwargs.get("options")
        ]
    return checks


def name_of(row):
    if hasattr(row, "module_cls"):
        return row.module_cls.__name__
    return f"{row.name.removeprefix(PREFIX)} {row.variant_test_name}".strip()


def check_row(row, dtype, limit=None):
    """How many samples agree, and a line for each that does not."""
    torch.manual_seed(0)
    same, lines, dtype = 0, [], getattr(torch, dtype)
    with warnings.catch_warnings(action="ignore"):
        if row in LAYERS:
            checks = layer_checks(row, dtype) if dtype.is_floating_point else []
        else:
            checks = function_checks(row, dtype)
        for arguments, check in checks[:: -(-len(checks) // limit) if limit and checks else 1]:
            try:
                same += check()
            except Exception as error:
                call = op_samples._described(arguments)
                lines.append(f"{call[:160]}: {type(error).__name__} {str(error)[:140]}")
    return same, lines


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", help="layers or functions")
    parser.add_argument("--dtype", action="append", help="instead of the usual five")
    parser.add_argument("--limit", type=int, help="samples for each row and dtype")
    options = parser.parse_args()
    agreed = failed = 0
    for row in (*FUNCTIONS, *LAYERS):
        is_wanted = not options.names or name_of(row).split()[0] in options.names
        for dtype in (options.dtype or op_samples.DTYPES) if is_wanted else ():
            same, lines = check_row(row, dtype, options.limit)
            agreed, failed = agreed + same, failed + len(lines)
            if lines:
                print(f"{name_of(row)} in {dtype}: {len(lines)} fail, such as\n    {lines[0]}")
    print(f"{agreed} samples agree, and {failed} do not.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
