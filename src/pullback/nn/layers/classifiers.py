"""Last layers that compute their own loss, for problems with very many classes."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from pullback import ops
from pullback.core.tensor import Tensor, as_tensor
from pullback.nn import functional as F
from pullback.nn.arguments import check_shape, indices, refuse
from pullback.nn.containers import ModuleList, Sequential
from pullback.nn.functional.probabilities import pick
from pullback.nn.layers.dense import Linear
from pullback.nn.module import Module
from pullback.ops.index.gathers import check_index_p


class Scored(NamedTuple):
    """Each target's log-probability, and minus their mean."""

    output: Tensor
    loss: Tensor


class AdaptiveLogSoftmaxWithLoss(Module):
    """A softmax in two levels. Classes after each cutoff form a cluster with fewer features.

    Every cluster is computed for every example, so that no shape depends on the targets.
    """

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        div_value: float = 4.0,
        head_bias: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.cutoffs = [*cutoffs, n_classes]
        if len(self.cutoffs) < 2 or any(a >= b for a, b in itertools.pairwise([0, *self.cutoffs])):
            raise ValueError(f"cutoffs must rise between 0 and {n_classes}, unlike {cutoffs}.")
        self.in_features, self.n_classes = in_features, n_classes
        self.div_value, self.head_bias = div_value, head_bias
        self.shortlist_size, self.n_clusters = self.cutoffs[0], len(self.cutoffs) - 1
        self.head_size, linear = self.shortlist_size + self.n_clusters, self._own_class(Linear)
        self.head = linear(in_features, self.head_size, head_bias, device, dtype)
        self.tail = self._own_class(ModuleList)()
        for i, (start, stop) in enumerate(itertools.pairwise(self.cutoffs), 1):
            sizes = itertools.pairwise(
                (in_features, int(in_features // div_value**i), stop - start)
            )
            layers = [linear(*pair, False, device, dtype) for pair in sizes]
            self.tail.append(self._own_class(Sequential)(*layers))

    def reset_parameters(self) -> None:
        for layer in (self.head, *itertools.chain(*self.tail)):
            layer.reset_parameters()

    def log_prob(self, input: Any) -> Tensor:
        """The log-probability of every class."""
        head, short = F.log_softmax(self.head(input), -1), self.shortlist_size
        clusters = [
            F.log_softmax(cluster(input), -1) + head[..., i, None]
            for i, cluster in enumerate(self.tail, short)
        ]
        return ops.concatenate([head[..., :short], *clusters], axis=-1)

    def predict(self, input: Any) -> Tensor:
        """The likeliest class."""
        return ops.argmax(self.log_prob(input), -1)

    def forward(self, input_: Any, target_: Any) -> Scored:
        x = as_tensor(input_)
        labels = check_shape(indices(target_, "Class labels"), x.shape[:-1], "The labels")
        labels = check_index_p(labels, size=self.n_classes, wrap=False)
        in_head, logs = labels, 0
        for i, (start, stop) in enumerate(itertools.pairwise(self.cutoffs)):
            inside = (labels >= start) & (labels < stop)
            own = pick(F.log_softmax(self.tail[i](x), -1), ops.where(inside, labels - start, 0))
            in_head = ops.where(inside, self.shortlist_size + i, in_head)
            logs = ops.where(inside, own, logs)
        logs = logs + pick(F.log_softmax(self.head(x), -1), in_head)
        return Scored(logs, -ops.mean(logs))


class LinearCrossEntropyLoss(Module):
    """A `Linear` layer that gives logits, and their cross-entropy."""

    _shown = ("num_classes", "out_features", "reduction", "ignore_index", "label_smoothing")
    weight: Any

    def __init__(
        self,
        in_features: int,
        num_classes: int,
        *,
        out_features: Sequence[int] = (),
        bias: bool = False,
        device: Any = None,
        dtype: Any = None,
        reduction: str = "mean",
        weight: Any = None,
        ignore_index: int | None = None,
        label_smoothing: float = 0.0,
        options: Any = None,
    ) -> None:
        super().__init__()
        refuse("LinearCrossEntropyLoss", options=options)
        self.register_buffer("weight", weight)
        self.num_classes, self.out_features, self.reduction = num_classes, out_features, reduction
        self.ignore_index, self.label_smoothing = ignore_index, label_smoothing
        outputs = num_classes * math.prod(out_features)
        self.linear = self._own_class(Linear)(in_features, outputs, bias, device, dtype)

    def forward(self, input: Any, target: Any) -> Tensor:
        return F.linear_cross_entropy(
            input,
            self.linear.weight.reshape((self.num_classes, *self.out_features, -1)),
            target,
            linear_bias=self.linear.bias,
            weight=self.weight,
            reduction=self.reduction,
            ignore_index=self.ignore_index,
            label_smoothing=self.label_smoothing,
        )
