"""Stage 1, graph to graph.

`loops` leaves each loop with only the work that needs sequence, with `motion` and `splitting`.
It drops `repeats` too, and hands `totals` to inner loops and branches.
`simplify` inlines, folds and drops repeated work. `tiling` runs a few rows at a time through many
equations, cut as `row_axes` allows. `convolutions` holds methods such as Winograd's.
All make new equations with `builder`.

`complex_pairs` and `complex_math` are how `simplify` turns complex numbers into pairs of reals.
With `integer_powers` it separates a power from the check of its exponent, and with `halves` it
moves arithmetic on float16 and bfloat16 into float32.

`pad` is for a function whose shapes vary, and makes the graph that the stages start from. It
restructures loops first, and rounds sizes up by `padding_rules` and `padding_control`, which are
made of the moves in `padding`.

Of the compiler it may import only `target`.
"""
