"""`torch.nn.parallel`: wrappers for training in several processes."""

from typing import Any

from pullback.nn import parallel as _plain
from pullback.torch._spelling import absent
from pullback.torch.nn._aliases import submodule
from pullback.torch.nn._module import twin

__all__ = ["DataParallel", "DistributedDataParallel", "data_parallel"]

DataParallel = twin(_plain.DataParallel)
DistributedDataParallel = twin(_plain.DistributedDataParallel)
DistributedDataParallel.__module__ = __name__


def data_parallel(
    module: Any,
    inputs: Any,
    device_ids: Any = None,
    output_device: Any = None,
    dim: int = 0,
    module_kwargs: dict[str, Any] | None = None,
) -> Any:
    """Calls the module, as `DataParallel` does."""
    return module(*(inputs if isinstance(inputs, tuple) else (inputs,)), **(module_kwargs or {}))


_NAMES = {name: globals()[name] for name in __all__}
distributed = submodule(f"{__name__}.distributed", _NAMES)
submodule(f"{__name__}.data_parallel", _NAMES)

__getattr__ = absent(__name__)
