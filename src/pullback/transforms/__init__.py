"""Derivatives and batching, as walks over the tape or a captured graph that call ordinary ops.

`walks` has the two walks over the tape, and `parts` their steps for `x[i]` and `x[i] = v`.
`backward`, `derivatives`, `jacobians` and `function` are the public ways to ask for them. `tracing`
turns a function into a graph and back, `batching` and `vmap` run one on a batch, unless `masking`
finds that too costly, and `control/` has loops and branches.

It may import `ops` and `core`.
"""
