"""Static graphs, with TensorFlow 1's habits: build first, feed later.

Example:
    >>> x = placeholder(name="x")
    >>> (slope,) = gradients(x * x + 5, [x])
    >>> Session().run(slope, {x: [1.0, 3.0]}).tolist()
    [2.0, 6.0]
"""

from pullback.graph import printing, recording  # noqa: F401
from pullback.graph.building import assign, assign_add, constant, gradients, placeholder, variable
from pullback.graph.node import Node
from pullback.graph.running import Executor, Session

__all__ = [
    "Executor",
    "Node",
    "Session",
    "assign",
    "assign_add",
    "constant",
    "gradients",
    "placeholder",
    "variable",
]
