"""The `count` command, which counts the tokens of each text or file."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import click

from tokmill import _native
from tokmill._base.record_kinds import TEXT
from tokmill._cli import options
from tokmill._cli.inputs import Inputs, Reader
from tokmill._cli.terminal import escape_controls
from tokmill._corpus import ordered_pool
from tokmill._corpus.stats import ReadStats
from tokmill.core import Encoding, tokenizer_of

if TYPE_CHECKING:
    from tokmill._corpus.batch import TextBatch
    from tokmill._corpus.reading import ReadTask
    from tokmill._corpus.sources import Source
    from tokmill._tokenizer.compiled import Specials

# The last argument is the number of threads.
CountIn = Callable[["TextBatch", ReadStats, int], int]


class _Tally(ordered_pool.Output["ReadTask", tuple[int, ReadStats]]):
    """The token count of one input. The pool counts files, and `count_here` all other inputs."""

    def __init__(self, given: str | Source, reader: Reader, count_in: CountIn) -> None:
        self._given = given
        self._reader = reader
        self._count_in = count_in
        self.name = given if isinstance(given, str) else given.name
        self.is_file = not isinstance(given, str) and given.location.size is not None
        self.tokens = 0
        self.stats = ReadStats()

    def count_here(self) -> None:
        batches = self._reader.batches(self._given)
        self.tokens = sum(self._count_in(batch, self.stats, 0) for batch in batches)

    def open(self) -> list[Iterator[ReadTask]]:
        assert not isinstance(self._given, str)
        return self._reader.streams(self._given)

    def work(self, task: ReadTask, _: int) -> tuple[int, ReadStats]:
        return sum(self._count_in(batch, task.stats, 1) for batch in task.batches()), task.stats

    def add(self, counted: tuple[int, ReadStats]) -> bool:
        tokens, stats = counted
        self.tokens += tokens
        self.stats.add(stats)
        return True


@click.command(epilog="Example: tokmill count README.md docs -e p50k_base")
@options.texts_or_files
@options.encoding()
@options.allowed_special
@options.add_special_tokens
@options.kind
@options.chat_template
@options.as_json
@options.reading()
def count(
    inputs: Inputs,
    encoding: Encoding,
    allowed_special: Specials,
    add_special_tokens: bool,
    kind: str | None,
    chat_template: str | None,
    as_json: bool,
    read: dict[str, Any],
) -> None:
    """Count the tokens of texts, files or standard input; of chat data, as prepare stores it."""
    tokenizer = tokenizer_of(encoding)
    added = tokenizer.added(allowed_special)
    reader = Reader(read, encoding, allowed_special, chat_template, kind)

    def count_in(batch: TextBatch, stats: ReadStats, threads: int) -> int:
        if batch.kind != TEXT:
            return len(reader.as_stored(batch, stats).ids)
        before, after = batch.ends_within(tokenizer.ends(None, add_special_tokens))
        each = tokenizer.engine.count(batch.native(), added, threads)
        return sum(each) + len(each) * (len(before) + len(after))

    tallies = [_Tally(given, reader, count_in) for given in reader.find(inputs)]
    ordered_pool.run([tally for tally in tallies if tally.is_file], _native.thread_count(0))
    for tally in tallies:
        if not tally.is_file:
            tally.count_here()
        reader.stats.add(tally.stats)
    reader.stats.warn_of_losses()
    _show([(tally.name, tally.tokens) for tally in tallies], as_json)


def _show(counts: list[tuple[str, int]], as_json: bool) -> None:
    total = sum(tokens for _, tokens in counts)
    if as_json:
        each = [{"name": name, "tokens": tokens} for name, tokens in counts]
        print(json.dumps({"tokens": total, "inputs": each}))
    elif len(counts) == 1:
        print(total)
    else:
        for name, tokens in [*counts, ("total", total)]:
            print(f"{tokens:>{len(str(total))}}  {escape_controls(name)}")
