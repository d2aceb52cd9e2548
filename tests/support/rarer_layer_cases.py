"""A way of building and calling each of the less common layers."""

import numpy as np

from support.layer_cases import FUTURE, MEMORY, PADDING, SEQUENCE, SHARES, WIDE, Case
from support.op_table import fixed, integers, normal, uniform

BY_RANK = {1: normal(2, 4, 6), 2: normal(2, 4, 4, 6), 3: normal(2, 2, 4, 3, 5)}
IMAGES, VOLUMES = BY_RANK[2], BY_RANK[3]
ROWS, SIGNS = normal(4, 3), fixed([1.0, -1.0, -1.0, 1.0])
TOKENS = fixed([1, 4, 2, 4, 0, 3, 1])

RARER = [
    *(Case(name).on(WIDE) for name in ("Hardshrink", "Softshrink", "Tanhshrink")),
    Case("Threshold", 0.5, -2.0).on(WIDE),
    Case("Softmax2d").on(IMAGES),
    Case("Bilinear", 3, 6, 2).on(ROWS, WIDE),
    Case("Embedding", 5, 3, 2).on(TOKENS),
    *(
        Case("EmbeddingBag", 5, 3, mode=mode, padding_idx=2).on(TOKENS, fixed([0, 2, 2, 3]))
        for mode in ("mean", "max")
    ),
    Case("EmbeddingBag", 5, 3, mode="sum").on(integers(0, 5, 4, 3), None, ROWS),
    Case("ConvTranspose3d", 2, 2, 2, 2, groups=2).on(VOLUMES),
    *(
        case.on(x)
        for n, x in BY_RANK.items()
        for case in (
            Case(f"ConstantPad{n}d", (1, -1) * n, 3.0),
            *(
                Case(f"{how}Pad{n}d", 1)
                for how in ("Zero", "Reflection", "Replication", "Circular")
            ),
            Case(f"InstanceNorm{n}d", 2 if n == 3 else 4, 0.1, 0.3, n > 1, n != 2),
            Case(f"LPPool{n}d", 2, 2, ceil_mode=True),
        )
    ),
    Case("SyncBatchNorm", 4, bias=False).on(IMAGES),
    Case("LocalResponseNorm", 2, 0.5).on(IMAGES),
    Case("MaxPool2d", 2, 2, 1, (1, 2), return_indices=True).on(IMAGES),
    Case("AdaptiveAvgPool3d", (3, None, 2)).on(VOLUMES),
    Case("AdaptiveMaxPool3d", (3, 2, 2), True).on(VOLUMES),
    Case("FractionalMaxPool2d", 2, (2, 3), _random_samples=uniform(0, 1, 2, 4, 2)).on(IMAGES),
    Case("FractionalMaxPool3d", 2, (2, 1, 3), _random_samples=uniform(0, 1, 2, 2, 3)).on(VOLUMES),
    *(
        Case(f"MaxUnpool{n}d", 2).on(
            normal(*(1,) * n, 1, 2), fixed(np.reshape([0, 3], (*(1,) * n, 1, 2)))
        )
        for n in (1, 2, 3)
    ),
    Case("PixelShuffle", 2).on(IMAGES),
    Case("PixelUnshuffle", 2).on(IMAGES),
    Case("ChannelShuffle", 2).on(IMAGES),
    Case("Unfold", (2, 3), 2, 1, (1, 2)).on(IMAGES),
    Case("Fold", (3, 4), 2).on(BY_RANK[1]),
    Case("Upsample", (7, 5), mode="bicubic").on(IMAGES),
    Case("UpsamplingNearest2d", scale_factor=2.1).on(IMAGES),
    Case("UpsamplingBilinear2d", (5, 9)).on(IMAGES),
    Case("LSTM", 6, 3, 2, proj_size=2).on(SEQUENCE),
    Case("MultiheadAttention", 6, 2, add_bias_kv=True, add_zero_attn=True).on(
        SEQUENCE, SEQUENCE, SEQUENCE, attn_mask=FUTURE, key_padding_mask=PADDING
    ),
    Case("TransformerDecoderLayer", 6, 2, 5, 0.0, "gelu", norm_first=True).on(SEQUENCE, MEMORY),
    Case("Transformer", 6, 2, 1, 1, 5, 0.0, "gelu").on(MEMORY, SEQUENCE, tgt_mask=FUTURE),
    Case("CosineSimilarity").on(ROWS, ROWS),
    Case("PairwiseDistance", 3.0).on(ROWS, ROWS),
    Case("NLLLoss2d").on(IMAGES, integers(0, 4, 2, 4, 6)),
    Case("PoissonNLLLoss", full=True).on(normal(5, 3), SHARES.map(lambda x: 5 * x)),
    Case("GaussianNLLLoss").on(ROWS, ROWS, uniform(0.5, 2, 4)),
    Case("CTCLoss").on(normal(5, 2, 3), fixed([1, 1, 2]), fixed([5, 3]), fixed([2, 1])),
    Case("SoftMarginLoss").on(normal(4), fixed([1, -1, -1, 1])),
    Case("MultiLabelSoftMarginLoss").on(normal(5, 3), SHARES),
    Case("MultiMarginLoss", 2, weight=uniform(1, 2, 3)).on(ROWS, integers(0, 3, 4)),
    Case("MultiLabelMarginLoss").on(normal(2, 3), fixed([[2, 0, -1], [1, -1, 2]])),
    Case("HingeEmbeddingLoss").on(normal(4), fixed([1, -1, -1, 1])),
    Case("MarginRankingLoss", 0.5).on(normal(4), normal(4), SIGNS),
    Case("CosineEmbeddingLoss").on(ROWS, ROWS, fixed([1, -1, -1, 1])),
    Case("TripletMarginLoss", swap=True).on(ROWS, ROWS, ROWS),
    Case("TripletMarginWithDistanceLoss").on(ROWS, ROWS, ROWS),
    Case("AdaptiveLogSoftmaxWithLoss", 6, 7, [2, 4], 1.5).on(WIDE, fixed([0, 6, 3, 1])),
    Case("LinearCrossEntropyLoss", 6, 3).on(WIDE, integers(0, 3, 4)),
]

# These draw random numbers.
DRAWING = [
    Case(name).on(VOLUMES) for name in ("Dropout3d", "AlphaDropout", "FeatureAlphaDropout", "RReLU")
]
