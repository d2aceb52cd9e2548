"""Adam's relatives. The arguments that they share with `Adam` mean what they do there."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pullback.core.tensor import Tensor
from pullback.optim.first_order import decayed, downhill, moments, refuse_differentiable, with_pair
from pullback.optim.optimizer import Optimizer, Options, Params


class _WithBetas(Optimizer):
    _floats = ("lr", "eps", "weight_decay")

    def _checked(self, group: Mapping[str, Any]) -> Options:
        return with_pair(super()._checked(group), "betas", 1)


class Adamax(_WithBetas):
    """`Adam` that divides by a fading maximum of the gradient's size."""

    def __init__(
        self,
        params: Params,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        refuse_differentiable(differentiable)
        rates = dict(lr=lr, betas=betas, eps=eps, weight_decay=weight_decay)
        super().__init__(params, dict(rates, maximize=maximize))

    def _slots(self, options: Options, param: Tensor) -> tuple[str, ...]:
        return ("step", "exp_avg", "exp_inf")

    def _update(self, param: Any, grad: Any, state: dict[str, Any], options: Options) -> Any:
        grad, (beta1, beta2) = downhill(grad, param, options), options["betas"]
        step = state["step"] = state["step"] + 1
        mean = state["exp_avg"] = (grad - state["exp_avg"]) * (1 - beta1) + state["exp_avg"]
        peak = state["exp_inf"] = np.maximum(state["exp_inf"] * beta2, abs(grad) + options["eps"])
        rate = (-options["lr"] / (1 - beta1**step)).astype(param.dtype)
        return mean * rate / peak + param


class NAdam(_WithBetas):
    """`Adam` with Nesterov's momentum, which rises to `betas[0]` at the pace `momentum_decay`."""

    _floats = (*_WithBetas._floats, "momentum_decay")
    _scalars = ("step", "mu_product")

    def __init__(
        self,
        params: Params,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        refuse_differentiable(differentiable)
        rates = dict(lr=lr, betas=betas, eps=eps, weight_decay=weight_decay)
        flags = dict(maximize=maximize, decoupled_weight_decay=decoupled_weight_decay)
        super().__init__(params, dict(rates, momentum_decay=momentum_decay, **flags))

    def _slots(self, options: Options, param: Tensor) -> tuple[str, ...]:
        return ("step", "mu_product", "exp_avg", "exp_avg_sq")

    def _update(self, param: Any, grad: Any, state: dict[str, Any], options: Options) -> Any:
        lr, (beta1, beta2) = options["lr"], options["betas"]
        grad, param = decayed(grad, param, options)
        step, mean, square = moments(grad, state, options)
        now, ahead = (
            beta1 * (1 - 0.96 ** (t * options["momentum_decay"]) / 2) for t in (step, step + 1)
        )
        product = state["mu_product"] = np.where(step == 1, 1.0, state["mu_product"]) * now
        root = np.sqrt(1 - beta2**step)
        of_grad = (-lr * root * (1 - now) / (1 - product)).astype(param.dtype)
        of_mean = (-lr * root * ahead / (1 - product * ahead)).astype(param.dtype)
        floor = (options["eps"] * root).astype(param.dtype)
        return (grad * of_grad + mean * of_mean) / (np.sqrt(square) + floor) + param


class RAdam(_WithBetas):
    """`Adam` that trusts its running square only as far as enough steps stand behind it."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        refuse_differentiable(differentiable)
        rates = dict(lr=lr, betas=betas, eps=eps, weight_decay=weight_decay)
        flags = dict(maximize=maximize, decoupled_weight_decay=decoupled_weight_decay)
        super().__init__(params, dict(rates, **flags))

    def _slots(self, options: Options, param: Tensor) -> tuple[str, ...]:
        return ("step", "exp_avg", "exp_avg_sq")

    def _update(self, param: Any, grad: Any, state: dict[str, Any], options: Options) -> Any:
        beta1, beta2 = options["betas"]
        grad, param = decayed(grad, param, options)
        step, mean, square = moments(grad, state, options)
        # The running square is worth a plain mean of `length` steps, and `limit` in the end.
        seen, limit = 1 - beta2**step, 2 / (1 - beta2) - 1
        length = limit - 2 * step * beta2**step / seen
        is_trusted = length > 5
        trust = np.sqrt(seen * _precision(length) / _precision(limit))
        rate = -options["lr"] / (1 - beta1**step) * np.where(is_trusted, trust, 1.0)
        divisor = np.where(is_trusted, np.sqrt(square) + options["eps"], 1.0)
        return mean * rate.astype(param.dtype) / divisor + param


def _precision(length: Any) -> Any:
    """One over the variance of the adaptive rate, up to a factor. Below 5 it is not used."""
    length = np.maximum(length, 5.0)
    return (length - 4) * (length - 2) / length
