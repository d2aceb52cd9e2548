"""A graph as text for people: a `listing` of its equations, or one simplified `formula`.

It reads graphs and runs nothing. It may import `ops` and `core`.
"""
