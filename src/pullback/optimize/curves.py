"""`curve_fit`."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.mode import mode
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.linalg.lenient import inv_ex
from pullback.ops.linalg.solving import solve_triangular
from pullback.ops.reduce.refusals import refuse
from pullback.optimize.arguments import Bounds, box, real_array, unsupported
from pullback.optimize.fitting import UNBOUNDED, least_squares
from pullback.optimize.recorded import rounding
from pullback.transforms.boundary import Boundary


@dispatched
def curve_fit(
    f: Callable[..., Any],
    xdata: Any,
    ydata: Any,
    p0: Any = None,
    sigma: Any = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: Any = UNBOUNDED,
    method: str | None = None,
    jac: Any = None,
    *,
    full_output: bool = False,
    nan_policy: str | None = None,
    **kwargs: Any,
) -> tuple[Any, Any]:
    """The parameters with which `f(xdata, *parameters)` best fits `ydata`, and their covariance.

    If none are found, this raises `RuntimeError`. If the data do not determine them, the covariance
    is infinite, and an eager call warns.

    Args:
        f: The model.
        xdata: Its first argument.
        ydata: The measurements.
        p0: The start. By default it is 1 for each parameter of `f`, or a point within the bounds.
        sigma: The standard deviation of each measurement, or their covariance matrix.
        absolute_sigma: If False, `sigma` is scaled to agree with the residuals.
        check_finite: Has no effect: residuals that are not finite always raise `ValueError`.
        bounds: As in `least_squares`.
        method: As in `least_squares`.
        jac: `jac(xdata, *parameters)`. By default it is computed exactly.
        full_output: Not supported.
        nan_policy: None or "raise".
        **kwargs: Passed to `least_squares`, with `maxfev` as its `max_nfev`.

    Example:
        >>> line = lambda x, slope, offset: slope * x + offset
        >>> curve_fit(line, [0.0, 1.0, 2.0], [1.0, 3.0, 4.0])[0].round(3)
        array([1.5  , 1.167])
    """
    unsupported("curve_fit", full_output=full_output, args=kwargs.get("args"))
    unsupported("curve_fit", nan_policy=None if nan_policy == "raise" else nan_policy)
    if "maxfev" in kwargs:
        kwargs["max_nfev"] = kwargs.pop("maxfev")
    with Boundary((xdata, ydata, p0, sigma, bounds)) as boundary:
        if isinstance(xdata, list | tuple | np.ndarray | Tensor):
            xdata = as_tensor(xdata, np.float64)
        y = as_tensor(real_array("curve_fit", ydata), np.float64)
        whitened = _whitening(sigma, y.size)

        def residuals(p: Tensor) -> Any:
            return whitened((f(xdata, *p) - y).reshape(-1))

        def slopes(p: Tensor) -> Any:
            return whitened(as_tensor(jac(xdata, *p)))

        start = _start(f, bounds) if p0 is None else as_tensor(p0, np.float64).reshape(-1)
        method = method or ("lm" if bounds is UNBOUNDED else "trf")
        given = slopes if callable(jac) else jac
        result = least_squares(residuals, start, given, bounds, method, **kwargs)
        refuse(~result.success, "Optimal parameters not found within max_nfev.", RuntimeError)
        spare = len(result.fun) - len(start)
        variance = 1 if absolute_sigma else 2 * result.cost / spare if spare > 0 else np.inf
        covariance = _covariance(result.jac, variance)
    return boundary.export((result.x, covariance))


def _whitening(sigma: Any, count: int) -> Callable[[Tensor], Any]:
    """What makes errors independent and of size 1, along the first axis."""
    sigma = as_tensor(1.0 if sigma is None else sigma, np.float64)
    if sigma.size == 1 or sigma.shape == (count,):
        return lambda errors: (errors.T / sigma.reshape(-1)).T
    if sigma.shape != (count, count):
        raise ShapeError(f"A sigma of shape {sigma.shape} does not fit {count} measurements.")
    factor = np.linalg.cholesky(sigma)
    return lambda errors: solve_triangular(factor, errors, lower=True)


def _start(f: Callable[..., Any], bounds: Any) -> Any:
    parameters = inspect.signature(f).parameters.values()
    count = sum(p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in parameters) - 1
    if count < 1:
        raise ValueError("curve_fit cannot tell how many parameters f has. Give p0.")
    limits = bounds if hasattr(bounds, "lb") else Bounds(*bounds)
    low, high = box(limits, as_tensor(np.ones(count)))
    with np.errstate(invalid="ignore"):
        above_low = np.where(np.isfinite(high), (low + high) / 2, low + 1)
    return np.where(np.isfinite(low), above_low, np.where(np.isfinite(high), high - 1, 1))


def _covariance(jacobian: Tensor, variance: Any) -> Any:
    with np.errstate(all="ignore"):
        normal = jacobian.T @ jacobian
        units = np.sqrt(np.outer(np.diagonal(normal), np.diagonal(normal)))
        inverse = inv_ex(normal / units).inverse
        is_known = (np.max(abs(inverse)) * rounding(jacobian) < 1e-3) & np.isfinite(variance)
        covariance = inverse / units * variance
    if mode.capture is None and not is_known:
        from scipy.optimize import OptimizeWarning  # slow to import, and rarely needed

        warnings.warn(
            "The covariance of the parameters could not be estimated.", OptimizeWarning, 4
        )
    return np.where(is_known, covariance, np.inf)
