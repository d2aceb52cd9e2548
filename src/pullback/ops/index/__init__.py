"""Reading and writing by position.

`selections` reads an index, with `windows` for a slice whose ends are captured. `indexing` reduces
it to a slice, a transpose and one of the primitives in `gathers`. `writing` rebinds a tensor and
its base, and `in_place` spares it the copy. The other modules are made of those. It may import
`creation` and the families before it.
"""

from pullback.ops.index import repeating, selecting, sorting, taking
from pullback.ops.index.repeating import *
from pullback.ops.index.selecting import *
from pullback.ops.index.sorting import *
from pullback.ops.index.taking import *

__all__: list[str] = []
__all__ += repeating.__all__
__all__ += selecting.__all__
__all__ += sorting.__all__
__all__ += taking.__all__
