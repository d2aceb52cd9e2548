"""Enough of `torch.cuda` for a script to learn that it should use the CPU."""

__all__ = ["device_count", "is_available", "manual_seed", "manual_seed_all"]


def is_available() -> bool:
    """False: Pullback computes on the CPU."""
    return False


def device_count() -> int:
    """0."""
    return 0


def manual_seed(seed: int) -> None:
    """Does nothing, like PyTorch's where there is no GPU."""


manual_seed_all = manual_seed
