"""The suite: which workloads there are, which libraries run them, and what we aim for."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks import network_problems, problems, science
from benchmarks.problems import Conv, Problem, classifier


class Library(NamedTuple):
    title: str
    package: str
    compiled: bool


LIBRARIES = {
    "pullback": Library("Pullback", "pullback", True),
    "pullback-eager": Library("eager Pullback", "pullback", False),
    "torch": Library("PyTorch", "torch", False),
    "torch-compile": Library("compiled PyTorch", "torch", True),
    "jax": Library("JAX", "jax", True),
    "onnxruntime": Library("onnxruntime", "onnxruntime", True),
}
PEERS = ("torch", "torch-compile", "jax")


class Step(NamedTuple):
    """A workload in one library. Calling it takes a step and reads the result into NumPy."""

    function: Callable
    arguments: tuple
    read: Callable

    def __call__(self):
        return self.read(self.function(*self.arguments))

    def over(self, batches):
        """The step that takes this one on each of the batches, and gives all their results."""

        def epoch(*batches):
            return [self.read(self.function(*batch)) for batch in batches]

        return Step(epoch, tuple(batches), lambda results: (np.array(results),))


class Case(NamedTuple):
    """A row of the suite.

    Attributes:
        work: What a step does.
        problem: Makes the starting numbers, given the scale.
        target: The ratio that we aim for. None keeps the case out of the tables of step times.
        libraries: Those that run it.
        timeout: The seconds that a first call may take, at scale 1.
        table: The table that shows it. Its name on the command line selects all its rows.
        tolerance: The relative difference up to which values and gradients agree.
        peers: The ratio is the time of the fastest of these over ours.
    """

    work: str
    problem: Callable[[int], Problem]
    target: float | None
    libraries: tuple[str, ...] = ("pullback", *PEERS)
    timeout: float = 120
    table: str = "main"
    tolerance: float = 1e-4
    peers: tuple[str, ...] = PEERS


def _scientific(problem, target, work):
    return Case(work, problem, target, ("pullback", "jax"), table="scientific", tolerance=1e-8)


def _network(problem, target, work, *others, tolerance=1e-4):
    libraries = ("pullback", "torch", "torch-compile", *others)
    # PyTorch's compiler takes minutes over some of these.
    return Case(work, problem, target, libraries, 600, "networks", tolerance, peers=("torch",))


_EAGER_TOO = ("pullback", "pullback-eager", *PEERS)
_POOLED = (Conv(16, 5, pool=True), Conv(32, 5, pool=True))
_STRIDED = (Conv(24, 3, 2, 1), Conv(40, 3, 1, 1), Conv(40, 3, 2, 1))

CASES = {
    "tiny": Case(
        "ReLU MLP 4-64-64-2, batch 32, cross-entropy, Adam",
        partial(classifier, batch=32, widths=(4, 64, 64, 2), optimizer="Adam"),
        3,
    ),
    "two_layer": Case(
        "784-400-10, batch 100, SGD", partial(classifier, batch=100, widths=(784, 400, 10)), 1.4
    ),
    "mlp": Case(
        "784-512-256-128-10, batch 512, SGD",
        partial(classifier, batch=512, widths=(784, 512, 256, 128, 10)),
        1.25,
        _EAGER_TOO,
    ),
    "cnn": Case(
        "5×5 convolutions 1-16-32 with ReLU and 2×2 max pool, then 512-128-10; 128 images of "
        "28×28, SGD",
        partial(classifier, batch=128, widths=(512, 128, 10), convs=_POOLED, image=(1, 28, 28)),
        2,
        _EAGER_TOO,
    ),
    "gpt": Case(
        "4 pre-norm causal blocks, width 128, 4 heads, tanh GELU, 65 tokens, tied output, "
        "batch 12 × 64, Adam",
        problems.gpt,
        1.5,
        _EAGER_TOO,
    ),
    "lstm": Case(
        "an LSTM cell written by hand under `scan` (`nn.LSTM` in PyTorch), width 64, 50 steps, "
        "batch 16, SGD",
        problems.lstm,
        1.3,
    ),
    "pinn": Case(
        "Burgers' residual by nested `grad`, 8 tanh layers of 20, 10,000 points, SGD",
        problems.pinn,
        3,
    ),
    "rosenbrock": Case(
        "value and gradient, 1,000,000 float64, NumPy in and out", problems.rosenbrock, 1.3
    ),
    # PyTorch's compiler would unroll all the steps, which takes it many minutes.
    "ode": Case(
        "gradient through 1,000 RK4 steps of Lotka-Volterra under `scan`, float64",
        problems.ode,
        10,
        ("pullback", "torch", "jax"),
    ),
    # Other shapes and other models, to show that nothing keys on those above.
    "odd_widths": Case(
        "ReLU MLP 123-257-91-7, batch 77, Adam",
        partial(classifier, batch=77, widths=(123, 257, 91, 7), optimizer="Adam"),
        1,
    ),
    "strided_conv": Case(
        "padded 3×3 convolutions 3-24-40-40 with strides 2, 1, 2; 48 images of 31×31, SGD",
        partial(classifier, batch=48, widths=(2560, 10), convs=_STRIDED, image=(3, 31, 31)),
        1,
    ),
    "mlp_float64": Case(
        "300-300-200-10, batch 256, SGD, float64",
        partial(classifier, batch=256, widths=(300, 300, 200, 10), dtype=np.float64),
        1,
    ),
    "mixture": Case(
        "gradient of a mixture of 12 Gaussians in 6 dimensions on 20,000 points, by "
        "broadcasting, float64",
        problems.mixture,
        1,
    ),
    "stencil": Case(
        "gradient through 10 steps of Allen-Cahn on a 256×256 grid, by slices", problems.stencil, 1
    ),
    # What scientists write, in float64 or complex128.
    "tridiagonal": _scientific(
        science.tridiagonal,
        30,
        "the Thomas algorithm, n = 4,000, by `x[i] = ...` on arrays that `scan` carries",
    ),
    "table_ode": _scientific(
        science.table_ode,
        10,
        "2,000 Euler steps of 3 states, forced by `interp` of 200 learned values",
    ),
    "qubits": _scientific(
        science.qubits,
        3,
        "500 steps of a complex 4×4 unitary, each a fourth-order series in two learned controls",
    ),
    "burgers": _scientific(
        science.burgers, 1.5, "spectral Burgers, 256 points, 200 steps with `rfft` and `irfft`"
    ),
    "elements": _scientific(
        science.elements,
        4,
        "neo-Hookean energy of 20,000 tetrahedra: a gather, 3×3 `inv` and `det`",
    ),
    "kalman": _scientific(
        science.kalman,
        8,
        "log likelihood, 4 states, 2 observations, 1,000 steps with `solve` and `slogdet`",
    ),
    "small_gp": _scientific(
        science.small_gp,
        1.5,
        "Gaussian process likelihood, n = 50, `cholesky` and `solve_triangular`",
    ),
    "lennard_jones": _scientific(
        science.lennard_jones, 2, "2,000 particles, a list of 80,000 pairs, `r**-12 - r**-6`"
    ),
    "student_t": _scientific(
        science.student_t,
        2,
        "20 leapfrog steps on a Student-t regression with learned degrees of freedom, 5,000 points",
    ),
    "power_fit": _scientific(
        science.power_fit, 3, "least squares with `x[:, None] ** arange(128)`, 1,024 points"
    ),
    "newton": _scientific(
        science.newton,
        2,
        "Kepler's equation for 500 orbits: a `while_loop` of 6 turns with `max_steps=100_000`; "
        "JAX scans 6 turns",
    ),
    "saddle": _scientific(
        science.saddle,
        1.5,
        "a saddle point in two dimensions: descent by `while_loop` whose objective runs another, "
        "with `grad` inside and `jacfwd` around it",
    ),
    # Networks at the sizes that people run.
    "resnet_train": _network(
        network_problems.resnet_train, 2.5, "ResNet-18, 16 images of 64×64, SGD with momentum"
    ),
    "resnet_infer": _network(
        network_problems.resnet_infer, 1.8, "ResNet-18 on one image of 224×224", "onnxruntime"
    ),
    "mobilenet_train": _network(
        network_problems.mobilenet_train,
        3,
        "MobileNetV2's first seven inverted residual blocks, 16 images of 64×64, SGD with momentum",
    ),
    "encoder": _network(
        network_problems.encoder,
        1.7,
        "MiniLM's sizes (6 layers, width 384, 30,522 tokens), no dropout, batch 8 × 128, AdamW",
    ),
    "attention": _network(
        network_problems.attention, 1.4, "one causal layer, width 512, 8 heads, length 2,048, SGD"
    ),
    "embedding_sgd": _network(
        network_problems.embedding_sgd,
        2,
        "a table of 1,000,000 × 32, 4,096 lookups, SGD; PyTorch has `sparse=True`",
    ),
    "deep_lstm": _network(
        network_problems.deep_lstm, 2, "`nn.LSTM`, 2 layers of 256, batch 32 × 64, Adam"
    ),
    "decode": _network(
        network_problems.decode,
        2,
        "one token of distilgpt2's sizes, with a key-value cache of 256 that is half full",
        "onnxruntime",
    ),
    "decode_bfloat16": _network(
        partial(network_problems.decode, storage="bfloat16"),
        3,
        "`decode` with Pullback's weights and cache in bfloat16; the peers stay in float32",
        "onnxruntime",
        tolerance=3e-2,
    ),
    # These feed the table of other measures.
    "unrolled_50": Case(
        "gradient through 50 RK4 steps, as a Python loop",
        partial(problems.ode, steps=50, unrolled=True),
        None,
        ("pullback", "jax"),
        timeout=20,
    ),
    "unrolled_500": Case(
        "gradient through 500 RK4 steps, as a Python loop",
        partial(problems.ode, steps=500, unrolled=True),
        None,
        ("pullback",),
    ),
    "small_ops": Case(
        "300 eager ops on 8 elements, forward and backward",
        problems.small_ops,
        None,
        ("pullback-eager", "torch"),
    ),
    # These are run only by the measures of `waiting`.
    "varying_lengths": Case(
        "`encoder` on 100 batches, whose lengths are drawn from 16 to 128",
        network_problems.varying_lengths,
        None,
        ("pullback", "torch"),
        timeout=1200,
        table="waiting",
        tolerance=1e-3,
    ),
    **{
        f"linear_{dtype}": Case(
            f"the forward pass of `Linear(1024, 1024)` on 64 rows, {dtype}",
            partial(network_problems.linear, dtype=dtype),
            None,
            ("pullback",),
            table="waiting",
            tolerance=1e-2,
        )
        for dtype in ("float16", "float32")
    },
}

TABLES = {
    table: [name for name, case in CASES.items() if case.table == table]
    for table in ("main", "scientific", "networks")
}
