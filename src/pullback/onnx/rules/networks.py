"""Products, convolutions, pooling and the other ops that runtimes have fast kernels for.

Most of those kernels take only float32. In float64 the ops become windows and products.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from pullback.core.ir import Equation
from pullback.nn.functional.correlation import FEATURES, IMAGE, Form
from pullback.onnx.expressions import Span, is_fixed
from pullback.onnx.rules.shapes import padded, sliced
from pullback.onnx.rules.table import Site, elementwise, rule
from pullback.onnx.writer import BOOL, INT, SINGLE, Value, carrier

_HUGE = 3e38  # HardSigmoid is `alpha * x + beta`, held within [0, 1]


def _is_single(equation: Equation) -> bool:
    return carrier(equation.outputs[0].dtype) == SINGLE


def _are_ints(sizes: Any) -> bool:
    return all(type(size) is int for size in sizes)


def _is_usual_window(equation: Equation) -> bool:
    params = equation.params
    window = params["form"].window if "form" in params else params["window"]
    is_empty = any(type(n) is int and n == 0 for x in equation.operands for n in x.shape)
    is_usual = 0 < len(window) <= 3 and all(map(_are_ints, window))
    return _is_single(equation) and is_usual and not is_empty


@rule("contract")
def _contract(site: Site, a: Value, b: Value, labels: tuple[str, str, str]) -> Value:
    left, right, out = labels
    if out and out[-1] not in right and set(out) - set(left):  # so that no transpose follows
        return _contract(site, b, a, (right, left, out))
    sizes = dict(zip(left + right, a.shape + b.shape))
    batch = [x for x in out if x in left and x in right]
    rows, columns = [x for x in out if x not in right], [x for x in out if x not in left]
    summed = [x for x in left if x not in out]

    def arranged(x: Value, own: str, groups: list[list[str]]) -> Value:
        x = x.transpose([own.index(label) for group in groups for label in group])
        return (x.cast(INT) if x.dtype == BOOL else x).reshape(shape(groups))

    def shape(groups: list[list[str]]) -> tuple[Any, ...]:
        return tuple(math.prod(sizes[label] for label in group) for group in groups)

    lead = [[x] for x in batch]
    tall = [rows] if batch or not rows else [[x] for x in rows]  # one matrix serves any stack
    a, b = arranged(a, left, [*lead, *tall, summed]), arranged(b, right, [*lead, summed, columns])
    product = replace(a.op("MatMul", b), shape=shape([*lead, *tall, columns]))
    made = batch + rows + columns
    return product.reshape([sizes[x] for x in made]).transpose([made.index(x) for x in out])


def _without_margins(x: Value, rank: int, fill: float) -> tuple[Value, list[int]]:
    """What `x` pads on its last axes with this number, and ONNX's `pads` for that."""
    if x.margins is not None and x.margins.fill == fill:
        inner, before, after, _ = x.margins
        if is_fixed(before + after) and not any(before[:-rank] + after[:-rank]):
            return inner, [*before[-rank:], *after[-rank:]]
    return x, [0] * (2 * rank)


@rule("nn.correlate", applies=lambda x: _is_usual_window(x) and _has_fixed_groups(x))
def _correlate(site: Site, a: Value, b: Value, form: Form, find: int) -> Value:
    rank, (sizes, strides, dilations) = len(form.window), map(list, zip(*form.window))
    lead = dict(zip(form.labels[IMAGE], form.image[:-rank]))
    lead.update(zip(form.labels[1 if find == FEATURES else FEATURES], b.shape[:-rank]))
    batch, groups, inputs, outputs = (lead.get(label, 1) for label in "ngco")
    lengths, weight = form.image[-rank:], (groups * outputs, inputs, *sizes)
    steps = {"strides": strides, "dilations": dilations, "group": groups}
    if find == FEATURES:
        image, pads = _without_margins(a.reshape((batch, groups * inputs, *lengths)), rank, 0)
        made = image.op("Conv", b.reshape(weight), pads=pads, kernel_shape=sizes, **steps)
        shape = (batch, groups * outputs, *site.out.shape[-rank:])
        return replace(made, shape=shape).reshape(site.out.shape)
    places = b.shape[-rank:]
    if find == IMAGE:
        features = b.reshape((batch, groups * outputs, *places))
        made = features.op("ConvTranspose", a.reshape(weight), kernel_shape=sizes, **steps)
        reached = [(n - 1) * s + (k - 1) * d + 1 for n, (k, s, d) in zip(places, form.window)]
        made = replace(made, shape=(batch, groups * inputs, *reached))
        whole = padded(made, [0] * (rank + 2), (batch, groups * inputs, *lengths))
        return whole.reshape(site.out.shape)
    # The weight's gradient is a convolution of the image by the features, summed over the batch.
    spatial = range(3, rank + 3)
    image = a.reshape((batch, groups, inputs, *lengths)).transpose([2, 1, 0, *spatial])
    kernel = b.reshape((batch, groups, outputs, *places)).transpose([1, 2, 0, *spatial])
    made = image.reshape((inputs, groups * batch, *lengths)).op(
        "Conv",
        kernel.reshape((groups * outputs, batch, *places)),
        strides=dilations,
        dilations=strides,
        group=groups,
    )
    made = replace(made, shape=(inputs, groups * outputs, *sizes))
    made = sliced(made, {axis: Span(0, 1, size) for axis, size in enumerate(sizes, 2)})
    return made.transpose([1, 0, *range(2, rank + 2)]).reshape(site.out.shape)


def _has_fixed_groups(equation: Equation) -> bool:
    form = equation.params["form"]
    return type(dict(zip(form.labels[IMAGE], form.image)).get("g", 1)) is int


def _pooled(op: str, x: Value, window: Any, pads: list[int], **attributes: Any) -> Value:
    rank, (sizes, strides, dilations) = len(window), map(list, zip(*window))
    if len(x.shape) != rank + 2:
        x = x.reshape((math.prod(x.shape[:-rank]), 1, *x.shape[-rank:]))
    attributes |= {"dilations": dilations} if set(dilations) != {1} else {}
    return x.op(op, kernel_shape=sizes, strides=strides, pads=pads, **attributes)


def _pooled_input(x: Value, window: Any, fill: float) -> tuple[Value, list[int]]:
    """A runtime takes only the margins that are narrower than the window."""
    inner, pads = _without_margins(x, len(window), fill)
    fits = all(amount < size for amount, (size, _, _) in zip(pads, window * 2))
    return (inner, pads) if fits else (x, [0] * len(pads))


def _in_shape(site: Site, x: Value, window: Any) -> Value:
    return x if site.out.ndim == len(window) + 2 else x.reshape(site.out.shape)


@rule("nn.sum_pool", applies=_is_usual_window)
def _sum_pool(site: Site, x: Value, window: Any) -> Value:
    x, pads = _pooled_input(x, window, 0)
    means = _pooled("AveragePool", x, window, pads, count_include_pad=1)
    return _in_shape(site, means * math.prod(size for size, _, _ in window), window)


@rule("nn.max_pool", applies=_is_usual_window, moves=True)
def _max_pool(site: Site, x: Value, window: Any) -> Value:
    """A runtime's MaxPool may pass over NaN, and start from the lowest finite number.

    So it is multiplied by NaN if the window holds one, and by 2, which overflows, if that holds
    only -inf. These ops let onnxruntime keep its blocked layout from one convolution to the next.
    """
    x, pads = _pooled_input(x, window, -np.inf)
    flags = replace(x.op("HardSigmoid", alpha=0.5, beta=_HUGE), shape=x.shape)
    means = _pooled("AveragePool", flags, window, pads, count_include_pad=1)
    is_bare, ones = (means.op("HardSigmoid", alpha=alpha, beta=1.0) for alpha in (-_HUGE, 0.0))
    peaks = _pooled("MaxPool", x, window, pads) * (ones + is_bare)
    return _in_shape(site, peaks, window)


@rule("nn.softmax", "nn.weights_softmax", "nn.log_softmax", applies=_is_single)
def _softmax(site: Site, x: Value, axis: int) -> Value:
    is_plain = site.equation.primitive.name != "nn.log_softmax"
    return x.op("Softmax" if is_plain else "LogSoftmax", axis=axis)


def _is_layer_norm(equation: Equation) -> bool:
    (x,), axes = equation.operands, equation.params["axes"]
    is_trailing = bool(axes) and axes == tuple(range(axes[0], x.ndim))
    is_plain = is_trailing and all(type(n) is int and n for n in x.shape[axes[0] :])
    return _is_single(equation) and is_plain and type(equation.params["eps"]) is float


@rule("nn.standardize", applies=_is_layer_norm)
def _standardize(site: Site, x: Value, axes: Any, eps: float) -> list[Value]:
    ones = site.writer.full(x.shape[axes[0] :], 1, SINGLE)
    mean = x.op("ReduceMean", axes)
    centered = x - mean
    scores = x.op("LayerNormalization", ones, axis=axes[0], epsilon=eps)
    return [scores, mean, (centered * centered).op("ReduceMean", axes)]


elementwise("nn.gelu", lambda x: x.op("Gelu"), _is_single)
elementwise("nn.gelu_tanh", lambda x: x.op("Gelu", approximate="tanh"), _is_single)
