"""The distributions of `pullback.stats`."""
