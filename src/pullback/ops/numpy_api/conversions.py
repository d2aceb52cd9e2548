"""Where a tensor would end up in an ndarray, and lose its gradient there."""

import functools
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from pullback.core.errors import CaptureError, GradientError, user_line
from pullback.core.known import known_numbers
from pullback.core.mode import mode
from pullback.core.tape import has_slope
from pullback.core.tensor import Tensor
from pullback.ops.numpy_api.subpackages import subpackage

# Where swapping SciPy's name for ours, which follows NumPy, would silently change the result.
_OTHER_DEFAULTS = {
    "linalg.cholesky": " Ours is the lower factor by default: for SciPy's, give lower=False.",
    "linalg.qr": ' Ours is reduced by default: for SciPy\'s, give mode="complete".',
}

_NUMPY_ADVICE = (
    "Write np.stack for np.array, and np.zeros(n, like=x) for an array that you assign into. Or "
    "edit nothing, and pass the function through pb.adapt."
)
_INDEX_ADVICE = "To index a NumPy array with it, write pb.asarray(a)[i]."


def is_tracked(x: Any) -> bool:
    """Whether `x` is a tensor whose numbers are not all that there is to it."""
    if not isinstance(x, Tensor):
        return False
    return (mode.grad and has_slope(x._node)) or (
        mode.capture is not None and known_numbers(x) is None
    )


def conversion_error(tensor: Tensor) -> Exception:
    """The error for turning a tracked tensor into an ndarray."""
    usual = _NUMPY_ADVICE if tensor.dtype.kind in "fc" else f"{_INDEX_ADVICE} {_NUMPY_ADVICE}"
    advice = _scipy_advice() or _container_advice() or usual
    if mode.capture is not None:
        return CaptureError(
            f"A tensor is turned into a NumPy array at {user_line()}, but inside jit, vmap, scan, "
            f"cond and while_loop its numbers are not known yet. {advice}"
        )
    return GradientError(
        f"A tensor is turned into a NumPy array at {user_line()}, which would drop its gradient. "
        f"{advice} To drop it on purpose, write t.numpy()."
    )


def _scipy_calls() -> Iterator[tuple[str, str]]:
    """The subpackage and name of each function of SciPy's that led here, innermost first."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        package, _, rest = frame.f_globals.get("__name__", "").partition(".")
        if package not in ("pullback", "numpy", "scipy"):
            return
        if package == "scipy":
            owner = type(frame.f_locals.get("self")).__name__
            prefix = owner.rpartition("_")[0] + "." if owner.endswith(("_gen", "_frozen")) else ""
            yield rest.partition(".")[0], prefix + frame.f_code.co_name
            for value in list(frame.f_locals.values()) if rest.startswith("_lib") else ():
                home = getattr(value, "__module__", None) if callable(value) else None
                if home and home.startswith("scipy."):  # a decorator, and this is what it wraps
                    yield home.split(".")[1], getattr(value, "__name__", "_")
        frame = frame.f_back


def _scipy_advice() -> str | None:
    calls = [call for call in _scipy_calls() if not any(part.startswith("_") for part in call)]
    for package, name in reversed(calls):
        ours = subpackage(package)
        if functools.reduce(lambda x, part: getattr(x, part, None), name.split("."), ours):
            advice = (
                f"scipy.{package}.{name} does that. Pass your function through pb.adapt, or write "
                f"pb.{package}.{name} instead."
            )
            return advice + _OTHER_DEFAULTS.get(f"{package}.{name}", "")
    if any(package == "sparse" for package, _ in _scipy_calls()):
        return (
            "scipy.sparse does that. Write pb.sparse.coo_array((values, (rows, columns))) and "
            "pb.sparse.linalg. pb.adapt puts those in place of SciPy's, but a sparse matrix's "
            "entries cannot be assigned one by one."
        )
    if not calls:
        return None
    return (
        f"scipy.{'.'.join(calls[-1])} does that. Pass your function through pb.adapt, or compose "
        "it from pb.special, pb.linalg and pb.stats, or wrap it in a pb.Function."
    )


def _container_advice() -> str | None:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        name = frame.f_globals.get("__name__", "")
        if name.startswith(("pandas.", "xarray.", "numpy.ma.")):
            return (
                "pandas, xarray and masked arrays do that with what they are given. Take their "
                "numbers out first, as in df.to_numpy() or masked.filled(0) * t."
            )
        if name.partition(".")[0] not in ("pullback", "numpy"):
            return None
        frame = frame.f_back
    return None


def writing_error() -> Exception:
    """The error for a ufunc that is to write a tracked result into an ndarray."""
    return (GradientError if mode.capture is None else CaptureError)(
        f"A tensor is written into a NumPy array at {user_line()}, which cannot hold it. Write "
        "a = a + t for a += t, or make the array with np.zeros(n, like=x) or inside a function "
        "that has been through pb.adapt."
    )
