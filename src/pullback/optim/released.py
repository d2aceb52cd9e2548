"""State that version 0.1.0 saved. It names parameters by position, in that version's order."""

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from pullback.core.errors import warn_user
from pullback.core.released_order import as_released
from pullback.core.tensor import DIALECTS, Tensor

# Each saved group has this key now. Those of PyTorch's optimizers have one of the others.
FORMAT = "pullback_format"
_MARKS = (FORMAT, "foreach", "differentiable")


def _fits(state_dict: Mapping[str, Any], params: list[Tensor]) -> bool:
    positions = [i for group in state_dict["param_groups"] for i in group["params"]]
    return all(
        x.shape in ((), param.shape)
        for i, param in zip(positions, params)
        for x in state_dict["state"].get(i, {}).values()
        if isinstance(x, Tensor | np.ndarray)
    )


def saved_order(optimizer: Any, state_dict: Mapping[str, Any]) -> list[Tensor] | None:
    """The optimizer's parameters in the order of this state, if that is not their present one."""
    params = optimizer._all_params()
    is_marked = any(mark in group for group in state_dict["param_groups"] for mark in _MARKS)
    # A user's optimizer has no mark in PyTorch either, which is where a dialect's state is from.
    is_ported = type(params[0]) in DIALECTS and optimizer._has_own_step() if params else False
    if is_marked or is_ported or not optimizer._is_old:
        return None
    order = [param for group in optimizer.param_groups for param in as_released(group["params"])]
    if all(map(operator.is_, order, params)):
        return None
    if _fits(state_dict, params) and not _fits(state_dict, order):
        return None  # a list that was written by hand
    warn_user(
        "This optimizer state is from Pullback 0.1.0, which listed the model's parameters in "
        "another order. It is matched to them by that order."
    )
    return order
