"""`jit`, and the stages that turn a captured graph into native code."""
