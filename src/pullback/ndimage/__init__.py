"""Sampling images, with the names and arguments of `scipy.ndimage`."""

from pullback.ndimage.sampling import map_coordinates

__all__ = ["map_coordinates"]
