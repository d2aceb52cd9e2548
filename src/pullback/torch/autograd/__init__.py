"""PyTorch's `autograd`: gradients on request, and ops with a derivative of their own."""

from collections.abc import Callable
from typing import Any

from pullback import ops
from pullback.core.errors import GradientError, user_line
from pullback.core.mode import enable_grad, no_grad, setting
from pullback.core.tensor import Tensor as Plain
from pullback.torch._functions import randn_like
from pullback.torch._history import backward
from pullback.torch._modes import inference_mode, set_grad_enabled
from pullback.torch._sharing import detach
from pullback.torch._spelling import absent, marked, refuse
from pullback.torch.autograd import function, functional, profiler
from pullback.torch.autograd.function import Function
from pullback.transforms import backward as plain
from pullback.transforms.gradcheck import gradcheck as plain_gradcheck

__all__ = [
    "Function", "Variable", "backward", "detect_anomaly", "enable_grad", "function", "functional",
    "grad", "gradcheck", "gradgradcheck", "inference_mode", "no_grad", "profiler",
    "set_detect_anomaly", "set_grad_enabled",
]  # fmt: skip

__getattr__ = absent(__name__)


def grad(
    outputs: Any,
    inputs: Any,
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> Any:
    """The gradient of the outputs with respect to each input. No `.grad` is touched."""
    refuse("autograd.grad", only_inputs=not only_inputs)
    given = inputs.values() if isinstance(inputs, dict) else inputs
    given = [given] if isinstance(given, Plain) else list(given)
    options = {"allow_unused": allow_unused, "materialize_grads": materialize_grads}
    if is_grads_batched:
        batches = [grad_outputs] if isinstance(grad_outputs, Plain) else grad_outputs
        rows = [plain.grad(outputs, given, x, True, create_graph, **options) for x in zip(*batches)]
        found = tuple(None if parts[0] is None else ops.stack(parts) for parts in zip(*rows))
    else:
        found = plain.grad(outputs, given, grad_outputs, retain_graph, create_graph, **options)
    return dict(zip(inputs, marked(found))) if isinstance(inputs, dict) else marked(found)


class _VariableType(type):
    def __call__(cls, data: Any, requires_grad: bool = False, volatile: bool = False) -> Any:
        return detach(data).requires_grad_(requires_grad)

    def __instancecheck__(cls, x: Any) -> bool:
        return isinstance(x, Plain)


class Variable(metaclass=_VariableType):
    """The old way to write `data.detach().requires_grad_(requires_grad)`."""


def gradcheck(
    func: Callable[..., Any], inputs: Any, *, fast_mode: bool = False, **options: Any
) -> bool:
    """Compares the gradients of `func` with central differences, as `pullback.gradcheck` does."""

    def checked(*args: Any) -> Any:
        return func(*marked(args, args))

    return plain_gradcheck(checked, inputs, **options)


def gradgradcheck(
    func: Callable[..., Any], inputs: Any, grad_outputs: Any = None, **options: Any
) -> bool:
    """`gradcheck` of the gradient of `func`, in its inputs and in the outputs' gradients."""
    inputs, count = functional.several(inputs), len(functional.several(inputs))
    if grad_outputs is None:
        outputs = [y for y in functional.several(func(*inputs)) if y.requires_grad]
        grad_outputs = [randn_like(y, requires_grad=True) for y in outputs]
    varied = [i for i, x in enumerate(inputs) if isinstance(x, Plain) and x.requires_grad]

    def gradients(*args: Any) -> Any:
        args = tuple(
            detach(x).requires_grad_() if i in varied and not x.requires_grad else x
            for i, x in enumerate(args)
        )
        with setting(grad=True):
            outputs = [y for y in functional.several(func(*args[:count])) if y.requires_grad]
        sources = [args[i] for i in varied]
        return grad(outputs, sources, args[count:], create_graph=True, materialize_grads=True)

    return gradcheck(gradients, (*inputs, *functional.several(grad_outputs)), **options)


class _NanWatch:
    """An observer of backward passes. PyTorch objects only to a NaN, and only there."""

    def forward(self, primitive: Any, args: Any, out: Any, node: Any) -> None:
        if node is not None:
            node.line = user_line()

    def backward(self, node: Any, cotangent: Any, gradients: Any) -> None:
        for parent, gradient in zip(node.parents, gradients):
            if parent is not None and gradient is not None and ops.any(ops.isnan(gradient)):
                where = getattr(node, "line", "a line outside detect_anomaly")
                raise GradientError(f"The gradient of {node.primitive} at {where} has a NaN.")

    def call(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        return function(*args, **kwargs)


def detect_anomaly(check_nan: bool = True) -> Any:
    """A `with` block in which a gradient with a NaN raises an error that names the op."""
    return setting(observer=_NanWatch() if check_nan else None)


class set_detect_anomaly:
    """Switches `detect_anomaly`, at once; a `with` block switches it back at its end."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._switched = detect_anomaly(mode and check_nan)
        self._switched.__enter__()

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        self._switched.__exit__()
