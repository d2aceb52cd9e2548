"""`Function`: an op whose value and derivative the user writes.

Both halves are primitives that call the user's code each time they run, and neither is captured.
So `backward` always sees the `ctx` of a `forward` on the same numbers, whatever that holds.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from pullback.core import tree
from pullback.core.capture import same_bits
from pullback.core.dispatch import dispatched
from pullback.core.errors import CaptureError, GradientError, Line, user_line
from pullback.core.halves import kind_of
from pullback.core.ir import Spec
from pullback.core.live import LiveFloat
from pullback.core.mode import suspended
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor, as_tensor, wrap
from pullback.ops.rules import or_zeros
from pullback.transforms.bodies import is_array
from pullback.transforms.opaque import Opaque, opaque_p
from pullback.transforms.real_values import real_value
from pullback.transforms.subgraphs import Flags, select, specs_of, split, spread
from pullback.transforms.walks import downstream, fit_gradient, history


class Context:
    """What `forward` hands to `backward`. Any attribute may be set on it.

    Attributes:
        saved_tensors: What was given to `save_for_backward`.
        needs_input_grad: For each positional argument, whether its gradient may be asked for.
    """

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.saved_tensors: tuple[Any, ...] = ()
        self.needs_input_grad = needs_input_grad

    def save_for_backward(self, *values: Any) -> None:
        """Keeps these values for `backward`, which finds them in `saved_tensors`."""
        self.saved_tensors = values


class Function:
    """The base class of an op with a derivative of its own. Call it with `apply`.

    Example:
        >>> class Exp(Function):
        ...     @staticmethod
        ...     def forward(ctx, x):
        ...         y = np.exp(x)
        ...         ctx.save_for_backward(y)
        ...         return y
        ...
        ...     @staticmethod
        ...     def backward(ctx, grad):
        ...         (y,) = ctx.saved_tensors
        ...         return grad * y
        >>> Exp.apply(np.zeros(2)).tolist()
        [1.0, 1.0]
    """

    @staticmethod
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        """The result, one array or a tuple of them, from ndarrays. It must be pure."""
        raise NotImplementedError("A Function needs a static method forward(ctx, ...).")

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        """A gradient or None for each positional argument, from a tensor for each result."""
        raise GradientError("This Function has no static method backward(ctx, grad).")

    @staticmethod
    def outputs_like(*args: Any, **kwargs: Any) -> Any:
        """Optional: arrays with the shapes and dtypes that `forward` returns, arranged alike.

        It gets the arguments of `forward`, with zeros in each array. Without it, `jit`, `vmap`
        and `scan` run `forward` once more to find the shapes.
        """
        return NotImplemented

    @classmethod
    @dispatched
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Runs `forward` on the arguments' numbers, and returns tensors with a history."""
        call = _Call(cls, args, kwargs)
        operands = select(tree.flatten((args, kwargs))[0], call.is_operand)
        outputs = function_p(*operands, function=cls, call=call)
        return tree.unflatten(call.output_structure, outputs)


@dataclass
class _Saved:
    """An array in a `ctx`: a position among the inputs and outputs, or else its numbers."""

    position: Any
    value: np.ndarray | None = None


@dataclass
class _Run:
    inputs: list[np.ndarray]
    outputs: list[np.ndarray]
    fields: list[Any]  # the leaves of the attributes of `ctx`
    structure: tree.Structure


class _Call:
    """One use of `apply`: the arguments that are not arrays, and the latest run of `forward`."""

    declared_at: Line | None = None  # the line of this use, if `outputs_like` gave its specs

    def __init__(self, function: type[Function], args: Any, kwargs: Any) -> None:
        leaves, self.structure = tree.flatten((args, kwargs))
        self.function, self.name = function, function.__name__
        self.is_operand = [is_array(x) or type(x) is LiveFloat for x in leaves]
        self.others = [None if flag else x for x, flag in zip(leaves, self.is_operand)]
        operands = select(leaves, self.is_operand)
        self.floats = {i: x.value for i, x in enumerate(operands) if type(x) is LiveFloat}
        self.output_structure: tree.Structure = None
        self.specs: list[Spec] | None = None
        self.latest: _Run | None = None

    def __repr__(self) -> str:
        return self.name

    @property
    def plain_arguments(self) -> list[Any]:
        return self.others

    def _arguments(self, operands: Sequence[Any]) -> tuple[Any, Any]:
        return tree.unflatten(self.structure, spread(operands, self.is_operand, self.others))

    def _by_argument(self, needs: Flags) -> tuple[bool, ...]:
        args, _ = tree.unflatten(self.structure, spread(needs, self.is_operand))
        return tuple(any(tree.flatten(arg)[0]) for arg in args)

    def forward(self, arrays: Sequence[np.ndarray]) -> _Run:
        """Runs on copies, since the user's code may write to its arrays or keep them."""
        inputs = [np.array(x) for x in arrays]
        given = [x.item() if i in self.floats else x.copy() for i, x in enumerate(inputs)]
        ctx = Context(self._by_argument([is_array(x) and kind_of(x.dtype) in "fc" for x in given]))
        args, kwargs = self._arguments(given)
        with suspended(grad=False):
            results, structure = tree.flatten(self.function.forward(ctx, *args, **kwargs))
            outputs = [np.array(as_tensor(y).numpy()) for y in results]
            if not outputs:
                raise TypeError(f"{self.name}.forward must return an array or a tuple of them.")
            known = list(zip(given + results, inputs + outputs))
            fields, layout = tree.flatten(vars(ctx))
            fields = [self._saved(x, known) for x in fields]
        if self.specs is None:
            self.specs, self.output_structure = specs_of(outputs), structure
        elif self.declared_at and specs_of(outputs) != self.specs:
            raise CaptureError(
                f"{self.name}.forward, used at {self.declared_at}, returns {_described(outputs)}, "
                f"but {self.name}.outputs_like declares {_described(self.specs)}. Make them agree."
            )
        elif specs_of(outputs) != self.specs:
            raise CaptureError(
                f"{self.name}.forward now returns {_described(outputs)}, but it was captured with "
                f"{_described(self.specs)}. Its shapes and dtypes cannot depend on the numbers."
            )
        self.latest = run = _Run(inputs, outputs, fields, layout)
        return run

    def _saved(self, x: Any, known: list[tuple[Any, np.ndarray]]) -> Any:
        if any(x is other for other in self.others):
            return x
        if type(x) is float:  # a solver's result, such as `brentq`'s, is an output like any other
            outputs = range(sum(self.is_operand), len(known))
            return next((_Saved(i) for i in outputs if known[i][0] is x), x)
        if not isinstance(x, Tensor | np.ndarray | np.generic) or kind_of(x.dtype) not in "biufc":
            return x
        for position, (handed, original) in enumerate(known):
            if x is handed and same_bits(np.asarray(x), original):
                return _Saved(position)
        return _Saved(None, np.array(x))

    def find_specs(self, operands: Sequence[Any]) -> list[Spec]:
        if self.specs is None:
            self._ask_for_specs(operands)
        if self.specs is None:
            self._run_for_specs(operands)
        assert self.specs is not None
        return self.specs

    def _ask_for_specs(self, operands: Sequence[Any]) -> None:
        zeros = [np.broadcast_to(np.zeros((), x.dtype), x.shape) for x in operands]
        args, kwargs = self._arguments([self.floats.get(i, x) for i, x in enumerate(zeros)])
        with suspended(grad=False), np.errstate(all="ignore"):
            declared = self.function.outputs_like(*args, **kwargs)
        if declared is NotImplemented:
            return
        likes, structure = tree.flatten(declared)
        if not likes or not all(is_array(x) or isinstance(x, np.generic | float) for x in likes):
            raise TypeError(
                f"{self.name}.outputs_like, used at {user_line()}, returned {declared!r}. Return "
                "an array for each result of forward, such as np.empty(shape, dtype)."
            )
        self.specs = specs_of([x if is_array(x) else np.asarray(x) for x in likes])
        self.output_structure, self.declared_at = structure, user_line()

    def _run_for_specs(self, operands: Sequence[Any]) -> None:
        failure = None
        real = [real_value(x) for x in operands]
        for examples in _examples(operands, real):
            examples = [np.array(self.floats.get(i, x)) for i, x in enumerate(examples)]
            try:
                with np.errstate(all="ignore"):
                    self.forward(examples)
            except Exception as error:
                failure = failure or error
            else:
                return
        first = "this call's numbers, then on " if any(x is not None for x in real) else ""
        raise CaptureError(
            f"{self.name}.forward, used at {user_line()}, was run on {first}example values to "
            f"find its shapes, and raised {failure!r}. If it is not meant to run on those, declare "
            "the shapes in a static method outputs_like(*args), which takes the arguments of "
            "forward and returns arrays like its results, such as np.empty(x.shape)."
        ) from failure

    def backward(self, needs: Flags, *tensors: Tensor) -> list[Tensor | None]:
        """The needed gradients, from the inputs, the outputs and the outputs' cotangents."""
        inputs, outputs, grads = split(tensors, len(needs), (len(tensors) - len(needs)) // 2)
        arrays, run = [x.numpy() for x in inputs], self.latest
        if run is None or not all(map(same_bits, arrays, run.inputs)):
            run = self.forward(arrays)

        def pull(grads: Sequence[Tensor]) -> list[Tensor | None]:
            ctx = Context(())
            fields = [self._restored(x, inputs, outputs) for x in run.fields]
            vars(ctx).update(tree.unflatten(run.structure, fields))
            ctx.needs_input_grad = self._by_argument(needs)
            own = [wrap(g._value, g._node) for g in grads]
            return self._matched(self.function.backward(ctx, *own), inputs, needs)

        gradients = pull(grads)
        sources = [g._node for g in grads if g._node is not None]
        if sources:
            self._refuse_lost_history(gradients, sources, lambda: pull(_generic(grads)))
        return gradients

    def _restored(self, x: Any, inputs: list[Tensor], outputs: list[Tensor]) -> Any:
        if type(x) is not _Saved:
            return x
        if x.position is None:
            return _untracked_p(wrap(x.value), *inputs, name=self.name)
        known = (inputs + outputs)[x.position]
        return wrap(known._value, known._node)

    def _matched(self, result: Any, inputs: list[Tensor], needs: Flags) -> list[Tensor | None]:
        """What `backward` returned, as a fitting gradient or None for each needed operand."""
        args, kwargs = self._arguments([_Saved(i) for i in range(len(inputs))])
        if any(type(x) is _Saved and needs[x.position] for x in tree.flatten(kwargs)[0]):
            raise GradientError(
                f"A keyword argument of {self.name}.apply needs a gradient, and backward gives "
                "those of positional arguments only. Pass it by position, or detach it."
            )
        several = type(result) is tuple or (type(result) is list and len(args) > 1)
        given = list(result) if several else [result]
        while len(given) > len(args) and given[-1] is None:
            given.pop()
        missing = tree.flatten(args[len(given) :])[0]
        if len(given) > len(args) or any(type(x) is _Saved and needs[x.position] for x in missing):
            raise GradientError(
                f"{self.name}.backward returned {len(given)} gradients for {len(args)} arguments. "
                "Return one for each, with None where there is none."
            )
        gradients: list[Tensor | None] = [None] * len(inputs)
        for arg, gradient in zip(args, given):
            slots, structure = tree.flatten(arg)
            if gradient is None or not any(type(x) is _Saved for x in slots):
                continue
            for slot, part in zip(slots, tree.flatten_like(structure, gradient, "A gradient")):
                if type(slot) is _Saved and needs[i := slot.position] and part is not None:
                    gradients[i] = fit_gradient(part, inputs[i], self.name, True)
        return select(gradients, needs)

    def _refuse_lost_history(
        self, gradients: list[Tensor | None], sources: list[Any], retry: Callable[[], list[Any]]
    ) -> None:
        """A gradient that has no history back to the cotangents must be zero whatever they are."""
        oldest = min(node.order for node in sources)
        roots = [g._node for g in gradients if g is not None]
        linked = set(downstream(history(roots, oldest), sources))
        lost = [g is not None and g._node not in linked for g in gradients]
        if any(lost) and any(g is not None and g.numpy().any() for g in select(retry(), lost)):
            raise GradientError(
                f"{self.name}.backward takes its gradient out of the tensor, so it gives first "
                "derivatives in reverse mode only. Write it with ops on tensors, or with another "
                "Function."
            )


def _described(values: Sequence[Any]) -> str:
    return ", ".join(f"{x.dtype} {x.shape}" for x in values)


def _ramp(x: Any) -> np.ndarray:
    return np.linspace(0.2, 0.8, x.size).reshape(x.shape).astype(x.dtype)


def _generic(grads: Sequence[Tensor]) -> list[Tensor]:
    """Unremarkable numbers for the cotangents that are differentiated, and zeros for the rest."""
    return [wrap(_ramp(g) if g._node else np.zeros(g.shape, g.dtype)) for g in grads]


def _examples(operands: Sequence[Any], real: list[Any]) -> Iterator[list[np.ndarray]]:
    """Operands to try: the `real` ones that are known, with the rest made up; then all made up."""
    if all(x is not None for x in real):
        yield real
    elif any(x is not None for x in real):
        for made_up in _made_up(operands):
            yield [y if x is None else x for x, y in zip(real, made_up)]
    yield from _made_up(operands)


def _made_up(operands: Sequence[Any]) -> Iterator[list[np.ndarray]]:
    """Values that most code accepts: rising, within (0, 1), and positive definite if square."""

    def benign(x: Any) -> np.ndarray:
        if kind_of(x.dtype) not in "fc":
            return np.ones(x.shape, x.dtype)
        if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
            return _ramp(x)
        return np.broadcast_to(0.25 + 0.5 * np.eye(x.shape[-1]), x.shape).astype(x.dtype)

    yield [benign(x) for x in operands]
    yield [benign(x) if kind_of(x.dtype) in "fc" else np.zeros(x.shape, x.dtype) for x in operands]
    yield [np.ones(x.shape, x.dtype) for x in operands]
    yield [np.zeros(x.shape, x.dtype) for x in operands]


def _refuse_untracked(*_: Any, name: str) -> NoReturn:
    raise GradientError(
        f"{name}.backward uses a saved array that is neither an input nor an output of forward, "
        "so it cannot be differentiated again. Save the inputs, and compute that array in backward."
    )


# Its first operand, which depends on the others in a way that nobody recorded.
_untracked_p = Primitive(
    "function_saved",
    lambda value, *inputs, name: value,
    vjp=_refuse_untracked,
    jvp=_refuse_untracked,
)


def _vjp(g: Any, out: Any, args: Any, needs: Any, function: Any, call: _Call) -> list[Any]:
    operands, needs = [*args, *out, *map(or_zeros, g, out)], tuple(needs)
    if isinstance(args[0], Tensor):
        rule = Opaque(
            call.name, lambda *xs: call.backward(needs, *xs), specs_of(select(args, needs))
        )
        return spread(opaque_p(*operands, rule=rule), needs)
    tensors = [x if isinstance(x, Tensor) else wrap(np.asarray(x)) for x in operands]
    return spread(call.backward(needs, *tensors), needs)


function_p = Primitive(
    "function",
    lambda *arrays, function, call: call.forward(arrays).outputs,
    spec=lambda *operands, function, call: call.find_specs(operands),
    vjp=_vjp,
    multiple=True,
)
