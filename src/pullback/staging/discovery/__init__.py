"""What a function reads and writes, found by watching it run. Start at `recording`.

A `watcher` gives each frame a `follower`, which sees the operands of its `instructions` and
`calls`. Each of the `places` that they touch goes into `reads`. `authors` says whose code is
watched, and `unwatched` what the rest may read. `effects` then sorts out what was changed,
and `arguments` the same for the caller's lists and dicts.

It runs the user's function and compiles nothing, so it imports neither `launch` nor `compiler`.
"""
