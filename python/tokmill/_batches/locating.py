"""From a step to its documents, and to how much of each store came before. No token is read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from tokmill._base.arguments import checked_int
from tokmill._batches.order import ENDLESS, Order
from tokmill._batches.rows import Rows
from tokmill._store.token_store import TokenStore, data_of


class RowDocuments(NamedTuple):
    """The documents that one row of a batch has tokens of, by their numbers in their store."""

    store: TokenStore
    documents: list[int]


class StoreProgress(NamedTuple):
    """How much of one store a run has taken."""

    store: Any
    samples: int
    tokens: int  # for whole documents, by the average row
    epochs: float  # how often each token has been seen, on average


def progress_at(order: Order, store_rows: Sequence[Rows], step: int) -> list[StoreProgress]:
    passes = order.pass_at(step).number if order.name == "sequential" else 0
    found = []
    for rows, cursor in zip(store_rows, order.cursors_at(step), strict=True):
        samples = passes * rows.count + cursor.taken
        length = rows.shape.context_length
        overlap = max(length / rows.stride, 1) if rows.stride else 1
        tokens = round(samples * rows.tokens_per_row)
        found.append(StoreProgress(rows.data, samples, tokens, samples * overlap / rows.count))
    return found


def locate(order: Order, store_rows: Sequence[Rows], step: int) -> list[RowDocuments]:
    step = checked_int(0, "step", step)
    if step < order.start_step:
        raise ValueError(
            f"the stores, their weights or the batch's shape changed at step {order.start_step}; "
            f"for step {step}, ask a loader that is made as it was then"
        )
    if step * order.global_batch >= ENDLESS:
        raise ValueError(f"no run could reach step {step}")
    # A weight schedule goes through all earlier steps. Ctrl-C can stop this call, but not `pick`.
    order.cursors_at(step)
    first, count = order.samples_at(step)
    located = []
    for number, row in map(order.picker().pick, range(first, first + count)):
        store = store_rows[number].data
        if not isinstance(store, TokenStore):
            raise ValueError("an array does not record its documents; give the loader a TokenStore")
        index = data_of(store).documents
        segments = store_rows[number].native.segments(row)
        found = [each for start, size in segments for each in index.within(start, start + size)]
        located.append(RowDocuments(store, found))
    return located
