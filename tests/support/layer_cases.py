"""Ways of building and calling each layer, for the checks against PyTorch and the compiler."""

import itertools
import zlib

import numpy as np

import pullback as pb
from pullback.core import tree
from support.op_table import Sample, booleans, fixed, integers, normal, uniform


class Case:
    """`nn.<name>(*args, **options)`, called on the operands that `on` gives."""

    def __init__(self, name, *args, **options):
        self.name, self.args, self.options = name, args, options

    def on(self, *operands, **keywords):
        self.operands, self.keywords = operands, keywords
        return self

    def __repr__(self):
        options = (
            f"{k}={'array' if isinstance(v, Sample) else v}" for k, v in self.options.items()
        )
        return f"{self.name}({', '.join([*map(str, self.args), *options, *self.keywords])})"

    def _drawn(self, values, convert):
        rng = np.random.default_rng(zlib.crc32(repr(self).encode()))
        return tree.tree_map(lambda x: convert(x.draw(rng)) if isinstance(x, Sample) else x, values)

    def build(self, nn, convert):
        return getattr(nn, self.name)(*self.args, **self._drawn(self.options, convert)).double()

    def inputs(self, convert):
        """The operands and the keyword arguments of the call."""
        return self._drawn((self.operands, self.keywords), convert)


def leaf(array):
    return pb.Tensor(array, requires_grad=array.dtype.kind == "f")


def grid(**choices):
    return [dict(zip(choices, values)) for values in itertools.product(*choices.values())]


BOTH = (False, True)
REDUCTIONS = ("mean", "sum", "none")
WIDE = normal(4, 6).map(lambda x: 4 * x)
KINKS = fixed([-6.0, -3.0, -1.0, 0.0, 1.0, 3.0, 6.0, 30.0, -30.0])
TIES = integers(0, 3, 2, 2, 7, 8).map(lambda x: x.astype(float))
IMAGES = normal(2, 4, 7, 8)
SHARES = uniform(0.1, 1, 5, 3).map(lambda x: x / x.sum(1, keepdims=True))
SEQUENCE, MEMORY = normal(4, 2, 6), normal(5, 2, 6)
FUTURE = fixed(np.triu(np.ones((4, 4), bool), 1))
PADDING = fixed([[False] * 4, [False, False, True, True]])

ACTIVATIONS = [
    *(
        Case(name).on(x)
        for name in (
            "ReLU", "ReLU6", "LeakyReLU", "PReLU", "Hardtanh", "Hardsigmoid", "Hardswish", "ELU",
            "CELU", "SELU", "GELU", "Sigmoid", "LogSigmoid", "Tanh", "SiLU", "Mish", "Softplus",
            "Softsign",
        )
        for x in (WIDE, KINKS)
    ),
    Case("LeakyReLU", 0.3).on(WIDE),
    Case("PReLU", 4).on(IMAGES),
    Case("Hardtanh", -2.0, 3.0).on(WIDE),
    Case("ELU", 0.5).on(WIDE),
    Case("CELU", 0.5).on(WIDE),
    Case("GELU", "tanh").on(WIDE),
    Case("Softplus", 2.0, 5.0).on(WIDE),
    *(
        Case(name, dim).on(WIDE)
        for name in ("Softmax", "Softmin", "LogSoftmax", "GLU")
        for dim in (0, -1)
    ),
]  # fmt: skip

PLAIN = [
    *(Case("Linear", 3, 4, bias=b).on(normal(*s, 3)) for b in BOTH for s in ((), (2,), (2, 5))),
    *(Case("Embedding", 5, 3, padding_idx=i).on(integers(0, 5, 4, 6)) for i in (None, 0, -1)),
    Case("Identity", 7).on(WIDE),
    Case("Flatten").on(IMAGES),
    Case("Flatten", 0, -2).on(IMAGES),
    Case("Unflatten", 1, (2, -1)).on(IMAGES),
    *(Case(name, 0.0).on(normal(2, 3, 4)) for name in ("Dropout", "Dropout1d")),
    Case("Dropout2d", 1.0).on(IMAGES),
    Case("Upsample", size=9, mode="linear").on(normal(2, 2, 4)),
    *(
        Case("Upsample", **size, **mode).on(IMAGES)
        for size in ({"size": (5, 13)}, {"scale_factor": 2}, {"scale_factor": (1.7, 0.6)})
        for mode in ({}, {"mode": "bilinear"}, {"mode": "bilinear", "align_corners": True})
    ),
]

CONVOLUTIONS = [
    *(
        Case("Conv2d", 4, 8, (3, 2), **options).on(IMAGES)
        for options in grid(stride=(1, (2, 3)), padding=(0, (1, 2)), dilation=(1, 2), groups=(1, 2))
    ),
    *(
        Case("Conv2d", 4, 4, (2, 3), **options).on(IMAGES)
        for options in grid(
            padding=("same", "valid", 2), padding_mode=("zeros", "reflect", "replicate", "circular")
        )
    ),
    Case("Conv2d", 4, 4, 1, groups=4, bias=False).on(normal(4, 3, 3)),
    Case("Conv1d", 4, 6, 3, 2, 1, 2, 2).on(normal(2, 4, 9)),
    Case("Conv3d", 2, 3, 2, padding=1).on(normal(2, 2, 3, 4, 3)),
    Case("ConvTranspose1d", 4, 2, 3, 2, bias=False).on(normal(4, 5)),
    Case("ConvTranspose2d", 4, 2, 3, 2, 1).on(IMAGES, output_size=[14, 15]),
    *(
        Case("ConvTranspose2d", 4, 6, (3, 2), (2, 3), **options).on(IMAGES)
        for options in grid(padding=(0, 2), output_padding=(0, 1), dilation=(1, 2), groups=(1, 2))
    ),
]

POOLS = [
    *(
        Case("MaxPool2d", (3, 2), **options).on(TIES)
        for options in grid(stride=(None, 2), padding=(0, 1), dilation=(1, 2), ceil_mode=BOTH)
    ),
    *(
        Case("AvgPool2d", (3, 2), **options).on(IMAGES)
        for options in grid(
            stride=(None, 2), padding=(0, 1), ceil_mode=BOTH, count_include_pad=BOTH
        )
    ),
    Case("AvgPool2d", 2, divisor_override=3).on(IMAGES),
    *(Case(f"{kind}Pool1d", 3, 2, 1).on(normal(3, 8)) for kind in ("Max", "Avg")),
    *(Case(f"{kind}Pool3d", 2).on(IMAGES) for kind in ("Max", "Avg")),
    *(Case(f"Adaptive{kind}Pool1d", 3).on(normal(2, 2, 8)) for kind in ("Max", "Avg")),
    *(
        Case(f"Adaptive{kind}Pool2d", size).on(TIES)
        for kind in ("Max", "Avg")
        for size in (1, (3, 5), (None, 4), 9)
    ),
]

NORMS = [
    *(
        Case("BatchNorm2d", 4, **options).on(IMAGES)
        for options in grid(momentum=(0.3, None), affine=BOTH, track_running_stats=BOTH)
    ),
    *(Case("BatchNorm1d", 3, eps=0.1).on(normal(5, 3, *rest)) for rest in ((), (2,))),
    Case("BatchNorm3d", 2).on(normal(2, 2, 2, 3, 2)),
    *(
        Case("LayerNorm", shape, **options).on(IMAGES)
        for shape in (8, (7, 8))
        for options in ({}, {"bias": False, "eps": 0.1}, {"elementwise_affine": False})
    ),
    Case("RMSNorm", 8).on(IMAGES),
    Case("RMSNorm", (7, 8), 0.1, False).on(IMAGES),
    *(Case("GroupNorm", groups, 4, affine=a).on(IMAGES) for groups in (1, 2, 4) for a in BOTH),
]

RECURRENT = [
    *(
        Case(name, 6, 3, **options).on(SEQUENCE)
        for name in ("RNN", "GRU", "LSTM")
        for options in (
            {"num_layers": 2, "bidirectional": True, "batch_first": True},
            {"bias": False},
            {"num_layers": 2, "dropout": 1.0},
        )
    ),
    Case("RNN", 6, 3, 2, "relu").on(SEQUENCE, normal(2, 2, 3)),
    Case("GRU", 6, 3, batch_first=True).on(normal(4, 6), normal(1, 3)),
    Case("LSTM", 6, 3, 2, bidirectional=True).on(SEQUENCE, (normal(4, 2, 3), normal(4, 2, 3))),
    Case("RNNCell", 6, 3, nonlinearity="relu").on(WIDE, normal(4, 3)),
    Case("GRUCell", 6, 3, bias=False).on(normal(6)),
    Case("LSTMCell", 6, 3).on(WIDE, (normal(4, 3), normal(4, 3))),
]

ATTENTION = [
    *(
        Case("MultiheadAttention", 6, 2, bias=bias).on(SEQUENCE, SEQUENCE, SEQUENCE, **call)
        for bias in BOTH
        for call in (
            {"need_weights": False},
            {"attn_mask": FUTURE, "key_padding_mask": PADDING},
            {"attn_mask": FUTURE, "is_causal": True},
            {"attn_mask": normal(4, 4, 4), "average_attn_weights": False},
        )
    ),
    Case("MultiheadAttention", 6, 3).on(SEQUENCE, MEMORY, MEMORY, key_padding_mask=normal(2, 5)),
    Case("MultiheadAttention", 6, 2).on(
        WIDE, normal(3, 6), normal(3, 6), attn_mask=normal(2, 4, 3)
    ),
    Case("MultiheadAttention", 6, 2, kdim=3, vdim=4, batch_first=True).on(
        SEQUENCE, normal(4, 5, 3), normal(4, 5, 4)
    ),
    *(
        Case("TransformerEncoderLayer", 6, 2, 5, 0.0, **options).on(
            SEQUENCE, src_mask=FUTURE, src_key_padding_mask=PADDING
        )
        for options in grid(activation=("relu", "gelu"), norm_first=BOTH)
    ),
    Case("TransformerEncoderLayer", 6, 2, 5, 0.0, batch_first=True, bias=False).on(SEQUENCE),
]

_WEIGHTS = (None, uniform(0.5, 2, 3))
LOSSES = [
    *(
        Case("CrossEntropyLoss", **options, **ignored).on(normal(5, 3, *rest), target)
        for options in grid(weight=_WEIGHTS, reduction=REDUCTIONS, label_smoothing=(0.0, 0.2))
        for rest, target, ignored in (
            ((), fixed([0, 2, -100, 1, 2]), {}),
            ((2, 4), integers(0, 3, 5, 2, 4), {"ignore_index": 1}),
            ((), SHARES, {}),
        )
    ),
    Case("CrossEntropyLoss").on(normal(3), fixed(2)),
    Case("CrossEntropyLoss").on(normal(2, 3, 4), uniform(0, 1, 2, 3, 4)),
    *(
        Case("NLLLoss", ignore_index=1, **options).on(normal(5, 3, 2), integers(0, 3, 5, 2))
        for options in grid(weight=_WEIGHTS, reduction=REDUCTIONS)
    ),
    *(
        Case(name, reduction=reduction, **options).on(WIDE, WIDE)
        for reduction in REDUCTIONS
        for name, options in (
            ("MSELoss", {}),
            ("L1Loss", {}),
            ("HuberLoss", {"delta": 3.0}),
            ("SmoothL1Loss", {"beta": 3.0}),
            ("SmoothL1Loss", {"beta": 0.0}),
        )
    ),
    *(
        Case("BCELoss", **options).on(SHARES, booleans(5, 3).map(lambda x: x * 1.0))
        for options in grid(weight=_WEIGHTS, reduction=REDUCTIONS)
    ),
    *(
        Case("BCEWithLogitsLoss", **options).on(normal(5, 3), SHARES)
        for options in grid(weight=_WEIGHTS, pos_weight=_WEIGHTS, reduction=("mean", "none"))
    ),
    *(
        Case("KLDivLoss", **options).on(normal(5, 3), SHARES)
        for options in grid(reduction=(*REDUCTIONS, "batchmean"), log_target=BOTH)
    ),
]

CASES = [*ACTIVATIONS, *PLAIN, *CONVOLUTIONS, *POOLS, *NORMS, *RECURRENT, *ATTENTION, *LOSSES]

# The last case of each layer, for the checks that cost more.
ONE_OF_EACH = list({case.name: case for case in CASES}.values())
