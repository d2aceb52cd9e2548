"""Derivatives that the user writes, captured so that they compile.

`call` has the one primitive: a graph for the value, and a `Rule` for the derivative. `functions`
has `custom_jvp` and `custom_vjp`, `capturing` records their bodies with what those close over, and
`written` applies such a rule in either mode, as far as `linearity` allows. `roots` has the rule of
an implicit solution.
"""

from pullback.transforms.custom.functions import custom_jvp, custom_vjp
from pullback.transforms.custom.roots import custom_root

__all__ = ["custom_jvp", "custom_root", "custom_vjp"]
