"""The dialect's `Module`, and how each of Pullback's layers gets a subclass that is one."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np

from pullback import nn, ops
from pullback.core import views
from pullback.core.halves import kind_of
from pullback.core.mode import no_grad
from pullback.core.tensor import Tensor as Plain
from pullback.nn import hooks, members, saving
from pullback.nn import parameter as plain
from pullback.nn.arguments import parameter_dtype
from pullback.nn.layers.stateless import Configured
from pullback.staging.function import CompiledObject, jit
from pullback.torch._spelling import marked, unsupported
from pullback.torch._tensor import SAME, fresh
from pullback.torch._types import check_device, default_float, numpy_dtype
from pullback.torch._types import dtype as DType
from pullback.torch.nn import _printing, _tables, parameter

# What the dialect's layers use in place of each of Pullback's classes and functions.
OWN: dict[Any, Any] = {
    dict: OrderedDict,
    plain.Entry: ops.detached_view,  # as in PyTorch, a state's tensors follow the module's
    plain.Parameter: parameter.Parameter,
    plain.UninitializedParameter: parameter.UninitializedParameter,
    plain.UninitializedBuffer: parameter.UninitializedBuffer,
}


class _Unavailable(Sequence[Any]):
    def __getitem__(self, *_: Any) -> NoReturn:  # pyright: ignore[reportIncompatibleMethodOverride]
        unsupported("grad_input in register_backward_hook", "Use register_full_backward_hook.")

    __len__ = __getitem__


class Module(nn.Module):
    """A function with parameters. Subclasses set attributes and define `forward`."""

    _may_hide = True  # PyTorch's programs keep modules in a list in order not to train them

    _modules, _parameters, _buffers = _tables.MODULES, _tables.PARAMETERS, _tables.BUFFERS
    _forward_pre_hooks, _forward_hooks = map(_tables.of_hooks, (hooks.BEFORE, hooks.AFTER))
    _backward_hooks = _tables.of_hooks(hooks.AFTER_BACKWARD)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, self._as_member(value))

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            """Programs call this for a member, as it is where PyTorch finds them."""
            return object.__getattribute__(self, name)

    @property
    def _non_persistent_buffers_set(self) -> frozenset[str]:
        return frozenset(name for name, saved in members.buffer_names(self).items() if not saved)

    def register_buffer(self, name: str, tensor: Any, persistent: bool = True) -> None:
        """Sets a tensor that is state but is not trained, even if it is a `Parameter`."""
        if isinstance(tensor, plain.Parameter) and not isinstance(tensor, plain.Uninitialized):
            tensor = fresh(views.view(tensor, SAME, None))
        super().register_buffer(name, tensor, persistent)

    def _as_member(self, value: Any) -> Any:
        is_compiled = isinstance(value, CompiledObject) and isinstance(value.__wrapped__, nn.Module)
        return OptimizedModule(value) if is_compiled else value

    @classmethod
    def _own_class(cls, kind: Any) -> Any:
        is_layer = isinstance(kind, type) and issubclass(kind, nn.Module)
        return twin(kind) if is_layer else OWN.get(kind, kind)

    @classmethod
    def _own_values(cls, values: Any) -> Any:
        return marked(values)

    @classmethod
    def _own_dtype(cls, device: Any, dtype: Any) -> np.dtype:
        check_device(device)
        return parameter_dtype(None, numpy_dtype(dtype, default_float()))

    def _get_name(self) -> str:
        return type(self).__name__

    def extra_repr(self) -> str:
        """The settings that `print` shows between the brackets."""
        return super().extra_repr() if (text := _printing.settings_of(self)) is None else text

    def _save_as_child(self, state: Any, prefix: str, keep_vars: bool, above: Any) -> None:
        if type(self).state_dict is nn.Module.state_dict:
            saving.save_tree(self, state, prefix, keep_vars, above)
        else:
            self.state_dict(destination=state, prefix=prefix, keep_vars=keep_vars)

    def _register_state_dict_hook(self, hook: Callable[..., Any]) -> hooks.HookHandle:
        return self.register_state_dict_post_hook(hook)

    def _register_load_state_dict_pre_hook(
        self, hook: Callable[..., Any], with_module: bool = False
    ) -> hooks.HookHandle:
        return self.register_load_state_dict_pre_hook(
            hook if with_module else lambda _, *others: hook(*others)
        )

    def register_backward_hook(self, hook: Callable[..., Any]) -> hooks.HookHandle:
        """The older `register_full_backward_hook`.

        PyTorch's `grad_input` is that of its last internal op, so only activations offer it here.
        """
        if isinstance(self, Configured) and self._inputs == 1:
            return self.register_full_backward_hook(hook)
        return self.register_full_backward_hook(
            lambda module, _, grad_output: hook(module, _Unavailable(), grad_output)
        )

    def _apply(self, fn: Callable[[Any], Any], recurse: bool = True) -> Self:
        """Replaces the numbers of each parameter, gradient and buffer by `fn` of them."""
        for child in members.children(self) if recurse else ():
            (type(child) if isinstance(child, Module) else Module)._apply(child, fn)
        with no_grad():
            for _, tensor in members.own_tensors(self):
                gradient, value = tensor.grad, marked(tensor.detach())
                if (new := fn(value)) is not value:
                    tensor.data = new
                    tensor.grad = None if gradient is None else fn(gradient)
        return self

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Casts the floating parameters and buffers, to a dtype or to that of a tensor."""
        dtype = None
        kwargs.pop("memory_format", None)  # the compiler chooses layouts, and no number changes
        if unknown := kwargs.keys() - {"device", "dtype", "tensor", "non_blocking"}:
            raise TypeError(f"Module.to takes no arguments {sorted(unknown)}.")
        for x in (*args, *kwargs.values()):
            if isinstance(x, Plain | DType | np.dtype | type):
                dtype = self._own_dtype(None, x.dtype if isinstance(x, Plain) else x)
            elif not isinstance(x, bool):
                check_device(x)
        if dtype is None:
            return self
        kinds = "f" + kind_of(dtype)  # no imaginary part is dropped
        return self._apply(
            lambda x: ops.astype(x, dtype, copy=False) if kind_of(x.dtype) in kinds else x
        )

    def type(self, dst_type: Any) -> Self:
        """Casts all parameters and buffers."""
        dtype = numpy_dtype(getattr(dst_type, "dtype", dst_type))  # as of `torch.FloatTensor`
        return self._apply(lambda x: ops.astype(x, dtype, copy=False))

    def to_empty(self, *, device: Any, recurse: bool = True) -> Self:
        """This module, which is on the CPU already, and keeps its numbers."""
        check_device(device)
        return self

    def cuda(self, device: Any = None) -> NoReturn:
        """Raises, since there is only the CPU."""
        unsupported("Module.cuda", "There is only the CPU.")

    def share_memory(self) -> NoReturn:
        """Raises, since processes do not share tensors."""
        unsupported("Module.share_memory", "Use DistributedDataParallel.")

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """Compiles `forward` with `jit`. The options choose among PyTorch's compilers."""
        self.forward = jit(self.forward)


OWN[nn.Module] = Module


class OptimizedModule(Module):
    """A compiled module as a member of another, which then trains and saves its parameters."""

    def __init__(self, compiled: Any) -> None:
        super().__init__()
        self._orig_mod, self.training = compiled.__wrapped__, compiled.training
        vars(self)["forward"] = compiled

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._orig_mod, name)


def _configured_repr(layer: Any) -> str:
    return Configured.extra_repr(layer) if (text := _printing.settings_of(layer)) is None else text


def twin(kind: Any) -> Any:
    """The dialect's subclass of one of Pullback's layers. It descends from its bases' too."""
    if issubclass(kind, Module):
        return kind
    if kind not in OWN:
        bases = [twin(base) for base in kind.__bases__ if issubclass(base, nn.Module)]
        fields: dict[str, Any] = {"__module__": "pullback.torch.nn", "__doc__": kind.__doc__}
        if issubclass(kind, Configured):  # whose own method would come first
            fields["extra_repr"] = _configured_repr
        OWN[kind] = type(kind.__name__, (kind, *bases), fields)
    return OWN[kind]
