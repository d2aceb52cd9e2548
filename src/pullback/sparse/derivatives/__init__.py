"""Jacobians and Hessians as sparse matrices.

`dependence` walks the graph of a function's tangent to find which outputs each input can reach,
by the `links` of each op. `colouring` puts columns that share no row into groups, and
`compression` compiles one product for each group and picks the entries out of those.
"""
