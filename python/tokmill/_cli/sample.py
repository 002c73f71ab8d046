"""The `sample` command, which shows one batch of a store and which of its tokens are learned."""

from __future__ import annotations

import random
from itertools import groupby
from typing import TYPE_CHECKING

import click

from tokmill._base.record_kinds import PLURALS, PROMPT_KINDS
from tokmill._cli.stores import opening_store
from tokmill._cli.terminal import console, escape_controls
from tokmill.core import Encoding

if TYPE_CHECKING:
    from tokmill._batches.locating import RowDocuments
    from tokmill._store.token_store import TokenStore

_LEARNED_STYLE = "bold green"
_SHOWN_TOKENS = 24


@click.command(epilog="Example: tokmill sample store -B 4 -T 16")
@opening_store
@click.option(
    "-B", "--batch-size", type=click.IntRange(1), default=4, show_default=True, help="Rows."
)
@click.option(
    "-T", "--context-length", type=click.IntRange(1), help="Tokens in a row.  [default: 12]"
)
@click.option("--seed", type=int, default=0, help="Decides which windows are drawn.")
@click.option(
    "--step",
    type=click.IntRange(0),
    help="Show the documents behind this step's global batch, with their files and lines.",
)
@click.option(
    "--order",
    type=click.Choice(["random", "shuffled", "sequential", "epoch"]),
    help="The loader's order.  [default: random; with --packing, epoch]",
)
@click.option("--stride", type=click.IntRange(1), help="The loader's distance between windows.")
@click.option(
    "--packing", type=click.Choice(["pad", "best_fit"]), help="With --step: for a DocumentLoader."
)
@click.option(
    "--too-long", type=click.Choice(["truncate", "split", "skip"]), help="With --packing: its own."
)
@click.option("--drop-last", is_flag=True, help="The loader leaves out a pass's smaller batch.")
def sample(
    store: TokenStore,
    batch_size: int,
    context_length: int | None,
    seed: int,
    step: int | None,
    order: str | None,
    stride: int | None,
    packing: str | None,
    too_long: str | None,
    drop_last: bool,
) -> None:
    """Show one batch of a store: inputs x and targets y, as ids and as text.

    Of a chat store it shows whole conversations too, with the learned tokens in colour. Of pairs
    and prompts it shows each part, with its length. To see a step of a training run, give the
    loader's settings, with the rows of all ranks as -B.
    """
    # A loader itself would import torch, which takes seconds.
    from tokmill._batches.documents import RowShape
    from tokmill._batches.locating import locate
    from tokmill._batches.order import FINITE_ORDERS, Order
    from tokmill._batches.rows import sampler_of
    from tokmill._batches.windows import WindowShape

    if store.kind in PROMPT_KINDS and step is None:
        _show_prompts(store, batch_size, seed)
        return
    if step is None and packing is not None:
        raise click.UsageError("--packing goes with --step")
    length = context_length or _default_length(store)
    order = order or ("epoch" if packing else "random")
    windows = WindowShape(length, stride or (1 if order == "random" else length))
    rows = (RowShape.checked(length, packing, too_long) if packing else windows).rows_of(store)
    drop_last = drop_last or order not in FINITE_ORDERS
    plan = Order(order, seed % 2**64, batch_size, drop_last, weights=(1.0,), cursors=())
    plan = plan.from_the_start([rows]).checked("rows")
    if step is not None:
        _show_documents(step, locate(plan, [rows], step))
        return
    _, count = plan.samples_at(0)
    x, y = sampler_of([rows.native], plan.picker(), windows.row_writer()).batch(0, count, 0)
    print(f"x and y: {x.dtype}, shape (B, T) = {x.shape}")
    width = max(len(str(edge)) for edge in (x.max(), y.max(), y.min()))
    for row in range(count):
        print()
        for name, ids in (("x", x[row]), ("y", y[row])):
            print(f"{name}[{row}]", *(f"{token:>{width}}" for token in ids))
        if store.encoding is not None:
            print(f"text {store.encoding.decode(x[row], skip_unknown=True)!r}")
    if store.loss_mask(0, 0) is not None and store.encoding is not None:
        _show_conversations(store, store.encoding, batch_size, seed)


def _default_length(store: TokenStore) -> int:
    """Returns the default context length, which in a chat store must fit the first prompt."""
    mask = store.loss_mask(0, 1 << 16)
    wanted = 12 if mask is None else max(64, int(mask.argmax()) + 12)
    return max(1, min(wanted, len(store) - 1))


def _show_documents(step: int, located: list[RowDocuments]) -> None:
    from tokmill._store.token_store import data_of

    print(f"step {step}: {len(located)} rows")
    for row, (store, documents) in enumerate(located):
        print(f"\nrow {row}")
        for number in documents:
            print(
                "  " + escape_controls("  ".join([f"document {number}", *_facts_of(store, number)]))
            )
            if store.encoding is not None:
                start, end = data_of(store).documents.span(number)
                ids = store[start : min(end, start + _SHOWN_TOKENS)]
                more = "..." if end - start > _SHOWN_TOKENS else ""
                print(f"    {store.encoding.decode(ids, skip_unknown=True)!r}{more}")


def _facts_of(store: TokenStore, document: int) -> list[str]:
    kept = [f"{name}={store.column(name)[document]!r:.80}" for name in store.columns]
    return [*origin_of(store, document), *kept]


def origin_of(store: TokenStore, document: int) -> list[str]:
    """Returns a list with the document's file and record, or an empty list if they are unknown."""
    try:
        file, record = store.origin(document)
    except ValueError:  # Another tool or an earlier release stored it.
        return []
    return [f"item {record}" if file is None else f"{file}:{record}"]


def _chosen_documents(store: TokenStore, count: int, seed: int) -> list[int]:
    documents = range(store.num_documents)
    return sorted(random.Random(seed).sample(documents, min(count, len(documents))))


def _show_conversations(store: TokenStore, encoding: Encoding, count: int, seed: int) -> None:
    from tokmill._store.token_store import data_of

    how = "in colour" if _has_colour() else "in [[ ]]"
    for number in _chosen_documents(store, count, seed):
        ids, mask = store.document(number), store.loss_mask(*data_of(store).documents.span(number))
        assert mask is not None
        print(f"\nconversation {number}: {mask.sum()} of {len(ids)} tokens are learned, {how}")
        _print_masked(encoding, ids.tolist(), mask.tolist())


def _show_prompts(store: TokenStore, count: int, seed: int) -> None:
    from tokmill._store.prompts import StoredRecords
    from tokmill._store.token_store import data_of

    records = StoredRecords(data_of(store))
    encoding = store.encoding
    assert encoding is not None
    how = "in colour" if _has_colour() else "in [[ ]]"
    learned = f"; the learned tokens are {how}" if records.answers else ""
    print(f"{store.num_documents:,} {PLURALS[store.kind]}{learned}")
    for number in _chosen_documents(store, count, seed):
        label = [] if records.labels is None else [f"label={bool(records.labels[number])}"]
        print(
            "\n"
            + escape_controls("  ".join([f"record {number}", *label, *_facts_of(store, number)]))
        )
        for name, (ids, mask) in records.read(number).items():
            print(f"{name}: {len(ids):,} tokens")
            _print_masked(encoding, ids, mask)


def _has_colour() -> bool:
    terminal = console()
    return terminal.color_system is not None and not terminal.no_color


def _print_masked(encoding: Encoding, ids: list[int], mask: list[int]) -> None:
    from rich.text import Text

    opening, closing = ("", "") if _has_colour() else ("[[", "]]")
    # All runs share one stream, so that each decodes as it does within the whole text.
    stream = encoding.decode_stream()
    text = Text()
    runs = [(learned, list(run)) for learned, run in groupby(range(len(ids)), mask.__getitem__)]
    for learned, run in runs:
        is_last = run is runs[-1][1]
        words = stream.push(ids[run[0] : run[-1] + 1]) + (stream.flush() if is_last else "")
        shown = escape_controls(words, keep="\n")
        if learned:
            text.append(opening + shown + closing, _LEARNED_STYLE)
        else:
            text.append(shown)
    console().print(text, soft_wrap=True)
