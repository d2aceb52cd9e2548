"""Graph to graph: each convolution, and each gradient of one, by the method that suits it."""

import collections
import functools
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from pullback.compiler.passes.builder import GraphBuilder, change_subgraphs
from pullback.compiler.passes.convolutions import depthwise, small_maps, winograd
from pullback.compiler.passes.convolutions.problem import FEATURES, IMAGE, WEIGHT, Box, Problem
from pullback.compiler.target import Target
from pullback.core.ir import Equation, Graph, Shape, Var
from pullback.core.primitive import Primitive
from pullback.ops.contract.products import contract_p
from pullback.ops.shape.slices import Window, embed_p, overlap_add_p, slice_p, windows_p
from pullback.transforms.tracing import build

_METHODS = (small_maps, winograd, depthwise)

Match = tuple[Problem, Sequence[Var], Var]  # with the operands, and the result


def rewrite_convolutions(graph: Graph, target: Target, steady: Collection[int] = ()) -> Graph:
    """An equivalent graph. `steady` has the places of the inputs that seldom change."""
    return _Rewriter(graph, target, {graph.inputs[i] for i in steady}).rewritten()


class _Rewriter(GraphBuilder):
    def __init__(self, graph: Graph, target: Target, steady: set[Var]) -> None:
        super().__init__(constants=dict(graph.constants))
        self._graph, self._target, self._steady = graph, target, steady | set(graph.constants)
        self._makers = {y: equation for equation in graph.equations for y in equation.outputs}
        self._readers: dict[Var, list[Equation]] = collections.defaultdict(list)
        for equation in graph.equations:
            for x in (operands := equation.operands):
                self._readers[x].append(equation)
            if self._steady.issuperset(operands):
                self._steady.update(equation.outputs)
        self._built: dict[Any, Graph] = {}

    def rewritten(self) -> Graph:
        names: dict[Var, Var] = {}

        def renamed(xs: Sequence[Any]) -> list[Any]:
            return [names.get(x, x) if type(x) is Var else x for x in xs]

        for equation in self._graph.equations:
            if equation.is_control:
                change_subgraphs(equation, lambda inner: rewrite_convolutions(inner, self._target))
            match = self._on_windows(equation) or self._into_image(equation)
            if match and (formula := self._formula(*match[:2])):
                (names[match[2]],) = self.splice(formula, renamed(match[1]), equation)
            elif names and not names.keys().isdisjoint(equation.operands):
                self.add(replace(equation, inputs=renamed(equation.inputs)))
            else:
                self.add(equation)
        if not names:
            return self._graph
        return self.graph(self._graph.inputs, renamed(self._graph.outputs)).pruned()

    def _formula(self, problem: Problem, operands: Sequence[Var]) -> Graph | None:
        dtype = operands[0].dtype
        method = next((x for x in _METHODS if x.pays(problem, self._target.lanes(dtype))), None)
        if method and (problem, dtype) not in self._built:
            formula = functools.partial(method.formula, problem)
            self._built[problem, dtype] = build(formula, operands)
        return self._built.get((problem, dtype))

    def _on_windows(self, product: Equation) -> Match | None:
        """A product of an image's windows with the weight, or with the features."""
        sliding = self._makers.get(product.inputs[0]) if _is_real(product) else None
        if sliding is None or sliding.primitive is not windows_p:
            return None
        image, window = sliding.inputs[0], sliding.params["window"]
        box, padding = tuple(map(range, image.shape[-len(window) :])), self._makers.get(image)
        if padding and (inside := _box(padding, embed_p, image.shape, window)):
            image, box = padding.inputs[0], inside
        for find, roles in ((FEATURES, (0, 1, 2)), (WEIGHT, (0, 2, 1))):
            if problem := self._problem(find, product, roles, window, box):
                return problem, (image, product.inputs[1]), product.outputs[0]
        return None

    def _into_image(self, adding: Equation) -> Match | None:
        """Windows that are added up. The sum is mostly cropped, to take its padding off.

        The formula then stands for the crop, but runs here, before the weight is updated.
        """
        product = self._makers.get(adding.inputs[0]) if adding.primitive is overlap_add_p else None
        if product is None or not _is_real(product):
            return None
        result, window = adding.outputs[0], adding.params["window"]
        box, readers = tuple(map(range, result.shape[-len(window) :])), self._readers[result]
        is_alone = len(readers) == 1 and result not in self._graph.outputs
        if is_alone and (inside := _box(readers[0], slice_p, result.shape, window)):
            result, box = readers[0].outputs[0], inside
        problem = self._problem(IMAGE, product, (2, 0, 1), window, box)
        return problem and (problem, product.inputs, result)

    def _problem(
        self, find: int, product: Equation, roles: Shape, window: Window, box: Box
    ) -> Problem | None:
        """If the product is a convolution, with windows, weight and features in these places."""
        arrays, rank = [(*product.inputs, *product.outputs)[i] for i in roles], len(window)
        windows, weight, features = (product.params["labels"][i] for i in roles)
        places, offsets = windows[-2 * rank : -rank], windows[-rank:]
        if not (weight.endswith(offsets) and features.endswith(places)):
            return None
        if set(places) & set(weight) or set(offsets) & set(features):
            return None
        shapes = arrays[0].shape, arrays[1].shape, arrays[2].shape
        is_ready = arrays[WEIGHT] in self._steady
        return Problem(find, (windows, weight, features), shapes, window, box, is_ready)


def _is_real(equation: Equation) -> bool:
    """Whether it is a product of floats of one dtype, none of them empty."""
    if equation.primitive is not contract_p:
        return False
    arrays = (*equation.inputs, *equation.outputs)
    return {x.dtype.char for x in arrays} in ({"f"}, {"d"}) and all(x.size for x in arrays)


def _box(equation: Equation, kind: Primitive, shape: Shape, window: Window) -> Box | None:
    """The spans of its index along the window's axes, if it takes all of the others."""
    if equation.primitive is not kind:
        return None
    index, lead = equation.params["index"], len(shape) - len(window)
    spans = tuple(x for x in index[lead:] if type(x) is range and x.step == 1 and x)
    is_box = len(index) == len(shape) and index[:lead] == tuple(map(range, shape[:lead]))
    return spans if is_box and len(spans) == len(window) else None
