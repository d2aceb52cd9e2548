"""Losses with a margin, and the distances that they use, as layers."""

from collections.abc import Callable
from typing import Any

from pullback.core.tensor import Tensor
from pullback.nn import functional as F
from pullback.nn.layers.losses import _Loss
from pullback.nn.layers.stateless import Configured


class SoftMarginLoss(_Loss):
    """`log(1 + exp(-target * input))`, for targets of 1 and -1."""

    def __init__(
        self, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
    ) -> None:
        super().__init__(F.soft_margin_loss, (size_average, reduce), reduction=reduction)


class MultiLabelSoftMarginLoss(_Loss):
    """The binary cross-entropy of logits, averaged over the classes."""

    def __init__(
        self,
        weight: Any = None,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(
            F.multilabel_soft_margin_loss,
            (size_average, reduce),
            weight=weight,
            reduction=reduction,
        )


class MultiMarginLoss(_Loss):
    """What the target's score lacks of a margin over each other's."""

    def __init__(
        self,
        p: int = 1,
        margin: float = 1.0,
        weight: Any = None,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(
            F.multi_margin_loss,
            (size_average, reduce),
            p=p,
            margin=margin,
            weight=weight,
            reduction=reduction,
        )


class MultiLabelMarginLoss(_Loss):
    """What each target class lacks of a margin of 1 over each class that is none."""

    def __init__(
        self, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
    ) -> None:
        super().__init__(F.multilabel_margin_loss, (size_average, reduce), reduction=reduction)


class HingeEmbeddingLoss(_Loss):
    """A distance where the target is 1, and what it lacks of the margin where that is -1."""

    def __init__(
        self,
        margin: float = 1.0,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(
            F.hinge_embedding_loss, (size_average, reduce), margin=margin, reduction=reduction
        )


class MarginRankingLoss(_Loss):
    """`max(0, margin - target * (input1 - input2))`."""

    def __init__(
        self,
        margin: float = 0.0,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(
            F.margin_ranking_loss, (size_average, reduce), margin=margin, reduction=reduction
        )

    def forward(self, input1: Any, input2: Any, target: Any) -> Tensor:  # pyright: ignore[reportIncompatibleMethodOverride]
        return self._function(input1, input2, target, **self._settings())


class CosineEmbeddingLoss(_Loss):
    """`1 - cosine` where the target is 1, and `max(0, cosine - margin)` where it is -1."""

    def __init__(
        self,
        margin: float = 0.0,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(
            F.cosine_embedding_loss, (size_average, reduce), margin=margin, reduction=reduction
        )

    def forward(self, input1: Any, input2: Any, target: Any) -> Tensor:  # pyright: ignore[reportIncompatibleMethodOverride]
        return self._function(input1, input2, target, **self._settings())


class TripletMarginLoss(_Loss):
    """What the negative lacks of being farther from the anchor than the positive, by a margin."""

    def __init__(
        self,
        margin: float = 1.0,
        p: float = 2.0,
        eps: float = 1e-6,
        swap: bool = False,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(
            F.triplet_margin_loss,
            (size_average, reduce),
            margin=margin,
            p=p,
            eps=eps,
            swap=swap,
            reduction=reduction,
        )

    def forward(self, anchor: Any, positive: Any, negative: Any) -> Tensor:  # pyright: ignore[reportIncompatibleMethodOverride]
        return self._function(anchor, positive, negative, **self._settings())


class TripletMarginWithDistanceLoss(_Loss):
    """`TripletMarginLoss` with any distance."""

    def __init__(
        self,
        *,
        distance_function: Callable[..., Any] | None = None,
        margin: float = 1.0,
        swap: bool = False,
        reduction: str = "mean",
    ) -> None:
        super().__init__(
            F.triplet_margin_with_distance_loss,
            distance_function=distance_function,
            margin=margin,
            swap=swap,
            reduction=reduction,
        )

    def forward(self, anchor: Any, positive: Any, negative: Any) -> Tensor:  # pyright: ignore[reportIncompatibleMethodOverride]
        return self._function(anchor, positive, negative, **self._settings())


class CosineSimilarity(Configured):
    """The cosine of the angle between the vectors along `dim`."""

    def __init__(self, dim: int = 1, eps: float = 1e-8) -> None:
        super().__init__(F.cosine_similarity, dim=dim, eps=eps)

    def forward(self, x1: Any, x2: Any) -> Tensor:  # pyright: ignore[reportIncompatibleMethodOverride]
        return self._function(x1, x2, **self._settings())


class PairwiseDistance(Configured):
    """The p-norm of `x1 - x2 + eps` along the last axis."""

    def __init__(self, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False) -> None:
        super().__init__(F.pairwise_distance, norm=p, eps=eps, keepdim=keepdim)

    def forward(self, x1: Any, x2: Any) -> Tensor:  # pyright: ignore[reportIncompatibleMethodOverride]
        return self._function(x1, x2, *self._settings().values())
