"""A feature map that is smaller than the window slides over the weight, and not the reverse.

A padded 3 × 3 convolution of a 2 × 2 map then takes 16 terms instead of 36, and that of a single
point takes 1 instead of 9. The weight is read where it lies, and the batch fills the vectors.
"""

import math

from pullback.compiler.passes.convolutions.problem import FEATURES, IMAGE, WEIGHT, Problem, ends
from pullback.core.tensor import Tensor
from pullback.ops.contract.products import contract_p
from pullback.ops.shape.slices import windows_p


def pays(problem: Problem, lanes: int) -> bool:
    if problem.find == WEIGHT or any(dilation != 1 for _, _, dilation in problem.window):
        return False
    sizes = [size for size, _, _ in problem.window]
    if any(taps.start < 0 or taps.stop > size for taps, size in zip(_taps(problem), sizes)):
        return False
    points, places = math.prod(map(len, problem.box)), math.prod(problem.places)
    if points >= math.prod(sizes):
        return False
    return places == 1 or (problem.count(IMAGE, FEATURES) >= lanes and not problem.is_ready)


def _taps(problem: Problem) -> list[range]:
    """Along each axis, the offsets in the weight that meet the map in some window."""
    return [
        range(part.start - (places - 1) * stride, part.stop)
        for part, places, (_, stride, _) in zip(problem.box, problem.places, problem.window)
    ]


def formula(problem: Problem, a: Tensor, b: Tensor) -> Tensor:
    (windows, weight, features), rank = problem.labels, problem.rank
    places, offsets = features[-rank:], weight[-rank:]
    window = tuple((len(part), axis[1], 1) for part, axis in zip(problem.box, problem.window))
    # Here an offset is a point of the map. The last place comes first, as it meets the first taps.
    meetings = windows_p(ends(a if problem.find == IMAGE else b, _taps(problem)), window=window)
    labels, image = weight[:-rank] + places + offsets, windows[: -2 * rank] + offsets
    turned = [range(n - 1, -1, -1) for n in problem.places]
    if problem.find == IMAGE:
        return contract_p(meetings, ends(b, turned), labels=(labels, features, image))
    return ends(contract_p(meetings, a, labels=(labels, image, features)), turned)
