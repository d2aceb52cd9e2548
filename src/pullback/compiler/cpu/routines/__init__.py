"""Native code for the primitives that are algorithms, and not formulas: solving, sorting, FFT.

A primitive names its routine with the trait `routine`. A routine is written for one step's shapes
and strides, and takes the place of the call to NumPy. It handles ordinary numbers only. At a
singular matrix or a NaN it gives up, and NumPy runs the step after all, so errors and odd values
are exactly those of eager code.

`table` lists the routines and compiles them. They are written with `code`, `values` and `arrays`.
`solving`, `determinants` and `exponential` share `elimination`, which takes small matrices several
at a time and leaves large ones to `lapack`, as `factorizations` does with all. The rest are
`jacobi`, `fourier`, `sorting`, `running` and `compressed`.
"""
