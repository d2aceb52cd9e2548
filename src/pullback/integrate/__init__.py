"""Differential equations and integrals, with SciPy's arguments and exact derivative equations.

No derivative passes through a solver's steps. It is the solution of an equation of its own, with
its own error control, so it is accurate even where the state rests and the steps are huge.

| Module | Job |
|---|---|
| `ivp`, `problems`, `results` | `solve_ivp` and `odeint`, their arguments and their results |
| `ivp_rules` | Their primitives, whose derivatives are those primitives again |
| `forward`, `events`, `adjoint` | The loops: a solve, and the way back for its gradient |
| `stepping`, `explicit`, `radau` | One adaptive step, and the methods |
| `quadrature`, `kronrod` | `quad` with its primitive, and its loop |
| `switches`, `jumps` | Finding the one term that those equations miss |
| `branches` | A Python `if` in a user's function |
| `sampled` | Integrals of sampled values |
| `capturing`, `solvers` | From a user's function to a graph, and from a loop to a primitive |
"""

from pullback.integrate.ivp import odeint, solve_ivp
from pullback.integrate.quadrature import quad
from pullback.integrate.sampled import cumulative_trapezoid, simpson
from pullback.ops import trapezoid

__all__ = ["cumulative_trapezoid", "odeint", "quad", "simpson", "solve_ivp", "trapezoid"]
