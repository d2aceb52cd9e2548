"""Random bits, and the collectives on one rank. `distributed/` tests them on several."""

import numpy as np

from pullback import distributed
from pullback.random.threefry import random_bits_p
from support.op_table import Row, fixed, normal

ROWS = [
    Row(
        "random_bits",
        fixed(0),
        function=lambda key: random_bits_p(key * 0, key * 0, shape=(2,), dtype=np.dtype("u4")),
        expect=lambda key: np.array([0x9D1C5EC6, 0x8BD50731], np.uint32),  # Random123's vector
    ),
    Row("amax", normal(2, 3), axis=1),
    Row("amin", normal(2, 3), axis=0, keepdims=True),
    Row("all_reduce", normal(2, 3), function=distributed.all_reduce, expect=lambda x: x),
    Row(
        "all_reduce_max",
        normal(3),
        function=lambda x: distributed.all_reduce(x, "max"),
        expect=lambda x: x,
    ),
    Row("broadcast_from_rank", normal(3), function=distributed.broadcast, expect=lambda x: x),
    Row("all_gather", normal(2, 3), function=distributed.all_gather, expect=lambda x: x[None]),
]
