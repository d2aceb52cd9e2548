"""Splines, with the names and arguments of `scipy.interpolate`."""

from pullback.interpolate.cubic import CubicSpline

__all__ = ["CubicSpline"]
