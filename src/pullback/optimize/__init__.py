"""Roots, minima and fits, with SciPy's signatures. Their solutions differentiate implicitly.

`equations`, `scalar_equations`, `minima`, `fitting` and `curves` have the public functions. Each
captures the user's function (`recorded`), runs a search that nothing differentiates
(`trust_region`, `descent`, `simplex`, `intervals`, `multipliers`), and hands the point to
`solutions`, which gives it the derivative of the equation that it solves, if `regularity` finds
that there is one. `constraints` has that equation for a constrained minimum.
"""

from pullback.optimize.arguments import Bounds
from pullback.optimize.constraints import LinearConstraint, NonlinearConstraint
from pullback.optimize.curves import curve_fit
from pullback.optimize.equations import fixed_point, fsolve, root
from pullback.optimize.fitting import least_squares
from pullback.optimize.minima import minimize, minimize_scalar
from pullback.optimize.results import OptimizeResult, RootResults
from pullback.optimize.scalar_equations import bisect, brentq, newton, root_scalar

__all__ = [
    "Bounds", "LinearConstraint", "NonlinearConstraint", "OptimizeResult", "RootResults", "bisect",
    "brentq", "curve_fit", "fixed_point", "fsolve", "least_squares", "minimize", "minimize_scalar",
    "newton", "root", "root_scalar",
]  # fmt: skip
