"""Reads the loader states and pickled loaders of versions 1 and 2.

Version 1 has only the `step` and the `settings`, and its mixtures were dealt in a chain. Version 2
adds the `origin` and the `places`. A pickle had these keys among its own, but for the settings.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tokmill._base.stored import Json
from tokmill._batches.order import ENDLESS


def state_in_pickle(pickled: Json, settings: Json) -> Json:
    keys = pickled.keys() & {"version", "step", "origin", "places"}
    return {key: pickled[key] for key in keys} | {"settings": settings}


def upgraded(state: Mapping[str, Any], rows: dict[str, int], is_finite: bool) -> Json:
    """The step and the settings have been checked. `rows` are those of each store that is here."""
    if state["version"] == 2:
        return {"origin": 0, **state, "dealing": "even"}
    if "origin" in state or "places" in state:
        raise ValueError("the loader state is damaged: it needs version 2, since it has places")
    stores, global_batch = state["settings"]["store"], state["settings"]["global batch size"]
    is_gone = [store not in rows for store in stores]
    if is_finite and any(is_gone) and not all(is_gone):
        raise ValueError(
            "this version 1 state cannot say where a pass stood without all of its stores; "
            "load it into a loader of those, and save it again"
        )

    # The state does not count its stores' rows, which only the places of a finite order need.
    more_than_were_taken = max(state["step"], 1) * global_batch + ENDLESS // 2 // len(stores)
    places = [
        {"store": store, "rows": rows.get(store, more_than_were_taken), "stream": i, "taken": 0}
        for i, store in enumerate(stores)
    ]
    dealing = "chained" if len(stores) > 1 else "even"
    return {**state, "origin": 0, "places": places, "dealing": dealing}
