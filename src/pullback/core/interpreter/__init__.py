"""The few tricks that lean on the interpreter or the process, each alone with its reason.

`frames` follows running code for `jit`. `references` tells whether anybody else holds an object,
and `outputs` whether an array may be replaced by a tensor. `callers` and `operators` look at the
caller's `bytecode`. `allocator` tunes `malloc`, and `collector` pauses the garbage collector.
Each refuses where it cannot tell.
"""
