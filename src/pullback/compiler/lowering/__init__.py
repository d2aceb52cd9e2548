"""Stage 2, graph to loop IR. Start at `lower`.

Each equation becomes a `lazy` array by one of the `rules`, and `storage` turns that into kernels
when it has to be stored. `products` tiles contractions, in the order that `layouts` finds best.
`writes` looks ahead for the arrays that can be changed where they lie.

Of the compiler it may import only `loop_ir` and `target`.
"""
