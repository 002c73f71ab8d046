"""sample: one batch of a store, and which of its tokens are learned."""

from __future__ import annotations

from itertools import groupby
from typing import TYPE_CHECKING, Any

import click

from tokmill._cli.stores import opening_store
from tokmill._cli.terminal import console, inert
from tokmill.core import Encoding

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tokmill._store.reader import TokenStore

_LEARNED_STYLE = "bold green"


@click.command(epilog="Example: tokmill sample store -B 4 -T 16")
@opening_store
@click.option(
    "-B", "--batch-size", type=click.IntRange(1), default=4, show_default=True, help="Rows."
)
@click.option(
    "-T", "--context-length", type=click.IntRange(1), help="Tokens in a row.  [default: 12]"
)
@click.option("--seed", type=int, default=0, help="Decides which windows are drawn.")
def sample(store: TokenStore, batch_size: int, context_length: int | None, seed: int) -> None:
    """Show one batch of a store: inputs x and targets y, as ids and as text.

    Of a chat store it shows whole conversations too, with the learned tokens in colour.
    """
    x, y = _windows(store, batch_size, context_length or _usual_length(store), seed)
    print(f"x and y: {x.dtype}, shape (B, T) = {x.shape}")
    width = max(len(str(edge)) for edge in (x.max(), y.max(), y.min()))
    for row in range(batch_size):
        print()
        for name, ids in (("x", x[row]), ("y", y[row])):
            print(f"{name}[{row}]", *(f"{token:>{width}}" for token in ids))
        if store.encoding is not None:
            print(f"text {store.encoding.decode(x[row], skip_unknown=True)!r}")
    if store._loss_mask is not None and store.encoding is not None:
        _show_conversations(store, store.encoding, batch_size, seed)


def _usual_length(store: TokenStore) -> int:
    """In a chat store, the first prompt has to fit."""
    mask = store.loss_mask(0, 1 << 16)
    wanted = 12 if mask is None else max(64, int(mask.argmax()) + 12)
    return max(1, min(wanted, len(store) - 1))


def _windows(store: TokenStore, rows: int, length: int, seed: int) -> tuple[NDArray[Any], ...]:
    """Returns a WindowLoader's first batch, without the time that torch takes to import."""
    from tokmill import _native
    from tokmill._batches.order import Order
    from tokmill._batches.windows import WindowShape

    windows = WindowShape(length, stride=1).rows_of(store)
    order = Order("random", seed % 2**64, rows, drop_last=True, weights=(1.0,), places=())
    schedule = order.from_the_start([windows]).native()
    sampler = _native.Sampler([windows.native], schedule, windows.shape.filling())
    return sampler.batch(first=0, rows=rows, next_first=0)


def _show_conversations(store: TokenStore, encoding: Encoding, count: int, seed: int) -> None:
    import random

    from rich.text import Text

    terminal = console()
    has_colour = terminal.color_system is not None and not terminal.no_color
    opening, closing, how = ("", "", "in colour") if has_colour else ("[[", "]]", "in [[ ]]")
    numbers = random.Random(seed).sample(
        range(store.num_documents), min(count, store.num_documents)
    )
    for number in sorted(numbers):
        ids, mask = store.document(number), store.loss_mask(*store._documents.span(number))
        assert mask is not None
        print(f"\nconversation {number}: {mask.sum()} of {len(ids)} tokens are learned, {how}")
        # One stream, so that each run is decoded as it is within the whole.
        stream, text = encoding.decode_stream(), Text()
        runs = [(learned, list(run)) for learned, run in groupby(range(len(ids)), mask.__getitem__)]
        for learned, run in runs:
            words = stream.push(ids[run].tolist()) + (stream.flush() if run is runs[-1][1] else "")
            shown = inert(words, keep="\n")
            if learned:
                text.append(opening + shown + closing, _LEARNED_STYLE)
            else:
                text.append(shown)
        terminal.print(text, soft_wrap=True)
