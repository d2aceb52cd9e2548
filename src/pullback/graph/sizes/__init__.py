"""Reasoning about sizes that are not known yet. It imports only `core` and knows nothing of nodes.

A `size.Size` is a `polynomials.Polynomial` in unknown integers, and `facts.Facts` hold what is
known of those. A question that the facts do not settle splits them into two of `case.Case`.
"""
