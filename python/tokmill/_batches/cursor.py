"""A loader's place, which is one step of an order, and the state that saves it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from tokmill._base.errors import warn
from tokmill._base.stored import Json, check_version
from tokmill._batches import legacy
from tokmill._batches.order import ENDLESS, Order, Place

STATE_VERSION = 3

_MAY_CHANGE = {"store", "weights", "global batch size", "drop_last"}  # without `strict`

NamedPlaces = list[tuple[str, Place]]  # by the fingerprints of their stores


@dataclass
class Cursor:
    order: Order
    step: int = 0  # global batches so far
    retired: NamedPlaces = field(default_factory=list)  # of stores that may come back

    def state(self, step: int, settings: Json) -> Json:
        named = [*zip(settings["store"], self.order.places, strict=True), *self.retired]
        return {
            "version": STATE_VERSION,
            "step": step,
            "settings": settings,
            "origin": self.order.origin,
            "places": [
                {"store": store, "rows": place.rows, "stream": place.stream, "taken": place.taken}
                for store, place in named
            ],
            "dealing": "chained" if self.order.is_chained else "even",
        }

    def loaded(self, state: Mapping[str, Any], settings: Json, strict: bool) -> Cursor:
        """`settings` are the loader's own: all that decides which rows make each global batch."""
        check_version(state.get("version"), STATE_VERSION, "the loader state")
        saved, step = state.get("settings"), state.get("step")
        if not _is_count(step) or not isinstance(saved, Mapping):
            raise _damaged("its settings and a step")
        changed = [name for name in {**settings, **saved} if saved.get(name) != settings.get(name)]
        if changed and (strict or not _MAY_CHANGE.issuperset(changed)):
            listed = [f"{n} was {saved.get(n)!r} and is now {settings.get(n)!r}" for n in changed]
            cure = "; `strict=False` goes on, and each store keeps its place"
            raise ValueError(
                f"this state is from another loader: {'; '.join(listed)}"
                + (cure if _MAY_CHANGE.issuperset(changed) else "")
            )
        before = self._as_saved(state, settings["store"])
        return self._moved(before, saved["store"], settings["store"]) if changed else before

    def _as_saved(self, state: Mapping[str, Any], stores: list[str]) -> Cursor:
        """Rebuilds the cursor of the loader that saved the state, without its stores."""
        saved, step = state["settings"], state["step"]
        names, weights, size = (
            saved.get("store"),
            saved.get("weights"),
            saved.get("global batch size"),
        )
        has_stores = _is_list_of(names, str) and _is_list_of(weights, float, int)
        if (
            not has_stores
            or len(names) != len(weights)
            or not all(0 < w < math.inf for w in weights)
        ):
            raise _damaged("its stores and their weights")
        if not (_is_count(size) and size > 0):
            raise _damaged("its settings and a step")
        if step * size >= ENDLESS:
            raise _damaged("a step that a run could reach")
        rows = dict(zip(stores, (place.rows for place in self.order.places), strict=True))
        if state["version"] < STATE_VERSION:
            state = legacy.upgraded(state, rows, self.order.is_finite)
        origin: Any = state.get("origin")
        if not (_is_count(origin) and origin <= step):
            raise _damaged("an origin that is not after its step")
        if state.get("dealing") not in ("even", "chained"):
            raise _damaged("to say how samples are dealt to its stores")
        named = _read_places(state.get("places"), names, rows, self.order)
        order = replace(
            self.order,
            global_batch=size,
            drop_last=bool(saved.get("drop_last")),
            weights=tuple(weights),
            places=tuple(place for _, place in named[: len(names)]),
            origin=origin,
            is_chained=state["dealing"] == "chained",
        )
        if order.is_finite and order.steps_for(order.rows) == 0:
            raise _damaged("enough rows for a batch")
        return Cursor(order, step, named[len(names) :])

    def _moved(self, before: Cursor, old_stores: list[str], stores: list[str]) -> Cursor:
        """Begins this loader's own order at the saved step, with each store where it stood."""
        known = [
            *zip(old_stores, before.order.places_at(before.step), strict=True),
            *before.retired,
        ]
        if not {name for name, _ in known} & {*stores}:
            warn("the loader state knows none of these stores, so each starts from its beginning")
        free_streams = count(max(place.stream for _, place in known) + 1)
        places = []
        for store, own in zip(stores, self.order.places, strict=True):
            found = next((i for i, (name, _) in enumerate(known) if name == store), None)
            if found is None:
                places.append(Place(own.rows, next(free_streams)))
            else:
                places.append(known.pop(found)[1])
        if self.order.name == "sequential" and all(p.taken == p.rows for p in places):
            places = [place._replace(taken=0) for place in places]
        order = replace(self.order, places=tuple(places), origin=before.step, is_chained=False)
        return Cursor(order, before.step, known)


def _read_places(given: Any, names: list[str], rows: dict[str, int], order: Order) -> NamedPlaces:
    if not _is_list_of(given, dict) or [e.get("store") for e in given[: len(names)]] != names:
        raise _damaged("a place for each store")
    named = [(str(entry.get("store")), _read_place(entry)) for entry in given]
    if not all(all(map(_is_count, place)) and place.rows > 0 for _, place in named):
        raise _damaged("a place for each store")
    # A retired store's size may not have been known.
    named = [(name, place._replace(rows=rows.get(name, place.rows))) for name, place in named]
    if order.name == "sequential" and any(place.taken > place.rows for _, place in named):
        raise _damaged("places that are within their stores")
    return named


def _read_place(entry: Any) -> Place:
    return Place(rows=entry.get("rows"), stream=entry.get("stream"), taken=entry.get("taken"))


def _is_count(value: object) -> bool:
    return type(value) is int and 0 <= value < ENDLESS


def _is_list_of(value: Any, *kinds: type) -> bool:
    return isinstance(value, list) and bool(value) and all(type(item) in kinds for item in value)


def _damaged(needed: str) -> ValueError:
    return ValueError(f"the loader state is damaged: it needs {needed}")
