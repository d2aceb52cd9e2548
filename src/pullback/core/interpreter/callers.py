"""Tells a property that its value is about to be called, as in PyTorch's `x.size(0)`.

Python would answer that with "'int' object is not callable". Returning a callable subclass of int
would explain too, but NumPy lets those widen float32. So the caller's current instruction is read.
Only a message depends on it: where it does not tell, Python's own error stands.
"""

import opcode
import sys

# The instruction that fetches an attribute in order to call it, and the flag that it then has.
_FETCH, _FLAG = (
    (opcode.opmap["LOAD_METHOD"], 0)
    if opcode.opmap.get("LOAD_METHOD", 256) < 256
    else (opcode.opmap.get("LOAD_ATTR"), 1)
)


def is_fetched_as_method() -> bool:
    """Whether the property that asks is being read in order to call its value."""
    caller = sys._getframe(1).f_back
    if caller is None:
        return False
    code, at = caller.f_code.co_code, caller.f_lasti
    return code[at] == _FETCH and code[at + 1] & _FLAG == _FLAG
