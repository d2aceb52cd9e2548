"""A graph goes in and an executable comes out. Nothing here knows of Python's state.

`program` runs the stages in order: `passes/` (graph to graph), `lowering/` (graph to `loop_ir`),
`kernels/` (loop IR to loop IR) and a back end, `cpu/`. No stage imports another. They share
`loop_ir`, and ask a `target` whatever depends on the machine. `eager` compiles single large ops.

It may import `transforms`, `ops` and `core`.
"""
