"""A loader's place, which is one step of an order, and the state that saves it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from tokmill._base.checked_json import Json, check_version
from tokmill._base.errors import warn
from tokmill._batches import legacy
from tokmill._batches.order import DEALINGS, ENDLESS, Order, StoreCursor
from tokmill._batches.rows import Rows, Shape
from tokmill._batches.weights import WeightSchedule
from tokmill._store.token_store import TokenStore, data_of

STATE_VERSION = 3

# Without `strict`.
_MAY_CHANGE = {"store", "weights", "schedule", "global batch size", "drop_last"}
_MAY_CHANGE |= {"context_length", "stride"}

NamedPlaces = list[tuple[str, StoreCursor]]  # by the fingerprints of their stores


@dataclass
class Cursor:
    order: Order
    step: int = 0  # global batches so far
    retired: NamedPlaces = field(default_factory=list)  # of stores that may come back
    is_inherited: bool = False  # from an earlier release, which had other defaults

    def state(self, step: int, settings: Json) -> Json:
        named = [*zip(settings["store"], self.order.places, strict=True), *self.retired]
        return {
            "version": STATE_VERSION,
            "step": step,
            "settings": settings,
            "origin": self.order.origin,
            "places": [_entry_of(store, place) for store, place in named],
            "dealing": self.order.dealing,
            "inherited": self.is_inherited,
        }

    def with_global_batch(self, size: int) -> Order:
        """Returns an order that goes on from here."""
        order = self.order.continued(self.order.places_at(self.step), self.step)
        return replace(order, global_batch=size)


class SavedState:
    def __init__(self, state: Mapping[str, Any]) -> None:
        check_version(state.get("version"), STATE_VERSION, "the loader state")
        if not _is_count(state.get("step")) or not isinstance(state.get("settings"), Mapping):
            raise _damaged("its settings and a step")
        self._state, self._is_old = state, state["version"] < STATE_VERSION
        self._is_inherited = self._is_old or state.get("inherited") is True
        saved = state["settings"]
        self._settings = legacy.all_settings(saved) if self._is_old else saved

    def inherited(self, names: Iterable[str]) -> Json:
        """Returns those of these settings that a run keeps if an earlier release began it."""
        kept = self._settings if self._is_inherited else {}
        return {name: kept[name] for name in names if name in kept}

    def rows_for(self, rows: Rows, shape: Shape) -> Rows:
        """Returns a store's rows such that those which the state knows of come first."""
        places: Any = self._state.get("places")
        known = {str(e.get("store")): e for e in places} if _is_list_of(places, dict) else {}
        appended_at: tuple[int, ...] = ()
        for name, shards in _names_of(rows):
            if name in known:
                appended_at = _counts_in(known[name], "appended_at") + shards
                break
        if (shape, appended_at) == (rows.shape, rows.appended_at):
            return rows
        return shape.rows_of(rows.data, appended_at)

    def cursor_for(self, order: Order, sets: Sequence[Rows], shape: Shape, strict: bool) -> Cursor:
        """`order` is the loader's own, from its start."""
        saved, own = self._settings, order.settings(sets, shape)
        changed = [name for name in {**own, **saved} if saved.get(name) != own.get(name)]
        if changed and (strict or not _MAY_CHANGE.issuperset(changed)):
            listed = [f"{n} was {saved.get(n)!r} and is now {own.get(n)!r}" for n in changed]
            cure = "; `strict=False` goes on, and each store keeps its place"
            raise ValueError(
                f"this state is from another loader: {'; '.join(listed)}"
                + (cure if _MAY_CHANGE.issuperset(changed) else "")
            )
        has_same_rows = not {"context_length", "stride"} & {*changed}
        before = self._as_saved(order, sets, has_same_rows)
        return _moved(before, saved["store"], order, sets) if changed else before

    def _as_saved(self, own: Order, sets: Sequence[Rows], has_same_rows: bool) -> Cursor:
        """Rebuilds the cursor of the loader that saved the state, without its stores."""
        state, saved, step = self._state, self._settings, self._state["step"]
        names: Any = saved.get("store")
        weights: Any = saved.get("weights")
        size: Any = saved.get("global batch size")
        has_stores = _is_list_of(names, str) and _is_list_of(weights, float, int)
        if not (has_stores and len(names) == len(weights) and all(map(_is_weight, weights))):
            raise _damaged("its stores and their weights")
        if not (_is_count(size) and size > 0):
            raise _damaged("its settings and a step")
        if step * size >= ENDLESS:
            raise _damaged("a step that a run could reach")
        here = {rows.fingerprint(): rows for rows in sets}
        sizes = {name: rows.count for name, rows in here.items() if has_same_rows}
        if self._is_old:
            state = legacy.upgraded(state, sizes, own.is_finite)
        origin: Any = state.get("origin")
        if not (_is_count(origin) and origin <= step):
            raise _damaged("an origin that is not after its step")
        if state.get("dealing") not in DEALINGS:
            raise _damaged("to say how samples are dealt to its stores")

        named = _read_places(state.get("places"), names, own)
        for number, (name, place) in enumerate(named[: len(names)]):
            if self._is_old and name in here and here[name].stride:
                place = place._replace(stride=saved["stride"])
            if sizes.get(name, place.rows) != place.rows:
                raise _damaged("places that are within their stores")
            named[number] = name, place
        order = replace(
            own,
            global_batch=size,
            drop_last=bool(saved.get("drop_last")),
            weights=tuple(weights),
            places=tuple(place for _, place in named[: len(names)]),
            origin=origin,
            dealing=state["dealing"],
            schedule=_read_schedule(saved.get("schedule"), len(names)),
        )
        if order.is_finite and order.steps_for(order.rows) == 0:
            raise _damaged("enough rows for a batch")
        return Cursor(order, step, named[len(names) :], self._is_inherited)


def _names_of(rows: Rows) -> list[tuple[str, tuple[int, ...]]]:
    """Returns a store's fingerprint, then those that it had, each with its shards at the time."""
    earlier = data_of(rows.data).fingerprints[1:-1] if isinstance(rows.data, TokenStore) else []
    grown = [(name, (shards,)) for shards, name in enumerate(earlier, 1)]
    return [(rows.fingerprint(), ()), *reversed(grown)]


def _moved(before: Cursor, old_stores: list[str], own: Order, sets: Sequence[Rows]) -> Cursor:
    """Begins the loader's own order at the saved step, with each store where it stood."""
    known = [*zip(old_stores, before.order.places_at(before.step), strict=True), *before.retired]
    free_streams = count(max(place.stream for _, place in known) + 1)
    places, count_before = [], len(known)
    for rows, fresh in zip(sets, own.places, strict=True):
        known_names = [name for name, _ in known]
        name = next((name for name, _ in _names_of(rows) if name in known_names), None)
        if name is None:
            places.append(fresh._replace(stream=next(free_streams)))
        else:
            _, place = known.pop(known_names.index(name))
            places.append(own.carried_over(place, fresh, has_grown=name != rows.fingerprint()))
    if len(known) == count_before:
        warn("the loader state knows none of these stores, so each starts from its beginning")
    return Cursor(own.continued(places, before.step), before.step, known, before.is_inherited)


def _entry_of(store: str, place: StoreCursor) -> Json:
    return {
        "store": store,
        "rows": place.rows,
        "stream": place.stream,
        "taken": place.taken,
        "owed": place.owed,
        "stride": place.stride,
        "earlier_sizes": list(place.earlier_sizes),
        "appended_at": list(place.appended_at),
    }


def _read_schedule(saved: Any, stores: int) -> WeightSchedule | None:
    if saved is None:
        return None
    with suppress(ValueError, TypeError, LookupError, OverflowError):
        if len((schedule := WeightSchedule.from_json(saved)).points) == stores:
            return schedule
    raise _damaged("weights by step for each of its stores")


def _read_places(given: Any, names: list[str], order: Order) -> NamedPlaces:
    if not _is_list_of(given, dict) or [e.get("store") for e in given[: len(names)]] != names:
        raise _damaged("a place for each store")
    named = [(str(entry.get("store")), _read_place(entry)) for entry in given]
    if order.name == "sequential" and any(place.taken > place.rows for _, place in named):
        raise _damaged("places that are within their stores")
    return named


def _read_place(entry: Any) -> StoreCursor:
    place = StoreCursor(
        rows=entry.get("rows"),
        stream=entry.get("stream"),
        taken=entry.get("taken"),
        owed=entry.get("owed", 0.0),
        stride=entry.get("stride", 0),
        earlier_sizes=_counts_in(entry, "earlier_sizes"),
        appended_at=_counts_in(entry, "appended_at"),
    )
    are_counts = all(map(_is_count, (place.rows, place.stream, place.taken, place.stride)))
    is_number = type(place.owed) in (int, float) and abs(place.owed) < ENDLESS
    if not (are_counts and is_number and place.rows > max(place.earlier_sizes, default=0)):
        raise _damaged("a place for each store")
    return place


def _counts_in(entry: Json, key: str) -> tuple[int, ...]:
    counts = entry.get(key, [])
    if not (isinstance(counts, list) and all(map(_is_count, counts)) and counts == sorted(counts)):
        raise _damaged("a place for each store")
    return tuple(counts)


def _is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value < ENDLESS


def _is_weight(value: float) -> bool:
    return 0 < value < math.inf


def _is_list_of(value: Any, *kinds: type) -> bool:
    return isinstance(value, list) and bool(value) and all(type(item) in kinds for item in value)


def _damaged(needed: str) -> ValueError:
    return ValueError(f"the loader state is damaged: it needs {needed}")
