"""Sorts what a captured call changed into state, and side effects that happen only at capture."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from pullback.core import tree
from pullback.core.capture import same_bits
from pullback.core.live import LiveFloat
from pullback.staging.discovery.places import (
    MISSING,
    Place,
    copy_of,
    entry,
    holds_live_value,
    is_atom,
    items_of,
    same,
)
from pullback.staging.discovery.reads import Array, Collection, Reads


class Effects:
    """What became of the places that a call touched.

    A place is *state* if it gets a tensor, if it is a switch such as `training`, if it is filled
    for the first time, or if the call both reads and changes it. Each compiled call writes it
    again, and what it held before is a key. Any other change, to a log or to a count that the
    result does not need, is a side effect.

    Attributes:
        keys: The places that must hold on a later call what they held before this one.
        collections: Those that must keep their entries, or if they are not whole, their length.
        arrays: Those that must keep their numbers.
        writes: The places that are state, each with its new value.
        side_effects: The places that were changed and are no state.
        counters: The numbers, and the arrays, that the call both used and added to.
        is_repeatable: It changed nothing that it used and that cannot be put back.
        has_filled_caches: A library filled what was empty. An audit must show it was a cache.
    """

    def __init__(self, reads: Reads) -> None:
        self._reads = reads
        self.keys: list[Place] = []
        self.collections: list[Collection] = []
        self.arrays: list[Array] = []
        self.writes: list[tuple[Place, Any]] = []
        self.side_effects: list[Place] = []
        self.counters: dict[tuple[int, str, Any], Place | Array] = {}
        self.is_repeatable, self.has_filled_caches = True, False

    def settle(self, operands: set[int]) -> None:
        """Compares everything with what it held before. `operands` is memory that ops read."""
        reads, resized = self._reads, set()
        indexed = {id(place.holder) for place in reads.places.values() if place.is_used}
        replaced = {
            i for i, x in [*reads.collections.items()] if self._is_replaced(x, i in indexed)
        }
        self._keep_counts_beside_totals()
        for place in [*reads.places.values()]:
            if place.kind != "entry" or id(place.holder) not in replaced:
                now = place.read()
                if not self._is_key(place, now) and (now is MISSING) != (place.before is MISSING):
                    resized.add(id(place.holder))
        self.collections = [
            saved
            for i, saved in reads.collections.items()
            if saved.is_read or (saved.is_whole and i not in resized and i not in replaced)
        ]
        for memory, arrays in reads.arrays.items():
            for array in arrays:
                self._settle_array(array, memory in operands)

    def _keep_counts_beside_totals(self) -> None:
        """A count in the same object as a running total is no count of captures, but state."""
        places = self._reads.places.values()
        if counts := [x for x in places if x.counted_at is not None]:
            changed = (x for x in places if x.is_read and x.is_written)
            totals = {id(x.holder) for x in changed if holds_live_value(x.read())}
            for place in counts:
                self._reads.read(place if id(place.holder) in totals else None)

    def _is_replaced(self, saved: Collection, is_indexed: bool) -> bool:
        """Files a collection that has changed as a whole. Otherwise each change gets a place."""
        before, now = saved.before, copy_of(saved.holder)
        if len(now) == len(before) and all(map(operator.is_, items_of(now), items_of(before))):
            return False
        if type(now) is dict:
            keys = {**before, **now}
            is_in_order = all(map(operator.is_, filter(now.__contains__, before), now))
        else:
            keys = range(len(now))
            is_in_order = isinstance(saved.holder, list) and len(now) == len(before)
        if is_in_order and saved.has_places:
            for key in keys:
                old, new = entry(before, key), entry(now, key)
                if old is not new and (place := self._reads.entry(saved.holder, key)):
                    place.library = place.library or saved.library
                    place.is_read |= saved.is_read and (old is MISSING or new is MISSING)
            return False
        place = Place(saved.holder, "items", None, saved.label, before)
        if saved.is_read or is_indexed:
            saved.is_read, saved.is_whole, saved.has_places = True, True, False
            self.writes.append((place, now))
        else:
            self.side_effects.append(place)
        return True

    def _is_key(self, place: Place, now: Any) -> bool:
        """Files one place, and returns whether it is a key."""
        before, is_live = place.before, holds_live_value(now)
        if place.is_counter and now is place.live:  # somebody else changes it
            place.write(place.before)
            return False
        if place.is_counter:
            self.writes.append((place, now))
            self.counters[place.identity] = place
            return False
        if place.library and (before is MISSING or before is None) and not is_live:
            self.has_filled_caches |= now is not before and place.library != "logging"
            place.before = now  # as if a library had filled its cache before the call
        elif same(now, before):
            if place.is_written and not (place.is_used or type(now) is bool or now is None):
                return False
        elif place.kind == "call":
            place.before, self.is_repeatable = now, False
        elif place.is_read or is_live or _is_switch(before, now):
            self.writes.append((place, now))
            is_number = type(before) in (int, float) and type(now) in (int, float, LiveFloat)
            if place.is_read and is_number:
                self.counters[place.identity] = place
        else:
            is_state = place.is_used and (is_atom(now) or type(now) is np.ndarray)
            if is_state:  # but what it held before does not matter
                self.writes.append((place, now))
            else:
                self.side_effects.append(place)
            return False
        self.keys.append(place)
        return True

    def _settle_array(self, array: Array, is_operand: bool) -> None:
        has_changed = array.before is not None and not same_bits(array.value, array.before)
        if array.is_read or (is_operand and (array.is_written or has_changed)):
            self.arrays.append(array)
            self.is_repeatable &= not has_changed
            if has_changed and array.counts_at is not None:
                self.counters[id(array.value), "numbers", None] = array
        if has_changed:
            self.side_effects.append(Place(array.value, "items", None, array.label, array.before))

    def take_back(self) -> None:
        """Puts back what the places that are state held before."""
        for place, _ in reversed(self.writes):
            place.write(place.before)

    def take_back_side_effects(self) -> None:
        """For a capture that is an extra one, which the user must not notice."""
        for place in reversed(self.side_effects):
            place.write(place.before)
        self.side_effects.clear()

    def adopt(self, is_new: Callable[[Any], bool], watch: Callable[[list[Any]], None]) -> None:
        """Keeps the state that an optimizer made on the side, as if it had been there before.

        It is the same graph with and without, so this saves compiling it twice.
        """
        reads = self._reads
        places, collections = len(reads.places), len(reads.collections)
        for write in list(self.writes):
            place, value = write
            leaves = tree.flatten(value)[0]
            if place.before is MISSING and leaves and all(map(is_new, leaves)):
                self.writes = [other for other in self.writes if other is not write]
                place.write(value)
                place.before = value
                reads.reach(value, place.label, place)
                watch([value])
        self.keys += list(reads.places.values())[places:]
        self.collections += list(reads.collections.values())[collections:]


def _is_switch(before: Any, after: Any) -> bool:
    """Whether a change is one that other code will ask about: on or off, empty or filled."""
    is_flag = after is None or type(after) is bool
    if before is MISSING or before is None:
        return is_flag or not is_atom(after)
    return is_flag and (type(before) is bool or holds_live_value(before))
