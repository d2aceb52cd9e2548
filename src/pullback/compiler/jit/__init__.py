"""`jit`: capture a call, compile it, and repeat it for as long as nothing it relies on changes.

| File | Job |
|---|---|
| `function` | the compiled function and its cache of variants |
| `authors`, `names`, `objects` | the user's code, what it names, and what objects lead to |
| `places`, `survey`, `callees` | the places within reach of a call, and what they held |
| `recording`, `effects`, `draws` | one captured call: what it read, wrote and returned |
| `guards`, `launcher` | the Python that is generated for a variant, written with `source` |
| `runtime` | what that Python calls |
| `differentiable` | derivatives of compiled code, which are compiled too |
"""

from pullback.compiler.jit.function import jit

__all__ = ["jit"]
