"""`torch.utils.data.sampler`."""

from typing import Any

from pullback.data import (
    BatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
)
from pullback.data import samplers as plain
from pullback.torch._spelling import absent
from pullback.torch._tensor import fresh

__all__ = [
    "BatchSampler", "RandomSampler", "Sampler", "SequentialSampler", "SubsetRandomSampler",
    "WeightedRandomSampler",
]  # fmt: skip


class WeightedRandomSampler(plain.WeightedRandomSampler):
    __doc__ = plain.WeightedRandomSampler.__doc__

    def __init__(
        self, weights: Any, num_samples: int, replacement: bool = True, generator: Any = None
    ) -> None:
        super().__init__(weights, num_samples, replacement, generator)
        self.weights = fresh(self.weights)


__getattr__ = absent(__name__)
