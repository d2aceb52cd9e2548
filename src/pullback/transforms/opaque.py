"""A primitive for eager code on tensors that is called at run time instead of being captured."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pullback.core.ir import Spec
from pullback.core.mode import suspended
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor, wrap
from pullback.ops.creation.filled import zeros
from pullback.transforms.subgraphs import linearized, present, select, specs_of, split, spread


@dataclass(eq=False, repr=False)
class Opaque:
    """A function from tensors to tensors of these specs, where None stands for zeros."""

    name: str
    function: Callable[..., Sequence[Tensor | None]]
    specs: list[Spec]

    def __call__(self, *tensors: Tensor) -> list[Tensor]:
        results = self.function(*tensors)
        return [zeros(*spec) if y is None else y for y, spec in zip(results, self.specs)]

    def __repr__(self) -> str:
        return self.name


def _evaluate(*arrays: np.ndarray, rule: Opaque) -> list[np.ndarray]:
    with suspended(grad=False), np.errstate(all="ignore"):
        return [y._value for y in rule(*[wrap(np.array(x)) for x in arrays])]


def _vjp(g: Any, out: Any, args: Any, needs: Any, rule: Opaque) -> list[Any]:
    seeded, needs = present(g), tuple(needs)

    def pull(*tensors: Tensor) -> list[Tensor]:
        primals, seeds = split(tensors, len(needs))
        return linearized(rule, primals, needs).pull(spread(seeds, seeded))

    derivative = Opaque(rule.name, pull, specs_of(select(args, needs)))
    return spread(opaque_p(*args, *select(g, seeded), rule=derivative), needs)


opaque_p: Primitive = Primitive(
    "function_backward", _evaluate, spec=lambda *_, rule: rule.specs, vjp=_vjp, multiple=True
)
