"""The example arguments, as a model's named inputs, and the names of its outputs."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from pullback.core import tree
from pullback.core.errors import ShapeError
from pullback.core.records import Record
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.axes import normalize_axis
from pullback.staging.captured import _parameter_names

DynamicAxes = Mapping[int, Mapping[int, str]]


class Input(NamedTuple):
    """An array or a float among the arguments. `axes` has the names of its dynamic ones."""

    name: str
    example: Any
    axes: dict[int, str]

    @property
    def is_float(self) -> bool:
        return type(self.example) is float

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.float64) if self.is_float else self.example.dtype.newbyteorder("=")

    def shape(self, size: Callable[[str], Any]) -> tuple[Any, ...]:
        """Its shape, given the size of each dynamic axis."""
        sizes = () if self.is_float else self.example.shape
        return tuple(size(self.axes[i]) if i in self.axes else n for i, n in enumerate(sizes))


class Arguments:
    """What `export` was given to call the function with.

    Attributes:
        inputs: The model's inputs, by their places among the leaves.
        sizes: The size of each dynamic axis in the example.
    """

    def __init__(self, f: Callable[..., Any], args: Any, dynamic_axes: DynamicAxes | None) -> None:
        if isinstance(args, list):
            raise TypeError(
                "args is a tuple of the function's arguments. Write tuple(args) for several, or "
                "(args,) for one that is a list."
            )
        args = args if type(args) is tuple else (args,)
        axes = _checked(dynamic_axes or {}, len(args))
        self.leaves, self.structure = tree.flatten(args, _holds_arrays)
        self.inputs: dict[int, Input] = {}
        self.sizes: dict[str, int] = {}
        parameters = _parameter_names(f, len(args))
        owned = [
            (position, path)
            for position, (name, arg) in enumerate(zip(parameters, args))
            for path in paths(name, tree.flatten(arg, _holds_arrays)[1])
        ]
        names, used = distinct(path for _, path in owned), set()
        for i, (leaf, name, (position, _)) in enumerate(zip(self.leaves, names, owned)):
            if type(leaf) is float:
                self.inputs[i] = Input(name, leaf, {})
            elif isinstance(leaf, Tensor | np.ndarray | np.generic):
                as_tensor(np.zeros((), leaf.dtype))  # which refuses what holds no numbers
                self.inputs[i] = Input(name, leaf, self._named(name, leaf, axes.get(position, {})))
                used.add(position)
            elif hasattr(leaf, "__array__") or isinstance(leaf, complex | Mapping | list):
                raise TypeError(
                    f"The argument {name} is a {type(leaf).__name__}, which cannot be a model's "
                    "input. Pass real NumPy arrays or tensors, alone or in plain lists and dicts."
                )
        if unused := [position for position in axes if axes[position] and position not in used]:
            raise ValueError(f"dynamic_axes names argument {unused[0]}, which holds no array.")

    def _named(self, name: str, array: Any, axes: Mapping[int, str]) -> dict[int, str]:
        named: dict[int, str] = {}
        for axis, label in axes.items():
            if not -array.ndim <= operator.index(axis) < array.ndim:
                raise ShapeError(
                    f"dynamic_axes names axis {axis} of {name}, of shape {array.shape}."
                )
            if named.setdefault(normalize_axis(axis, array.ndim), label) != label:
                raise ValueError(f"dynamic_axes gives axis {axis} of {name} two names.")
            if (size := self.sizes.setdefault(label, array.shape[axis])) != array.shape[axis]:
                raise ShapeError(
                    f"The axes named {label!r} have the sizes {size} and {array.shape[axis]} in "
                    "the example. Axes that may differ need different names."
                )
        return named


def _holds_arrays(record: Any) -> bool:
    """Whether a dataclass is data, and not settings."""
    return any(isinstance(x, Tensor | np.ndarray) for x in tree.flatten_all(record)[0])


def _checked(axes: Any, count: int) -> DynamicAxes:
    is_valid = isinstance(axes, Mapping) and all(
        type(position) is int
        and isinstance(names, Mapping)
        and all(isinstance(name, str) and name for name in names.values())
        for position, names in axes.items()
    )
    if not is_valid:
        raise TypeError(
            "dynamic_axes maps an argument's position to {axis: name}, as {0: {0: 'batch'}} does. "
            f"It cannot be {axes!r}."
        )
    for position in axes:
        if not 0 <= position < count:
            raise ValueError(f"dynamic_axes names argument {position}, but there are {count}.")
    return axes


def paths(name: str, structure: tree.Structure) -> Iterator[str]:
    """A dotted name for each leaf of a tree."""
    if structure is None:
        yield name
        return
    kind, keys, parts = structure
    fields = kind.names if isinstance(kind, Record) else getattr(kind, "_fields", None)
    for key, part in zip(keys or fields or range(len(parts)), parts):
        yield from paths(f"{name}.{key}", part)


def distinct(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """The names, with underscores after each that is in use."""
    seen, result = set(taken), []
    for name in names:
        while name in seen:
            name += "_"
        seen.add(name)
        result.append(name)
    return result
