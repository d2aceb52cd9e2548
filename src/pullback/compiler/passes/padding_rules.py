"""How each op acts on padded arrays. See `padding`."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pullback.compiler.passes.padding import CannotPad, Padded, PaddingBuilder, Sizes
from pullback.compiler.target import operand_dtypes
from pullback.core.ir import Equation, Shape, Spec, Var
from pullback.core.primitive import PRIMITIVES
from pullback.ops.elementwise.arithmetic import where_p
from pullback.ops.index.gathers import check_index_p
from pullback.ops.rules import full_p
from pullback.ops.shape.reshaping import broadcast_p, reshape_p
from pullback.ops.shape.slices import embed_p, slice_p, sliced_shape, update_slice_p
from pullback.random.threefry import bits_at
from pullback.transforms.tracing import build


class Call(NamedTuple):
    """An equation, its twin in the other graph, and the sizes of its first result."""

    builder: PaddingBuilder
    equation: Equation
    twin: Equation
    out: Sizes

    def again(self, *inputs: Any, **changes: Any) -> Any:
        """The same primitive, on other inputs and with some other parameters."""
        primitive, params = self.equation.primitive, self.equation.params | changes
        outputs = [Var(*spec) for spec in primitive.output_specs(inputs, params)]
        self.builder.add(Equation(primitive, list(inputs), params, outputs, self.equation.line))
        self.builder.equations[-1].derivative = self.equation.derivative
        return outputs if primitive.multiple else outputs[0]


def elementwise(call: Call, *args: Any) -> Var:
    equation, inputs = call.equation, []
    primitive, is_whole = equation.primitive, equation.outputs[0].dtype.kind in "iu"
    if primitive.can_raise and primitive.native is None and primitive.decompose is None:
        raise CannotPad
    for i, (x, twin) in enumerate(zip(args, call.twin.inputs)):
        if type(x) is Padded:
            x = call.builder.zeroed(x) if primitive.can_raise and is_whole else x.var
        elif repr(x) != repr(twin):
            if (dtypes := operand_dtypes(equation)) is None or not np.can_cast(
                np.result_type(dtypes[i], x), dtypes[i]
            ):
                raise CannotPad
            x = call.builder.extra(np.array(x, dtypes[i]))
        inputs.append(x)
    return call.again(*inputs)


def _full(call: Call) -> Var:
    value, dtype = (call.equation.params[name] for name in ("value", "dtype"))
    if repr(value) == repr(call.twin.params["value"]):
        return call.again(shape=call.out.padded)
    number = call.builder.extra(np.asarray(full_p.evaluate(shape=(), dtype=dtype, value=value)))
    return call.builder.emit(broadcast_p, number, shape=call.out.padded)


def _reduction(largest: bool | None, neutral: int = 0) -> Callable[..., Var]:
    def rule(call: Call, x: Padded) -> Var:
        axes, dtype = call.equation.params["axes"], x.var.dtype
        if largest is None:
            fill = call.builder.filled
            return call.again(fill(x, axes, True) if neutral else call.builder.zeroed(x, axes))
        if dtype.kind == "c":
            raise CannotPad
        low, high = (False, True) if dtype.kind == "b" else (-math.inf, math.inf)
        if dtype.kind in "iu":
            low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        return call.again(call.builder.filled(x, axes, low if largest else high))

    return rule


def summed_axes(equation: Equation) -> list[list[int]]:
    """For each operand of a contraction, the axes that are summed over."""
    *own, out = equation.params["labels"]
    return [[i for i, label in enumerate(labels) if label not in out] for labels in own]


def _contract(call: Call, *args: Padded) -> Var:
    """Both are masked, since junk may be infinite."""
    return call.again(*map(call.builder.zeroed, args, summed_axes(call.equation)))


def _groups(old: Sizes, new: Sizes) -> Iterator[list[list[int]]]:
    """The shortest runs of axes that a reshape turns into each other, but for axes of size 1."""
    sides = [(x.true, x.other) for x in (old, new)]
    left = [[i for i, pair in enumerate(zip(*sizes)) if pair != (1, 1)] for sizes in sides]
    while any(left):
        group: list[list[int]] = [[], []]
        counts: list[Shape] = [(1, 1), (1, 1)]
        while not group[0] or counts[0] != counts[1]:
            side = int(counts[1] < counts[0])
            if not left[side]:
                raise CannotPad
            group[side].append(left[side].pop(0))
            counts[side] = tuple(math.prod(shape[i] for i in group[side]) for shape in sides[side])
        yield group


def _reshape(call: Call, x: Padded) -> Var:
    """Where an axis that varies is merged or split, the junk moves, and so the rest is gathered."""
    builder, groups = call.builder, list(_groups(x.sizes, call.out)) if x.var.size else []
    lengths = tuple(math.prod(x.var.shape[i] for i in old) for old, _ in groups)
    moved = [
        (axis, old, new)
        for axis, (old, new) in enumerate(groups)
        if (x.sizes.varying(old) or call.out.varying(new)) and len(old + new) > 2
    ]
    var = builder.emit(reshape_p, x.var, shape=lengths) if moved else x.var
    for axis, old, new in moved:
        places = np.arange(lengths[axis]).reshape([x.var.shape[i] for i in old])
        positions = np.zeros([call.out.padded[i] for i in new], np.int64)
        corner = positions[*(slice(call.out.true[i]) for i in new)]
        corner[...] = places[*(slice(x.sizes.true[i]) for i in old)].reshape(corner.shape)
        var = builder.taken(var, axis, positions.ravel(), positions.size)
    if var.size != math.prod(call.out.padded):
        raise CannotPad
    return call.again(var, shape=call.out.padded)


def _entries(call: Call) -> Iterator[tuple[int, int, Any, Any]]:
    """Each entry of a basic index and its twin, after its axis in the whole and in the part."""
    whole = part = 0
    for entry, twin in zip(call.equation.params["index"], call.twin.params["index"], strict=True):
        if type(entry) is not type(twin):
            raise CannotPad
        yield whole, part, entry, twin
        whole, part = whole + (entry is not None), part + (not isinstance(entry, int))


def _slice(call: Call, x: Padded) -> Var:
    var, index = x.var, []
    for axis, own, entry, twin in _entries(call):
        is_range = type(entry) is range
        length = call.out.padded[own] if is_range else 1
        if entry == twin:
            index.append(entry)
        elif is_range and entry.start == twin.start and entry.step == twin.step > 0:
            index.append(range(entry.start, var.shape[axis], entry.step)[:length])
        else:
            var = call.builder.taken(var, axis, entry if is_range else [entry], length)
            index.append(range(length) if is_range else 0)
    return call.builder.resized(call.again(var, index=tuple(index)), call.out.padded)


def _update_slice(call: Call, x: Padded | None, part: Padded) -> Var:
    """Along an axis on which the part moves or grows, it is spread over the whole and masked."""
    builder, var, index, masks = call.builder, part.var, [], []
    entries, shape = [e for e in _entries(call) if e[2] is not None], call.out.padded
    spans = [range(e, e + 1) if type(e) is int else e for _, _, e, _ in entries]
    lengths = [var.shape[own] if type(e) is range else 1 for _, own, e, _ in entries]
    var = builder.emit(reshape_p, var, shape=tuple(lengths))
    for (axis, _, entry, twin), span in zip(entries, spans):
        is_all = entry == range(call.out.true[axis]) and twin == range(call.out.other[axis])
        index.append(span if entry == twin else range(shape[axis]))
        if entry != twin and not is_all:
            source = np.full(shape[axis], -1)
            source[span] = range(len(span))
            var = builder.taken(var, axis, np.maximum(source, 0), shape[axis])
            masks.append(builder.along(builder.extra(source >= 0), axis, len(shape)))
    if var.shape != sliced_shape(place := tuple(index)):
        raise CannotPad
    rest = builder.emit(slice_p, x.var, index=place) if x and masks else False
    for mask in masks:
        var = builder.emit(where_p, mask, var, rest)
    if x is None:
        return builder.emit(embed_p, var, index=place, shape=shape)
    return builder.emit(update_slice_p, x.var, var, index=place)


def _concatenate(call: Call, *parts: Padded) -> Var:
    axis, joined = call.equation.params["axis"], call.again(*(x.var for x in parts))
    if not any(x.sizes.varying([axis]) for x in parts):
        return joined
    is_true = np.concatenate([np.arange(x.var.shape[axis]) < x.sizes.true[axis] for x in parts])
    return call.builder.taken(joined, axis, np.flatnonzero(is_true), call.out.padded[axis])


def _within(builder: PaddingBuilder, index: Var, size: int, wrap: bool) -> Var:
    return builder.emit(check_index_p, index, builder.extra(np.array(size)), size=None, wrap=wrap)


def _check_index(call: Call, index: Padded) -> Var:
    size, wrap = (call.equation.params[name] for name in ("size", "wrap"))
    if size == call.twin.params["size"]:
        return call.again(call.builder.zeroed(index))
    return _within(call.builder, call.builder.zeroed(index), size, wrap)


def _positions(call: Call, x: Padded, indices: Sequence[Padded]) -> list[Var]:
    return _checked(call.builder, x, list(map(call.builder.zeroed, indices)))


def _checked(builder: PaddingBuilder, x: Padded, indices: list[Var]) -> list[Var]:
    """The indices, wrapped and checked by the true sizes."""
    varying = x.sizes.varying(range(len(indices)))
    return [
        _within(builder, index, x.sizes.true[axis], wrap=True) if axis in varying else index
        for axis, index in enumerate(indices)
    ]


def _scatter(call: Call, x: Padded, updates: Padded, *indices: Padded) -> Var:
    """Junk makes the last true writes again, which changes nothing."""
    builder, axes = call.builder, range(indices[0].var.ndim)
    values, *places = (builder.repeating(y, axes) for y in (updates, *indices))
    return call.again(x.var, values, *_checked(builder, x, places))


def _scatter_add(call: Call, x: Padded, updates: Padded, *indices: Padded) -> Var:
    """Junk adds zero to the first element."""
    values = call.builder.zeroed(updates, range(indices[0].var.ndim))
    return call.again(x.var, values, *_positions(call, x, indices))


def _covered(call: Call, whole: Sizes, parts: Sizes) -> tuple[int, ...]:
    """A shape for `whole` that holds just the padded number of windows."""
    window = call.equation.params["window"]
    if window != call.twin.params["window"]:
        raise CannotPad
    shape = list(whole.padded)
    for axis, (size, stride, dilation) in enumerate(window, len(shape) - len(window)):
        if whole.varying([axis]):
            shape[axis] = (parts.padded[axis] - 1) * stride + (size - 1) * dilation + 1
    return tuple(shape)


def _windows(call: Call, x: Padded) -> Var:
    builder, shape = call.builder, _covered(call, x.sizes, call.out)
    lead = len(shape) - len(call.equation.params["window"])

    def of_zeroed(axes: tuple[int, ...]) -> Var | None:
        """Masking the windows themselves would store each of them."""
        is_lead = max(axes) < lead
        return call.again(builder.resized(builder.zeroed(x, axes), shape)) if is_lead else None

    windows = call.again(builder.resized(x.var, shape))
    builder.remakes[windows] = of_zeroed
    return windows


def _overlap_add(call: Call, parts: Padded) -> Var:
    rank, shape = len(call.out.true), _covered(call, call.out, parts.sizes)
    positions = range(rank - len(call.equation.params["window"]), rank)
    whole = call.again(call.builder.zeroed(parts, positions), shape=shape)
    return call.builder.resized(whole, call.out.padded)


def _random_bits(call: Call, key: Padded, draw: Padded) -> Var:
    """Each element gets the word of its true place, and so the numbers of eager code."""
    builder, sizes, places = call.builder, call.out.true, []
    if not call.out.varying():
        return call.again(key.var, draw.var)
    for axis, (size, length) in enumerate(zip(sizes, call.out.padded)):
        steps = (np.arange(size) * math.prod(sizes[axis + 1 :])).astype(np.uint32)
        places.append(builder.along(builder.extra(steps, (length,)), axis, len(sizes)))
    index = functools.reduce(functools.partial(builder.emit, PRIMITIVES["add"]), places)
    inputs = [key.var, draw.var, index]
    graph = _bits_graph(call.equation.params["dtype"], *[Spec(x.shape, x.dtype) for x in inputs])
    return builder.splice(graph, inputs, call.equation)[0]


@functools.lru_cache(maxsize=64)
def _bits_graph(dtype: np.dtype, *specs: Spec) -> Any:
    return build(functools.partial(bits_at, dtype=dtype), specs)


def _attention(saved: int) -> Callable[..., list[Var]]:
    """Junk keys are hidden. Junk queries are zeros, and so add nothing to the keys' gradients."""

    def rule(call: Call, *args: Padded) -> list[Var]:
        builder, key, has_bias = call.builder, args[saved + 1], call.equation.params["has_bias"]
        rank = key.var.ndim
        inputs = [builder.zeroed(x, (rank - 2, rank - 1)) for x in args]
        if saved:  # a junk query's top score, so that no bias gives it an infinite weight
            inputs[2] = builder.filled(args[2], [rank - 2], math.inf)
        if key.sizes.varying([rank - 2]):
            seen = builder.mask(key.sizes, rank - 2)
            seen = builder.emit(reshape_p, seen, shape=(*(1,) * (rank - 1), seen.size))
            zero = builder.emit(full_p, shape=(), dtype=key.var.dtype, value=0)
            bias = inputs.pop(saved + 3) if has_bias else zero
            inputs.insert(saved + 3, builder.emit(where_p, seen, bias, -math.inf))
            has_bias = True
        return call.again(*inputs, has_bias=has_bias)

    return rule


RULES: dict[str, Callable[..., Any]] = {
    "full": _full,
    "iota": lambda call: call.again(size=call.out.padded[0]),
    "broadcast": lambda call, x: call.again(x.var, shape=call.out.padded),
    "transpose": lambda call, x: call.again(x.var),
    "cumsum": lambda call, x: call.again(x.var),
    "reshape": _reshape,
    "slice": _slice,
    "embed": lambda call, part: _update_slice(call, None, part),
    "update_slice": _update_slice,
    "concatenate": _concatenate,
    "contract": _contract,
    "sum": _reduction(None),
    "prod": _reduction(None, 1),
    **dict.fromkeys(["max", "argmax", "any"], _reduction(True)),
    **dict.fromkeys(["min", "argmin", "all"], _reduction(False)),
    "check_index": _check_index,
    "gather": lambda call, x, *indices: call.again(x.var, *_positions(call, x, indices)),
    "scatter": _scatter,
    "scatter_add": _scatter_add,
    "windows": _windows,
    "overlap_add": _overlap_add,
    "random_bits": _random_bits,
    "nn.attention": _attention(0),
    "nn.attention_gradient": _attention(4),
}
