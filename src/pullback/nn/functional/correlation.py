"""The primitive behind every convolution.

`sum(features * contract(windows(image), weight))` is linear in each of its three arrays. Its
derivative by one of them is a product of the other two: a convolution, its transpose, or the
weight's gradient. So one primitive, told which of the three to find, has all the derivatives.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pullback.compiler.eager import run_natively
from pullback.core.ir import Shape, Spec
from pullback.core.primitive import Primitive
from pullback.ops.contract.products import Labels, contract_p
from pullback.ops.rules import bilinear_jvp, conjugate
from pullback.ops.shape.slices import Window, overlap_add_p, windows_p

IMAGE, WEIGHT, FEATURES = range(3)

_NATIVE_WORK = 1 << 23  # multiplications; for fewer, compiling would take too long to pay off
_PER_COPY = 128  # NumPy copies each element of the windows, which is most of a depthwise one's work


class Form(NamedTuple):
    """The labels of the windows, the weight and the features, and the window and image's shape."""

    labels: Labels
    window: Window
    image: Shape


def _others(find: int) -> list[int]:
    return [role for role in range(3) if role != find]


def _formula(a: Any, b: Any, form: Form, find: int) -> Any:
    labels = tuple(form.labels[role] for role in (*_others(find), find))
    if find == IMAGE:
        parts = contract_p.on(a, b, labels=labels)
        return overlap_add_p.on(parts, window=form.window, shape=form.image)
    return contract_p.on(windows_p.on(a, window=form.window), b, labels=labels)


def _sizes(a: Any, b: Any, form: Form, find: int) -> dict[str, int]:
    (windows,) = windows_p.output_specs([Spec(form.image, a.dtype)], {"window": form.window})
    role = _others(find)[1]
    return dict(zip(form.labels[IMAGE] + form.labels[role], windows.shape + b.shape))


def _spec(a: Any, b: Any, form: Form, find: int) -> Spec:
    sizes = _sizes(a, b, form, find)
    return Spec(
        form.image if find == IMAGE else tuple(map(sizes.__getitem__, form.labels[find])), a.dtype
    )


def _evaluate(a: np.ndarray, b: np.ndarray, form: Form, find: int) -> np.ndarray:
    sizes = _sizes(a, b, form, find)
    copied = math.prod(sizes[label] for label in form.labels[IMAGE])
    if a.dtype.char not in "fd" or math.prod(sizes.values()) + _PER_COPY * copied < _NATIVE_WORK:
        return _formula(a, b, form, find)
    axes, rank = range(len(_spec(a, b, form, find).shape)), len(form.window)
    batch = form.labels[FEATURES].count("n")
    channels_last = (*axes[:batch], *axes[-rank:], *axes[batch:-rank])
    order = tuple(axes) if find == WEIGHT else channels_last
    return run_natively(_formula, (a, b), order, form=form, find=find)


def _vjp(g: Any, out: Any, args: Any, needs: Any, form: Form, find: int) -> list[Any]:
    known = {role: conjugate(x) for role, x in zip(_others(find), args)}
    known[find] = g
    return [
        correlate_p.on(*(known[other] for other in _others(role)), form=form, find=role)
        if needed
        else None
        for role, needed in zip(_others(find), needs)
    ]


correlate_p: Primitive = Primitive(
    "nn.correlate",
    _evaluate,
    spec=_spec,
    vjp=_vjp,
    jvp=lambda tangents, out, args, **params: bilinear_jvp(correlate_p, tangents, args, **params),
    decompose=_formula,
)
