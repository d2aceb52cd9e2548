"""Taking vectors of complex numbers apart, and putting them together.

In a register as in memory, a complex number is one wide integer that holds both parts.
"""

import numpy as np

from pullback.compiler.cpu.builder import Vector, element_type, lane_list


def part(z: Vector, which: int) -> Vector:
    """The real (0) or imaginary (1) parts."""
    code, dtype = z.code, np.finfo(z.dtype).dtype
    both = f"<{2 * code.lanes} x {element_type(dtype)}>"
    parts = f"{both} {code.emit(f'bitcast {z} to {both}')}"
    if code.lanes == 1:
        return code.vector(f"extractelement {parts}, i32 {which}", dtype)
    picked = lane_list(range(which, 2 * code.lanes, 2))
    return code.vector(f"shufflevector {parts}, {parts}, {picked}", dtype)


def joined(re: Vector, im: Vector) -> Vector:
    code, dtype = re.code, np.result_type(re.dtype, 1j)
    both = f"<{2 * code.lanes} x {element_type(re.dtype)}>"
    if code.lanes == 1:
        first = code.emit(f"insertelement {both} zeroinitializer, {re}, i32 0")
        parts = code.emit(f"insertelement {both} {first}, {im}, i32 1")
    else:
        order = [lane + side for lane in range(code.lanes) for side in (0, code.lanes)]
        parts = re.shuffle(im, order).name
    return code.vector(f"bitcast {both} {parts} to {code.type(dtype)}", dtype)
