"""Normalizations. All but RMS norm are one primitive, applied along different axes."""

import math
from typing import Any

import numpy as np

from pullback import ops
from pullback.compiler.eager import memory_order, run_natively
from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.halves import widened
from pullback.core.ir import Shape, Spec
from pullback.core.mode import Sharing, mode, no_grad
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor, as_tensor
from pullback.nn.arguments import Sizes, cast_like, check_shape, floating, wide
from pullback.nn.functional.edges import padded, take
from pullback.nn.functional.probabilities import total
from pullback.nn.functional.windows import sum_pool_p
from pullback.nn.parameter import assign
from pullback.ops.axes import Axes, as_ints, broadcast_shapes
from pullback.ops.elementwise.family import chain
from pullback.ops.operands import inexact
from pullback.ops.reduce.lengths import moderating_scale
from pullback.ops.reduce.reductions import reduced_shape, seen_out_of_range
from pullback.ops.shape.reshaping import reshape_p

_NATIVE_SIZE = 1 << 16  # elements; for fewer, compiling would take too long to pay off


def _count(x: Any, axes: tuple[int, ...]) -> int:
    return math.prod(x.shape[axis] for axis in axes)


def _inverse_root(x: Any) -> Any:
    """`1 / sqrt(x)`, but NaN where the squares behind `x` overflowed: zeros would look right."""
    return np.where(x == np.inf, x.dtype.type(np.nan), 1 / np.sqrt(x))


def _standardize(x: Any, axes: tuple[int, ...], eps: float) -> list[Any]:
    count = _count(x, axes)
    mean = total(x, axes) / count
    centered = x - mean
    variance = total(centered * centered, axes) / count
    return [centered * _inverse_root(variance + eps), mean, variance]


def _standardize_spec(x: Any, axes: tuple[int, ...], eps: float) -> list[Spec]:
    statistic = Spec(reduced_shape(x.shape, axes, keepdims=True), x.dtype)
    return [Spec(x.shape, x.dtype), statistic, statistic]


def _suits_native_code(x: Any, axes: tuple[int, ...]) -> bool:
    """NumPy is slow at batch norm's sums over large images, whose shapes also seldom change."""
    is_large = type(x) is np.ndarray and x.size >= _NATIVE_SIZE and x.dtype.char in "fd"
    return is_large and x.ndim > 3 and axes[0] == 0


def _evaluate(x: np.ndarray, axes: tuple[int, ...], eps: float) -> list[np.ndarray]:
    if _suits_native_code(x, axes):
        return run_natively(_standardize, [x], memory_order(x), axes=axes, eps=eps)
    return _standardize(x, axes, eps)


def _through_scores(g: Any, scores: Any, variance: Any, axes: tuple[int, ...], eps: float) -> Any:
    """Shifting or scaling x leaves the scores alone, so those two directions are removed."""
    count = _count(scores, axes)
    shift, stretch = total(g, axes) / count, total(chain(g, scores), axes) / count
    return chain(g - shift - chain(stretch, scores), 1 / np.sqrt(variance + eps))


def _standardize_vjp(gs: Any, out: Any, args: Any, _: Any, axes: Any, eps: float) -> tuple[Any]:
    (g, g_mean, g_variance), (scores, mean, variance), (x,) = gs, out, args
    count, terms = _count(x, axes), []
    if _suits_native_code(g, axes) and type(scores) is np.ndarray:
        arrays, order = (g, scores, variance), memory_order(scores)
        terms.append(run_natively(_through_scores, arrays, order, axes=axes, eps=eps))
    elif g is not None:
        terms.append(_through_scores(g, scores, variance, axes, eps))
    if g_mean is not None:
        terms.append(np.broadcast_to(g_mean / count, x.shape))
    if g_variance is not None:
        terms.append(chain(g_variance * (2 / count), x - mean))
    return (sum(terms[1:], terms[0]) if terms else None,)


# (x - mean) / sqrt(variance + eps), and then the mean and the variance with their axes kept.
standardize_p: Primitive = Primitive(
    "nn.standardize",
    _evaluate,
    spec=_standardize_spec,
    vjp=_standardize_vjp,
    batch=lambda args, _, axes, eps: standardize_p(
        args[0], axes=tuple(axis + 1 for axis in axes), eps=eps
    ),
    decompose=_standardize,
    multiple=True,
)


def _rescale(x: Any, weight: Any, bias: Any) -> Any:
    return x * weight + bias


def _rescale_slopes(g: Any, x: Any, weight: Any) -> list[Any]:
    axes = (0, *range(2, x.ndim))
    return [chain(g, weight), total(chain(g, x), axes), total(g, axes)]


def _on_images(formula: Any, x: Any, *others: Any) -> Any:
    if _suits_native_code(x, (0,)) and all(type(y) is np.ndarray for y in others):
        return run_natively(formula, (x, *others), memory_order(x))
    return formula(x, *others)


# Scales and shifts the channels of images, by a weight and a bias of shape (1, channels, 1, ...).
# NumPy would take two passes over the images for it, and five for its gradients.
rescale_p: Primitive = Primitive(
    "nn.rescale",
    lambda *arrays: _on_images(_rescale, *arrays),
    spec=lambda x, weight, bias: Spec(x.shape, x.dtype),
    vjp=lambda g, out, args, needs: _on_images(_rescale_slopes, g, *args[:2]),
    decompose=_rescale,
)


def _scale(x: Tensor, axes: Axes, eps: float) -> Tensor | None:
    """Powers of two that bring the squares into range, and leave `eps` as negligible as it was."""
    if (scale := moderating_scale(x, axes)) is None or not eps:
        return scale
    return ops.minimum(ops.minimum(scale, 1) * 2.0 ** (np.finfo(x.dtype).maxexp // 8 * 3), 1)


def _standardized(x: Tensor, axes: tuple[int, ...], eps: float) -> tuple[Tensor, ...]:
    x, eps = wide(x), float(eps)
    if eps:
        found = standardize_p(x, axes=axes, eps=eps)
        if not seen_out_of_range(found[2]):
            return tuple(found)
    if (scale := _scale(x, axes, eps)) is None:
        return tuple(standardize_p(x, axes=axes, eps=eps))
    scores, mean, variance = standardize_p(x * scale, axes=axes, eps=eps)
    with np.errstate(over="ignore"):
        return scores, mean / scale, variance / scale / scale


def _standardized_across_ranks(
    x: Tensor, axes: tuple[int, ...], eps: float, counts: Tensor, sharing: Sharing
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """`_standardized` over the rows of every rank that `counts`, and how many values that is."""
    values = wide(x)
    counts = counts.astype(values.dtype)
    own = (chain(total(values, axes), counts), counts * _count(x, axes))
    summed, count = sharing.total(own)
    count = count.detach()
    mean = summed / count
    centered = values - mean
    variance = sharing.total(chain(total(centered * centered, axes), counts)) / count
    return centered * (1 / ops.sqrt(variance + eps)), mean, variance, count


def _check_count(count: float, x: Tensor) -> None:
    if count < 2:
        raise ValueError(
            f"In training, batch norm needs more than one value for each channel, but the input "
            f"has shape {x.shape}. Call .eval() first, or use a larger batch."
        )


def _input(input: Any, weight: Any) -> Tensor:
    return cast_like(input, None if weight is None else floating(weight))


def _feature(values: Any, x: Tensor, shape: Shape, what: str, trailing: int = 0) -> Tensor:
    """A weight or a statistic, checked and ready to broadcast against `x`."""
    values = check_shape(cast_like(values, x), shape, f"For input of shape {x.shape}, {what}")
    return reshape_p(values, shape=(*shape, *(1,) * trailing)) if trailing else values


def _affine(
    scores: Tensor, like: Tensor, weight: Any, bias: Any, shape: Shape, trailing: int = 0
) -> Tensor:
    """The scores, scaled and shifted. Only then are halves rounded."""
    x = scores
    weight = None if weight is None else _feature(weight, x, shape, "the weight", trailing)
    bias = None if bias is None else _feature(bias, x, shape, "the bias", trailing)
    if trailing > 1 and x.dtype.kind == "f" and weight is not None and bias is not None:
        x = rescale_p(x, *(reshape_p(y, shape=(1, *y.shape)) for y in (weight, bias)))
    else:
        x = x if weight is None else x * weight
        x = x if bias is None else x + bias
    return as_tensor(x, like.dtype)


def _last_axes(x: Tensor, normalized_shape: Sizes) -> tuple[Shape, tuple[int, ...]]:
    shape = as_ints(normalized_shape)
    if not shape or x.shape[-len(shape) :] != shape:
        raise ShapeError(f"Input of shape {x.shape} must end in the normalized shape {shape}.")
    return shape, tuple(range(x.ndim - len(shape), x.ndim))


@dispatched
def layer_norm(
    input: Any, normalized_shape: Sizes, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Tensor:
    """Gives the last axes mean 0 and variance 1, then scales and shifts them."""
    x = _input(input, weight)
    shape, axes = _last_axes(x, normalized_shape)
    return _affine(_standardized(x, axes, eps)[0], x, weight, bias, shape)


@dispatched
def rms_norm(
    input: Any, normalized_shape: Sizes, weight: Any = None, eps: float | None = None
) -> Tensor:
    """Divides the last axes by their root mean square.

    `eps` defaults to the precision of the dtype, which for halves is float32's.
    """
    x = _input(input, weight)
    shape, axes = _last_axes(x, normalized_shape)
    eps = float(np.finfo(widened(x.dtype)).eps) if eps is None else eps
    values = wide(x)
    squares = ops.mean(ops.square(values), axes, keepdims=True) if eps else None
    if squares is None or seen_out_of_range(squares):
        values = values if (scale := _scale(values, axes, eps)) is None else values * scale
        squares = ops.mean(ops.square(values), axes, keepdims=True)
    return _affine(values * _inverse_root(squares + eps), x, weight, None, shape)


@dispatched
def group_norm(
    input: Any, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Tensor:
    """Standardizes each group of channels in each example of (batch, channels, ...)."""
    x = _input(input, weight)
    if x.ndim < 2 or num_groups < 1 or x.shape[1] % num_groups:
        raise ShapeError(f"The channels of {x.shape} do not split into {num_groups} groups.")
    # NumPy wants long rows. The compiler would rather keep the channels innermost in memory.
    each = x.shape[1] // num_groups, *x.shape[2:]
    each = (math.prod(each),) if mode.capture is None else each
    groups = reshape_p(x, shape=(x.shape[0], num_groups, *each))
    scores = reshape_p(_standardized(groups, tuple(range(2, groups.ndim)), eps)[0], shape=x.shape)
    return _affine(scores, x, weight, bias, x.shape[1:2], x.ndim - 2)


@dispatched
def batch_norm(
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: Any = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardizes each channel of (batch, channels, ...).

    In training it uses the batch's statistics, and moves the running ones toward them in place.
    Otherwise it uses the running ones. In a data-parallel step the batch is that of all ranks.
    """
    x = _input(input, running_mean if weight is None else weight)
    if x.ndim < 2:
        raise ShapeError(f"batch_norm needs (batch, channels, ...), not {x.shape}.")
    if (running_mean is None) != (running_var is None) or (running_mean is None and not training):
        raise ValueError("batch_norm needs both running statistics, or in training neither.")
    shape, trailing, axes = x.shape[1:2], x.ndim - 2, (0, *range(2, x.ndim))
    running = [] if running_mean is None else [running_mean, running_var]
    known = [_feature(old, wide(x), shape, "a running statistic", trailing) for old in running]
    if not training:
        scores = (wide(x) - known[0]) * (1 / ops.sqrt(known[1] + eps))
        return _affine(scores, x, weight, bias, shape, trailing)

    if mode.sharing is None and x.shape[0] == 0:
        return _affine(wide(x), x, weight, bias, shape, trailing)
    if mode.sharing is None:
        _check_count(count := _count(x, axes), x)
        scores, mean, variance = _standardized(x, axes, eps)
        correction = count / (count - 1)
    else:
        counts = mode.sharing.weight > 0
        scores, mean, variance, count = _standardized_across_ranks(
            x, axes, eps, counts, mode.sharing
        )
        if mode.capture is None:
            _check_count(count.item(), x)
        correction = count / ops.maximum(count - 1, 1)
    result = _affine(scores, x, weight, bias, shape, trailing)
    with no_grad():
        for old, new in zip(running, (mean, variance * correction)):
            assign(old, (1 - momentum) * wide(old) + momentum * reshape_p(new, shape=shape))
    return result


@dispatched
def instance_norm(
    input: Any,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Any = None,
    bias: Any = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardizes each channel of each example of (batch, channels, ...).

    Running statistics move toward the batch's mean of the examples' own, in place.
    """
    if not use_input_stats:
        return batch_norm(input, running_mean, running_var, weight, bias, False, momentum, eps)
    x = _input(input, running_mean if weight is None else weight)
    shape, axes = x.shape[1:2], tuple(range(2, x.ndim))
    if (count := _count(x, axes)) == 1:
        raise ValueError(
            f"Instance norm needs more than one value in each channel of (batch, channels, ...), "
            f"but the input has shape {x.shape}."
        )
    scores, mean, variance = _standardized(x, axes, eps)
    result = _affine(scores, x, weight, bias, shape, len(axes))
    with no_grad():
        for old, new in ((running_mean, mean), (running_var, variance * (count / (count - 1)))):
            if old is not None:
                known = _feature(old, new, shape, "a running statistic")
                assign(old, (1 - momentum) * known + momentum * ops.mean(new, (0, *axes)))
    return result


@dispatched
def local_response_norm(
    input: Any, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """Divides by `(k + alpha * mean) ** beta`, with the mean square of `size` nearby channels."""
    x = floating(input)
    if x.ndim < 3 or size < 1:
        raise ShapeError(
            f"local_response_norm needs (batch, channels, ...) and a positive size, not {x.shape} "
            f"and {size}."
        )
    if 0 in x.shape:
        return ops.copy(x)
    others = x.ndim - 2
    squares = padded(ops.square(wide(x)), [(size // 2, (size - 1) // 2), *[(0, 0)] * others])
    sums = sum_pool_p(squares, window=((size, 1, 1), *[(1, 1, 1)] * others))
    return as_tensor(x / (k + alpha / size * sums) ** beta, x.dtype)


def p_norm(x: Tensor, p: float, axis: Any = None, keepdims: bool = False) -> Tensor:
    """The p-norm of vectors. That of halves is in float32."""
    from pullback.ops.linalg import vector_norm  # it loads on first use

    if x.ndim == 0:
        return vector_norm(wide(x).reshape(1), ord=p)
    axes = axis if axis is None else as_ints(axis)
    return vector_norm(wide(x), axis=axes, keepdims=keepdims, ord=p)


@dispatched
def normalize(input: Any, p: float = 2.0, dim: Axes = 1, eps: float = 1e-12) -> Tensor:
    """Divides by the p-norm along `dim`, or by `eps` if that is larger."""
    x = inexact(input)
    length, dtype = p_norm(x, p, dim, keepdims=True), x.dtype
    if mode.capture is not None:
        length = ops.where(length == np.inf, np.nan, length)  # zeros would look right
    elif seen_out_of_range(length):
        x = x * ops.where(length == np.inf, ops.full_like(length, 2.0**-40), 1)
        length = p_norm(x, p, dim, keepdims=True)
    return as_tensor(x / ops.maximum(length, eps), dtype)


@dispatched
def cosine_similarity(x1: Any, x2: Any, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between the vectors along `dim`."""
    x1, x2 = floating(x1), floating(x2)
    shape = broadcast_shapes(x1.shape, x2.shape)
    a, b = (normalize(ops.broadcast_to(wide(x), shape), 2, dim, eps) for x in (x1, x2))
    return as_tensor(ops.sum(a * b, dim if shape else None), ops.result_type(x1, x2))


@dispatched
def pairwise_distance(
    x1: Any, x2: Any, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """The p-norm of `x1 - x2 + eps` along the last axis."""
    x1, x2 = inexact(x1), inexact(x2)
    distance, dtype = p_norm(wide(x1) - x2 + eps, p, -1, keepdim), ops.result_type(x1, x2)
    return distance if dtype.kind == "c" else as_tensor(distance, dtype)


@dispatched
def pdist(input: Any, p: float = 2) -> Tensor:
    """The distance between each two rows, in the order (0, 1), (0, 2), ..., (1, 2), ..."""
    x = floating(input)
    if x.ndim != 2 or p < 0:
        raise ShapeError(f"pdist needs a matrix and p of at least 0, not {x.shape} and {p}.")
    first, second = np.triu_indices(len(x), 1)
    return pairwise_distance(take(x, first, 0), take(x, second, 0), p, 0.0)
