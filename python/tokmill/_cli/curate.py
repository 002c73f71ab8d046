"""The `curate` command, which removes duplicates and evaluation items, and shows examples."""

from __future__ import annotations

import time
from itertools import islice
from typing import TYPE_CHECKING, Any

import click

from tokmill._cli import options
from tokmill._cli.stores import summary_of
from tokmill._cli.terminal import console, escape_controls
from tokmill._corpus.file_formats import format_by_name
from tokmill._corpus.locations import without_secrets

if TYPE_CHECKING:
    from tokmill._store.removed import Removed, RemovedDocuments
    from tokmill._store.token_store import TokenStore

_SHOWN_TOKENS, _SHOWN_CHARACTERS = 64, 160


@click.command(epilog="Example: tokmill curate raw -o clean --duplicates near --shuffle")
@click.argument("stores", nargs=-1, required=True)
@click.option("-o", "--out", help="The folder or URL to write.  [required, but for --dry-run]")
@click.option(
    "--duplicates",
    type=click.Choice(["exact", "near", "keep"]),
    default="exact",
    show_default=True,
    help="Remove equal documents, similar ones too, or neither.",
)
@click.option(
    "--similarity",
    type=float,
    default=0.8,
    show_default=True,
    help="The least Jaccard similarity of near duplicates.",
)
@click.option(
    "--decontaminate",
    multiple=True,
    metavar="PATH",
    help="An evaluation set: a file, a folder or a quoted glob. Repeat it for more sets.",
)
@click.option(
    "--ngram",
    type=int,
    default=13,
    show_default=True,
    help="Remove a document that shares this many words in a row with an item.",
)
@click.option(
    "--min-words",
    type=int,
    default=8,
    show_default=True,
    help="A shorter item is matched whole, if it has this many words.",
)
@click.option("--shuffle", is_flag=True, help="Put the training records in a random order.")
@click.option("--seed", type=int, default=0, help="Decides that order.")
@click.option("--overwrite", is_flag=True, help="Replace a store that is there.")
@click.option("--dry-run", is_flag=True, help="Show what would be removed. Write nothing.")
@click.option(
    "--examples",
    type=click.IntRange(0),
    default=2,
    show_default=True,
    help="How many to show for each reason.",
)
@options.threads
@options.dask
@options.progress
@options.storage_options
def curate(
    stores: tuple[str, ...],
    out: str | None,
    decontaminate: tuple[str, ...],
    overwrite: bool,
    dry_run: bool,
    examples: int,
    threads: int | None,
    dask: str | None,
    progress: bool,
    storage_options: dict[str, Any] | None,
    **settings: Any,
) -> None:
    """Write a new store without duplicates or evaluation items. It resumes if interrupted."""
    from tokmill._curate.plan import Settings
    from tokmill._curate.run import Curation

    if out is None and not dry_run:
        raise click.UsageError("Missing option '-o' / '--out'.")
    if dry_run and dask is not None:
        raise click.UsageError("--dry-run runs on this machine, so it cannot go with --dask")
    for name in stores:
        if decontaminate and format_by_name(name) != "text":
            raise click.UsageError(
                f"{without_secrets(name)} is no token store; put --decontaminate before each set"
            )
    started = time.monotonic()
    with options.executor_at(dask) as executor:
        run = Curation(
            stores,
            Settings(**settings),
            decontaminate,
            executor=executor,
            num_threads=threads,
            storage_options=storage_options,
            progress=progress,
        )
        clean = None if dry_run or out is None else run.write(out, overwrite)
        removed = run.dry_run() if clean is None else clean.removed
    if clean is not None:
        name, seconds = escape_controls(without_secrets(str(out))), time.monotonic() - started
        print(f"Wrote {summary_of(clean)} to {name} in {seconds:.1f} s.")
        if clean.validation is not None:
            print(f"Copied the held-out split as it was: {summary_of(clean.validation)}.")
    total = sum(store.num_documents for store in run.stores)
    counts = ", ".join(f"{count:,} for {reason}" for reason, count in removed.counts.items())
    verb = "Would remove" if dry_run else "Removed"
    print(f"{verb} {len(removed):,} of {total:,} documents{': ' if counts else ''}{counts}.")
    if removed.items:
        print(
            f"Of {removed.items:,} evaluation items, {removed.items_too_short:,} have too few "
            "words to be looked for; see --min-words."
        )
    _show_examples(removed, run.stores, examples)
    if dry_run:
        print("Nothing was written.")


def _show_examples(removed: RemovedDocuments, stores: list[TokenStore], count: int) -> None:
    if not (count and len(removed)):
        return
    from rich import box
    from rich.table import Table

    for reason in removed.counts:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, expand=True)
        for heading in (f"removed for {reason}", "what it matched"):
            table.add_column(heading, ratio=1, overflow="fold")
        for each in islice(removed.with_reason(reason), count):
            table.add_row(_excerpt(stores[each.store], each.document), _match_of(each, stores))
        print()
        console().print(table)


def _match_of(removed: Removed, stores: list[TokenStore]) -> str:
    if isinstance(removed.match, str):
        return f"an evaluation item\n{_shortened(removed.match)}"
    store = stores[removed.match.store]
    held_out = store.validation if removed.reason == "held-out duplicate" else None
    return _excerpt(store if held_out is None else held_out, removed.match.document)


def _excerpt(store: TokenStore, document: int) -> str:
    from tokmill._cli.sample import origin_of
    from tokmill._store.token_store import data_of

    assert store.encoding is not None
    start, end = data_of(store).documents.span(document)
    text = store.encoding.decode(store[start : min(end, start + _SHOWN_TOKENS)], skip_unknown=True)
    place = " ".join([f"document {document}", *origin_of(store, document)])
    return f"{escape_controls(place)}\n{_shortened(text)}"


def _shortened(text: str) -> str:
    shown = escape_controls(" ".join(text[: 4 * _SHOWN_CHARACTERS].split()))
    return shown if len(shown) <= _SHOWN_CHARACTERS else f"{shown[:_SHOWN_CHARACTERS]}..."
