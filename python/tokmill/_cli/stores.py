"""prepare, inspect and export."""

from __future__ import annotations

import functools
import json
import os
import re
import time
import warnings
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from tokmill._cli import options
from tokmill._cli.terminal import inert
from tokmill.core import Encoding

if TYPE_CHECKING:
    from tokmill._store.reader import TokenStore

_FORMAT_OF_SUFFIX = {".npy": "npy", ".h5": "hdf5", ".hdf5": "hdf5"}  # three tools use .bin


def _parse_part(_: object, __: object, value: str | None) -> tuple[int, int] | None:
    if value is None:
        return None
    if match := re.fullmatch(r"(\d+)/(\d+)", value):
        return int(match[1]), int(match[2])
    raise click.BadParameter("give it as I/N, such as 0/8")


def _parse_object(_: object, __: object, value: str | None) -> Any:
    with suppress(ValueError):
        if isinstance(parsed := None if value is None else json.loads(value), dict | None):
            return parsed
    raise click.BadParameter("give it as a JSON object")


@click.command(epilog="Example: tokmill prepare 'data/*.jsonl.zst' -o store --validation 0.01")
@options.files
@click.option("-o", "--out", help="The folder to write.  [required, but for --dry-run]")
@options.encoding()
@options.eot("after", "Where end-of-text goes in each document.")
@options.allowed_special
@options.add_special_tokens
@options.chat_template
@click.option(
    "--chat-template-kwargs",
    metavar="JSON",
    callback=_parse_object,
    help="""Variables for the template, such as '{"enable_thinking": false}'.""",
)
@click.option(
    "--learn",
    type=click.Choice(["all", "last"]),
    help="Which answers of a conversation to learn.  [default: all]",
)
@click.option(
    "--max-tokens", type=options.Amount(), help="Stop at this many training tokens, such as 10B."
)
@click.option(
    "--validation", type=float, default=0.0, help="The fraction of documents to hold out."
)
@click.option(
    "--validation-by",
    type=click.Choice(["position", "content"]),
    default="position",
    help="With 'content', equal documents go to the same side.",
)
@click.option("--seed", type=int, default=0, help="Decides which are held out.")
@click.option("--overwrite", is_flag=True, help="Replace a store that is there.")
@click.option("--append", is_flag=True, help="Add to a store the files that it lacks.")
@click.option(
    "--assume-new",
    is_flag=True,
    help="For a store with no list of its inputs: these files are not in it.",
)
@click.option(
    "--dry-run", is_flag=True, help="Show what would be read, and as what. Write nothing."
)
@click.option(
    "--part", metavar="I/N", callback=_parse_part, help="Do share I of N, from 0; the last commits."
)
@click.option(
    "--part-size", type=options.Amount(), default=256 << 20, help="Bytes of input for each shard."
)
@options.threads
@options.dask
@options.progress
@options.reading()
def prepare(
    files: tuple[str, ...],
    threads: int | None,
    dask: str | None,
    dry_run: bool,
    read: dict[str, Any],
    **settings: Any,
) -> None:
    """Encode files into a token store. If it is stopped, the same command goes on."""
    from tokmill._prepare import calls

    if settings["learn"] is None:
        del settings["learn"]
    if dry_run:
        from tokmill._cli.dry_run import show_inputs

        return show_inputs(files, read, settings)
    if settings["out"] is None:
        raise click.UsageError("Missing option '-o' / '--out'.")
    started = time.monotonic()
    with options.executor_at(dask) as executor:
        warnings.filterwarnings("ignore", "left out ")  # which the summary says
        store = calls.prepare(files, num_threads=threads, executor=executor, **settings, **read)
    if store is None:
        print("This share is written. The last one to finish commits the store.")
        return
    seconds = time.monotonic() - started
    if settings["append"]:
        print(f"{inert(settings['out'])} holds {_summary(store)}, after {seconds:.1f} s.")
    else:
        print(f"Wrote {_summary(store)} to {inert(settings['out'])} in {seconds:.1f} s.")
    if store.validation is not None:
        print(f"Held out {_summary(store.validation)} in its validation folder.")
    for files_and_reason in store._left_out:
        print(f"Left out {inert(files_and_reason)}.")
    if store._unused_keys:
        print(f"Keys that went unused: {inert(', '.join(store._unused_keys))}.")


def _summary(store: TokenStore) -> str:
    documents = store.num_documents
    return f"{len(store):,} tokens in {documents:,} {'document' if documents == 1 else 'documents'}"


def opening_store(command: options.Command) -> options.Command:
    """Adds STORE and the options that describe another tool's files, and passes `store`."""

    @click.argument("path", metavar="STORE")
    @click.option(
        "--dtype",
        type=click.Choice(["uint8", "uint16", "int32", "uint32", "int64"]),
        help="The type of a bare .bin file's ids.",
    )
    @options.encoding(default=None)
    @options.eot("none", "Where another tool's files have end-of-text.")
    @functools.wraps(command)
    def run(path: str, dtype: str | None, encoding: Encoding | None, eot: Any, **given: Any) -> Any:
        from tokmill._store.reader import TokenStore

        return command(store=TokenStore(path, dtype=dtype, encoding=encoding, eot=eot), **given)

    return run


@click.command(epilog="Example: tokmill inspect store --verify")
@opening_store
@click.option("--verify", is_flag=True, help="Read every byte, and check it against the checksums.")
@options.as_json
def inspect(store: TokenStore, verify: bool, as_json: bool) -> None:
    """Describe a token store, or another tool's token files."""
    facts: dict[str, Any] = {
        "format": store._layout.format,
        "tokens": len(store),
        "dtype": store.dtype.name,
    }
    if store._has_documents:
        facts["documents"] = store.num_documents
    if (manifest := store._manifest) is not None:
        facts |= {
            "shards": len(manifest.shards),
            "tokenizer": manifest.tokenizer["name"],
            "vocabulary": manifest.tokenizer["n_vocab"],
            "eot": manifest.eot,
            "loss_mask": manifest.has_loss_mask,
            "skipped": manifest.skipped,
        }
        if store.chat_template is not None:
            size = f"{len(store.chat_template):,} characters of Jinja, which --json shows"
            facts["chat_template"] = store.chat_template if as_json else size
    if store.validation is not None:
        facts["validation_tokens"] = len(store.validation)
    if verify:
        store.verify()
        facts["verified"] = True
    if as_json:
        print(json.dumps(facts))
        return
    words = {True: "yes", False: "no", None: "none"}
    for name, value in facts.items():
        shown = f"{value:,}" if type(value) is int else words.get(value, value)
        print(f"{name.replace('_', ' '):<18} {inert(shown)}")


@click.command(epilog="Example: tokmill export store -o train.bin --format nanogpt")
@opening_store
@click.option("-o", "--out", required=True, help="The file, prefix or folder to write.")
@click.option(
    "--format",
    type=click.Choice(["nanogpt", "llmc", "npy", "megatron", "hdf5"]),
    help="The tool to write for.  [default: from the name, for .npy, .h5 and .hdf5]",
)
@click.option("--overwrite", is_flag=True, help="Replace files that are there.")
def export(store: TokenStore, out: str, format: str | None, overwrite: bool) -> None:
    """Write a store's tokens in another tool's format."""
    format = format or _FORMAT_OF_SUFFIX.get(os.path.splitext(out)[1].lower())
    if format is None:
        raise click.UsageError(
            f"the name {out} does not tell the format; "
            "give --format nanogpt, llmc, npy, megatron or hdf5"
        )
    store.export(out, format, overwrite=overwrite)
    print(f"Wrote {len(store):,} tokens to {inert(out)}.")
