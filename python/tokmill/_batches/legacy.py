"""Reads the loader states and pickles of versions 1 and 2, and keeps their rows and their order.

Version 1 has only the `step` and the `settings`, and its mixtures were dealt in a chain. Version 2
adds the `origin` and the `places`. A pickle had these keys among its own, but for the settings.
In both, a window over conversations ran on from one into the next.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokmill._base.checked_json import Json
from tokmill._batches.weights import Fork, share_of
from tokmill._store.data import StoreData

_MORE_ROWS_THAN_ANY_STORE = 2**61


def state_in_pickle(pickled: Json, settings: Json) -> Json:
    keys = pickled.keys() & {"version", "step", "origin", "places"}
    return {key: pickled[key] for key in keys} | {"settings": settings}


def all_settings(saved: Mapping[str, Any]) -> Json:
    return {**saved, "runs_on": True} if "stride" in saved else dict(saved)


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
    unknown = max(state["step"], 1) * global_batch + _MORE_ROWS_THAN_ANY_STORE // len(stores)
    places = [
        {"store": store, "rows": rows.get(store, unknown), "stream": i, "taken": 0}
        for i, store in enumerate(stores)
    ]
    dealing = "chained" if len(stores) > 1 else "even"
    return {**state, "origin": 0, "places": places, "dealing": dealing}


def chained_forks(weights: Sequence[float]) -> list[Fork]:
    """Each store takes its share of what the earlier ones leave."""
    forks: list[Fork] = []
    total, rest = Fraction(weights[-1]), len(weights) - 1
    for number in reversed(range(len(weights) - 1)):
        total += Fraction(weights[number])
        forks.append(Fork(share_of(Fraction(weights[number]), total), number, rest))
        rest = len(weights) + len(forks) - 1
    return forks


def starts_of_conversations(store: StoreData, length: int) -> NDArray[np.int64]:
    """Returns those that have room for a whole window, and something to learn in it."""
    assert store.mapped_loss_mask is not None
    ends = store.documents.ends_between(0, len(store.tokens) - length)
    return store.mapped_loss_mask.starts_with_loss(np.unique(np.append(ends, 0)), length)
