"""Recurrent layers, and the cells that take one step of them.

A state is a tuple: `(h,)`, or `(h, c)` for an LSTM. A step gets its input already projected, since
that product can be taken for all steps at once.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.errors import ShapeError
from pullback.core.ir import Shape
from pullback.core.mode import mode
from pullback.core.tensor import Tensor, as_tensor
from pullback.nn import functional as F
from pullback.nn.arguments import (
    cast_like,
    check_choice,
    check_probability,
    check_shape,
    parameter_dtype,
)
from pullback.nn.functional.activations import split_evenly
from pullback.nn.layers.dense import blank, fill_uniformly
from pullback.nn.module import Module
from pullback.transforms.control.scan import scan

State = tuple[Tensor, ...]


def _unstack(x: Tensor) -> list[Tensor]:
    """The rows. Halving keeps their gradients at n log n work, where indexing would take n²."""
    if len(x) == 1:
        return [x[0]]
    return _unstack(x[: len(x) // 2]) + _unstack(x[len(x) // 2 :])


def _unroll(
    step: Callable[[State, Tensor], State], state: State, inputs: Tensor, reverse: bool
) -> tuple[State, Tensor]:
    """The last state, and `h` at every step."""
    if mode.capture is not None:

        def body(state: State, x: Tensor) -> tuple[State, Tensor]:
            state = step(state, x)
            return state, state[0]

        return scan(body, state, inputs, reverse=reverse)
    order, outputs = slice(None, None, -1 if reverse else 1), []
    for x in _unstack(inputs)[order]:
        state = step(state, x)
        outputs.append(state[0])
    return state, ops.stack(outputs[order])


class _Recurrent(Module):
    """What cells and layers share. A suffix such as "_l0" names one set of weights."""

    _gates: int
    _states = 1
    _shown: tuple[str, ...] = ("input_size", "hidden_size", "bias")

    def _set_sizes(self, input_size: int, hidden_size: int, bias: bool) -> None:
        if hidden_size < 1:
            raise ValueError(f"hidden_size must be positive, not {hidden_size}.")
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias

    def _add_weights(self, suffix: str, inputs: int, dtype: np.dtype) -> None:
        rows = self._gates * self.hidden_size
        shapes = {"weight_ih": (rows, inputs), "weight_hh": (rows, self.hidden_size)}
        shapes |= {"bias_ih": (rows,), "bias_hh": (rows,)} if self.bias else {}
        for name, shape in shapes.items():
            setattr(self, name + suffix, blank(shape, dtype))

    def reset_parameters(self) -> None:
        fill_uniformly(self, self.hidden_size)

    def _project(self, x: Any, which: str) -> Tensor:
        return F.linear(x, getattr(self, f"weight_{which}"), getattr(self, f"bias_{which}", None))

    def _combine(self, state: State, from_input: Tensor, from_state: Tensor) -> State:
        raise NotImplementedError

    def _stepper(self, suffix: str) -> Callable[[State, Tensor], State]:
        return lambda state, x: self._combine(state, x, self._project(state[0], f"hh{suffix}"))

    def _initial(self, hx: Any, shape: Shape, like: Tensor) -> State:
        if hx is None:
            return tuple(ops.zeros(shape, like.dtype) for _ in range(self._states))
        if self._states == 2 and not (isinstance(hx, Sequence) and len(hx) == 2):
            raise TypeError("The state of an LSTM is a pair (h, c).")
        parts = hx if self._states == 2 else [hx]
        return tuple(check_shape(cast_like(x, like), shape, "The hidden state") for x in parts)

    def _returned(self, state: State) -> Any:
        return state if self._states == 2 else state[0]


class _Elman(_Recurrent):
    _gates = 1
    nonlinearity: str

    def _combine(self, state: State, from_input: Tensor, from_state: Tensor) -> State:
        return ((ops.tanh if self.nonlinearity == "tanh" else ops.relu)(from_input + from_state),)


class _Gated(_Recurrent):
    _gates = 3

    def _combine(self, state: State, from_input: Tensor, from_state: Tensor) -> State:
        x, h = split_evenly(from_input, 3), split_evenly(from_state, 3)
        reset, keep = ops.sigmoid(x[0] + h[0]), ops.sigmoid(x[1] + h[1])
        candidate = ops.tanh(x[2] + reset * h[2])
        return (candidate + keep * (state[0] - candidate),)


class _LongShort(_Recurrent):
    _gates, _states = 4, 2

    def _combine(self, state: State, from_input: Tensor, from_state: Tensor) -> State:
        write, keep, candidate, read = split_evenly(from_input + from_state, 4)
        cell = ops.sigmoid(keep) * state[1] + ops.sigmoid(write) * ops.tanh(candidate)
        return ops.sigmoid(read) * ops.tanh(cell), cell


class _Cell(_Recurrent):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self._set_sizes(input_size, hidden_size, bias)
        self._add_weights("", input_size, parameter_dtype(device, dtype))
        self.reset_parameters()

    def forward(self, input: Any, hx: Any = None) -> Any:
        """The next state, from input of shape (batch, input_size) or (input_size,)."""
        x = self._project(input, "ih")
        state = self._initial(hx, (*x.shape[:-1], self.hidden_size), x)
        return self._returned(self._stepper("")(state, x))


class _Stack(_Recurrent):
    _shown = (*_Recurrent._shown, "num_layers", "batch_first", "dropout", "bidirectional")

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if num_layers < 1:
            raise ValueError(f"num_layers must be positive, not {num_layers}.")
        self._set_sizes(input_size, hidden_size, bias)
        self.num_layers, self.batch_first = num_layers, batch_first
        self.dropout, self.bidirectional = check_probability("dropout", dropout), bidirectional
        for layer in range(num_layers):
            inputs = hidden_size * (1 + bidirectional) if layer else input_size
            for suffix in self._suffixes(layer):
                self._add_weights(suffix, inputs, parameter_dtype(device, dtype))
        self.reset_parameters()

    def _suffixes(self, layer: int) -> list[str]:
        return [f"_l{layer}", f"_l{layer}_reverse"][: 1 + self.bidirectional]

    def flatten_parameters(self) -> None:
        """Does nothing. PyTorch programs call it for the sake of GPUs."""

    def forward(self, input: Any, hx: Any = None) -> tuple[Tensor, Any]:
        """The top layer's output at every step, and each layer's last state.

        Args:
            input: Of shape (steps, batch, input_size), or with the batch first, or without it.
            hx: The first state, of shape (layers * directions, batch, hidden_size); a pair of
                those for an LSTM. By default zeros.
        """
        x = cast_like(input, as_tensor(vars(self)["weight_ih_l0"]))
        swapped = self.batch_first and x.ndim == 3
        if x.ndim not in (2, 3) or x.shape[swapped] == 0:
            raise ShapeError(f"{type(self).__name__} needs a sequence of steps, not {x.shape}.")
        x = x.swapaxes(0, 1) if swapped else x
        shape = (self.num_layers * (1 + self.bidirectional), *x.shape[1:-1], self.hidden_size)
        initial, finals = self._initial(hx, shape, x), []
        for layer in range(self.num_layers):
            x, outputs = F.dropout(x, self.dropout, self.training and layer > 0), []
            for reverse, suffix in enumerate(self._suffixes(layer)):
                state = tuple(part[len(finals)] for part in initial)
                projected = self._project(x, f"ih{suffix}")
                final, output = _unroll(self._stepper(suffix), state, projected, bool(reverse))
                finals.append(final)
                outputs.append(output)
            x = ops.concatenate(outputs, axis=-1) if self.bidirectional else outputs[0]
        state = tuple(ops.stack(parts) for parts in zip(*finals))
        return x.swapaxes(0, 1) if swapped else x, self._returned(state)


class RNNCell(_Cell, _Elman):
    """One step of `RNN`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, device, dtype)
        self.nonlinearity = check_choice("nonlinearity", nonlinearity, "tanh", "relu")


class GRUCell(_Cell, _Gated):
    """One step of `GRU`."""


class LSTMCell(_Cell, _LongShort):
    """One step of `LSTM`."""


class RNN(_Stack, _Elman):
    """Layers of `h = tanh(linear(x) + linear(h))`, or with ReLU. Other options are as in `GRU`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(input_size, hidden_size, num_layers, *args, **kwargs)
        self.nonlinearity = check_choice("nonlinearity", nonlinearity, "tanh", "relu")


class GRU(_Stack, _Gated):
    """Layers of gated recurrent units. The gates lie in the order reset, update, new."""


class LSTM(_Stack, _LongShort):
    """Layers of long short-term memory. The gates lie in the order input, forget, cell, output."""
