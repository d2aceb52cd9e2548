"""A compiled graph as one node of the tape."""

import numpy as np

from pullback.staging.launch.differentiable import Subprogram, compiled_p
from pullback.transforms.tracing import trace
from support.op_table import Row, normal


def wave(x, y):
    return [np.sin(x) * y, x + y]


def compiled(*args):
    return compiled_p(*args, subprogram=Subprogram(trace(wave, args)[0].graph))


ROWS = [Row("compiled", normal(3), normal(3), function=compiled, expect=wave)]
