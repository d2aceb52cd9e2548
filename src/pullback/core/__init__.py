"""The engine: what a tensor is, and what happens when a primitive is applied to one.

`tensor` is the handle and `views` its aliasing; `methods/` gives it NumPy's and PyTorch's methods.
`primitive` applies an op, which may add to the `tape`, for derivatives, and to the graph (`ir`) of
an open `capture`. `mode` holds what is switched on in this thread. `halves` knows float16 and
bfloat16.

It knows no particular op and imports no other package, except through `seam`.
"""
