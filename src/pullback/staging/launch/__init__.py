"""Running a compiled variant. Start at `launcher`.

For each variant it writes one Python function (`source`) that checks the keys (`guards`), calls
the native code and commits the writes, with some `helpers`. `differentiable` puts such
a call on the tape. `varying` shares programs among shapes, and `sparse_gradients` spares a table's
`.grad` its zeros. It may import `discovery` and `compiler`.
"""
