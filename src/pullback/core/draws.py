"""NumPy's, SciPy's and Python's random generators, whose draws a captured graph would repeat."""

import pickle
import random
import sys
from typing import Any

import numpy as np


def generator_of(value: Any) -> Any:
    """What changes when the value draws, if it is a generator or a distribution of SciPy's."""
    kind = type(value)
    if issubclass(kind, random.Random) or _is_a(kind, "scipy.stats.qmc", "QMCEngine"):
        return value
    if _is_a(kind, "numpy.random", "Generator"):
        return value.bit_generator
    if _is_a(kind, "numpy.random", "RandomState"):
        return value
    if kind.__module__.startswith("scipy.stats") and hasattr(kind, "random_state"):
        return generator_of(value.random_state)
    return value if _is_a(kind, "numpy.random", "BitGenerator") else None


def _is_a(kind: type, module: str, name: str) -> bool:
    """It imports nothing: a module that has not been loaded has made no objects."""
    return issubclass(kind, getattr(sys.modules.get(module), name, ()))


class Draws:
    """Some generators, and their states at this moment."""

    def __init__(self, *generators: Any) -> None:
        self._states = [(x, pickle.dumps(state := _state(x)), state) for x in generators]

    def were_made(self) -> bool:
        return any(pickle.dumps(_state(x)) != before for x, before, _ in self._states)

    def take_back(self) -> None:
        for generator, _, state in self._states:
            if isinstance(generator, np.random.BitGenerator):
                generator.state = state
            elif isinstance(generator, np.random.RandomState):
                generator.set_state(state)
            elif hasattr(generator, "fast_forward"):
                generator.reset().fast_forward(state) if state else generator.reset()
            elif not isinstance(generator, random.SystemRandom):
                generator.setstate(state)


def _state(generator: Any) -> Any:
    if isinstance(generator, random.SystemRandom):
        return generator.random()  # it has none, and differs every time
    if isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return generator.num_generated if hasattr(generator, "fast_forward") else generator.state
