"""Optimizers that treat a weight as a matrix, and not as so many separate numbers."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from pullback.core.halves import bfloat16
from pullback.core.tensor import Tensor
from pullback.optim.first_order import downhill
from pullback.optim.optimizer import Optimizer, Options, Params


class _OfReals(Optimizer):
    def _update_complex(self, param: Any, grad: Any, state: dict[str, Any], options: Any) -> Any:
        raise TypeError(f"{type(self).__name__} does not take complex parameters.")


def _mean_square_root(x: Any) -> Any:
    return np.sqrt(np.mean(x * x))


class Adafactor(_OfReals):
    """Keeps a matrix's running squares only by rows and by columns, which saves memory.

    Args:
        params: Tensors, or dicts with "params" and options of their own.
        lr: The largest step, relative to the size of the parameter.
        beta2_decay: Step n has the weight `n ** beta2_decay` in the running squares.
        eps: The least divisor (by default the dtype's precision), and the least size of a
            parameter.
        d: The largest root mean square of a step, before it is scaled.
        weight_decay: Shrinks the parameters directly.
        maximize: Climbs instead.
    """

    _floats = ("lr", "d", "weight_decay")

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (None, 1e-3),
        d: float = 1.0,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        if beta2_decay > 0 or d < 1 or min(eps[0] or 0, eps[1]) < 0:
            raise ValueError(
                f"Adafactor needs beta2_decay <= 0, d >= 1 and eps >= 0, not {beta2_decay}, {d} "
                f"and {eps}."
            )
        rates = dict(lr=lr, beta2_decay=beta2_decay, eps=tuple(eps), d=d, weight_decay=weight_decay)
        super().__init__(params, dict(rates, maximize=maximize))

    def _slots(self, options: Options, param: Tensor) -> tuple[str, ...]:
        return ("step", "row_var", "col_var") if param.ndim > 1 else ("step", "variance")

    def _state_shape(self, name: str, param: Tensor) -> tuple[int, ...]:
        if name == "row_var":
            return (*param.shape[:-1], 1)
        if name == "col_var":
            return (*param.shape[:-2], 1, *param.shape[-1:])
        return super()._state_shape(name, param)

    def _update(self, param: Any, grad: Any, state: dict[str, Any], options: Options) -> Any:
        grad, lr = downhill(grad, param, options, decay=False), options["lr"]
        floor, least_size = options["eps"]
        floor = float(np.finfo(param.dtype).eps) if floor is None else floor
        step = state["step"] = state["step"] + 1
        weight = (step ** options["beta2_decay"]).astype(param.dtype)

        def running(name: str, new: Any) -> Any:
            state[name] = (new - state[name]) * weight + state[name]
            return state[name]

        square = grad * grad
        if "variance" in state:
            variance = running("variance", square)
        else:
            rows = running("row_var", np.mean(square, axis=-1, keepdims=True))
            columns = running("col_var", np.mean(square, axis=-2, keepdims=True))
            variance = rows / np.maximum(np.mean(rows, axis=-2, keepdims=True), floor) * columns
        change = grad / np.sqrt(np.maximum(variance, floor * floor))
        rate = np.minimum(1 / np.sqrt(step), lr).astype(param.dtype)
        rate = rate * np.maximum(_mean_square_root(param), least_size)
        rate = rate / np.maximum(_mean_square_root(change) / options["d"], 1.0)
        return param * (1 - lr * options["weight_decay"]) - change * rate


def _orthogonal(x: Any, options: Options) -> Any:
    """`x` with its singular values moved close to 1, by a polynomial that is applied repeatedly.

    The method is defined in bfloat16, so each product is rounded to that.
    """

    def rounded(y: Any) -> Any:
        return y.astype(bfloat16()).astype(np.float32)

    if x.shape[0] > x.shape[1]:
        return _orthogonal(x.T, options).T
    first, third, fifth = options["ns_coefficients"]
    x = rounded(x)
    x = rounded(x / np.maximum(rounded(np.sqrt(np.sum(x * x))), options["eps"]))
    for _ in range(options["ns_steps"]):
        gram = rounded(x @ x.T)
        x = rounded(x * first + rounded(gram * third + (gram @ gram) * fifth) @ x)
    return x


class Muon(_OfReals):
    """Steps along the orthogonal matrix that is nearest to the momentum. For matrices only.

    Args:
        params: Matrices, or dicts with "params" and options of their own.
        lr: The learning rate.
        weight_decay: Shrinks the parameters directly.
        momentum: How much of the running mean each step keeps.
        nesterov: Looks one step ahead.
        ns_coefficients: Those of the odd polynomial that orthogonalizes.
        eps: The least norm that is divided by.
        ns_steps: How often the polynomial is applied.
        adjust_lr_fn: How the rate follows the shape: "original", or "match_rms_adamw".
    """

    _floats = ("lr", "weight_decay", "momentum", "eps")
    _is_old = False

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        rates = dict(lr=lr, weight_decay=weight_decay, momentum=momentum, nesterov=nesterov)
        iteration = dict(ns_coefficients=tuple(ns_coefficients), eps=eps, ns_steps=ns_steps)
        super().__init__(params, dict(rates, **iteration, adjust_lr_fn=adjust_lr_fn))
        for param in self._all_params():
            self._slots(self.defaults, param)

    def _checked(self, group: Mapping[str, Any]) -> Options:
        if (name := group["adjust_lr_fn"]) not in (None, "original", "match_rms_adamw"):
            raise ValueError(f"adjust_lr_fn is 'original' or 'match_rms_adamw', not {name!r}.")
        return super()._checked(group)

    def _slots(self, options: Options, param: Tensor) -> tuple[str, ...]:
        if param.ndim != 2:
            raise ValueError(
                f"Muon updates matrices, not a parameter of shape {param.shape}. Give that one "
                "to AdamW."
            )
        return ("momentum_buffer",)

    def _update(self, param: Any, grad: Any, state: dict[str, Any], options: Options) -> Any:
        lr, momentum, (rows, columns) = options["lr"], options["momentum"], param.shape
        mean = (grad - state["momentum_buffer"]) * (1 - momentum) + state["momentum_buffer"]
        state["momentum_buffer"] = mean
        direction = (mean - grad) * momentum + grad if options["nesterov"] else mean
        if options["adjust_lr_fn"] == "match_rms_adamw":
            scale = 0.2 * math.sqrt(max(rows, columns))
        else:
            scale = math.sqrt(max(rows / columns, 1))
        change = _orthogonal(direction, options).astype(param.dtype)
        return param * (1 - lr * options["weight_decay"]) - change * (lr * scale)
