"""Tensors, primitives, the tape, and the graph that a capture records."""
