"""L-BFGS: Newton-like steps from the last few changes of position and gradient."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pullback.core.errors import CaptureError, ShapeError, user_line
from pullback.core.mode import enable_grad, mode
from pullback.core.tensor import Tensor, as_tensor
from pullback.core.tree import tree_map
from pullback.optim.line_search import Point, strong_wolfe
from pullback.optim.optimizer import Optimizer, Options, Params

_VECTORS = ("last_move", "last_gradient")
_HISTORIES = ("moves", "gradient_changes")


def _flat(arrays: list[Any]) -> np.ndarray:
    """One real vector. A complex number is two entries."""
    return np.concatenate([np.ravel(x).view(x.real.dtype) for x in arrays])


def _direction(gradient: np.ndarray, moves: list[Any], changes: list[Any]) -> np.ndarray:
    """Minus the estimated inverse Hessian times the gradient, by the two-loop recursion."""
    direction, weights = -gradient, []
    pairs = [(move, change, move @ change) for move, change in zip(moves, changes)]
    for move, change, curvature in reversed(pairs):
        weights.append(move @ direction / curvature)
        direction -= weights[-1] * change
    if pairs:
        direction *= pairs[-1][2] / (changes[-1] @ changes[-1])
    for (move, change, curvature), weight in zip(pairs, reversed(weights)):
        direction += (weight - change @ direction / curvature) * move
    return direction


class LBFGS(Optimizer):
    """A quasi-Newton method for smooth losses on a full batch.

    `step` takes a closure, which may be compiled, and runs several iterations.

    Args:
        params: Tensors, in one group.
        lr: The length of a step, or the line search's first guess.
        max_iter: The most iterations in one `step`.
        max_eval: The most calls of the closure in one `step`; by default 1.25 `max_iter`.
        tolerance_grad: Stops when no entry of the gradient is larger.
        tolerance_change: Stops when the loss or the parameters change less.
        history_size: How many past iterations are remembered.
        line_search_fn: None, or "strong_wolfe".
    """

    _floats = ("lr", "tolerance_grad", "tolerance_change")

    def __init__(
        self,
        params: Params,
        lr: float = 1.0,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        if line_search_fn not in (None, "strong_wolfe"):
            raise ValueError(f"line_search_fn is None or 'strong_wolfe', not {line_search_fn!r}.")
        max_eval = max_iter * 5 // 4 if max_eval is None else max_eval
        limits = dict(max_iter=max_iter, max_eval=max_eval, history_size=history_size)
        tolerances = dict(tolerance_grad=tolerance_grad, tolerance_change=tolerance_change)
        super().__init__(params, dict(lr=lr, **limits, **tolerances, line_search_fn=line_search_fn))

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        if self.param_groups:
            raise ValueError("LBFGS treats all parameters as one vector, and so takes one group.")
        super().add_param_group(param_group)

    @property
    def _params(self) -> list[Tensor]:
        """PyTorch's programs find the state under the first of these."""
        return self._all_params()

    def _may_repeat(self, options: Any) -> bool:
        return False

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Runs up to `max_iter` iterations, and returns the loss from before them.

        Args:
            closure: Clears the gradients, computes the loss, calls `backward` and returns it.
        """
        if closure is None:
            raise TypeError("LBFGS.step needs a closure that computes the loss and its gradients.")
        if mode.capture is not None:
            raise CaptureError(
                f"LBFGS.step at {user_line()} branches on the loss, so it cannot be compiled. "
                "Put pb.jit on its closure instead."
            )
        options, state = self.param_groups[0], self.state[self._all_params()[0]]
        for key in ("n_iter", "func_evals"):
            state.setdefault(key, 0)
        last_call = state["func_evals"] + options["max_eval"]
        first, loss, gradient = self._evaluate(closure, state)
        for iteration in range(1, options["max_iter"] + 1):
            if np.abs(gradient).max(initial=0) <= options["tolerance_grad"]:
                break
            direction = _direction(gradient, *self._remember(gradient, state))
            start = Point(0.0, loss, float(gradient @ direction), gradient)
            if start.slope > -options["tolerance_change"]:
                break
            distance = options["lr"]
            if state["n_iter"] == 0:  # nothing is known yet about the scale
                distance *= min(1.0, 1 / float(np.abs(gradient).sum()))
            origin = _flat([param.numpy() for param in self._all_params()])
            if options["line_search_fn"]:
                budget = last_call - state["func_evals"]
                found = self._search(closure, state, origin, direction, start, distance, budget)
                distance, loss, gradient = found.distance, found.loss, found.gradient
            move = distance * direction
            self._move_to(origin + move)
            state.update(last_move=move, last_gradient=start.gradient, n_iter=state["n_iter"] + 1)
            if iteration == options["max_iter"]:
                break
            if not options["line_search_fn"]:
                _, loss, gradient = self._evaluate(closure, state)
            change = min(np.abs(move).max(), abs(loss - start.loss))
            if state["func_evals"] >= last_call or change < options["tolerance_change"]:
                break
        return first

    def _search(
        self,
        closure: Callable[[], Any],
        state: dict[str, Any],
        origin: np.ndarray,
        direction: np.ndarray,
        start: Point,
        guess: float,
        budget: int,
    ) -> Point:
        def probe(distance: float) -> Point:
            self._move_to(origin + distance * direction)
            _, loss, gradient = self._evaluate(closure, state)
            return Point(distance, loss, float(gradient @ direction), gradient)

        try:
            return strong_wolfe(probe, start, guess, 1e-9 / np.abs(direction).max(), budget)
        except BaseException:
            self._move_to(origin)  # a trial point may be far worse than where the search began
            raise

    def _evaluate(self, closure: Callable[[], Any], state: Any) -> tuple[Any, float, np.ndarray]:
        with enable_grad():
            loss = closure()
        # Ranks must branch alike, and on the loss that their common gradient belongs to.
        whole = loss if mode.sharing is None else mode.sharing.average(loss)
        state["func_evals"] += 1
        grads = [
            np.zeros(p.shape, p.dtype) if p.grad is None else p.grad.numpy()
            for p in self._all_params()
        ]
        return loss, as_tensor(whole).item(), _flat(grads)

    def _remember(self, gradient: np.ndarray, state: dict[str, Any]) -> list[list[np.ndarray]]:
        """Adds the last move to the history, unless the loss curved the wrong way along it."""
        moves, changes = histories = [state.setdefault(key, []) for key in _HISTORIES]
        if "last_move" in state:
            move, change = state.pop("last_move"), gradient - state.pop("last_gradient")
            if move @ change > 1e-10:
                moves.append(move)
                changes.append(change)
                for history in histories:
                    del history[: max(len(history) - self.param_groups[0]["history_size"], 0)]
        return histories

    def _move_to(self, position: np.ndarray) -> None:
        for param in self._all_params():
            real = np.finfo(param.dtype).dtype
            part, position = np.split(position, [self._entries(param)])
            param.data = part.astype(real).view(param.dtype).reshape(param.shape)

    @staticmethod
    def _entries(param: Tensor) -> int:
        return param.size * (2 if param.dtype.kind == "c" else 1)

    def _from_released(self, states: dict[Tensor, Any], order: list[Tensor]) -> dict[Tensor, Any]:
        def reordered(value: Any) -> Any:
            if not isinstance(value, np.ndarray):
                return value
            parts = dict(zip(order, np.split(value, np.cumsum([*map(self._entries, order)]))))
            return np.concatenate([parts[param] for param in self._all_params()])

        return {self._all_params()[0]: tree_map(reordered, state) for state in states.values()}

    def _checked_state(
        self, position: int, param: Tensor, state: Mapping[str, Any], options: Options
    ) -> Any:
        shape = (sum(map(self._entries, self._all_params())),)

        def vector(value: Any) -> np.ndarray:
            if value.shape != shape:
                raise ShapeError(f"A saved vector of LBFGS has shape {value.shape}, not {shape}.")
            return np.array(value)

        if unknown := sorted(set(state) - {"n_iter", "func_evals", *_VECTORS, *_HISTORIES}):
            raise ValueError(f"The saved state has entries that LBFGS does not keep: {unknown}.")
        vectors = {key: vector(state[key]) for key in _VECTORS if key in state}
        return {**state, **vectors, **{k: [*map(vector, state.get(k, ()))] for k in _HISTORIES}}
