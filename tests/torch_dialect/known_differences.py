"""The ops of PyTorch's table whose numbers are not compared in full, and why."""

import numpy as np

# Their numbers are random or unspecified, so only shapes and dtypes are compared.
RANDOM = {
    "bernoulli", "cauchy", "empty", "empty_like", "exponential", "geometric", "log_normal",
    "multinomial", "new_empty", "normal", "rand_like", "randint", "randint_like", "randn",
    "randn_like", "resize_", "resize_as_", "uniform",
    *(f"nn.functional.{name}" for name in (
        "alpha_dropout", "dropout", "dropout2d", "dropout3d", "feature_alpha_dropout",
        "fractional_max_pool2d", "fractional_max_pool3d", "rrelu",
    )),
}  # fmt: skip


def _is_distinct(numbers, sample):
    return np.unique(numbers).size == numbers.size


def _is_stable(numbers, sample):
    return sample.kwargs.get("stable") or _is_distinct(numbers, sample)


# PyTorch leaves open which of equal elements these choose. Indices are compared where this holds.
TIES = {
    "argsort": _is_stable,
    "sort": _is_stable,
    "kthvalue": _is_distinct,
    "topk": _is_distinct,
    "mode": _is_distinct,
}

# PyTorch's own gradient is wrong for some samples, so it is not compared.
GRADIENTS = {}
