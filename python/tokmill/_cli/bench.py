"""The `bench` command, which times the installed tokenizers on the user's text."""

from __future__ import annotations

import json
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from tokmill._cli import options
from tokmill._cli.terminal import escape_controls, print_table
from tokmill.core import Encoding

_WORK = ("batch", "string", "lists", "padded", "line", "decode", "startup", "train")


@click.command(epilog="Example: tokmill bench book.txt --work batch --work train")
@options.files
@options.encoding()
@click.option(
    "--work",
    "works",
    multiple=True,
    type=click.Choice(_WORK),
    default=["batch"],
    show_default=True,
    help="What to race. Repeat for more.",
)
@click.option(
    "--threads",
    type=click.IntRange(1),
    default=1,
    show_default=True,
    help="Cores for each contestant.",
)
@click.option(
    "--repeat",
    type=click.IntRange(1),
    default=3,
    show_default=True,
    help="Fresh processes for each; the best counts.",
)
@click.option(
    "--vocab-size",
    type=options.Amount(),
    default=32768,
    show_default=True,
    help="For --work train.",
)
@options.as_json
@options.reading()
def bench(
    files: tuple[str, ...],
    encoding: Encoding,
    works: tuple[str, ...],
    threads: int,
    repeat: int,
    vocab_size: int,
    as_json: bool,
    read: dict[str, Any],
) -> None:
    """Race the tokenizers that are installed on your own text, up to 1 GB of it.

    Each runs cold, in a fresh process, and has its ids checked against those of tiktoken, or
    for a Hugging Face model those of tokenizers.
    """
    from tokmill._bench.race import Track, race
    from tokmill._corpus.sampling import sample_of

    with tempfile.TemporaryDirectory() as folder:
        corpus = Path(folder, "corpus.txt")
        with corpus.open("w", encoding="utf-8", newline="") as file:
            for text in sample_of(files, read, 10**9):
                file.write(text if text.endswith("\n") or not text else text + "\n")
        if corpus.stat().st_size == 0:
            raise ValueError("there is no text to race on")
        source = click.get_current_context().params["encoding"]
        track = Track(encoding, Path(folder), vocab_size, source)
        races = [race(track, work, corpus, threads, repeat) for work in works]
    if as_json:
        print(json.dumps([asdict(outcome) for outcome in races]))
        return
    for outcome in races:
        rows = [
            [
                f"{result.name} {result.version}",
                f"{result.seconds * 1e3:,.1f}",
                f"{result.bytes / result.seconds / 1e6:,.1f}" if result.bytes else "",
                f"{result.tokens / result.seconds:,.0f}" if result.tokens else "",
                f"{result.ratio:.2f}×",
                f"{result.peak_memory / 1e6:,.0f}" if result.peak_memory else "",
                {True: "same", False: "DIFFER", None: ""}[result.same_ids],
            ]
            for result in outcome.results
        ]
        checked = f"; ids checked against {outcome.reference}" if outcome.reference else ""
        title = f"{outcome.work}, {encoding.name}, {outcome.threads} core(s){checked}"
        title += ". Ratio: time over tokmill's."
        print_table(["", "ms", "MB/s", "tokens/s", "ratio", "peak MB", "ids"], rows, title)
        for name, reason in outcome.failures.items():
            print(f"{name} failed: {escape_controls(reason)}")
