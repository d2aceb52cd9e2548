"""Static graphs, with TensorFlow 1's habits: build first, feed later.

A call on nodes makes a new `node`, whose `origins` say what it stands for and which `printing`
shows; `building` makes the leaves, gradients and updates. What is `known` of a result comes from
`outcomes`, through `inference` (ranks and dtypes), `cases` and `sizes`. `running` compiles the
`evaluation` of what the fetches need. It may import `staging` and all below that, but not `nn`.

Example:
    >>> x = placeholder(name="x")
    >>> (slope,) = gradients(x * x + 5, [x])
    >>> Session().run(slope, {x: [1.0, 3.0]}).tolist()
    [2.0, 6.0]
"""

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
