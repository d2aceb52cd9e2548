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

# Their vectors are defined only up to a sign or a phase. Magnitudes are compared, and no gradient.
UP_TO_SIGN = {"linalg.eig", "linalg.eigh", "linalg.svd", "svd"}

# The rest name an op, an "op variant" or an "op dtype".

# PyTorch's own gradient is wrong, so it is not compared.
GRADIENTS = {
    **dict.fromkeys(
        ("cholesky complex64", "linalg.cholesky complex64", "linalg.cholesky_ex complex64"),
        "its diagonal has an imaginary part, although none is read",
    ),
    "linalg.norm subgradients_at_zero": "a zero matrix's spectral norms get an arbitrary direction",
    "linalg.pinv hermitian": "the samples are not Hermitian, and the formula assumes so",
}

# Rounding in PyTorch, or in both, is above the usual tolerance.
TOLERANCES = {
    **{f"special.bessel_{name} float64": 1e-5 for name in ("j0", "j1", "y0", "y1")},
    **dict.fromkeys(("linalg.pinv singular", "logcumsumexp float32"), 5e-3),
    "logsumexp complex64": 0.1,  # the phase of numbers near 1e6
}
