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
)
from pullback.nn.functional.activations import gate_p, split_evenly, squash_p
from pullback.nn.layers.dense import blank, fill_uniformly
from pullback.nn.module import Module
from pullback.nn.packing import Packed, opened
from pullback.transforms.control.scan import scan

State = tuple[Tensor, ...]


def _unstack(x: Tensor) -> list[Tensor]:
    """The rows. Halving keeps their gradients at n log n work, where indexing would take n²."""
    if len(x) == 1:
        return [x[0]]
    return _unstack(x[: len(x) // 2]) + _unstack(x[len(x) // 2 :])


def _unroll(
    step: Callable[..., State], state: State, inputs: tuple[Tensor, ...], reverse: bool
) -> tuple[State, Tensor]:
    """The last state, and `h` at every step."""
    if mode.capture is not None:

        def body(state: State, row: tuple[Tensor, ...]) -> tuple[State, Tensor]:
            state = step(state, *row)
            return state, state[0]

        return scan(body, state, inputs, reverse=reverse)
    order, outputs = slice(None, None, -1 if reverse else 1), []
    for row in list(zip(*map(_unstack, inputs)))[order]:
        state = step(state, *row)
        outputs.append(state[0])
    return state, ops.stack(outputs[order])


def _where_valid(step: Callable[[State, Tensor], State]) -> Callable[..., State]:
    """A step that leaves alone the state of each sequence that does not reach it."""
    return lambda state, x, valid: tuple(
        ops.where(valid, new, old) for new, old in zip(step(state, x), state)
    )


class _Recurrent(Module):
    """What cells and layers share. A suffix such as "_l0" names one set of weights."""

    _gates: int
    _states = 1
    proj_size = 0
    _shown: tuple[str, ...] = ("input_size", "hidden_size", "bias")

    def _set_sizes(self, input_size: int, hidden_size: int, bias: bool) -> None:
        if hidden_size < 1:
            raise ValueError(f"hidden_size must be positive, not {hidden_size}.")
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias

    @property
    def _width(self) -> int:
        """That of `h`."""
        return self.proj_size or self.hidden_size

    def _add_weights(self, suffix: str, inputs: int, dtype: np.dtype) -> None:
        rows = self._gates * self.hidden_size
        shapes = {"weight_ih": (rows, inputs), "weight_hh": (rows, self._width)}
        shapes |= {"bias_ih": (rows,), "bias_hh": (rows,)} if self.bias else {}
        shapes |= {"weight_hr": (self.proj_size, self.hidden_size)} if self.proj_size else {}
        for name, shape in shapes.items():
            setattr(self, name + suffix, blank(self, shape, dtype))

    def reset_parameters(self) -> None:
        fill_uniformly(self.hidden_size, *self.parameters(recurse=False))

    def _weights(self, which: str) -> tuple[Tensor, Tensor | None]:
        return getattr(self, f"weight_{which}"), getattr(self, f"bias_{which}", None)

    def _combine(self, state: State, from_input: Tensor, from_state: Tensor) -> State:
        raise NotImplementedError

    def _stepper(self, suffix: str) -> Callable[[State, Tensor], State]:
        recurrent = self._weights(f"hh{suffix}")  # once, since a parametrization computes them
        projection = self._weights(f"hr{suffix}") if self.proj_size else None

        def step(state: State, x: Tensor) -> State:
            h, *others = self._combine(state, x, F.linear(state[0], *recurrent))
            return (h if projection is None else F.linear(h, *projection), *others)

        return step

    def _initial(self, hx: Any, lead: Shape, like: Tensor) -> State:
        shapes = [(*lead, self._width), (*lead, self.hidden_size)][: self._states]
        if hx is None:
            return tuple(ops.zeros(shape, like.dtype) for shape in shapes)
        if self._states == 2 and not (isinstance(hx, Sequence) and len(hx) == 2):
            raise TypeError("The state of an LSTM is a pair (h, c).")
        parts = zip(hx if self._states == 2 else [hx], shapes)
        return tuple(check_shape(cast_like(x, like), s, "The hidden state") for x, s in parts)

    def _returned(self, state: State) -> Any:
        return state if self._states == 2 else state[0]


class _Elman(_Recurrent):
    _gates = 1
    nonlinearity: str

    def _combine(self, state: State, from_input: Tensor, from_state: Tensor) -> State:
        return ((squash_p if self.nonlinearity == "tanh" else ops.relu)(from_input + from_state),)


class _Gated(_Recurrent):
    _gates = 3

    def _combine(self, state: State, from_input: Tensor, from_state: Tensor) -> State:
        x, h = split_evenly(from_input, 3), split_evenly(from_state, 3)
        reset, keep = gate_p(x[0] + h[0]), gate_p(x[1] + h[1])
        candidate = squash_p(x[2] + reset * h[2])
        return (candidate + keep * (state[0] - candidate),)


class _LongShort(_Recurrent):
    _gates, _states = 4, 2

    def _combine(self, state: State, from_input: Tensor, from_state: Tensor) -> State:
        write, keep, candidate, read = split_evenly(from_input + from_state, 4)
        cell = gate_p(keep) * state[1] + gate_p(write) * squash_p(candidate)
        return gate_p(read) * squash_p(cell), cell


class RNNCellBase(_Recurrent):
    """The base of the recurrent cells."""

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
        self._add_weights("", input_size, self._own_dtype(device, dtype))
        for name in () if bias else ("bias_ih", "bias_hh"):
            self.register_parameter(name, None)
        self.reset_parameters()

    def forward(self, input: Any, hx: Any = None) -> Any:
        """The next state, from input of shape (batch, input_size) or (input_size,)."""
        x = F.linear(input, *self._weights("ih"))
        state = self._initial(hx, x.shape[:-1], x if mode.casting is None else as_tensor(input))
        return self._returned(self._stepper("")(state, x))


class RNNBase(_Recurrent):
    """The base of the recurrent layers."""

    _shown = (*_Recurrent._shown, "num_layers", "batch_first", "dropout", "bidirectional")
    mode: str

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if num_layers < 1:
            raise ValueError(f"num_layers must be positive, not {num_layers}.")
        self._set_sizes(input_size, hidden_size, bias)
        if proj_size and not (self._states == 2 and 0 < proj_size < hidden_size):
            raise ValueError(f"proj_size {proj_size} needs an LSTM with a larger hidden_size.")
        self.num_layers, self.batch_first, self.proj_size = num_layers, batch_first, proj_size
        self.dropout, self.bidirectional = check_probability("dropout", dropout), bidirectional
        for layer in range(num_layers):
            inputs = self._width * (1 + bidirectional) if layer else input_size
            for suffix in self._suffixes(layer):
                self._add_weights(suffix, inputs, self._own_dtype(device, dtype))
        self.reset_parameters()

    def _suffixes(self, layer: int) -> list[str]:
        return [f"_l{layer}", f"_l{layer}_reverse"][: 1 + self.bidirectional]

    @property
    def all_weights(self) -> list[list[Tensor]]:
        """The weights of each layer and direction."""
        return [[getattr(self, name) for name in names] for names in self._weight_names()]

    def _weight_names(self) -> list[list[str]]:
        kinds = ["weight_ih", "weight_hh", *["bias_ih", "bias_hh"] * bool(self.bias)]
        kinds += ["weight_hr"] * bool(self.proj_size)
        suffixes = [suffix for layer in range(self.num_layers) for suffix in self._suffixes(layer)]
        return [[kind + suffix for kind in kinds] for suffix in suffixes]

    def flatten_parameters(self) -> None:
        """Does nothing. PyTorch programs call it for the sake of GPUs."""

    def forward(self, input: Any, hx: Any = None) -> tuple[Any, Any]:
        """The top layer's output at every step, and each layer's last state.

        Args:
            input: Of shape (steps, batch, input_size), or with the batch first, or without it.
                A packed sequence gives a packed output, and each sequence's own last state.
            hx: The first state, of shape (layers * directions, batch, hidden_size); a pair of
                those for an LSTM. By default zeros.
        """
        if isinstance(input, Packed):
            padded, valid, pack = opened(input)
            outputs, state = self._through_layers(padded, hx, valid[..., None])
            return pack(outputs), state
        x = cast_like(input, self._weights("ih_l0")[0])
        swapped = self.batch_first and x.ndim == 3
        outputs, state = self._through_layers(x.swapaxes(0, 1) if swapped else x, hx)
        return outputs.swapaxes(0, 1) if swapped else outputs, state

    def _through_layers(self, x: Tensor, hx: Any, *valid: Tensor) -> tuple[Tensor, Any]:
        if x.ndim not in (2, 3) or x.shape[0] == 0:
            raise ShapeError(f"{type(self).__name__} needs a sequence of steps, not {x.shape}.")
        lead = (self.num_layers * (1 + self.bidirectional), *x.shape[1:-1])
        initial, finals = None, []
        for layer in range(self.num_layers):
            x, outputs = F.dropout(x, self.dropout, self.training and layer > 0), []
            for reverse, suffix in enumerate(self._suffixes(layer)):
                projected = F.linear(x, *self._weights(f"ih{suffix}"))
                # Under autocast a GRU's state keeps its dtype, and the others' take the products'.
                is_kept = mode.casting is not None and self.mode == "GRU"
                initial = initial or self._initial(hx, lead, x if is_kept else projected)
                state = tuple(part[len(finals)] for part in initial)
                step = _where_valid(self._stepper(suffix)) if valid else self._stepper(suffix)
                final, output = _unroll(step, state, (projected, *valid), bool(reverse))
                finals.append(final)
                outputs.append(output)
            x = ops.concatenate(outputs, axis=-1) if self.bidirectional else outputs[0]
        return x, self._returned(tuple(ops.stack(parts) for parts in zip(*finals)))


_Cell, _Stack = RNNCellBase, RNNBase  # the names that pickles of version 0.1.0 have


class RNNCell(RNNCellBase, _Elman):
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


class GRUCell(RNNCellBase, _Gated):
    """One step of `GRU`."""


class LSTMCell(RNNCellBase, _LongShort):
    """One step of `LSTM`."""


class RNN(RNNBase, _Elman):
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
        self.mode = f"RNN_{nonlinearity.upper()}"


class GRU(RNNBase, _Gated):
    """Layers of gated recurrent units. The gates lie in the order reset, update, new."""

    mode = "GRU"


class LSTM(RNNBase, _LongShort):
    """Layers of long short-term memory. The gates lie in the order input, forget, cell, output.

    With `proj_size`, a last linear map shrinks `h` to that width at each step.
    """

    mode = "LSTM"
