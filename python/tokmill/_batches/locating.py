"""From a step to the documents behind its batch, without reading a token."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tokmill._base.arguments import at_least
from tokmill._batches.order import ENDLESS, Order
from tokmill._batches.rows import Rows
from tokmill._store.reader import TokenStore, data_of


class RowDocuments(NamedTuple):
    """The documents that one row of a batch has tokens of, by their numbers in their store."""

    store: TokenStore
    documents: list[int]


def locate(order: Order, sets: Sequence[Rows], step: int) -> list[RowDocuments]:
    step = at_least(0, "step", step)
    if step < order.origin:
        raise ValueError(
            f"the stores, their weights or the batch's shape changed at step {order.origin}; "
            f"for step {step}, ask a loader that is made as it was then"
        )
    if step * order.global_batch >= ENDLESS:
        raise ValueError(f"no run could reach step {step}")
    (first, count), schedule, located = order.samples_at(step), order.native(), []
    for number, row in map(schedule.pick, range(first, first + count)):
        store = sets[number].data
        if not isinstance(store, TokenStore):
            raise ValueError("an array does not record its documents; give the loader a TokenStore")
        index, segments = data_of(store).documents, sets[number].native.segments(row)
        found = [each for start, size in segments for each in index.within(start, start + size)]
        located.append(RowDocuments(store, found))
    return located
