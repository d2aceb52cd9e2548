"""Tensor's operators and methods. Each is one call of an array function, through `core.seam`.

A static graph's nodes inherit those that neither write nor need numbers.
"""

# A pickled method, such as `Tensor.sum`, names its class here.
from pullback.core.methods.numpy_methods import ArrayMethods as ArrayMethods
from pullback.core.methods.numpy_methods import TensorMethods as TensorMethods
