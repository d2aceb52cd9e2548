"""`Function`, whose `forward` and `backward` both get tensors.

`forward` runs as ordinary ops with no history, so it compiles. One primitive then passes its
results on and takes `backward` for its derivative. Whatever `backward` needs is among that
primitive's operands, so the rule still holds when a captured graph is replayed.
"""

import copy
import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pullback import ops
from pullback.core import tree
from pullback.core.errors import GradientError
from pullback.core.ir import Var
from pullback.core.live import LiveFloat
from pullback.core.mode import mode, no_grad
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor, as_tensor, value_of, wrap
from pullback.ops.rules import or_zeros
from pullback.ops.shape.reshaping import with_batch_axis
from pullback.torch._spelling import absent, unsupported
from pullback.torch._tensor import dialect, fresh
from pullback.transforms.vmap import vmap
from pullback.transforms.walks import fit_gradient

__all__ = ["Function", "FunctionCtx", "once_differentiable"]

__getattr__ = absent(__name__)

_SAVED = ("saved_tensors", "_for_jvp")


class FunctionCtx:
    """What `forward` hands to `backward`. Any attribute may be set on it."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self.saved_tensors: tuple[Any, ...] = ()
        self._for_jvp: tuple[Any, ...] = ()
        self._dirty: tuple[Any, ...] = ()
        self._constant: tuple[Any, ...] = ()
        self._materializes = True

    @property
    def saved_variables(self) -> tuple[Any, ...]:
        """The older name of `saved_tensors`."""
        return self.saved_tensors

    def save_for_backward(self, *tensors: Any) -> None:
        """Keeps these for `backward`, which finds them in `saved_tensors`."""
        self.saved_tensors = tensors

    def save_for_forward(self, *tensors: Any) -> None:
        """Keeps these for `jvp`, which finds them in `saved_tensors`."""
        self._for_jvp = tensors

    def mark_dirty(self, *tensors: Any) -> None:
        """Says that `forward` has changed these inputs in place, and returns them."""
        self._dirty = tensors

    def mark_non_differentiable(self, *tensors: Any) -> None:
        """Says that these outputs have no gradient."""
        self._constant = tensors

    def set_materialize_grads(self, value: bool) -> None:
        """With False, `backward` gets None and not zeros for an output that was not used."""
        self._materializes = value


class Function:
    """The base class of an op with a derivative of its own. Call it with `apply`."""

    generate_vmap_rule = False  # `vmap` works either way

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """The result. The first argument is `ctx`, unless there is a `setup_context`."""
        raise NotImplementedError("A Function needs a static method forward(ctx, ...).")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        """Optional: fills `ctx` after `forward`."""

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        """A gradient or None for each input, from one for each output."""
        raise NotImplementedError("This Function has no static method backward(ctx, grad).")

    vjp = backward

    @staticmethod
    def jvp(ctx: Any, *grad_inputs: Any) -> Any:
        """Optional, for forward mode: the tangent of each output, from one for each input."""
        raise NotImplementedError("Forward mode needs a static method jvp(ctx, ...) here.")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Runs `forward`, and returns its results with `backward` as their history."""
        has_context = cls.setup_context is Function.setup_context
        if kwargs or not has_context:
            bound = inspect.signature(cls.forward).bind(*[None] * has_context, *args, **kwargs)
            bound.apply_defaults()
            args, kwargs = bound.args[has_context:], bound.kwargs
        if any(isinstance(x, Tensor) and x.requires_grad for x in kwargs.values()):
            unsupported(f"A gradient for a keyword-only argument of {cls.__name__}.forward")
        args = tuple(dialect(x) if isinstance(x, Tensor) else x for x in args)
        ctx = FunctionCtx(tuple(isinstance(x, Tensor) and x.requires_grad for x in args))
        with no_grad():
            if has_context:
                result = cls.forward(ctx, *args, **kwargs)
            else:
                result = cls.forward(*args, **kwargs)
                cls.setup_context(ctx, (*args, *kwargs.values()), result)
        results = result if isinstance(result, tuple) else (result,)
        outputs = [ops.stop_gradient(y) for y in results if isinstance(y, Tensor)]
        if not outputs:
            return result
        inputs = [x for x in args if isinstance(x, Tensor)]
        dirty, constant = ctx._dirty, ctx._constant
        rule = _Rule(cls, ctx, args, results)
        linked = iter(_function_p(*outputs, *inputs, *rule.take_kept(), rule=rule))

        def finished(y: Tensor) -> Tensor:
            new = fresh(next(linked))
            if any(y is x for x in constant):
                return fresh(ops.stop_gradient(y))
            if not any(y is x for x in dirty):
                return new
            y[...] = new
            return y

        results = tuple(finished(y) if isinstance(y, Tensor) else y for y in results)
        return results if isinstance(result, tuple) else results[0]


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a `backward` that cannot be differentiated, so that trying to raises an error."""

    @functools.wraps(backward)
    def once(ctx: Any, *grads: Any) -> Any:
        with no_grad():
            result = backward(ctx, *grads)
        if not mode.grad:
            return result
        sources = [x for x in (*grads, *ctx.saved_tensors) if isinstance(x, Tensor)]
        return _Once.apply(result, *sources)

    return once


class _Once(Function):
    @staticmethod
    def forward(ctx: Any, result: Any, *sources: Any) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        return result

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        raise GradientError("This backward is marked once_differentiable, and is differentiated.")


class _Operand:
    """Stands in `ctx` for the primitive's operand at this position."""

    def __init__(self, position: int, node: Any = None) -> None:
        self.position, self.node = position, node


class _Rule:
    """One use of `apply`. The operands are the outputs, the inputs, and what else `ctx` keeps."""

    def __init__(self, function: type[Function], ctx: FunctionCtx, args: Any, results: Any) -> None:
        self.function, self.ctx = function, ctx
        self.is_input = [isinstance(x, Tensor) for x in args]
        self.is_output = [isinstance(y, Tensor) for y in results]
        self.count = sum(self.is_output)
        self._known = [x for x in (*results, *args) if isinstance(x, Tensor)]

    def __repr__(self) -> str:
        return self.function.__name__

    def take_kept(self) -> list[Tensor]:
        """Takes the saved tensors out of `ctx`, and under a capture all that was computed in it."""
        ctx, known, kept, dirty = self.ctx, self._known, [], self.ctx._dirty

        def saved(x: Any) -> Any:
            if not (isinstance(x, Tensor) or type(x) is LiveFloat):
                return x
            if same := [i for i, y in enumerate(known) if y is x]:
                at = same[0] if any(x is y for y in dirty) else same[-1]
                return _Operand(at, x._node if at >= self.count else None)
            kept.append(ops.stop_gradient(as_tensor(x)))
            return _Operand(len(known) + len(kept) - 1)

        def attribute(x: Any) -> Any:
            is_captured = isinstance(x, Tensor) and type(x._value) is Var
            return saved(x) if is_captured or type(x) is LiveFloat else x

        ctx._dirty = ctx._constant = self._known = ()
        ctx.saved_tensors = tuple(map(saved, ctx.saved_tensors))
        ctx._for_jvp = tuple(map(saved, ctx._for_jvp))
        self._is_captured = mode.capture is not None
        if self._is_captured:
            vars(ctx).update(tree.tree_map(attribute, vars(ctx), fields=True))
        return kept

    def _context(self, out: Sequence[Any], operands: Sequence[Any]) -> Any:
        values = [*out, *operands[self.count :]]

        def restored(x: Any) -> Any:
            if type(x) is not _Operand:
                return x
            if isinstance(value := values[x.position], Tensor):
                return _own(value)
            return fresh(wrap(value, None if self._is_captured else x.node))

        ctx = copy.copy(self.ctx)
        names = vars(ctx) if self._is_captured else _SAVED
        vars(ctx).update(
            {name: tree.tree_map(restored, vars(ctx)[name], fields=True) for name in names}
        )
        return ctx

    def pull(self, g: Any, out: Any, operands: Any, needs: Any) -> list[Any]:
        """A gradient or None for each input that is a tensor."""
        ctx, function = self._context(out, operands), self.function
        wanted = zip(ctx.needs_input_grad, _spread(needs[self.count :], self.is_input))
        ctx.needs_input_grad = tuple(bool(before or now) for before, now in wanted)
        grads = [*map(or_zeros, g, out)] if ctx._materializes else g
        backward = function.vjp if function.backward is Function.backward else function.backward
        given = _several(backward(ctx, *_spread(map(_own, grads), self.is_output)))
        if not self._is_captured:  # what it noted on `ctx` is there in the next pass
            vars(self.ctx).update({k: x for k, x in vars(ctx).items() if k not in _SAVED})
        if len(given) < len(self.is_input) or any(
            x is not None for x in given[len(self.is_input) :]
        ):
            raise GradientError(
                f"{self}.backward returned {len(given)} gradients for {len(self.is_input)} "
                "arguments. Return one for each, with None where there is none."
            )
        return [x for x, flag in zip(given, self.is_input) if flag]

    def push(self, tangents: Any, out: Any, operands: Any) -> list[Any]:
        """A tangent or None for each output that is a tensor."""
        ctx, inputs = (
            self._context(out, operands),
            slice(self.count, self.count + sum(self.is_input)),
        )
        ctx.saved_tensors = ctx._for_jvp
        given = map(_own, map(or_zeros, tangents[inputs], operands[inputs]))
        found = _several(self.function.jvp(ctx, *_spread(given, self.is_input)))
        return [y for y, flag in zip(found, self.is_output, strict=True) if flag]


@dataclass(frozen=True)
class _Batched:
    """A rule for operands that all have a batch axis."""

    rule: Any
    count: int

    def pull(self, g: Any, out: Any, operands: Any, needs: Any) -> list[Any]:
        def one(g: Any, out: Any, operands: Any) -> list[Any]:
            found = zip(self.rule.pull(g, out, operands, needs), operands[self.count :])
            return [x if x is None else _fitted(x, like) for x, like in found]

        return vmap(one)([*map(or_zeros, g, out)], [*out], [*operands])

    def push(self, tangents: Any, out: Any, operands: Any) -> list[Any]:
        return vmap(self.rule.push)([*map(or_zeros, tangents, operands)], [*out], [*operands])


def _fitted(gradient: Any, like: Any) -> Any:
    return fit_gradient(gradient, like, "a Function", True)


def _own(x: Any) -> Any:
    """A handle that the user's code may write to."""
    if isinstance(x, Tensor):
        return fresh(wrap(value_of(x), x._node))
    return None if x is None else fresh(as_tensor(x))


def _several(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)


def _spread(values: Any, flags: Sequence[bool]) -> list[Any]:
    remaining = iter(values)
    return [next(remaining) if flag else None for flag in flags]


def _vjp(g: Any, out: Any, args: Any, needs: Any, rule: Any) -> list[Any]:
    gradients = [*[None] * rule.count, *rule.pull(g, out, args, needs)]
    return gradients + [None] * (len(args) - len(gradients))


_function_p: Primitive = Primitive(
    "torch_function",
    lambda *arrays, rule: arrays[: rule.count],
    spec=lambda *operands, rule: operands[: rule.count],
    vjp=_vjp,
    jvp=lambda tangents, out, args, rule: rule.push(tangents, out, args),
    batch=lambda args, batched, rule: _function_p(
        *with_batch_axis(args, batched), rule=_Batched(rule, rule.count)
    ),
    decompose=lambda *operands, rule: [ops.copy(x) for x in operands[: rule.count]],
    multiple=True,
    can_raise=False,
)
