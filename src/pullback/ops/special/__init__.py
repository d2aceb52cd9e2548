"""The functions of `pullback.special`. SciPy gives the values, and the rules are here."""
