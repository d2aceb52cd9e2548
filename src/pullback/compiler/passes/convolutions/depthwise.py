"""The gradient of a depthwise convolution's image, as a correlation with the weight turned round.

Each element is then summed in a register, and not added to memory once for each tap.
"""

import math

from pullback.compiler.passes.convolutions.problem import (
    FEATURES,
    IMAGE,
    WEIGHT,
    Problem,
    ends,
    framed,
)
from pullback.core.tensor import Tensor
from pullback.ops.contract.products import contract_p
from pullback.ops.shape.slices import windows_p

_MAX_WASTE = 2  # terms, with the padding among them, for each true one


def pays(problem: Problem, lanes: int) -> bool:
    if problem.find != IMAGE or any(stride > 1 for _, stride, _ in problem.window):
        return False
    is_depthwise = problem.count(WEIGHT, FEATURES) == 1 < problem.count(IMAGE, WEIGHT, FEATURES)
    points, places = math.prod(map(len, problem.box)), math.prod(problem.places)
    return is_depthwise and points <= _MAX_WASTE * places


def formula(problem: Problem, weight: Tensor, features: Tensor) -> Tensor:
    (windows, taps, result), rank, window = problem.labels, problem.rank, problem.window
    spans = [
        range(x.start - (size - 1) * gap, x.stop) for x, (size, _, gap) in zip(problem.box, window)
    ]
    parts = windows_p(framed(features, spans), window=window)
    turned = ends(weight, [range(size - 1, -1, -1) for size, _, _ in window])
    return contract_p(parts, turned, labels=(result + taps[-rank:], taps, windows[:-rank]))
