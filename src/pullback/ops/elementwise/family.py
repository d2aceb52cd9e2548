"""The family of elementwise primitives, which supplies most of each member's rules."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pullback.core.dispatch import FUNCTIONS
from pullback.core.ir import Spec
from pullback.core.native import Native, on_numbers
from pullback.core.primitive import PYTHON_SCALARS, Primitive, Rule
from pullback.core.tensor import Tensor
from pullback.ops.axes import broadcast_shapes
from pullback.ops.shape.reshaping import reshape

# What a ufunc does beyond a plain call, by the name of its method. See `numpy_api.ufuncs`.
UFUNC_METHODS: dict[str, Callable[..., Any]] = {}


def flat(*_: Any) -> None:
    """The partial of an op such as `floor`. It is zero, so there is nothing to pass on."""


class Elementwise(Primitive):
    """A function of scalars, applied with broadcasting.

    `partials` holds one function `(*args, out) -> derivative` for each operand, or None where
    there is no derivative. The same partial serves both modes. For complex operands it is the
    holomorphic derivative; an op that has none passes its own `vjp` and `jvp`.
    `special_case(*args)` may answer a call in the primitive's place, or return None.
    `native` is its formula for compiled code (see `core.native`), which costs one addition and
    cannot raise unless the op says otherwise.
    """

    elementwise = True

    def __init__(
        self,
        name: str,
        evaluate: Rule,
        partials: Sequence[Rule | None] = (),
        special_case: Rule | None = None,
        native: Native | None = None,
        **rules: Any,
    ) -> None:
        if special_case is not None:  # on the instance, so that no other op pays for it
            usual = self.apply
            self.apply = lambda args, params: (
                usual(args, params) if (out := special_case(*args)) is None else out
            )
        self.partials, self.native = partials, native
        if native is not None:
            rules = {"lowering": "elementwise", "cost": 1, "can_raise": False, **rules}
        self.is_flat = bool(partials) and all(partial is flat for partial in partials)
        self.has_own_vjp = "vjp" in rules
        if any(partials):
            rules = {"vjp": self._vjp, "jvp": self._jvp, **rules}
        super().__init__(name, evaluate, **{"spec": self._spec, "batch": self._batch, **rules})

    def _spec(self, *args: Any, **params: Any) -> Spec:
        shape = broadcast_shapes(*[getattr(x, "shape", ()) for x in args], name=self.name)
        kinds = tuple(
            [(type(x), x if type(x) is int else 1) if _is_scalar(x) else x.dtype for x in args]
        )
        return Spec(shape, _result_dtype(self, kinds, tuple(params.items())))

    def _vjp(self, g: Any, out: Any, args: Any, needs: Any, **params: Any) -> list[Any]:
        gradients, is_complex = [], g.dtype.kind == "c"
        for partial, needed in zip(self.partials, needs):
            if not (needed and partial):
                gradients.append(None)
                continue
            slope = partial(*args, out, **params)
            if is_complex and slope is not None:
                slope = slope.conjugate() if _is_scalar(slope) else np.conj(slope)
            gradients.append(None if slope is None else chain(g, slope))
        return gradients

    def _jvp(self, tangents: Any, out: Any, args: Any, **params: Any) -> Any:
        total = None
        for partial, tangent in zip(self.partials, tangents):
            slope = partial(*args, out, **params) if partial and tangent is not None else None
            if slope is not None:
                term = chain(tangent, slope)
                total = term if total is None else total + term
        return total

    def _batch(self, args: Any, batched: Any, **params: Any) -> Any:
        rank = max(getattr(x, "ndim", 0) - flag for x, flag in zip(args, batched))
        aligned = [
            reshape(x, (x.shape[0], *(1,) * (rank + 1 - x.ndim), *x.shape[1:])) if flag else x
            for x, flag in zip(args, batched)
        ]
        return self(*aligned, **params)


def _is_scalar(x: Any) -> bool:
    return type(x) in PYTHON_SCALARS


@functools.lru_cache(maxsize=4096)
def _result_dtype(primitive: Primitive, kinds: tuple[Any, ...], params: Any) -> np.dtype:
    samples = [kind[0](kind[1]) if type(kind) is tuple else np.ones(1, kind) for kind in kinds]
    with np.errstate(all="ignore"):
        return np.asarray(primitive.evaluate(*samples, **dict(params))).dtype


def strong_product(a: Any, b: Any) -> Any:
    product = a * b
    flat = product if type(product) is np.ndarray and product.ndim == 1 else np.ravel(product, "K")
    norm = flat.dot(flat)  # the quickest way to see whether there is a NaN
    return product if norm == norm else np.where((a == 0) | (b == 0), 0, product)


chain_p = Elementwise(
    "chain",
    strong_product,
    (lambda a, b, out: b, lambda a, b, out: a),
    native=on_numbers(lambda m, a, b: (a.equals(0) | b.equals(0)).select(0, a * b)),
    additive="each",
)


# A product whose second factor is known to be finite, so that zeros in the first stay zeros.
scale_p = Elementwise(
    "scale",
    np.multiply,
    chain_p.partials,
    native=on_numbers(lambda m, a, b: a * b),
    additive="each",
)


def chain(g: Any, slope: Any) -> Any:
    """The chain rule's product, in which zero times anything is zero."""
    if type(slope) in PYTHON_SCALARS and slope != 0 and slope - slope == 0:
        return g if slope == 1 else g * slope
    return chain_p.on(g, slope)


def formula(name: str, value: Rule, *partials: Rule | None) -> Elementwise:
    """A primitive that is a formula for arrays and tensors alike, with derivatives of its own."""
    return Elementwise(name, value, partials, decompose=value)


def _register(function: Any, name: str, doc: str | None) -> None:
    function.__name__ = function.__qualname__ = name.rpartition(".")[2]
    function.__module__ = "pullback"  # where pickle looks for that name
    function.__doc__ = doc or f"`numpy.{name}`, element by element."
    FUNCTIONS[name] = function


def _ufunc_method(method: str, function: Any, *args: Any, **kwargs: Any) -> Any:
    return UFUNC_METHODS[method](function, *args, **kwargs)


def unary(
    name: str, evaluate: Rule, partial: Rule | None = None, *, doc: str | None = None, **rules: Any
) -> Callable[..., Tensor]:
    """Defines an elementwise primitive of one operand, and returns its public function."""
    apply = Elementwise(name, evaluate, (partial,), **rules).apply

    def function(x: Any, /, **options: Any) -> Tensor:
        return _ufunc_method("__call__", function, x, **options) if options else apply((x,), {})

    _register(function, name, doc)
    return function


def binary(
    name: str, evaluate: Rule, *partials: Rule | None, doc: str | None = None, **rules: Any
) -> Callable[..., Tensor]:
    """Defines an elementwise primitive of two operands, and returns its public function."""
    apply = Elementwise(name, evaluate, partials, **rules).apply

    def function(x1: Any, x2: Any, /, **options: Any) -> Tensor:
        return (
            _ufunc_method("__call__", function, x1, x2, **options)
            if options
            else apply((x1, x2), {})
        )

    for method in ("reduce", "accumulate", "reduceat", "outer", "at"):
        setattr(function, method, functools.partial(_ufunc_method, method, function))
    _register(function, name, doc)
    return function
