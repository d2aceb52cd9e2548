"""`torch.version`: the version whose meanings are followed, built for no GPU."""

__all__ = ["__version__", "cuda", "debug", "hip", "xpu"]

__version__ = "2.13.0+pullback"
debug = False
cuda = hip = xpu = None
