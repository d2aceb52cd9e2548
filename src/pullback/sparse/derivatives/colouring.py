"""Grouping the columns of a pattern so that no two of a group share a row.

One product with the sum of a group's unit vectors then shows all their entries side by side.
"""

import itertools
from typing import Any

import numpy as np

_BITS = 62  # colours that one integer can mark as taken
_PATIENCE = 24  # rounds of recolouring in a row that may save nothing
_MOST_VISITS = 40_000_000  # of entries, by all rounds together


def long_rows(pattern: Any) -> np.ndarray:
    """Marks the rows that are better had from reverse mode.

    The other rows need at least as many colours as the longest of them has entries, and the
    marked ones as many as meet in one column. This makes the sum of the two small.
    """
    lengths = np.diff(pattern.indptr)
    best, least = np.zeros(len(lengths), np.bool_), lengths.max(initial=0)
    limit = int(least)
    while limit:
        limit //= 2
        marked = lengths > limit
        meeting = np.bincount(pattern.indices[np.repeat(marked, lengths)]).max()
        # A reverse product costs more, and so does a second pass.
        if (cost := lengths[~marked].max(initial=0) + 1.5 * meeting + 1) < least:
            best, least = marked, cost
    return best


def colours(pattern: Any) -> np.ndarray:
    """A colour for each column, counted from 0."""
    columns = pattern.tocsc()
    found = _first_fit(columns)
    fewest, idle = np.diff(pattern.indptr).max(initial=1), 0
    rng = np.random.default_rng(0)
    for _ in range(_MOST_VISITS // max(pattern.nnz, 1)):
        count = found.max(initial=0) + 1
        if not fewest < count <= _BITS or idle == _PATIENCE:
            break
        order = rng.permutation(count) if idle % 2 else np.arange(count)[::-1]
        found = _recoloured(columns, found, order)
        idle = idle + 1 if found.max() + 1 == count else 0
    return found


def _first_fit(columns: Any) -> np.ndarray:
    """Each column in turn takes the first colour that none of its rows has. Bits mark those."""
    taken, found = [0] * columns.shape[0], []
    for start, stop in itertools.pairwise(columns.indptr.tolist()):
        rows, near = columns.indices[start:stop].tolist(), 0
        for row in rows:
            near |= taken[row]
        free = ~near & (near + 1)
        for row in rows:
            taken[row] |= free
        found.append(free.bit_length() - 1)
    return np.array(found, np.int64)


def _recoloured(columns: Any, old: np.ndarray, order: np.ndarray) -> np.ndarray:
    """First fit again, a whole group at a time, which never needs more colours (Culberson)."""
    taken, found = np.zeros(columns.shape[0], np.int64), np.zeros_like(old)
    is_used = np.diff(columns.indptr) > 0
    for colour in order:
        group = np.flatnonzero((old == colour) & is_used)
        part = columns[:, group]
        near = np.bitwise_or.reduceat(taken[part.indices], part.indptr[:-1])
        free = ~near & (near + 1)
        taken[part.indices] |= np.repeat(free, np.diff(part.indptr))
        found[group] = np.bitwise_count(free - 1)
    return found
