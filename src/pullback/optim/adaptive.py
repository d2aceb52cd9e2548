"""Older methods that adapt each element's step, and averaged descent.

All state starts as zeros, so a formula puts in any other first value while its count is 0.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pullback.core.tensor import Tensor
from pullback.optim.first_order import downhill, refuse_differentiable, with_pair
from pullback.optim.optimizer import Optimizer, Options, Params


class Adagrad(Optimizer):
    """Divides the gradient by the root of the sum of all its squares so far.

    Args:
        params: Tensors, or dicts with "params" and options of their own.
        lr: The learning rate.
        lr_decay: After n steps the rate is divided by `1 + n * lr_decay`.
        weight_decay: The weight of an L2 penalty.
        initial_accumulator_value: What the sum starts from.
        eps: Added to the divisor.
        maximize: Climbs instead.
    """

    _floats = ("lr", "lr_decay", "weight_decay", "initial_accumulator_value", "eps")

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lr_decay: float = 0.0,
        weight_decay: float = 0.0,
        initial_accumulator_value: float = 0.0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        refuse_differentiable(differentiable)
        rates = dict(lr=lr, lr_decay=lr_decay, eps=eps, weight_decay=weight_decay)
        rates["initial_accumulator_value"] = initial_accumulator_value
        super().__init__(params, dict(rates, maximize=maximize))

    def _slots(self, options: Options, param: Tensor) -> tuple[str, ...]:
        return ("step", "sum")

    def _update(self, param: Any, grad: Any, state: dict[str, Any], options: Options) -> Any:
        grad, done, total = downhill(grad, param, options), state["step"], state["sum"]
        if first := options["initial_accumulator_value"]:
            total = np.where(done == 0, first, total)
        state.update(step=done + 1, sum=grad * grad + total)
        rate = (-options["lr"] / (1 + done * options["lr_decay"])).astype(param.dtype)
        return grad * rate / (np.sqrt(state["sum"]) + options["eps"]) + param


class Adadelta(Optimizer):
    """Scales the gradient by the running size of the steps over that of the gradients.

    Args:
        params: Tensors, or dicts with "params" and options of their own.
        lr: Multiplies each step.
        rho: How much of the two running squares each step keeps.
        eps: Added to both, under the root.
        weight_decay: The weight of an L2 penalty.
        maximize: Climbs instead.
    """

    _floats = ("lr", "rho", "eps", "weight_decay")

    def __init__(
        self,
        params: Params,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0.0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        refuse_differentiable(differentiable)
        rates = dict(lr=lr, rho=rho, eps=eps, weight_decay=weight_decay)
        super().__init__(params, dict(rates, maximize=maximize))

    def _checked(self, group: Mapping[str, Any]) -> Options:
        options = super()._checked(group)
        if options["rho"] > 1:
            raise ValueError(f"rho must be in [0, 1], not {options['rho']}.")
        return options

    def _slots(self, options: Options, param: Tensor) -> tuple[str, ...]:
        return ("step", "square_avg", "acc_delta")

    def _update(self, param: Any, grad: Any, state: dict[str, Any], options: Options) -> Any:
        grad, rho, eps = downhill(grad, param, options), options["rho"], options["eps"]
        square = grad * (1 - rho) * grad + state["square_avg"] * rho
        change = np.sqrt((state["acc_delta"] + eps) / (square + eps)) * grad
        changes = change * (1 - rho) * change + state["acc_delta"] * rho
        state.update(step=state["step"] + 1, square_avg=square, acc_delta=changes)
        return change * -options["lr"] + param


class Rprop(Optimizer):
    """Steps by the gradient's sign alone, further while that sign lasts. For full batches.

    Args:
        params: Tensors, or dicts with "params" and options of their own.
        lr: The first step's length.
        etas: What a length is multiplied by when the sign turns, and when it stays.
        step_sizes: The shortest and the longest step.
        maximize: Climbs instead.
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        refuse_differentiable(differentiable)
        super().__init__(params, dict(lr=lr, etas=etas, step_sizes=step_sizes, maximize=maximize))

    def _checked(self, group: Mapping[str, Any]) -> Options:
        options = with_pair(with_pair(super()._checked(group), "etas"), "step_sizes")
        if not 0 < options["etas"][0] < 1 < options["etas"][1]:
            raise ValueError(f"etas must lie on either side of 1, not at {options['etas']}.")
        return options

    def _slots(self, options: Options, param: Tensor) -> tuple[str, ...]:
        return ("step", "prev", "step_size")

    def _update(self, param: Any, grad: Any, state: dict[str, Any], options: Options) -> Any:
        grad, (shrink, grow) = downhill(grad, param, options, decay=False), options["etas"]
        agreement = grad * state["prev"]
        size = np.where(state["step"] == 0, options["lr"], state["step_size"])
        size = np.where(agreement > 0, size * grow, np.where(agreement < 0, size * shrink, size))
        shortest, longest = options["step_sizes"]
        size = np.minimum(np.maximum(size, shortest), longest)
        grad = np.where(agreement < 0, 0.0, grad)  # after a turn, the element rests for a step
        state.update(step=state["step"] + 1, prev=grad, step_size=size)
        return param - np.sign(grad) * size


class ASGD(Optimizer):
    """Descent at a falling rate. The state "ax" is the mean of the parameter since step `t0`.

    Args:
        params: Tensors, or dicts with "params" and options of their own.
        lr: The first learning rate.
        lambd: Shrinks the parameters, and sets how soon the rate falls.
        alpha: The power with which the rate falls.
        t0: The step at which averaging starts.
        weight_decay: The weight of an L2 penalty.
        maximize: Climbs instead.
    """

    _floats = ("lr", "lambd", "alpha", "t0", "weight_decay")
    _scalars = ("step", "eta", "mu")

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0.0,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        refuse_differentiable(differentiable)
        rates = dict(lr=lr, lambd=lambd, alpha=alpha, t0=t0, weight_decay=weight_decay)
        super().__init__(params, dict(rates, maximize=maximize))

    def _slots(self, options: Options, param: Tensor) -> tuple[str, ...]:
        return ("step", "eta", "mu", "ax")

    def _update(self, param: Any, grad: Any, state: dict[str, Any], options: Options) -> Any:
        grad, lr, lambd = downhill(grad, param, options), options["lr"], options["lambd"]
        step = state["step"] = state["step"] + 1
        rate, share = np.where(step == 1, lr, state["eta"]), np.where(step == 1, 1.0, state["mu"])
        param = param * (1 - lambd * rate).astype(param.dtype) - grad * rate.astype(param.dtype)
        mean = (param - state["ax"]) * share.astype(param.dtype) + state["ax"]
        state["ax"] = np.where(share == 1, param, mean)
        state["eta"] = lr / (1 + lambd * lr * step) ** options["alpha"]
        state["mu"] = 1 / np.maximum(step - options["t0"], 1.0)
        return param
