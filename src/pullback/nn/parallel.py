"""PyTorch's wrappers for training on several devices. Here the devices are MPI ranks.

With one process each simply calls its module. `pb.distributed.data_parallel` does more, such as
splitting batches.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.errors import ShapeError
from pullback.core.mode import mode, no_grad, setting
from pullback.core.tensor import Tensor
from pullback.nn.arguments import refuse
from pullback.nn.hooks import Gradients, tapped
from pullback.nn.layers.normalization import _BatchNorm
from pullback.nn.members import members, own_tensors
from pullback.nn.module import Module
from pullback.nn.parameter import assign
from pullback.nn.stateless import functional_call

__all__ = ["DataParallel", "DistributedDataParallel"]


def _ranks() -> Any:
    """`pb.distributed`. It loads on first use, since under a launcher that joins the job."""
    from pullback import distributed

    return distributed


class DataParallel(Module):
    """Calls `module`, as in PyTorch on a machine with no GPU. The kernels use all cores anyway."""

    def __init__(
        self, module: Module, device_ids: Any = None, output_device: Any = None, dim: int = 0
    ) -> None:
        super().__init__()
        self.module, self.device_ids, self.dim = module, [], dim

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self.module(*inputs, **kwargs)


class DistributedDataParallel(Module):
    """Starts `module` from rank 0's state, and averages its gradients over the ranks.

    Before each call with gradients, the buffers are copied from rank 0. Unused parameters need no
    notice, and the options that tune PyTorch's buckets change no number.
    """

    def __init__(
        self,
        module: Module,
        device_ids: Any = None,
        output_device: Any = None,
        dim: int = 0,
        broadcast_buffers: bool | None = None,
        init_sync: bool = True,
        process_group: Any = None,
        bucket_cap_mb: Any = None,
        find_unused_parameters: bool = False,
        check_reduction: bool = False,
        gradient_as_bucket_view: bool = False,
        static_graph: bool = False,
    ) -> None:
        super().__init__()
        refuse("On a CPU, DistributedDataParallel", device_ids=device_ids or None)
        if _ranks().world_size() > 1:
            refuse("DistributedDataParallel", process_group=process_group)
        self.module, self.device_ids, self.dim = module, None, dim
        self.broadcast_buffers = broadcast_buffers is None or broadcast_buffers
        self.require_backward_grad_sync = True
        if init_sync:
            _ranks().synchronize(module)

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """Marks passes whose gradients are only added up.

        They are averaged all the same, which gives the same sum, so every rank must make as many.
        """
        yield

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if _ranks().world_size() == 1 or mode.sharing is not None or not mode.grad:
            return self.module(*inputs, **kwargs)
        if self.broadcast_buffers and (buffers := list(self.module.buffers())):
            with no_grad():
                for buffer, value in zip(buffers, _ranks().broadcast(buffers)):
                    assign(buffer, value)
        trained = {name: x for name, x in self.module.named_parameters() if x.requires_grad}
        values = tapped(list(trained.values()), _Averaging(list(trained.values())))
        return functional_call(self.module, dict(zip(trained, values)), inputs, kwargs)


class _Averaging:
    """Averages the gradients of one call. A parameter that no rank has used gets none."""

    def __init__(self, parameters: list[Tensor]) -> None:
        self._parameters = parameters

    def __call__(self, gradients: Gradients) -> Gradients:
        used = np.array([g is not None for g in gradients], np.int32)
        if mode.capture is None:  # eager code may branch on its data, and so differ by rank
            used = _ranks().all_reduce(used).numpy()
        own = [
            None if not count else ops.zeros(x.shape, x.dtype) if g is None else g
            for x, g, count in zip(self._parameters, gradients, used)
        ]
        return _ranks().average(own)


class _EveryRank:
    """Has batch norm sum over the ranks outside a data-parallel step."""

    def __init__(self) -> None:
        self.weight = ops.ones(())

    def total(self, tree: Any) -> Any:
        with setting(sharing=None):
            return _ranks().all_reduce(tree)


class SyncBatchNorm(_BatchNorm):
    """Batch norm of (batch, channels, ...), whose batch in training is that of all ranks."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: Any = None,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        refuse("SyncBatchNorm", process_group=process_group)
        settings = (eps, momentum, affine, track_running_stats, device, dtype)
        super().__init__(num_features, *settings, bias=bias)

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim < 2:
            raise ShapeError(f"SyncBatchNorm needs (batch, channels, ...), not {input.shape}.")

    def forward(self, input: Any) -> Tensor:
        if not self.training or mode.sharing is not None or _ranks().world_size() == 1:
            return super().forward(input)
        with setting(sharing=_EveryRank()):
            return super().forward(input)

    @classmethod
    def convert_sync_batchnorm(cls, module: Any, process_group: Any = None) -> Any:
        """The module, with each batch norm replaced by one of these that has its tensors."""
        if isinstance(module, _BatchNorm):
            settings = (module.eps, module.momentum, module.affine, module.track_running_stats)
            new = cls(module.num_features, *settings, process_group, bias=module.bias is not None)
            for name, tensor in own_tensors(module):
                setattr(new, name, tensor)
            return new.train(module.training)
        for name, child in members(module).items():
            setattr(module, name, cls.convert_sync_batchnorm(child, process_group))
        return module
