"""Stage 4, the CPU back end: loop IR to LLVM, and the runtime. Only it knows the processor.

`schedule` turns the steps into words for the `runtime` to follow, and `executable` runs them on a
pool of `threads`. `codegen` compiles each distinct `body` once: as `vector_loops` or as a tiled
`matmul`, written with `builder` and `elementwise`, whose `MATH` gathers `vector_math` and its like.
`processor` is the other stages' `Target`, and knows its `cores`. `routines/` has solves, sorts and
FFTs. All programs keep their temporaries in the same `arenas`.

`machine_code` calls LLVM, and keeps what it makes on `disk`. A linked schedule is an `image`, which
is kept there too, under a `digest` of its graph. `progress` shows on a terminal how far it has got.

`small_loops` describes a nest of small loops as one function, and `small_loop_code` writes it.
`timing` runs a schedule that reads the clock after each step.

Of the compiler it may import only `loop_ir` and `target`.
"""

import time

IMPORTED_AT = time.time()  # with `pullback` itself
