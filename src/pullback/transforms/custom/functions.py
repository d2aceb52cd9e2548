"""`custom_jvp` and `custom_vjp`: a function whose derivative the user writes."""

import functools
import inspect
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar, NoReturn

import numpy as np

from pullback.core import tree
from pullback.core.capture import Capture
from pullback.core.dispatch import dispatched
from pullback.core.errors import CaptureError, GradientError, ShapeError
from pullback.core.ir import Graph, Var
from pullback.core.mode import mode
from pullback.core.tensor import Tensor, as_tensor, wrap
from pullback.ops.rules import zeros_of
from pullback.ops.shape.reshaping import broadcast_to
from pullback.transforms.bodies import is_array
from pullback.transforms.boundary import Boundary, handles, is_numeric
from pullback.transforms.custom.call import Tensors, custom_p, is_inexact
from pullback.transforms.custom.capturing import (
    RuleCapture,
    captured,
    closed_graph,
    outside_values,
    refuse_writes,
)
from pullback.transforms.custom.written import Written, WrittenInPython
from pullback.transforms.subgraphs import select, specs_of, split, spread
from pullback.transforms.walks import fit_gradient


class _Custom:
    """What the two share: the function, and which of its arguments the rule leaves alone."""

    is_forward: ClassVar[bool]

    def __init__(
        self,
        fun: Callable[..., Any],
        nondiff_argnums: Sequence[int] = (),
        nondiff_argnames: Sequence[str] = (),
    ) -> None:
        if not callable(fun):
            raise TypeError(f"{type(self).__name__} needs a function, not {type(fun).__name__}.")
        functools.update_wrapper(self, fun, updated=())
        self.fun, self.name = fun, getattr(fun, "__name__", type(fun).__name__)
        self.rules: tuple[Callable[..., Any], ...] = ()
        self._made_in = mode.capture and mode.capture.host
        names = list(inspect.signature(fun).parameters) if nondiff_argnames else []
        if unknown := [name for name in nondiff_argnames if name not in names]:
            raise ValueError(f"nondiff_argnames has {unknown[0]!r}, which {self.name} lacks.")
        self.nondiff_argnums = (*nondiff_argnums, *map(names.index, nondiff_argnames))

    @dispatched
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if mode.capture is not None and mode.capture.host is not self._made_in:
            mode.capture.watch(self)  # so that a new rule compiles anew
        with Boundary((args, kwargs)) as boundary:
            call = _Call(self, self._by_position(args, kwargs))
            results = handles(call.run())
        return boundary.export(tree.unflatten(call.structure, results))

    def _by_position(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """The rules take every argument by position, those left to their defaults too."""
        if not kwargs and not inspect.isfunction(inspect.unwrap(self.fun)):
            return args
        bound = inspect.signature(self.fun).bind(*args, **kwargs)
        bound.apply_defaults()
        if named := [name for name in kwargs if name in bound.kwargs]:
            raise TypeError(
                f"The rule of {self.name} takes arguments by position, and {named[0]!r} has none. "
                "Give it one, and list it in nondiff_argnums if it has no derivative."
            )
        return bound.args

    def derivative(self, call: "_Call", arrays: Tensors, seeds: Tensors) -> list[Tensor]:
        """The rule, from and to the seeds of the floating and complex arrays."""
        raise NotImplementedError


class custom_jvp(_Custom):
    """A function with a forward derivative of its own, from which all the others follow.

    Args:
        fun: A function of trees of arrays.
        nondiff_argnums: Positions of arguments with no derivative. The rule gets them first.
        nondiff_argnames: The same, by name.

    Example:
        >>> import pullback as pb
        >>> softplus = custom_jvp(lambda x: np.logaddexp(0, x))
        >>> softplus.defjvps(lambda t, out, x: t * (1 - np.exp(-out)))
        >>> pb.grad(softplus)(0.0)
        array(0.5)
    """

    is_forward = True

    def defjvp(self, jvp: Callable[..., Any]) -> Callable[..., Any]:
        """Sets the rule `jvp(*nondiff, primals, tangents) -> (result, its tangent)`."""
        self.rules = (jvp,)
        return jvp

    def defjvps(self, *jvps: Callable[..., Any] | None) -> None:
        """Sets a term `jvp(tangent, result, *primals)` for each argument, or None for zero."""
        if self.nondiff_argnums:
            raise TypeError("defjvps cannot be used with nondiff_argnums. Use defjvp.")

        def jvp(primals: Any, tangents: Any) -> tuple[Any, Any]:
            if len(jvps) != len(primals):
                raise TypeError(
                    f"{self.name} has {len(primals)} arguments, but defjvps was given "
                    f"{len(jvps)} rules. Give None for an argument that has no derivative."
                )
            out = self(*primals)
            terms = [rule(t, out, *primals) for rule, t in zip(jvps, tangents) if rule]
            return out, tree.tree_map(_total, *terms) if terms else None

        self.defjvp(jvp)

    def derivative(self, call: "_Call", arrays: Tensors, seeds: Tensors) -> list[Tensor]:
        others = [0.0 if is_numeric(x) else None for x in call.leaves]
        tangents = spread(_filled(seeds, arrays), call.is_operand, others)
        result = self.rules[0](
            *call.fixed, call.varied(arrays), tree.unflatten(call.input_structure, tangents)
        )
        tangent = call.second_of(result, "jvp rule", "its tangent")
        parts = _leaves_like(call.structure, tangent, f"The tangent from the rule of {self.name}")
        return [self._fitted(t, y) for t, y in zip(parts, call.results) if is_inexact(y)]

    def _fitted(self, tangent: Any, result: Any) -> Tensor:
        tangent = zeros_of(result) if tangent is None else as_tensor(tangent, result.dtype)
        if tangent.shape not in (result.shape, ()):
            raise ShapeError(
                f"The rule of {self.name} gave a tangent of shape {tangent.shape} for a result "
                f"of shape {result.shape}."
            )
        return broadcast_to(tangent, result.shape)


class custom_vjp(_Custom):
    """A function with a reverse derivative of its own. The arguments are `custom_jvp`'s.

    Example:
        >>> import pullback as pb
        >>> clipped = custom_vjp(lambda x: x)
        >>> clipped.defvjp(lambda x: (x, None), lambda _, g: (np.clip(g, -1, 1),))
        >>> pb.grad(lambda x: 5 * clipped(x))(2.0)
        array(1.)
    """

    is_forward = False

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """Sets the rule.

        Args:
            fwd: `(*args) -> (result, residuals)`.
            bwd: `(*nondiff, residuals, cotangent) -> a tuple` with a gradient, or None for zero,
                for each of the other arguments.
        """
        self.rules = (fwd, bwd)

    def derivative(self, call: "_Call", arrays: Tensors, seeds: Tensors) -> list[Tensor]:
        fwd, bwd = self.rules
        residuals = call.second_of(fwd(*call.arguments(arrays)), "fwd", "the residuals")
        cotangent = tree.unflatten(call.structure, _filled(seeds, call.results))
        gradients, count = bwd(*call.fixed, residuals, cotangent), len(call.varied(arrays))
        if not isinstance(gradients, tuple | list) or len(gradients) != count:
            raise TypeError(
                f"The bwd of {self.name} must return a tuple of {count}: a gradient or None for "
                "each argument that is not in nondiff_argnums."
            )
        parts = _leaves_like(call.input_structure, gradients, f"What the bwd of {self.name} gives")
        return [
            zeros_of(x) if g is None else fit_gradient(g, x, self.name, True)
            for g, x in zip(select(parts, call.is_operand), arrays)
            if is_inexact(x)
        ]


def _total(first: Any, *others: Any) -> Any:
    return sum(others, first)


def _filled(seeds: Tensors, likes: Sequence[Any]) -> list[Tensor]:
    """The seeds, with zeros for the arrays of integers among `likes`."""
    given = iter(handles(seeds))
    return [next(given) if is_inexact(x) else zeros_of(x) for x in likes]


def _leaves_like(structure: tree.Structure, value: Any, what: str) -> list[Any]:
    """`flatten_like`, where None stands for a whole subtree, and anything for an empty one."""
    if structure is None:
        return [value]
    kind, keys, parts = structure
    if value is None or not parts:
        return [leaf for part in parts for leaf in _leaves_like(part, None, what)]
    children = tree.flatten_like((kind, keys, (None,) * len(parts)), value, what)
    return [leaf for pair in zip(parts, children) for leaf in _leaves_like(*pair, what)]


def _key(x: Any) -> Hashable:
    is_plain = type(x) in (bool, int, float, complex, str) or isinstance(x, np.generic)
    return repr(x) if is_plain else id(x)


class _Call:
    """One call. Its operands are the arrays among the arguments that have a derivative."""

    structure: tree.Structure  # of the result
    results: Sequence[Any]  # the shapes and dtypes of its leaves

    def __init__(self, custom: _Custom, args: tuple[Any, ...]) -> None:
        if not all(0 <= i < len(args) for i in custom.nondiff_argnums):
            raise TypeError(
                f"{custom.name} has nondiff_argnums={custom.nondiff_argnums}, but the call has "
                f"{len(args)} arguments."
            )
        self.custom, self.name = custom, custom.name
        self.is_fixed = [i in custom.nondiff_argnums for i in range(len(args))]
        self.fixed = select(args, self.is_fixed)
        varied = tuple(select(args, [not flag for flag in self.is_fixed]))
        self.leaves, self.input_structure = tree.flatten(varied)
        self.is_operand = [is_array(x) for x in self.leaves]
        self.arrays = handles(select(self.leaves, self.is_operand))

    def varied(self, arrays: Tensors) -> tuple[Any, ...]:
        leaves = spread(handles(arrays), self.is_operand, self.leaves)
        return tree.unflatten(self.input_structure, leaves)

    def arguments(self, arrays: Tensors) -> list[Any]:
        fixed, varied = iter(self.fixed), iter(self.varied(arrays))
        return [next(fixed if flag else varied) for flag in self.is_fixed]

    def value(self, *arrays: Tensor) -> list[Tensor]:
        leaves, self.structure = tree.flatten(self.custom.fun(*self.arguments(arrays)))
        results = [as_tensor(y) for y in leaves]
        self.results = specs_of(results)
        return results

    def derivative(self, *inputs: Tensor) -> list[Tensor]:
        if not self.custom.rules:
            how = "defjvp" if self.custom.is_forward else "defvjp"
            raise GradientError(f"{self.name} has no rule yet. Give it one with {self.name}.{how}.")
        return self.custom.derivative(self, *split(inputs, len(self.arrays)))

    def second_of(self, pair: Any, who: str, what: str) -> Any:
        """What a rule returns beside the function's result."""
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(f"The {who} of {self.name} must return a pair: the result and {what}.")
        leaves = tree.flatten_like(
            self.structure, pair[0], f"The result of the {who} of {self.name}"
        )
        for leaf, y in zip(leaves, self.results):
            if (shape := as_tensor(leaf).shape) != y.shape:
                raise ShapeError(
                    f"The {who} of {self.name} gives a result of shape {shape}, but the function "
                    f"itself one of shape {y.shape}."
                )
        return pair[1]

    def run(self) -> Tensors:
        if not mode.grad:
            return self.value(*self.arrays)
        try:
            body = captured(self.value, self.arrays, self.arrays)
        except CaptureError:
            if mode.capture is not None:
                raise
        else:
            return self._with_graph(body)
        return self._in_python()

    def _with_graph(self, body: Capture) -> Tensors:
        refuse_writes(self.name, body)
        others = select(self.leaves, [not flag for flag in self.is_operand])
        fixed, layout = tree.flatten(self.fixed)
        structures = self.input_structure, layout, *self.is_operand
        key = self.custom, structures, *specs_of(self.arrays), *map(_key, fixed + others)
        seeds = filter(is_inexact, self.arrays if self.custom.is_forward else self.results)
        code = self.custom.rules and getattr(self.custom.rules[0], "__code__", self.custom.rules[0])
        if getattr(code, "co_filename", None) == __file__:  # all that `defjvps` makes share theirs
            code = getattr(self.custom.fun, "__code__", self.custom.fun)
        rule = RuleCapture(self.name, self.derivative, [*self.arrays, *seeds], code, key)
        outside, failure = outside_values(body), None
        source = functools.partial(_fail, GradientError("It needed no gradient when it ran."))
        try:
            if mode.capture is not None or any(getattr(x, "_node", None) for x in self.arrays):
                outside, source = rule.begin(body)
        except Exception as error:  # it is no fault unless the derivative is asked for
            source, failure = functools.partial(_fail, error), error
        graph = closed_graph(body, outside)
        fields = self.name, self.custom.is_forward, source, _read(graph)[: len(outside)], key
        needs_numbers = isinstance(failure, CaptureError) and mode.capture is None
        written = WrittenInPython(*fields, self.derivative) if needs_numbers else Written(*fields)
        return custom_p(*map(as_tensor, outside), *self.arrays, body=graph, rule=written)

    def _in_python(self) -> Tensors:
        """An eager call whose function needs the numbers. Any history is from a closure."""
        results = self.value(*[wrap(x._value) for x in self.arrays])
        inputs = [Var(x.shape, x.dtype) for x in (*results, *self.arrays)]
        source = functools.partial(
            _fail, CaptureError(f"{self.name} needs its arguments' numbers.")
        )
        unruled = [True] * len(results)
        rule = WrittenInPython(
            self.name, self.custom.is_forward, source, unruled, self, self.derivative
        )
        return custom_p(
            *results, *self.arrays, body=Graph(inputs, outputs=inputs[: len(results)]), rule=rule
        )


def _read(graph: Graph) -> list[bool]:
    """Which inputs the graph reads, other than to stop their gradient."""
    steps = (eq for eq in graph.equations if eq.primitive.name != "stop_gradient")
    read = {*graph.outputs, *(x for equation in steps for x in equation.operands)}
    return [x in read for x in graph.inputs]


def _fail(error: Exception) -> NoReturn:
    raise error
