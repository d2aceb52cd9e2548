"""Tells `array * tensor` from `np.multiply(array, tensor)`, which NumPy passes on alike."""

import opcode
from types import FrameType

_OPERATOR = opcode.opmap["BINARY_OP"]


def is_running_an_operator(frame: FrameType) -> bool:
    """Whether the frame's current instruction is a binary operator, and not a call."""
    return frame.f_code.co_code[frame.f_lasti] == _OPERATOR
