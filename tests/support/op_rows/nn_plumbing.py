"""The primitives behind backward hooks and packed sequences."""

from pullback.nn.hooks import tap_p
from pullback.nn.packing import checked_lengths_p
from support.op_table import Row, fixed, normal

ROWS = [
    Row(
        "nn.tap",
        normal(2, 3),
        normal(2),
        function=lambda a, b: tap_p(a, b, listener=list),
        expect=lambda a, b: [a, b],
    ),
    Row(
        "nn.checked_lengths",
        fixed([3, 1]),
        function=lambda n: checked_lengths_p(n, steps=3, is_sorted=True, is_full=True),
        expect=lambda n: n,
    ),
]
