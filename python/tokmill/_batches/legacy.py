"""Reads the loader states and pickles of versions 1 and 2, and keeps their rows and their order.

Version 1 has only the `step` and the `settings`, and assigned a mixture's samples with a chain of
nodes. Version 2 adds the `origin` and the `places`. A pickle had these keys at its top level,
except for the settings. In both versions, a window could run from one conversation into the next.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokmill._base.checked_json import Json
from tokmill._batches.weights import TreeNode, share_of
from tokmill._store.data import StoreData

_MORE_ROWS_THAN_ANY_STORE = 2**61


def state_in_pickle(pickled: Json, settings: Json) -> Json:
    keys = pickled.keys() & {"version", "step", "origin", "places"}
    return {key: pickled[key] for key in keys} | {"settings": settings}


def all_settings(saved: Mapping[str, Any]) -> Json:
    """Returns an old state's settings, with those that it only implied."""
    return {**saved, "runs_on": True} if "stride" in saved else dict(saved)


def upgraded(state: Mapping[str, Any], rows: dict[str, int], is_finite: bool) -> Json:
    """Returns an old state with the keys of the current version.

    The caller has checked the step and the settings. `rows` has the row count of each of the
    loader's stores, by fingerprint.
    """
    if state["version"] == 2:
        return {"origin": 0, **state, "dealing": "even"}
    if "origin" in state or "places" in state:
        raise ValueError("the loader state is damaged: it needs version 2, since it has places")
    stores, global_batch = state["settings"]["store"], state["settings"]["global batch size"]
    is_missing = [store not in rows for store in stores]
    if is_finite and any(is_missing) and not all(is_missing):
        raise ValueError(
            "this version 1 state cannot say where a pass stood without all of its stores; "
            "load it into a loader of those, and save it again"
        )

    # The state has no row counts. Only the store cursors of a finite order need them.
    unknown = max(state["step"], 1) * global_batch + _MORE_ROWS_THAN_ANY_STORE // len(stores)
    entries = [
        {"store": store, "rows": rows.get(store, unknown), "stream": i, "taken": 0}
        for i, store in enumerate(stores)
    ]
    assignment = "chained" if len(stores) > 1 else "even"
    return {**state, "origin": 0, "places": entries, "dealing": assignment}


def chained_tree(weights: Sequence[float]) -> list[TreeNode]:
    """Returns version 1's tree, in which each store takes its share of what earlier ones leave."""
    tree: list[TreeNode] = []
    total, rest = Fraction(weights[-1]), len(weights) - 1
    for number in reversed(range(len(weights) - 1)):
        total += Fraction(weights[number])
        tree.append(TreeNode(share_of(Fraction(weights[number]), total), number, rest))
        rest = len(weights) + len(tree) - 1
    return tree


def starts_of_conversations(store: StoreData, length: int) -> NDArray[np.int64]:
    """Returns the conversation starts that begin a whole window with something to learn."""
    assert store.mapped_loss_mask is not None
    ends = store.documents.ends_between(0, len(store.tokens) - length)
    return store.mapped_loss_mask.starts_with_loss(np.unique(np.append(ends, 0)), length)
