"""`pb.jit`: capture a call, compile it, and repeat it while nothing that it relies on changes.

Start at `function`. On a first call, `discovery/` captures the function and finds what it read and
wrote. `launch/` hands the graph to the compiler, and generates the Python that checks the keys,
calls the native code and commits the writes. `audit` checks a variant against a fresh capture now
and then. `captured`, `rehearsal` and `explain` are for looking
at a graph or a program.

It may import `compiler` and the packages before that.
"""
