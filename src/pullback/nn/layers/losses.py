"""Losses as layers. See `nn.functional` for their arguments."""

from collections.abc import Callable
from typing import Any

from pullback.core.tensor import Tensor
from pullback.nn import functional as F
from pullback.nn.functional.losses import chosen_reduction
from pullback.nn.layers.stateless import Configured


class _Loss(Configured):
    _inputs = 2

    def __init__(
        self,
        function: Callable[..., Tensor],
        older: tuple[Any, Any] = (None, None),
        **settings: Any,
    ) -> None:
        """`older` holds `size_average` and `reduce`."""
        settings["reduction"] = chosen_reduction(*older, settings["reduction"])
        super().__init__(function, **settings)
        for name in ("weight", "pos_weight"):
            if name in settings:
                self.register_buffer(name, settings[name])

    def forward(self, input: Any, target: Any) -> Tensor:  # pyright: ignore[reportIncompatibleMethodOverride]
        return self._function(input, target, **self._settings())


class MSELoss(_Loss):
    """The squared error."""

    def __init__(
        self, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
    ) -> None:
        super().__init__(F.mse_loss, (size_average, reduce), reduction=reduction)


class L1Loss(_Loss):
    """The absolute error."""

    def __init__(
        self, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
    ) -> None:
        super().__init__(F.l1_loss, (size_average, reduce), reduction=reduction)


class SmoothL1Loss(_Loss):
    """The absolute error, rounded off within `beta` of zero."""

    def __init__(
        self,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
        beta: float = 1.0,
    ) -> None:
        super().__init__(F.smooth_l1_loss, (size_average, reduce), reduction=reduction, beta=beta)


class HuberLoss(_Loss):
    """Half the squared error up to `delta`, continued as a straight line."""

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(F.huber_loss, reduction=reduction, delta=delta)


class KLDivLoss(_Loss):
    """The divergence of log-probabilities from the target."""

    def __init__(
        self,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
        log_target: bool = False,
    ) -> None:
        super().__init__(
            F.kl_div, (size_average, reduce), reduction=reduction, log_target=log_target
        )


class CrossEntropyLoss(_Loss):
    """The negative log-probability that the logits give the target."""

    def __init__(
        self,
        weight: Any = None,
        size_average: bool | None = None,
        ignore_index: int = -100,
        reduce: bool | None = None,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(
            F.cross_entropy,
            (size_average, reduce),
            weight=weight,
            ignore_index=ignore_index,
            reduction=reduction,
            label_smoothing=label_smoothing,
        )


class NLLLoss(_Loss):
    """Cross-entropy for input that is already log-probabilities."""

    def __init__(
        self,
        weight: Any = None,
        size_average: bool | None = None,
        ignore_index: int = -100,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(
            F.nll_loss,
            (size_average, reduce),
            weight=weight,
            ignore_index=ignore_index,
            reduction=reduction,
        )


class BCELoss(_Loss):
    """Binary cross-entropy of probabilities."""

    def __init__(
        self,
        weight: Any = None,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(
            F.binary_cross_entropy, (size_average, reduce), weight=weight, reduction=reduction
        )


class BCEWithLogitsLoss(_Loss):
    """Binary cross-entropy of logits."""

    def __init__(
        self,
        weight: Any = None,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
        pos_weight: Any = None,
    ) -> None:
        super().__init__(
            F.binary_cross_entropy_with_logits,
            (size_average, reduce),
            weight=weight,
            reduction=reduction,
            pos_weight=pos_weight,
        )


class PoissonNLLLoss(_Loss):
    """The negative log-likelihood of counts, from their rates or the logarithms of those."""

    def __init__(
        self,
        log_input: bool = True,
        full: bool = False,
        size_average: bool | None = None,
        eps: float = 1e-8,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(
            F.poisson_nll_loss,
            (size_average, reduce),
            log_input=log_input,
            full=full,
            eps=eps,
            reduction=reduction,
        )

    def forward(self, log_input: Any, target: Any) -> Tensor:  # pyright: ignore[reportIncompatibleMethodOverride]
        return super().forward(log_input, target)


class GaussianNLLLoss(_Loss):
    """The negative log-likelihood of the target, from a mean and a variance."""

    def __init__(self, *, full: bool = False, eps: float = 1e-6, reduction: str = "mean") -> None:
        super().__init__(F.gaussian_nll_loss, full=full, eps=eps, reduction=reduction)

    def forward(self, input: Any, target: Any, var: Any) -> Tensor:  # pyright: ignore[reportIncompatibleMethodOverride]
        return self._function(input, target, var, **self._settings())


class CTCLoss(_Loss):
    """Minus the log-probability of all alignments of the labels with the steps."""

    def __init__(
        self, blank: int = 0, reduction: str = "mean", zero_infinity: bool = False
    ) -> None:
        super().__init__(F.ctc_loss, blank=blank, reduction=reduction, zero_infinity=zero_infinity)

    def forward(  # pyright: ignore[reportIncompatibleMethodOverride]
        self, log_probs: Any, targets: Any, input_lengths: Any, target_lengths: Any
    ) -> Tensor:
        return self._function(log_probs, targets, input_lengths, target_lengths, **self._settings())


class NLLLoss2d(NLLLoss):
    """An older name for `NLLLoss` on images."""
