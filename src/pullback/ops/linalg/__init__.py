"""The functions of `pullback.linalg`. Each works on the last two axes of a stack of matrices."""
