"""Random tensors. The numbers are Pullback's, so a seed gives others than in PyTorch."""

import os
from typing import Any, Self

import numpy as np

from pullback import random
from pullback.core.mode import no_grad
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.axes import broadcast_shapes
from pullback.ops.elementwise.arithmetic import complex_p
from pullback.random import torch_api
from pullback.random.torch_api import source
from pullback.torch._functions.arguments import created, sizes_of
from pullback.torch._promotion import LONG, cast, real_of, result_type
from pullback.torch._spelling import spelling
from pullback.torch._tensor import fresh
from pullback.torch._types import CPU, check_device, default_float, numpy_dtype

__all__ = [
    "Generator", "bernoulli", "binomial", "default_generator", "get_rng_state", "initial_seed",
    "manual_seed", "multinomial", "normal", "poisson", "rand", "rand_like", "randint",
    "randint_like", "randn", "randn_like", "randperm", "seed", "set_rng_state",
]  # fmt: skip

_FIRST_SEED = 67280421310721  # what a new generator of PyTorch's starts from too


class Generator(random.Generator):
    """A stream of random numbers of its own, to give as `generator=`."""

    device = CPU

    def __init__(self, device: Any = "cpu") -> None:
        check_device(device)
        super().__init__(_FIRST_SEED)

    def manual_seed(self, seed: int) -> Self:
        self._seed = seed
        return super().manual_seed(seed)

    def initial_seed(self) -> int:
        return self._seed

    def seed(self) -> int:
        """Restarts from a seed that the system gives, and returns that."""
        return self.manual_seed(int.from_bytes(os.urandom(8))).initial_seed()

    def get_state(self) -> Any:
        """The state, as a tensor of bytes."""
        numbers = np.array([x.item() for x in self.state_dict().values()], "<i8")
        return fresh(as_tensor(numbers.view(np.uint8)))

    def set_state(self, new_state: Any) -> Self:
        """Continues from what `get_state` gave."""
        stored = as_tensor(new_state).numpy()
        if (stored.dtype, stored.shape) != (np.uint8, (16,)):
            raise ValueError("This is not the state of one of Pullback's generators.")
        self.load_state_dict(dict(zip(("key", "draws"), stored.copy().view("<i8"))))
        return self


def _twin_of_default() -> Generator:
    """A generator of the dialect on the very state that `pullback.random` draws from."""
    twin = object.__new__(Generator)
    twin.__dict__ = vars(random.default_generator)
    vars(twin).setdefault("_seed", _FIRST_SEED)
    return twin


default_generator = _twin_of_default()
manual_seed = default_generator.manual_seed
initial_seed = default_generator.initial_seed
seed = default_generator.seed
get_rng_state = default_generator.get_state


def set_rng_state(new_state: Any) -> None:
    """Continues from what `get_rng_state` gave."""
    default_generator.set_state(new_state)


def _floats(draw: Any, sizes: Any, dtype: Any, spread: float = 1.0) -> Tensor:
    wanted = default_float() if dtype is None else numpy_dtype(dtype)
    if wanted.kind != "c":
        return draw(sizes, wanted)
    return complex_p(*(draw(sizes, real_of(wanted)) * spread for _ in range(2)))


@spelling
def rand(
    *sizes: Any, size: Any = None, generator: Any = None, dtype: Any = None, **options: Any
) -> Tensor:
    """Uniform numbers in [0, 1)."""
    return created(_floats(source(generator).random, sizes_of(sizes, size), dtype), **options)


@spelling
def randn(
    *sizes: Any, size: Any = None, generator: Any = None, dtype: Any = None, **options: Any
) -> Tensor:
    """Normal numbers of mean 0 and variance 1."""
    draw = source(generator).standard_normal
    return created(_floats(draw, sizes_of(sizes, size), dtype, 0.5**0.5), **options)


@spelling
def rand_like(input: Any, *, dtype: Any = None, **options: Any) -> Tensor:
    """`rand` with the shape and dtype of `input`."""
    return rand(input.shape, dtype=numpy_dtype(dtype, input.dtype), **options)


@spelling
def randn_like(input: Any, *, dtype: Any = None, **options: Any) -> Tensor:
    """`randn` with the shape and dtype of `input`."""
    return randn(input.shape, dtype=numpy_dtype(dtype, input.dtype), **options)


@spelling
def randint(
    *args: Any,
    low: Any = 0,
    high: Any = None,
    size: Any = None,
    generator: Any = None,
    dtype: Any = None,
    **options: Any,
) -> Tensor:
    """Integers: `randint(high, size)` or `randint(low, high, size)`."""
    given = [*args, *(x for x in (high, size) if x is not None)]
    if len(given) not in (2, 3) or not isinstance(given[-1], tuple | list):
        raise TypeError(
            "Write randint(high, size) or randint(low, high, size), as in randint(9, (3,))."
        )
    low, high, size = given if len(given) == 3 else (low, *given)
    draw = source(generator).integers(low, high, tuple(size))
    return created(cast(draw, numpy_dtype(dtype, LONG)), **options)


@spelling
def randint_like(input: Any, *args: Any, dtype: Any = None, **options: Any) -> Tensor:
    """`randint` with the shape and dtype of `input`."""
    return randint(*args, size=input.shape, dtype=numpy_dtype(dtype, input.dtype), **options)


@spelling
def randperm(n: int, *, generator: Any = None, dtype: Any = None, **options: Any) -> Tensor:
    """The numbers below `n` in a random order."""
    draw = source(generator).permutation(n.item() if isinstance(n, Tensor) else n)
    return created(cast(draw, numpy_dtype(dtype, LONG)), **options)


@spelling
def normal(
    mean: Any = 0.0,
    std: Any = 1.0,
    size: Any = None,
    *,
    generator: Any = None,
    dtype: Any = None,
    **options: Any,
) -> Tensor:
    """Normal numbers. No gradient reaches `mean` or `std`."""
    if size is None:
        size = broadcast_shapes(*(getattr(x, "shape", ()) for x in (mean, std)), name="normal")
    wanted = numpy_dtype(dtype, result_type(mean, std, 0.0))
    with no_grad():
        draw = source(generator).normal(mean, std, tuple(size), wanted)
    return created(draw, **options)


@spelling
def bernoulli(input: Any, p: Any = None, *, generator: Any = None) -> Tensor:
    """1 with the probabilities `input`, or else `p`, and otherwise 0."""
    return cast(source(generator).bernoulli(input if p is None else p, input.shape), input.dtype)


@spelling
def multinomial(
    input: Any, num_samples: int, replacement: bool = False, *, generator: Any = None
) -> Tensor:
    """Indices into a row of weights, or into each row of a matrix, in proportion to them."""
    return torch_api.multinomial(input, num_samples, replacement, generator=generator)


@spelling
def poisson(input: Any, generator: Any = None) -> Tensor:
    """Counts with these rates."""
    return cast(source(generator).poisson(input), input.dtype)


@spelling
def binomial(count: Any, prob: Any, generator: Any = None) -> Tensor:
    """The successes in `count` trials of probability `prob`."""
    return cast(source(generator).binomial(cast(count, LONG), prob), count.dtype)
