"""`torch.optim`: Pullback's optimizers, which have PyTorch's arguments as they are."""

from pullback.optim import (
    ASGD,
    LBFGS,
    SGD,
    Adadelta,
    Adafactor,
    Adagrad,
    Adam,
    Adamax,
    AdamW,
    Muon,
    NAdam,
    Optimizer,
    RAdam,
    RMSprop,
    Rprop,
)
from pullback.torch._spelling import absent
from pullback.torch.nn._aliases import submodule
from pullback.torch.optim import lr_scheduler, optimizer, swa_utils

__all__ = [
    "ASGD", "LBFGS", "SGD", "Adadelta", "Adafactor", "Adagrad", "Adam", "AdamW", "Adamax", "Muon",
    "NAdam", "Optimizer", "RAdam", "RMSprop", "Rprop", "lr_scheduler", "optimizer", "swa_utils",
]  # fmt: skip

# Programs also write `from torch.optim.adamw import AdamW`.
for _name in __all__:
    if _name[0].isupper() and _name != "Optimizer":
        submodule(f"{__name__}.{_name.lower()}", {_name: globals()[_name]})

__getattr__ = absent(__name__)
