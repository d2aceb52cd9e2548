"""Convolutions: sliding windows contracted with a weight, and the transpose of that."""

from typing import Any

from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.ir import Shape
from pullback.core.tensor import Tensor
from pullback.nn.arguments import Sizes, cast_like, check_choice, check_shape, per_axis
from pullback.nn.functional.correlation import FEATURES, IMAGE, Form, correlate_p
from pullback.nn.functional.edges import Margins, padded
from pullback.ops.operands import inexact
from pullback.ops.shape.reshaping import reshape_p
from pullback.ops.shape.slices import Window


def span(size: int, dilation: int) -> int:
    """How many elements lie between a window's ends."""
    return (size - 1) * dilation + 1


def make_window(sizes: Shape, stride: Sizes, dilation: Sizes) -> Window:
    """The window of these sizes, from a layer's arguments."""
    strides = per_axis(stride, len(sizes), "stride")
    return tuple(zip(sizes, strides, per_axis(dilation, len(sizes), "dilation")))


def conv_margins(padding: Sizes | str, window: Window) -> Margins:
    """What a convolution's `padding` adds to each axis."""
    if not isinstance(padding, str):
        return [(amount, amount) for amount in per_axis(padding, len(window), "padding", 0)]
    if check_choice("padding", padding, "valid", "same") == "valid":
        return [(0, 0)] * len(window)
    if any(stride != 1 for _, stride, _ in window):
        raise ValueError("padding='same' needs a stride of 1.")
    spans = [span(size, dilation) for size, _, dilation in window]
    return [((reach - 1) // 2, reach // 2) for reach in spans]


def _reshaped(x: Tensor, shape: Shape) -> Tensor:
    return x if x.shape == shape else reshape_p(x, shape=shape)


def _split(x: Tensor, axis: int, groups: int) -> Tensor:
    """`x` with one axis split into the groups and their channels."""
    parts = (groups, x.shape[axis] // groups) if groups > 1 else (x.shape[axis],)
    return _reshaped(x, (*x.shape[:axis], *parts, *x.shape[axis + 1 :]))


def _labels(x: Tensor, rank: int, groups: int) -> tuple[str, str, str]:
    """The labels of the windows, the weight and the features."""
    batch, group = "n" * (x.ndim - rank - 1), "g" * (groups > 1)
    places, offsets = "xyz"[:rank], "uvw"[:rank]
    return f"{batch}{group}c{places}{offsets}", f"{group}oc{offsets}", f"{batch}{group}o{places}"


def _operands(
    input: Any, weight: Any, groups: int, rank: int, transposed: bool
) -> tuple[Tensor, Tensor]:
    weight = inexact(weight)
    x, name = cast_like(input, weight), f"conv{'_transpose' * transposed}{rank}d"
    if weight.ndim != rank + 2 or groups < 1 or weight.shape[0] % groups:
        raise ShapeError(f"{name} cannot use a weight of shape {weight.shape} in {groups} groups.")
    channels = weight.shape[0] if transposed else weight.shape[1] * groups
    if x.ndim not in (rank + 1, rank + 2) or x.shape[-rank - 1] != channels:
        layout = ("length", "height, width", "depth, height, width")[rank - 1]
        raise ShapeError(
            f"{name} with a weight of shape {weight.shape} needs input of shape "
            f"(batch, {channels}, {layout}), not {x.shape}."
        )
    return x, weight


def _add_bias(features: Tensor, bias: Any, rank: int) -> Tensor:
    if bias is None:
        return features
    bias = check_shape(cast_like(bias, features), (features.shape[-rank - 1],), "The bias")
    return features + reshape_p(bias, shape=(*bias.shape, *(1,) * rank))


@dispatched
def convolve(
    rank: int,
    input: Any,
    weight: Any,
    bias: Any,
    stride: Sizes,
    padding: Sizes | str,
    dilation: Sizes,
    groups: int,
    padding_mode: str = "zeros",
) -> Tensor:
    """A convolution over the last `rank` axes."""
    x, weight = _operands(input, weight, groups, rank, transposed=False)
    window, axis = make_window(weight.shape[2:], stride, dilation), x.ndim - rank - 1
    filling = "constant" if padding_mode == "zeros" else padding_mode
    image = padded(_split(x, axis, groups), conv_margins(padding, window), filling)
    form = Form(_labels(x, rank, groups), window, image.shape)
    features = correlate_p(image, _split(weight, 0, groups), form=form, find=FEATURES)
    shape = (*x.shape[:axis], weight.shape[0], *features.shape[-rank:])
    return _add_bias(_reshaped(features, shape), bias, rank)


def transposed_lengths(lengths: Shape, window: Window) -> list[int]:
    """The shortest axes that hold this many windows."""
    return [(n - 1) * stride + span(size, gap) for n, (size, stride, gap) in zip(lengths, window)]


@dispatched
def convolve_transposed(
    rank: int,
    input: Any,
    weight: Any,
    bias: Any,
    stride: Sizes,
    padding: Sizes,
    output_padding: Sizes,
    groups: int,
    dilation: Sizes,
) -> Tensor:
    """The transpose of a convolution over the last `rank` axes."""
    x, weight = _operands(input, weight, groups, rank, transposed=True)
    window, axis = make_window(weight.shape[2:], stride, dilation), x.ndim - rank - 1
    cuts = per_axis(padding, rank, "padding", 0)
    extras = per_axis(output_padding, rank, "output_padding", 0)
    if any(extra >= max(steps) for extra, (_, *steps) in zip(extras, window)):
        raise ValueError(f"output_padding {extras} must be less than the stride or the dilation.")
    lengths, features = transposed_lengths(x.shape[-rank:], window), _split(x, axis, groups)
    form = Form(
        _labels(x, rank, groups), window, (*features.shape[: -rank - 1], weight.shape[1], *lengths)
    )
    whole = correlate_p(_split(weight, 0, groups), features, form=form, find=IMAGE)
    image = padded(whole, [(-cut, extra - cut) for cut, extra in zip(cuts, extras)])
    shape = (*x.shape[:axis], weight.shape[1] * groups, *image.shape[-rank:])
    return _add_bias(_reshaped(image, shape), bias, rank)


@dispatched
def conv1d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Correlates (batch, in, length) with a weight (out, in / groups, ...)."""
    return convolve(1, input, weight, bias, stride, padding, dilation, groups)


@dispatched
def conv2d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Correlates (batch, in, height, width) with a weight (out, in / groups, ...)."""
    return convolve(2, input, weight, bias, stride, padding, dilation, groups)


@dispatched
def conv3d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Correlates (batch, in, depth, height, width) with a weight (out, in / groups, ...)."""
    return convolve(3, input, weight, bias, stride, padding, dilation, groups)


@dispatched
def conv_transpose1d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """The transpose of `conv1d`, with a weight (in, out / groups, ...)."""
    return convolve_transposed(
        1, input, weight, bias, stride, padding, output_padding, groups, dilation
    )


@dispatched
def conv_transpose2d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """The transpose of `conv2d`, with a weight (in, out / groups, ...)."""
    return convolve_transposed(
        2, input, weight, bias, stride, padding, output_padding, groups, dilation
    )


@dispatched
def conv_transpose3d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """The transpose of `conv3d`, with a weight (in, out / groups, ...)."""
    return convolve_transposed(
        3, input, weight, bias, stride, padding, output_padding, groups, dilation
    )
