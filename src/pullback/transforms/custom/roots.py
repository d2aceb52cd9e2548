"""`custom_root`: a solution that is differentiated through its equation, and not its solver.

If `f(x, p) = 0` then `J dx = -df`, where `J` is the derivative of `f` in `x` and `df` its change
with `p`. That linear system is differentiated through its own equation in turn, so no order of
derivative looks inside a solver.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pullback.core import tree
from pullback.core.capture import Capture
from pullback.core.dispatch import dispatched
from pullback.core.errors import GradientError, ShapeError
from pullback.core.ir import Graph, Var
from pullback.core.mode import mode, no_grad
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.elementwise.identity import stop_gradient
from pullback.ops.rules import or_zeros, zeros_of
from pullback.transforms.boundary import Boundary, handles, map_tensors
from pullback.transforms.custom.call import Rule, Seeds, Tensors, custom_p, for_batch, is_inexact
from pullback.transforms.custom.capturing import (
    captured,
    closed_graph,
    outside_values,
    refuse_writes,
)
from pullback.transforms.custom.linearity import nonlinearity
from pullback.transforms.subgraphs import (
    Flags,
    jvp_graph,
    linearized,
    linearized_graph,
    present,
    select,
    split,
    spread,
    vjp_graph,
)
from pullback.transforms.tracing import build, replay

Lazy = Callable[[], Graph]


@dataclass(eq=False, repr=False)
class Inverse(Rule):
    """The rule of `u = solve(*point, *y)`, where `apply(*point, *u) = y` is linear in `u`.

    Each attribute gives a graph. The last two are the adjoints of the first two.
    """

    apply: Lazy
    solve: Lazy
    apply_adjoint: Lazy
    solve_adjoint: Lazy
    name = "a linear solve"

    def __call__(self, point: Tensors, y: Tensors) -> list[Tensor]:
        return custom_p(*point, *y, body=self.solve(), rule=self)

    @functools.cached_property
    def adjoint(self) -> "Inverse":
        return Inverse(self.apply_adjoint, self.solve_adjoint, self.apply, self.solve)

    def push(self, args: Tensors, out: Tensors, tangents: Seeds) -> Seeds:
        count = len(args) - len(out)
        drifts = _change(self.apply(), [*args[:count], *out], tangents[:count])
        y = [-d if t is None else t - d for t, d in zip(tangents[count:], drifts)]
        return self(args[:count], y)

    def pull(self, args: Tensors, out: Tensors, cotangents: Seeds, needs: Flags) -> Seeds:
        count = len(args) - len(out)
        v = self.adjoint(args[:count], [*map(or_zeros, cotangents, out)])
        return [*_blame(self.apply(), [*args[:count], *out], v, needs[:count]), *v]

    def together(self, flags: Flags) -> list[bool]:
        count = len(self.solve().outputs)
        return [*flags[:-count], *[True] * count]

    def batched(self, flags: Flags, size: int) -> "Inverse":
        point = flags[: len(flags) - len(self.solve().outputs)]
        return self.for_batch(point, size)

    def for_batch(self, point: Flags, size: int) -> "Inverse":
        """With a batch axis on the flagged operands, and on all the arrays after them."""
        graphs = self.apply, self.solve, self.apply_adjoint, self.solve_adjoint
        return Inverse(*(_lazy_batch(graph, point, size) for graph in graphs))


def _lazy_batch(graph: Lazy, flags: Flags, size: int) -> Lazy:
    return functools.cache(lambda: for_batch(graph(), flags, size))


def _change(graph: Graph, inputs: Tensors, tangents: Seeds) -> list[Tensor]:
    """How the graph's outputs change with its first inputs."""
    if not any(seeded := present(tangents)):
        return [zeros_of(y) for y in graph.outputs]
    active = seeded + [False] * (len(inputs) - len(seeded))
    return linearized_graph(graph, inputs, active).push(select(tangents, seeded))


def _blame(graph: Graph, inputs: Tensors, cotangents: Tensors, needs: Flags) -> Seeds:
    """Minus the cotangents of the graph's first inputs."""
    if not any(needs):
        return [None] * len(needs)
    active = [*needs, *[False] * (len(inputs) - len(needs))]
    return spread(linearized_graph(graph, inputs, active).pull([-g for g in cotangents]), needs)


@dataclass(eq=False, repr=False)
class Root(Rule):
    """The rule of a call whose results `x` satisfy `residual(*operands, *x) = 0`.

    The last operands are `x` as it was found. `inverse` solves with the derivative in `x`, at the
    point `(*operands, *x)`.
    """

    residual: Lazy
    inverse: Inverse
    name = "custom_root"

    @property
    def guesses(self) -> int:  # pyright: ignore[reportIncompatibleVariableOverride]
        return len(self.residual().outputs)

    def push(self, args: Tensors, out: Tensors, tangents: Seeds) -> Seeds:
        point = [*args, *out]
        return self.inverse(point, [-d for d in _change(self.residual(), point, tangents)])

    def pull(self, args: Tensors, out: Tensors, cotangents: Seeds, needs: Flags) -> Seeds:
        v = self.inverse.adjoint([*args, *out], [*map(or_zeros, cotangents, out)])
        return _blame(self.residual(), [*args, *out], v, needs)

    def batched(self, flags: Flags, size: int) -> Rule:
        return Root(_lazy_batch(self.residual, flags, size), self.inverse.for_batch(flags, size))


def slope_graph(residual: Graph) -> Graph:
    """From the residual's inputs and a change `u` of the unknowns, which are the last, to `J u`."""
    count = len(residual.outputs)
    both = jvp_graph(residual, _last(count, residual), [True] * count)
    return both.pruned(both.outputs[count:], effects=False)


def adjoint_graph(residual: Graph) -> Graph:
    """The same for the adjoint of `J`."""
    count = len(residual.outputs)
    return vjp_graph(residual, [True] * count, _last(count, residual))


def _last(count: int, graph: Graph) -> list[bool]:
    return [i >= len(graph.inputs) - count for i in range(len(graph.inputs))]


def transposed(solve: Graph) -> Graph:
    """The adjoint of a graph that is linear in its last inputs, one for each output."""
    count = len(solve.inputs) - len(solve.outputs)

    def adjoint(*inputs: Tensor) -> list[Tensor]:
        point, y = split(inputs, count)
        zeros = [zeros_of(x) for x in y]
        return linearized(lambda *u: replay(solve, [*point, *u]), zeros, [True] * len(y)).pull(y)

    return build(adjoint, solve.inputs).pruned(effects=False)


def implicit_rule(residual: Graph, solve: Lazy, solve_adjoint: Lazy) -> Root:
    """The rule for a root of `residual`, given graphs from `(*operands, *x, *y)` that solve."""
    inverse = Inverse(
        functools.cache(lambda: slope_graph(residual)),
        functools.cache(solve),
        functools.cache(lambda: adjoint_graph(residual)),
        functools.cache(solve_adjoint),
    )
    return Root(lambda: residual, inverse)


@dispatched
def custom_root(
    f: Callable[[Any], Any],
    initial_guess: Any,
    solve: Callable[..., Any],
    tangent_solve: Callable[..., Any],
    has_aux: bool = False,
) -> Any:
    """The root that `solve` finds, with derivatives in all that `f` closes over.

    Args:
        f: From a tree like `initial_guess` to another like it, which is zero at the root.
        initial_guess: Where the search starts. The root's derivative in it is zero.
        solve: `(f, initial_guess) -> root`. It is never differentiated, and it is trusted.
        tangent_solve: `(g, y) -> x` such that `g(x) == y`, for a linear function `g`.
        has_aux: `solve` returns `(root, aux)`, and so does this. `aux` has no derivative.

    Example:
        >>> import pullback as pb
        >>> def sqrt(a):
        ...     heron = lambda f, x: pb.fori_loop(0, 20, lambda _, x: x - f(x) / (2 * x), x)
        ...     return custom_root(lambda x: x * x - a, 1.0, heron, lambda g, y: y / g(1.0))
        >>> pb.grad(sqrt)(4.0)
        array(0.25)
    """
    with Boundary(initial_guess) as boundary:
        search = _Search(f, initial_guess, has_aux)
        root, aux = search.solution(solve)
        if mode.grad:
            root = search.with_derivative(root, tangent_solve)
        root = tree.unflatten(search.structure, handles(root))
    return boundary.export((root, aux) if has_aux else root)


class _Search:
    """One call of `custom_root`."""

    def __init__(self, f: Callable[[Any], Any], guess: Any, has_aux: bool) -> None:
        self.f, self.has_aux = f, has_aux
        self.guess, self.structure = tree.flatten(guess)
        self.shapes = [as_tensor(x).shape for x in self.guess]

    def _leaves(self, value: Any, what: str, likes: Sequence[Any] = ()) -> list[Tensor]:
        """The leaves of a tree like the guess, in the dtypes of `likes`."""
        leaves = [as_tensor(x) for x in tree.flatten_like(self.structure, value, what)]
        for leaf, shape in zip(leaves, self.shapes):
            if leaf.shape != shape:
                raise ShapeError(f"{what} has shape {leaf.shape} where the guess has {shape}.")
        return [as_tensor(x, like.dtype) for x, like in zip(leaves, likes)] if likes else leaves

    def solution(self, solve: Callable[..., Any]) -> tuple[list[Tensor], Any]:
        guess = [x if is_inexact(x) else as_tensor(x, float) for x in handles(self.guess)]
        with no_grad():
            found = solve(self.f, tree.unflatten(self.structure, map(stop_gradient, guess)))
        if self.has_aux and not (isinstance(found, tuple | list) and len(found) == 2):
            raise TypeError("With has_aux=True, solve must return a pair (root, aux).")
        root, aux = found if self.has_aux else (found, None)
        root = self._leaves(root, "The root that solve returns")
        root = [stop_gradient(x if is_inexact(x) else as_tensor(x, float)) for x in root]
        return root, map_tensors(stop_gradient, aux)

    def _residual(self, *x: Tensor) -> list[Tensor]:
        return self._leaves(self.f(tree.unflatten(self.structure, x)), "The result of f", x)

    def with_derivative(
        self, root: list[Tensor], tangent_solve: Callable[..., Any]
    ) -> list[Tensor]:
        equation, count = captured(self._residual, root, root), len(root)
        refuse_writes("The function given to custom_root", equation)
        own = outside_values(equation)
        if mode.capture is None and not any(getattr(x, "_node", None) for x in own):
            return root
        inner, calls = closed_graph(equation, own), []

        def solver(linear: Graph) -> Capture:
            def solved(*inputs: Tensor) -> list[Tensor]:
                x, y = split(inputs, count)

                def g(u: Any) -> Any:
                    calls.append(linear)
                    u = self._leaves(u, "What tangent_solve passes to g", x)
                    return tree.unflatten(self.structure, handles(replay(linear, [*own, *x, *u])))

                found = tangent_solve(g, tree.unflatten(self.structure, y))
                return self._leaves(found, "The result of tangent_solve", x)

            return captured(solved, root + root)

        captures = [solver(slope_graph(inner))]
        graph = captures[0].graph
        flaw = nonlinearity(graph, [count <= i < 2 * count for i in range(len(graph.inputs))])
        if flaw and calls:  # an iterative solver cannot be transposed, but it can be given J'
            captures.append(solver(adjoint_graph(inner)))
        refuse_writes("The tangent_solve of custom_root", *captures)
        outside = outside_values(*captures, first=own)
        operands = [*map(as_tensor, outside), *root]
        solves = [_beside_guess(closed_graph(capture, outside), count) for capture in captures]

        def solve_adjoint() -> Graph:
            if flaw and not calls:
                raise GradientError(
                    "Reverse mode needs a tangent_solve that uses g, or else one that is linear "
                    f"in its right sides, but this one {flaw}."
                )
            return solves[1] if flaw else transposed(solves[0])

        residual = build(lambda *xs: replay(inner, xs[: len(own)] + xs[-count:]), operands + root)
        rule = implicit_rule(residual, lambda: solves[0], solve_adjoint)
        return custom_p(*operands, body=build(lambda *xs: xs[-count:], operands), rule=rule)


def _beside_guess(solve: Graph, count: int) -> Graph:
    """The graph with unused inputs for the root as it was found, which is an operand too."""
    consts, x, y = split(solve.inputs, len(solve.inputs) - 2 * count, count)
    return replace(solve, inputs=[*consts, *(Var(v.shape, v.dtype) for v in x), *x, *y])
