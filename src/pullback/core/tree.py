"""Trees: nested lists, tuples, named tuples and dicts, with None as the empty tree.

A dataclass is a tree where it holds parameters, and an object where it is only passed on. So it is
a leaf unless the caller opens it.
"""

import contextlib
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from pullback.core.records import Record, record_of

# None for a leaf, else (type or `Record`, dict keys or None, children's structures).
Structure = tuple[Any, tuple[Any, ...] | None, tuple["Structure", ...]] | None

MAX_DEPTH = 100
_EMPTY: Structure = (type(None), None, ())


Choice = Callable[[Any], bool] | None


def flatten(tree: Any, opens: Choice = None) -> tuple[list[Any], Structure]:
    """The leaves in order, and the structure that `unflatten` needs to rebuild the tree.

    `opens` chooses the dataclasses that are no leaves.
    """
    leaves: list[Any] = []
    return leaves, _flatten(tree, leaves, 0, opens)


def flatten_all(tree: Any) -> tuple[list[Any], Structure]:
    """`flatten`, with every dataclass opened."""
    leaves: list[Any] = []
    return leaves, _flatten(tree, leaves, 0, _always)


def each_once(chosen: Callable[[Any], bool] = lambda _: True) -> Callable[[Any], bool]:
    """A choice that is safe among objects that refer to each other."""
    seen: set[int] = set()
    return lambda x: id(x) not in seen and not seen.add(id(x)) and chosen(x)


def _always(_: Any) -> bool:
    return True


def _flatten(tree: Any, leaves: list[Any], depth: int, opens: Choice) -> Structure:
    kind: Any = type(tree)
    if tree is None:
        return _EMPTY
    if kind is dict or kind is OrderedDict:
        keys, children = tuple(tree), tree.values()
    elif kind is list or kind is tuple or (isinstance(tree, tuple) and hasattr(kind, "_fields")):
        keys, children = None, tree
    elif opens and (kind := record_of(tree)) and 2 * depth < MAX_DEPTH and opens(tree):
        keys, children = None, [getattr(tree, name) for name in kind.names]
    else:
        leaves.append(tree)
        return None
    if depth == MAX_DEPTH:
        raise ValueError(f"A tree nests more than {MAX_DEPTH} levels deep, or contains itself.")
    return kind, keys, tuple([_flatten(child, leaves, depth + 1, opens) for child in children])


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    """The tree of that structure with these leaves."""
    return _unflatten(structure, iter(leaves))


def _unflatten(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, parts = structure
    if kind is type(None):
        return None
    children = [_unflatten(part, leaves) for part in parts]
    if keys is not None:
        return kind(zip(keys, children))
    return kind(children) if kind is list or kind is tuple else kind(*children)


def flatten_like(structure: Structure, tree: Any, what: str = "The tree") -> list[Any]:
    """What `tree` holds where `structure` has its leaves. Dicts are matched by key."""
    if structure is None:
        return [tree]
    kind, keys, parts = structure
    if keys is not None and isinstance(tree, dict) and set(tree) == set(keys):
        children = [tree[key] for key in keys]
    elif kind is type(None):
        children = [] if tree is None else None
    elif type(kind) is Record:
        children = [getattr(tree, name) for name in kind.names] if type(tree) is kind.kind else None
    elif keys is None and isinstance(tree, list | tuple) and len(tree) == len(parts):
        children = tree
    else:
        children = None
    if children is None:
        raise ValueError(
            f"{what} has the structure {describe(flatten_all(tree)[1])} "
            f"where {describe(structure)} is needed."
        )
    return [leaf for pair in zip(parts, children) for leaf in flatten_like(*pair, what)]


def describe(structure: Structure) -> str:
    """A structure as Python would print it, with `...` for each leaf."""
    return repr(unflatten(structure, iter(lambda: ..., None))).replace("Ellipsis", "...")


def tree_map(f: Callable[..., Any], tree: Any, *rest: Any, fields: bool = False) -> Any:
    """Applies `f` to the matching leaves of nested lists, tuples, dicts and dataclasses.

    `f` is offered each dataclass whole. If it cannot take one, as `lambda x: 2 * x` cannot, it is
    applied to the fields. With `fields=True` it always is: pass that for a function that takes
    anything, such as `str`, `np.shape` or one that asks `isinstance`.

    Example:
        >>> tree_map(lambda a, b: a + b, {"w": [1, 2]}, {"w": [10, 20]})
        {'w': [11, 22]}
    """

    def of_leaves(first: Any, *others: Any) -> Any:
        record = record_of(first)
        if not (record and record.names) or any(type(x) is not type(first) for x in others):
            return f(first, *others)
        if not fields:
            with contextlib.suppress(AttributeError, TypeError, ValueError):
                result = f(first, *others)
                if not (type(result) is np.ndarray and result.dtype == object):  # as `zeros_like`
                    return result
        children = [[getattr(x, name) for name in record.names] for x in (first, *others)]
        return record(*tree_map(f, *children, fields=fields))

    return map_leaves(of_leaves, tree, *rest)


def map_leaves(f: Callable[..., Any], tree: Any, *rest: Any) -> Any:
    """`tree_map`, for which a dataclass is a leaf."""
    leaves, structure = flatten(tree)
    others = [flatten_like(structure, other, "A tree given to tree_map") for other in rest]
    return unflatten(structure, [f(*row) for row in zip(leaves, *others)])
