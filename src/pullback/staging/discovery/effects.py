"""Sorts the places that a captured call changed into state, and side effects that happen once."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from pullback.core import tree
from pullback.staging.discovery.places import (
    MISSING,
    Place,
    holds_live_value,
    is_atom,
    items_of,
    same,
)
from pullback.staging.discovery.survey import Survey


class Effects:
    """What became of the surveyed places.

    A place that gets a tensor is state: each compiled call writes it again. So is a switch, such
    as `training`, a place that is filled for the first time, and a number that the code goes on to
    use, or such an array or list. All these remain keys. Any other change, to a log or a mere
    counter, would call for a new variant each time and to no purpose, so it is no key.

    Attributes:
        keys: The places that must hold on a later call what they held before this one.
        collections: Those that must keep their entries, each with its label.
        lengths: Those that must keep only their length.
        writes: The places that are state, each with its new value.
    """

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self.keys: list[Place] = []
        self.collections: list[tuple[Any, str]] = []
        self.lengths: list[tuple[Any, str]] = []
        self.writes: list[tuple[Place, Any]] = []

    def settle(self) -> None:
        """Compares each place with what it held before."""
        survey, grown, refilled = self._survey, set(), set()
        places = list(survey.places.values())
        for holder, label, items in survey.listed.values():
            now = items_of(holder)
            is_bulk = id(holder) in survey.bulk
            differs = len(now) != len(items) or (is_bulk and not all(map(operator.is_, now, items)))
            if differs and id(holder) in survey.consulted:
                refilled.add(id(holder))
                self.writes.append((Place(holder, "items", None, label, before=items), now))
            elif is_bulk:
                if differs:
                    grown.add(id(holder))
            elif isinstance(holder, dict):
                old = {id(key) for key in items[: len(items) // 2]}
                places += [
                    Place(holder, "entry", key, f"an entry of {label}", survey.homes[id(holder)])
                    for key in holder
                    if id(key) not in old and (id(holder), "entry", key) not in survey.places
                ]
            elif differs:
                grown.add(id(holder))
        dropped, resized = set(), set(grown)
        for place in places:
            if place.parent in dropped or id(place.holder) in grown:
                dropped.add(place)
            elif id(place.holder) in refilled or same(now := place.read(), place.before):
                self.keys.append(place)
            elif _is_state(place.before, now) or (_is_value(now) and survey.is_read(place)):
                self.keys.append(place)
                self.writes.append((place, now))
            else:
                dropped.add(place)
                if now is MISSING or place.before is MISSING:
                    resized.add(id(place.holder))
        self.collections = [
            (holder, label)
            for holder, label, _ in survey.listed.values()
            if id(holder) not in resized and survey.homes.get(id(holder)) not in dropped
        ]
        self.lengths = [
            (holder, label)
            for holder, label, length in survey.measured.values()
            if len(holder) == length and id(holder) not in survey.listed
        ]

    def take_back(self) -> None:
        """Puts back what the places that are state held before."""
        for place, _ in reversed(self.writes):
            place.write(place.before)

    def adopt(self, is_new: Callable[[Any], bool]) -> None:
        """Keeps the state that an optimizer made on the side, as if it had been there before.

        It is the same graph with and without, so this saves compiling it twice.
        """
        survey = self._survey
        places, listed = len(survey.places), len(survey.listed)
        for write in list(self.writes):
            place, value = write
            leaves = tree.flatten(value)[0]
            if place.before is MISSING and leaves and all(map(is_new, leaves)):
                self.writes = [other for other in self.writes if other is not write]
                survey.adopt(place, value)
        self.keys += list(survey.places.values())[places:]
        self.collections += [entry[:2] for entry in list(survey.listed.values())[listed:]]


def _is_value(value: Any) -> bool:
    return value is not MISSING and (is_atom(value) or type(value) is np.ndarray)


def _is_state(before: Any, after: Any) -> bool:
    if holds_live_value(after):
        return True
    is_switch = after is None or type(after) is bool
    if before is MISSING or before is None:
        return is_switch or not is_atom(after)
    return is_switch and (type(before) is bool or holds_live_value(before))
