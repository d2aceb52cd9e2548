"""`pb.jit`: capture a call, compile it, and repeat it while nothing that it relies on changes.

A *variant* is one compiled version of a function. A *key* is a value that must be unchanged for it
to apply, and a *guard* checks one. To *commit* is to make a call's writes to Python's state.

Start at `function`. On a first call, `discovery/` captures the function and finds what it read and
wrote. `launch/` hands the graph to the compiler, and generates the Python that runs the guards,
calls the native code and commits. `audit` checks a variant against a fresh capture now and then.
`captured`, `rehearsal` and `explain` are for looking at a graph or a program.

It may import `compiler` and the packages before that.
"""
