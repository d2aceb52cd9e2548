"""Stage 4, the CPU back end: loop IR to LLVM, and the runtime. Only it knows the processor.

`schedule` turns the steps into words for the `runtime` to follow, and `executable` runs them on a
pool of `threads`. `kernels` compiles each distinct `body` once: as vector `loops` or as a tiled
`matmul`, written with `builder`, `elementwise` and `vector_math`. `target` describes the processor
to the other stages, and calls LLVM.

`small_loops` describes a nest of small loops as one function, and `small_loop_code` writes it.
`timing` runs a schedule that reads the clock after each step.

Of the compiler it may import only `loop_ir` and `target`.
"""
