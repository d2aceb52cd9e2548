"""Stage 3, loop IR to loop IR.

`fuse` merges kernels that walk the same points, `nests` rearranges the loops of each, and `memory`
finds every buffer a place. `overwriting` drops the copy before a write, where it can, and
`borrowing` that of a whole state before a small one.

Of the compiler it may import only `loop_ir` and `target`.
"""
