"""Makes glibc keep freed memory."""

import numpy as np

# glibc gives freed memory back to the system unless it has seen a block of about that size freed.
# This untouched block spares each eager step thousands of page faults, and costs nothing elsewhere.
np.empty(31 << 20, np.uint8)
