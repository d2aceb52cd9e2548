"""Distributions, each a formula on uniform bits. Gradients reach their parameters."""

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pullback import ops
from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.halves import is_half
from pullback.core.ir import Shape
from pullback.core.mode import mode
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.axes import normalize_axis
from pullback.ops.creation.filled import iota
from pullback.random.arguments import Size, draw_shape, prepared
from pullback.random.shaped import ShapedDraws


def _check_scale(scale: Any) -> None:
    if isinstance(scale, Tensor) and mode.capture is not None:
        return  # its numbers are not known yet
    if (scale.numpy() < 0).any() if isinstance(scale, Tensor) else scale < 0:
        raise ValueError("A distribution's scale cannot be negative.")


class Generator(ShapedDraws):
    """A counter-based source of random tensors, with the methods of NumPy's `Generator`.

    It draws the same numbers eagerly and compiled. A draw is float64 unless `dtype` or a
    parameter's dtype says otherwise.

    Args:
        seed: Any integer. By default the operating system supplies one.

    Example:
        >>> Generator(0).normal(size=(2, 3)).shape
        (2, 3)
    """

    def random(self, size: Size = None, dtype: DTypeLike = np.float64) -> Tensor:
        """Uniform numbers in [0, 1)."""
        return self._unit(draw_shape(size), np.dtype(dtype), is_open=False)

    @dispatched
    def uniform(
        self, low: Any = 0.0, high: Any = 1.0, size: Size = None, dtype: DTypeLike | None = None
    ) -> Tensor:
        """Uniform numbers from `low` to `high`."""
        shape, dtype, low, high = prepared(size, dtype, low, high)
        return self.random(shape, np.dtype(dtype)) * (high - low) + low

    def standard_normal(self, size: Size = None, dtype: DTypeLike = np.float64) -> Tensor:
        """Normal numbers of mean 0 and variance 1, by the Box-Muller transform."""
        shape, dtype = draw_shape(size), np.dtype(dtype)
        if is_half(dtype):  # whose uniform numbers are too coarse for the tails
            return self.standard_normal(shape, np.float32).astype(dtype)
        radius = ops.sqrt(-2 * ops.log(self._unit(shape, dtype)))
        return radius * ops.cos(math.pi * self._unit(shape, dtype))

    @dispatched
    def normal(
        self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None, dtype: DTypeLike | None = None
    ) -> Tensor:
        """Normal numbers of mean `loc` and standard deviation `scale`."""
        return self._located(self.standard_normal, loc, scale, size, dtype)

    def _located(self, draw: Any, loc: Any, scale: Any, size: Size, dtype: Any) -> Tensor:
        shape, dtype, loc, scale = prepared(size, dtype, loc, scale)
        _check_scale(scale)
        return draw(shape, dtype) * scale + loc

    @dispatched
    def lognormal(
        self, mean: Any = 0.0, sigma: Any = 1.0, size: Size = None, dtype: DTypeLike | None = None
    ) -> Tensor:
        """Numbers whose logarithm is normal."""
        return ops.exp(self.normal(mean, sigma, size, dtype))

    @dispatched
    def exponential(
        self, scale: Any = 1.0, size: Size = None, dtype: DTypeLike | None = None
    ) -> Tensor:
        """Exponential numbers of mean `scale`."""
        return self._located(lambda *spec: -ops.log(self._unit(*spec)), 0, scale, size, dtype)

    @dispatched
    def gumbel(
        self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None, dtype: DTypeLike | None = None
    ) -> Tensor:
        """Numbers from Gumbel's distribution of maxima."""
        return self._located(
            lambda *spec: -ops.log(-ops.log(self._unit(*spec))), loc, scale, size, dtype
        )

    @dispatched
    def laplace(
        self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None, dtype: DTypeLike | None = None
    ) -> Tensor:
        """Numbers from the two-sided exponential distribution."""

        def draw(shape: Shape, dtype: np.dtype) -> Tensor:
            u = self._unit(shape, dtype)
            return ops.sign(0.5 - u) * ops.log(2 * ops.minimum(u, 1 - u))

        return self._located(draw, loc, scale, size, dtype)

    @dispatched
    def logistic(
        self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None, dtype: DTypeLike | None = None
    ) -> Tensor:
        """Numbers whose distribution function is the sigmoid."""

        def draw(shape: Shape, dtype: np.dtype) -> Tensor:
            u = self._unit(shape, dtype)
            return ops.log(u / (1 - u))

        return self._located(draw, loc, scale, size, dtype)

    @dispatched
    def bernoulli(self, p: Any = 0.5, size: Size = None) -> Tensor:
        """Booleans that are true with probability `p`."""
        shape, dtype, p = prepared(size, None, p)
        return self.random(shape, np.promote_types(dtype, np.float32)) < p

    @dispatched
    def categorical(self, logits: Any, axis: int = -1) -> Tensor:
        """An index along `axis` for each row, with probabilities `softmax(logits)`."""
        logits = as_tensor(logits).detach()
        return ops.argmax(logits + self.gumbel(size=logits.shape), axis)

    def integers(
        self,
        low: int,
        high: int | None = None,
        size: Size = None,
        dtype: DTypeLike = np.int64,
        endpoint: bool = False,
    ) -> Tensor:
        """Integers in [low, high), or in [0, low).

        Each is the remainder of 64 random bits, so probabilities are exact to within 2 ** -64.
        """
        low, high = (0, low) if high is None else (low, high)
        first, last = operator.index(low), operator.index(high) - (not endpoint)
        dtype = np.dtype(dtype)
        limits = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if not limits[0] <= first <= last <= limits[1]:
            raise ValueError(f"The integers from {first} to {last} are no range of {dtype}.")
        bits, count = self._bits(draw_shape(size), np.uint64), last - first + 1
        bits = bits % count if count & (count - 1) else bits & (count - 1)
        return (bits + first % 2**64).astype(dtype)

    @dispatched
    def permutation(self, x: Any, axis: int = 0) -> Tensor:
        """`x` in a random order along an axis. An integer stands for `arange(x)`."""
        if isinstance(x, int | np.integer):
            return ops.argsort(self._bits((int(x),), np.uint64))
        x = as_tensor(x)
        axis = normalize_axis(axis, x.ndim)
        return x[*(slice(None),) * axis, self.permutation(x.shape[axis])]

    def shuffle(self, x: Tensor, axis: int = 0) -> None:
        """Puts a tensor in a random order along an axis, in place."""
        if not isinstance(x, Tensor):
            raise TypeError(f"shuffle changes a tensor, not a {type(x).__name__}. Use permutation.")
        x[...] = self.permutation(x, axis)

    @dispatched
    def choice(
        self, a: Any, size: Size = None, replace: bool = True, p: Any = None, axis: int = 0
    ) -> Tensor:
        """Entries of `a` along an axis, chosen uniformly or with probabilities `p`.

        An integer stands for `arange(a)`.
        """
        pool = None if isinstance(a, int | np.integer) else as_tensor(a)
        axis = normalize_axis(axis, 1 if pool is None else pool.ndim)
        count, shape = int(a) if pool is None else pool.shape[axis], draw_shape(size)
        wanted = math.prod(shape)
        if p is not None:
            p = as_tensor(p).detach()
            if p.shape != (count,):
                raise ShapeError(f"choice needs {count} probabilities, not shape {p.shape}.")
            if mode.capture is None and not abs(p.sum().item() - 1) < 1e-3:
                raise ValueError(f"The probabilities sum to {p.sum().item()}, not to 1.")
            index = self._weighted(p, wanted, replace)
        elif wanted > count and not (replace and count > 0):
            raise ValueError(f"choice cannot take {wanted} of {count} entries.")
        elif replace:
            index = self.integers(max(count, 1), size=wanted)
        else:
            index = self.permutation(count)[:wanted]
        index = index.reshape(shape)
        return index.copy() if pool is None else pool[*(slice(None),) * axis, index]

    def _weighted(self, weights: Tensor, count: int, replace: bool) -> Tensor:
        """`count` indices for each row of weights, which need not sum to 1."""
        weights = weights.detach().astype(np.float64)
        available = weights.shape[-1]
        if mode.capture is None:
            values = weights.numpy()
            if not (np.isfinite(values) & (values >= 0)).all():
                raise ValueError("Probabilities must be finite and not negative.")
            available = np.count_nonzero(values, axis=-1).min(initial=available)
        if available < (min(count, 1) if replace else count):
            raise ValueError(f"Cannot draw {count} of {available} entries that can occur.")
        if not replace:
            # Each entry rings after an exponential time at its own rate; the earliest win.
            return ops.argsort(-weights / self.exponential(size=weights.shape))[..., :count].copy()
        edges = ops.cumsum(weights, axis=-1)
        points = self.random((*weights.shape[:-1], count)) * edges[..., -1:]
        rows = iota(len(weights))[:, None] if weights.ndim == 2 else ...
        index, last = ops.zeros(points.shape, np.int64), weights.shape[-1] - 1
        for bit in reversed(range(last.bit_length())):  # bisection: how many edges lie below?
            further = ops.minimum(index + 2**bit, last)
            index = ops.where(edges[rows, further - 1] <= points, further, index)
        return index
