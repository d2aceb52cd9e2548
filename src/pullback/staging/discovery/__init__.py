"""What a function reads and writes. Start at `recording`.

It runs the user's function and compiles nothing, so it imports neither `launch` nor `compiler`.
"""
