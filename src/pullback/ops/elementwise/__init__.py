"""Functions of single numbers, applied with broadcasting.

`family` makes a primitive with all its rules from one line, and `lengths` keeps the square of a
length smooth. The other modules are its members. It may import `shape`.
"""

from pullback.ops.elementwise import arithmetic, composed, identity, transcendental
from pullback.ops.elementwise.arithmetic import *
from pullback.ops.elementwise.composed import *
from pullback.ops.elementwise.identity import *
from pullback.ops.elementwise.transcendental import *

__all__: list[str] = []
__all__ += arithmetic.__all__
__all__ += composed.__all__
__all__ += identity.__all__
__all__ += transcendental.__all__
