"""Operands that mean more than their numbers: pandas' and xarray's labels, and `np.matrix`.

In NumPy, `array * series` is a Series, and what is then done with it follows pandas' rules. So
`tensor * series` is a tensor that remembers the labels. Wherever those rules differ from a plain
array's, it follows them or raises. Pullback's own code sees a plain tensor.
"""
