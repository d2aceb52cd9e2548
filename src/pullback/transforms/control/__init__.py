"""`scan`, `cond` and `while_loop`: primitives that hold captured graphs.

Each has one module for the public function, and a `_rules` module for its primitive. It may import
the walks, `tracing` and `batching`, and `vmap` and `checkpoint` build on it.

`loop_bodies` differentiates and batches the body of either loop, choosing what to save with
`residuals` and `undoing`. `retracing` is reverse mode through a while loop. `stepping` runs a body
with NumPy, and both it and the compiler first apply `sparse_writes`. `tables` takes out
of a body the long arrays that it only makes to index.
"""
