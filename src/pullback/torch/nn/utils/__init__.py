"""`torch.nn.utils`: the functions of `pullback.nn.utils`, and PyTorch's other names."""

from typing import TYPE_CHECKING, Any

from pullback.nn import utils as _plain
from pullback.nn.stateless import functional_call as _functional_call
from pullback.nn.utils import scaling as _scaling
from pullback.torch._spelling import absent, spelling
from pullback.torch.nn._aliases import submodule
from pullback.torch.nn._module import twin

if TYPE_CHECKING:
    from pullback.nn.utils import *

__all__ = ["clip_grad_norm", "skip_init", "stateless"]  # pyright: ignore[reportUnsupportedDunderAll]
__all__ += _plain.__all__

# The functions that may make tensors from nothing. The others return what they are given.
_MAKING = ("clip_grad_norm_", "get_total_norm", "parameters_to_vector", "pad_sequence")


def skip_init(module_cls: Any, *args: Any, **kwargs: Any) -> Any:
    """A module whose starting values are of no interest. Here they are the usual ones."""
    return module_cls(*args, **kwargs)


def _names_of(module: Any) -> dict[str, Any]:
    found = {name: getattr(module, name) for name in module.__all__}
    return found | {name: spelling(found[name]) for name in _MAKING if name in found}


def _offer_all() -> None:
    names = _names_of(_plain)
    names["clip_grad_norm"] = names["clip_grad_norm_"]
    for name in ("parametrizations", "parametrize", "prune", "rnn"):
        names[name] = submodule(f"{__name__}.{name}", _names_of(names[name]))
    names["parametrize"].ParametrizationList = twin(_plain.parametrize.ParametrizationList)
    names["stateless"] = submodule(f"{__name__}.stateless", {"functional_call": _functional_call})
    hooks = {"SpectralNorm": _scaling.SpectralNorm, "WeightNorm": _scaling.WeightNorm}
    for name in ("clip_grad", "convert_parameters", "fusion", "spectral_norm", "weight_norm"):
        names.setdefault(name, submodule(f"{__name__}.{name}", names | hooks))
    globals().update(names)


_offer_all()
__getattr__ = absent(__name__)
