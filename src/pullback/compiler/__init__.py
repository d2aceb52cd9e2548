"""A graph goes in and an executable comes out. Nothing here knows of Python's state.

A `program` comes from the cache on disk, or from the `stages`: `passes/` (graph to graph),
`lowering/` (graph to `loop_ir`), `kernels/` (loop IR to loop IR) and a back end, `cpu/`. No stage
imports another. They share `loop_ir`, and ask a `target` whatever depends on the machine. `reports`
describes what they made, and `eager` compiles single large ops.

It may import `transforms`, `ops` and `core`.
"""
