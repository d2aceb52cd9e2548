"""The eighth derivative of a tanh network in its one input, in Pullback and in JAX.

Both run the same text, with the weights as arguments. The curve is `x + t`.
"""

import itertools

import numpy as np


def taylor(library, small=False):
    """A step with no arguments that gives the derivative at each point."""
    order, width, points = (4, 8, 16) if small else (8, 64, 1000)
    rng = np.random.default_rng(0)
    sizes = [1, width, width, width, 1]
    layers = [
        (rng.standard_normal((m, n)) / np.sqrt(m), 0.1 * rng.standard_normal(n))
        for m, n in itertools.pairwise(sizes)
    ]
    x = np.linspace(-1, 1, points)[:, None]

    def derivative(xp, jet):
        def network(layers, h):
            for weight, bias in layers[:-1]:
                h = xp.tanh(h @ weight + bias)
            return h @ layers[-1][0] + layers[-1][1]

        def highest(layers, x):
            terms = [xp.ones_like(x), *[xp.zeros_like(x)] * (order - 1)]
            return jet(lambda x: network(layers, x), (x,), (terms,))[1][-1][:, 0]

        return highest

    if library == "pullback":
        import pullback as pb

        function = pb.jit(derivative(np, pb.jet))

        def step():
            return function(layers, x)

        step.function = function
        return step

    import jax
    from jax.experimental.jet import jet

    jax.config.update("jax_enable_x64", True)
    function, arguments = jax.jit(derivative(jax.numpy, jet)), jax.device_put((layers, x))
    return lambda: function(*arguments).block_until_ready()
