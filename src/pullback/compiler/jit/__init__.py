"""`jit`: capture a call, compile it, and repeat it for as long as nothing it relies on changes.

| File | Job |
|---|---|
| `function` | the compiled function and its cache of variants |
| `names`, `objects`, `places`, `survey` | what the user's code names, and what those places held |
| `recording`, `effects`, `draws` | one captured call: what it read, wrote and returned |
| `guards`, `launcher` | the Python that is generated for a variant, written with `source` |
| `runtime` | what that Python calls |
| `differentiable` | derivatives of compiled code, which are compiled too |
"""

from pullback.compiler.jit.function import jit

__all__ = ["jit"]
