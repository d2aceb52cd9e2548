"""Other ways to compute a convolution, or a gradient of one, than by its sliding windows.

`rewrite` finds them in a graph, as `problem` describes them, and takes the first method that pays:
`small_maps` leaves the padding out, `winograd` saves multiplications, and `depthwise` finds an
image's gradient in one pass. Each method has `pays`, and a `formula` on tensors.
"""
