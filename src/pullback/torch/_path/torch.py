"""What a process finds as `torch` when a script of `python -m pullback.torch` has spawned it."""

from pullback.torch._aliases import install

install()
