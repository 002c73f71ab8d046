"""Cursor, a loader's position in its order, and SavedState, which checks and loads a state."""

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
from tokmill._batches.order import ASSIGNMENTS, ENDLESS, Order, StoreCursor
from tokmill._batches.rows import Rows, Shape
from tokmill._batches.weights import WeightSchedule
from tokmill._store.token_store import TokenStore, data_of

STATE_VERSION = 3

# The settings that may differ from a state's with `strict=False`.
_MAY_CHANGE = {
    "store",
    "weights",
    "schedule",
    "global batch size",
    "drop_last",
    "context_length",
    "stride",
}

_NamedCursors = list[tuple[str, StoreCursor]]  # by the fingerprints of their stores


@dataclass
class Cursor:
    """A loader's position: an order, and the next step to read in it."""

    order: Order
    step: int = 0  # global batches so far
    retired: _NamedCursors = field(default_factory=list)  # of removed stores, which may return
    is_inherited: bool = False  # an earlier release began the run, with other defaults

    def state(self, step: int, settings: Json) -> Json:
        named = [*zip(settings["store"], self.order.cursors, strict=True), *self.retired]
        return {
            "version": STATE_VERSION,
            "step": step,
            "settings": settings,
            "origin": self.order.start_step,
            "places": [_store_cursor_to_json(store, store_cursor) for store, store_cursor in named],
            "dealing": self.order.assignment,
            "inherited": self.is_inherited,
        }

    def with_global_batch(self, size: int) -> Order:
        """Returns an order that continues from this step with another global batch size."""
        order = self.order.continued(self.order.cursors_at(self.step), self.step)
        return replace(order, global_batch=size)


class SavedState:
    """A dict from `state_dict`, of any version. Its methods raise ValueError if it is damaged."""

    def __init__(self, state: Mapping[str, Any]) -> None:
        check_version(state.get("version"), STATE_VERSION, "the loader state")
        if not _is_count(state.get("step")) or not isinstance(state.get("settings"), Mapping):
            raise _damaged("its settings and a step")
        self._state = state
        self._is_old = state["version"] < STATE_VERSION
        self._is_inherited = self._is_old or state.get("inherited") is True
        saved = state["settings"]
        self._settings = legacy.all_settings(saved) if self._is_old else saved

    def inherited(self, names: Iterable[str]) -> Json:
        """Returns those of these settings that a run keeps if an earlier release began it."""
        kept = self._settings if self._is_inherited else {}
        return {name: kept[name] for name in names if name in kept}

    def rows_for(self, rows: Rows, shape: Shape) -> Rows:
        """Returns a store's rows, laid out so that those which the state knows come first."""
        entries: Any = self._state.get("places")
        known = {str(e.get("store")): e for e in entries} if _is_list_of(entries, dict) else {}
        appended_at: tuple[int, ...] = ()
        for name, shards in _fingerprints_of(rows):
            if name in known:
                appended_at = _counts_in(known[name], "appended_at") + shards
                break
        if (shape, appended_at) == (rows.shape, rows.appended_at):
            return rows
        return shape.rows_of(rows.data, appended_at)

    def cursor_for(
        self, order: Order, store_rows: Sequence[Rows], shape: Shape, strict: bool
    ) -> Cursor:
        """Returns the cursor to resume from. `order` is the loading loader's, from its start."""
        saved, current = self._settings, order.settings(store_rows, shape)
        changed = [name for name in {**current, **saved} if saved.get(name) != current.get(name)]
        if changed and (strict or not _MAY_CHANGE.issuperset(changed)):
            listed = [f"{n} was {saved.get(n)!r} and is now {current.get(n)!r}" for n in changed]
            advice = "; `strict=False` goes on, and each store keeps its place"
            raise ValueError(
                f"this state is from another loader: {'; '.join(listed)}"
                + (advice if _MAY_CHANGE.issuperset(changed) else "")
            )
        has_same_rows = not {"context_length", "stride"} & {*changed}
        before = self._as_saved(order, store_rows, has_same_rows)
        return _carry_over(before, saved["store"], order, store_rows) if changed else before

    def _as_saved(self, current: Order, store_rows: Sequence[Rows], has_same_rows: bool) -> Cursor:
        """Rebuilds the cursor of the loader that saved the state, without its stores."""
        state, saved = self._state, self._settings
        step = state["step"]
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
        here = {rows.fingerprint(): rows for rows in store_rows}
        sizes = {name: rows.count for name, rows in here.items() if has_same_rows}
        if self._is_old:
            state = legacy.upgraded(state, sizes, current.is_finite)
        start_step: Any = state.get("origin")
        if not (_is_count(start_step) and start_step <= step):
            raise _damaged("an origin that is not after its step")
        if state.get("dealing") not in ASSIGNMENTS:
            raise _damaged("to say how samples are assigned to its stores")

        named = _read_store_cursors(state.get("places"), names, current)
        for number, (name, store_cursor) in enumerate(named[: len(names)]):
            if self._is_old and name in here and here[name].stride:
                store_cursor = store_cursor._replace(stride=saved["stride"])
            if sizes.get(name, store_cursor.rows) != store_cursor.rows:
                raise _damaged("places that are within their stores")
            named[number] = name, store_cursor
        order = replace(
            current,
            global_batch=size,
            drop_last=bool(saved.get("drop_last")),
            weights=tuple(weights),
            cursors=tuple(store_cursor for _, store_cursor in named[: len(names)]),
            start_step=start_step,
            assignment=state["dealing"],
            schedule=_read_schedule(saved.get("schedule"), len(names)),
        )
        if order.is_finite and order.steps_for(order.rows) == 0:
            raise _damaged("enough rows for a batch")
        return Cursor(order, step, named[len(names) :], self._is_inherited)


def _fingerprints_of(rows: Rows) -> list[tuple[str, tuple[int, ...]]]:
    """Returns a store's fingerprint, then its earlier ones, each with its shard count then."""
    earlier = data_of(rows.data).fingerprints[1:-1] if isinstance(rows.data, TokenStore) else []
    grown = [(name, (shards,)) for shards, name in enumerate(earlier, 1)]
    return [(rows.fingerprint(), ()), *reversed(grown)]


def _carry_over(
    before: Cursor, old_stores: list[str], current: Order, store_rows: Sequence[Rows]
) -> Cursor:
    """Starts the current order at the saved step, and keeps each known store's position."""
    known = [*zip(old_stores, before.order.cursors_at(before.step), strict=True), *before.retired]
    free_streams = count(max(store_cursor.stream for _, store_cursor in known) + 1)
    cursors = []
    count_before = len(known)
    for rows, fresh in zip(store_rows, current.cursors, strict=True):
        known_names = [name for name, _ in known]
        name = next((name for name, _ in _fingerprints_of(rows) if name in known_names), None)
        if name is None:
            cursors.append(fresh._replace(stream=next(free_streams)))
        else:
            _, old = known.pop(known_names.index(name))
            cursors.append(current.carry_over(old, fresh, has_grown=name != rows.fingerprint()))
    if len(known) == count_before:
        warn("the loader state knows none of these stores, so each starts from its beginning")
    return Cursor(current.continued(cursors, before.step), before.step, known, before.is_inherited)


def _store_cursor_to_json(store: str, store_cursor: StoreCursor) -> Json:
    return {
        "store": store,
        "rows": store_cursor.rows,
        "stream": store_cursor.stream,
        "taken": store_cursor.taken,
        "owed": store_cursor.owed,
        "stride": store_cursor.stride,
        "earlier_sizes": list(store_cursor.earlier_sizes),
        "appended_at": list(store_cursor.appended_at),
    }


def _read_schedule(saved: Any, stores: int) -> WeightSchedule | None:
    if saved is None:
        return None
    with suppress(ValueError, TypeError, LookupError, OverflowError):
        schedule = WeightSchedule.from_json(saved)
        if len(schedule.points) == stores:
            return schedule
    raise _damaged("weights by step for each of its stores")


def _read_store_cursors(given: Any, names: list[str], order: Order) -> _NamedCursors:
    if not _is_list_of(given, dict) or [e.get("store") for e in given[: len(names)]] != names:
        raise _damaged("a place for each store")
    named = [(str(entry.get("store")), _read_store_cursor(entry)) for entry in given]
    if order.name == "sequential" and any(each.taken > each.rows for _, each in named):
        raise _damaged("places that are within their stores")
    return named


def _read_store_cursor(entry: Any) -> StoreCursor:
    read = StoreCursor(
        rows=entry.get("rows"),
        stream=entry.get("stream"),
        taken=entry.get("taken"),
        owed=entry.get("owed", 0.0),
        stride=entry.get("stride", 0),
        earlier_sizes=_counts_in(entry, "earlier_sizes"),
        appended_at=_counts_in(entry, "appended_at"),
    )
    are_counts = all(map(_is_count, (read.rows, read.stream, read.taken, read.stride)))
    is_number = type(read.owed) in (int, float) and abs(read.owed) < ENDLESS
    if not (are_counts and is_number and read.rows > max(read.earlier_sizes, default=0)):
        raise _damaged("a place for each store")
    return read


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
