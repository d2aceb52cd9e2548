"""What the compiler's stages may ask of a back end."""

from typing import Protocol

import numpy as np


class Target(Protocol):
    """What the target-neutral stages ask of a back end."""

    @property
    def cores(self) -> int:
        """How many the machine has. Results must not depend on the number of threads."""
        ...

    def supports(self, op: str, dtype: np.dtype) -> bool:
        """Whether it has this elementwise op for operands of this dtype."""
        ...

    def lanes(self, dtype: np.dtype) -> int: ...

    def tile(self, rows: int, columns: int, dtype: np.dtype) -> tuple[int, int, float]:
        """The best register tile for a product of this size, and its cycles per step of depth."""
        ...
