"""`scan`, `cond` and `while_loop`: primitives that hold captured graphs.

Each has one module for the public function, and a `_rules` module for its primitive. It may import
the walks, `tracing` and `batching`, and `vmap` and `checkpoint` build on it.
"""
