"""Gradient descent and its adaptive variants, with PyTorch's arguments and formulas."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from pullback.core.mode import mode
from pullback.core.tensor import Tensor, in_dialect_of, wrap
from pullback.ops.elementwise.family import scale_p
from pullback.optim.groups import like_before
from pullback.optim.optimizer import Optimizer, Options, Params

# `foreach`, `fused` and `capturable` choose among PyTorch's implementations. They are accepted and
# change nothing: here it is `jit` that fuses and captures the update.


def refuse_differentiable(differentiable: bool) -> None:
    if differentiable:
        raise NotImplementedError(
            "An optimizer's differentiable=True is not supported. Write the update with "
            "autograd.grad(..., create_graph=True) and functional_call."
        )


def with_pair(options: Options, key: str, top: float = math.inf) -> Options:
    """The options, in which this one is a tuple of two floats in [0, top)."""
    pair = options[key]
    if type(pair) not in (tuple, list) or len(pair) != 2 or not all(0 <= x < top for x in pair):
        raise ValueError(f"{key} must be two numbers in [0, {top}), not {pair!r}.")
    return {**options, key: like_before(pair, (0.0, 0.0))}


def decayed(grad: Any, param: Any, options: Options) -> tuple[Any, Any]:
    """The gradient and the parameter, one of which takes the weight decay."""
    decoupled = options["decoupled_weight_decay"]
    grad = downhill(grad, param, options, decay=not decoupled)
    if decoupled and options["weight_decay"]:
        param = param * (1 - options["lr"] * options["weight_decay"])
    return grad, param


def moments(grad: Any, state: dict[str, Any], options: Options) -> tuple[Any, Any, Any]:
    """Advances Adam's count, running mean and running square, and returns them."""
    beta1, beta2 = options["betas"]
    step = state["step"] = state["step"] + 1
    mean = state["exp_avg"] = (grad - state["exp_avg"]) * (1 - beta1) + state["exp_avg"]
    square = state["exp_avg_sq"] = grad * (1 - beta2) * grad + state["exp_avg_sq"] * beta2
    return step, mean, square


def downhill(grad: Any, param: Any, options: Options, decay: bool = True) -> Any:
    """The gradient of the loss to minimize, with its L2 penalty."""
    grad = -grad if options["maximize"] else grad
    return grad + options["weight_decay"] * param if decay and options["weight_decay"] else grad


class SGD(Optimizer):
    """Stochastic gradient descent, with optional momentum.

    Args:
        params: Tensors, or dicts with "params" and options of their own.
        lr: The learning rate.
        momentum: The share of the last velocity that the next one keeps.
        dampening: The share of each gradient but the first that the velocity leaves out.
        weight_decay: The weight of an L2 penalty.
        nesterov: Steps along the gradient plus the next velocity.
        maximize: Climbs instead.
    """

    _floats = ("lr", "momentum", "dampening", "weight_decay")

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
        differentiable: bool = False,
    ) -> None:
        refuse_differentiable(differentiable)
        rates = dict(lr=lr, momentum=momentum, dampening=dampening, weight_decay=weight_decay)
        super().__init__(params, dict(rates, nesterov=nesterov, maximize=maximize))

    def _checked(self, group: Mapping[str, Any]) -> Options:
        options = super()._checked(group)
        if options["nesterov"] and (not options["momentum"] or options["dampening"]):
            raise ValueError("nesterov=True needs a momentum above 0 and no dampening.")
        return options

    def _may_repeat(self, options: Options) -> bool:
        return not options["momentum"]  # there each of the two starts a momentum of its own

    def _slots(self, options: Options, param: Tensor) -> tuple[str, ...]:
        return ("momentum_buffer", "step") if options["momentum"] else ()

    def _state_of(self, param: Tensor, slots: tuple[str, ...]) -> dict[str, Tensor]:
        if slots and "step" not in (state := self.state[param]):
            if state.get("momentum_buffer") is None:
                state.pop("momentum_buffer", None)
            else:  # a momentum that the program has set is under way
                state["step"] = in_dialect_of(param, wrap(np.ones(())))
        return super()._state_of(param, slots)

    def _checked_state(
        self, position: int, param: Tensor, state: Mapping[str, Any], options: Options
    ) -> Any:
        started = state.get("momentum_buffer") is not None  # PyTorch keeps no count
        state = {"step": 1, **state} if started else state
        return super()._checked_state(position, param, state, options)

    def _update(self, param: Any, grad: Any, state: dict[str, Any], options: Options) -> Any:
        grad = downhill(grad, param, options)
        if state:
            momentum, push = options["momentum"], grad
            if options["dampening"]:
                push = np.where(state["step"] == 0, grad, (1 - options["dampening"]) * grad)
            velocity = momentum * state["momentum_buffer"] + push
            state.update(momentum_buffer=velocity, step=state["step"] + 1)
            grad = momentum * velocity + grad if options["nesterov"] else velocity
        elif mode.capture is not None and options["lr"] < math.inf:
            return scale_p(grad, -options["lr"]) + param  # which skips a table's unused rows
        return grad * -options["lr"] + param


class Adam(Optimizer):
    """Steps along the gradient's running mean, divided by the root of its running square.

    Args:
        params: Tensors, or dicts with "params" and options of their own.
        lr: The learning rate.
        betas: How much of the running mean and of the running square each step keeps.
        eps: Added to the divisor.
        weight_decay: The weight of an L2 penalty.
        amsgrad: Divides by the largest running square so far.
        maximize: Climbs instead.
        decoupled_weight_decay: Shrinks the parameters directly, as `AdamW` does.
    """

    _floats = ("lr", "eps", "weight_decay")

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        refuse_differentiable(differentiable)
        rates = dict(lr=lr, betas=betas, eps=eps, weight_decay=weight_decay)
        flags = dict(amsgrad=amsgrad, maximize=maximize)
        super().__init__(
            params, dict(rates, **flags, decoupled_weight_decay=decoupled_weight_decay)
        )

    def _checked(self, group: Mapping[str, Any]) -> Options:
        return with_pair(super()._checked(group), "betas", 1)

    def _slots(self, options: Options, param: Tensor) -> tuple[str, ...]:
        return ("step", "exp_avg", "exp_avg_sq", *(["max_exp_avg_sq"] * options["amsgrad"]))

    def _update(self, param: Any, grad: Any, state: dict[str, Any], options: Options) -> Any:
        lr, (beta1, beta2) = options["lr"], options["betas"]
        grad, param = decayed(grad, param, options)
        step, mean, square = moments(grad, state, options)
        if options["amsgrad"]:
            square = state["max_exp_avg_sq"] = np.maximum(state["max_exp_avg_sq"], square)
        # The means start at zero, and so are too small by 1 - beta ** step. Both corrections are
        # folded into two scalars, which leaves one root and one division for each element.
        root = np.sqrt(1 - beta2**step)
        rate = (-lr * root / (1 - beta1**step)).astype(param.dtype)
        floor = (options["eps"] * root).astype(param.dtype)
        return mean * rate / (np.sqrt(square) + floor) + param


class AdamW(Adam):
    """`Adam` whose weight decay shrinks the parameters directly, outside the running means."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        refuse_differentiable(differentiable)
        settings = (lr, betas, eps, weight_decay, amsgrad)
        super().__init__(params, *settings, maximize=maximize, decoupled_weight_decay=True)


class RMSprop(Optimizer):
    """Divides the gradient by the root of its running square.

    Args:
        params: Tensors, or dicts with "params" and options of their own.
        lr: The learning rate.
        alpha: How much of the running square each step keeps.
        eps: Added to the divisor.
        weight_decay: The weight of an L2 penalty.
        momentum: The share of the last velocity that the next one keeps.
        centered: Divides by the root of the running variance instead.
        maximize: Climbs instead.
    """

    _floats = ("lr", "alpha", "eps", "weight_decay", "momentum")

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum: float = 0.0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        refuse_differentiable(differentiable)
        rates = dict(lr=lr, alpha=alpha, eps=eps, weight_decay=weight_decay, momentum=momentum)
        super().__init__(params, dict(rates, centered=centered, maximize=maximize))

    def _slots(self, options: Options, param: Tensor) -> tuple[str, ...]:
        extra = {"grad_avg": options["centered"], "momentum_buffer": options["momentum"]}
        return ("step", "square_avg", *(name for name, used in extra.items() if used))

    def _update(self, param: Any, grad: Any, state: dict[str, Any], options: Options) -> Any:
        grad, alpha = downhill(grad, param, options), options["alpha"]
        state["step"] = state["step"] + 1
        square = state["square_avg"] = grad * (1 - alpha) * grad + state["square_avg"] * alpha
        if "grad_avg" in state:
            mean = state["grad_avg"] = (grad - state["grad_avg"]) * (1 - alpha) + state["grad_avg"]
            square = square - mean * mean
        change = grad / (np.sqrt(square) + options["eps"])
        if "momentum_buffer" in state:
            change = state["momentum_buffer"] * options["momentum"] + change
            state["momentum_buffer"] = change
        return change * -options["lr"] + param
