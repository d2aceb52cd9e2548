"""The families that load on first use, since they bring SciPy with them."""

from types import ModuleType


def subpackage(name: str) -> ModuleType | None:
    """Ours for the subpackage of NumPy or SciPy that has this name, if there is one."""
    match name:
        case "linalg":
            from pullback.ops import linalg as ours
        case "fft":
            from pullback.ops import fft as ours
        case "special":
            from pullback.ops import special as ours
        case "stats":
            from pullback.ops import stats as ours
        case _:
            return None
    return ours
