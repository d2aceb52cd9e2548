"""The ops of PyTorch's table whose numbers are not compared in full, and why.

`op_samples` counts each call that needs one of these excuses, and compares the rest of it.
"""

import numpy as np

# Their numbers are random or unspecified, so only shapes and dtypes are compared. Those of
# `nn.functional` are compared in full where PyTorch draws nothing.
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

# Their vectors are defined only up to a sign or a phase, and those that fill up a full SVD not at
# all. The magnitudes of the others are compared, with gradients. This is the place of the values.
UP_TO_SIGN = {"linalg.eig": 0, "linalg.eigh": 0, "linalg.svd": 1, "svd": 1}

# The rest name an op, an "op variant" or an "op dtype".

# PyTorch's gradient is not the derivative. Where an input can avoid that, it is tried as well:
# a Hermitian one, or that of `nn_samples`.
GRADIENTS = {
    **dict.fromkeys(
        ("cholesky complex64", "linalg.cholesky complex64", "linalg.cholesky_ex complex64"),
        "a complex Cholesky factor's gradient is not Hermitian",
    ),
    "linalg.pinv hermitian": "pinv(hermitian=True) assumes a Hermitian input, and gets none",
    "linalg.norm subgradients_at_zero": "a zero matrix's spectral norms get an arbitrary direction",
    "nn.functional.ctc_loss": "CTC's gradient is right only behind a log_softmax",
    **{
        f"nn.functional.max_unpool{n}d ": "each copy of a repeated index gets the whole gradient"
        for n in (1, 2, 3)
    },
}

# PyTorch's own error, against mpmath or its result in double precision, is above the tolerance.
TOLERANCES = {
    **{f"special.bessel_{name} float64": 1e-5 for name in ("j0", "j1", "y0", "y1")},
    "logcumsumexp float32": 5e-3,
    "logsumexp complex64": 0.1,  # the phase of numbers near 1e6
}
